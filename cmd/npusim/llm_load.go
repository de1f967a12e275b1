package main

import (
	"cmp"
	"context"

	"npulab/internal/fileio"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/sim/llm"
)

// load returns the model, the board if there is one, and the options for both.
func (l *llmJob) load(ctx context.Context) (m *models.LanguageModel, board *devices.Device, opts []llm.Option, err error) {
	if l.Board != "" {
		if board, err = editedBoard(l.Board, l.Set); err != nil {
			return nil, nil, nil, err
		}
	}
	if l.Prompts != nil || l.Perplexity != "" || l.Calib != "" {
		l.options = append(l.options, models.ForText())
	}
	if m, err = models.LoadLanguageModel(l.Spec, append(l.options, models.WithContext(ctx))...); err == nil {
		opts, err = l.llmOptions(ctx, m)
	}
	return m, board, opts, err
}

func (l *llmJob) llmOptions(ctx context.Context, m *models.LanguageModel) ([]llm.Option, error) {
	opts := []llm.Option{
		llm.WithContext(ctx), llm.KVCache(l.cacheType), llm.Window(l.Window, l.Sinks),
		llm.PrefillChunk(l.PrefillChunk), llm.TextWindows(l.TextWindow, l.TextWindows), llm.Quantize(l.scheme, l.recipe...),
		llm.CompileWith(compiler.KeepF32(l.KeepF32...)),
	}
	if opts = append(opts, llm.Chips(l.Chips), llm.Parallel(l.split)); l.AllReduce {
		opts = append(opts, llm.AllReduce())
	}
	if opts = append(opts, l.studyOptions()...); l.AllowOverflow {
		opts = append(opts, llm.AllowOverflow())
	}
	more, err := l.servingOptions(ctx, m)
	if err != nil {
		return nil, err
	}
	if opts = append(opts, more...); l.backend == program.CPURef {
		opts = append(opts, llm.OnCPURef())
	}
	if l.Calib == "" {
		return opts, nil
	}
	text, err := fileio.ReadText(l.Calib)
	if err != nil {
		return nil, err
	}
	tokens := cmp.Or(l.CalibTokens, defaultCalibTokens)
	window := min(cmp.Or(l.TextWindow, min(llm.DefaultTextWindow, m.Context())), tokens)
	g, feeds, err := llm.Calibration(m, text, llm.WithContext(ctx), llm.TextWindows(window, tokens/window))
	if err != nil {
		return nil, l.blameData(err)
	}
	plan, err := quant.Prepare(g, l.scheme, append(l.quantOptions(ctx), quant.Calibrate(feeds...))...)
	return append(opts, llm.Plan(plan)), l.blameData(err)
}
