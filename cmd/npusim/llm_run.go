package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"npulab/internal/fileio"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/sim/llm"
)

// run times the model, and generates or scores text if it was given any.
func (l *llmJob) run(ctx context.Context, console streams) error {
	if err := l.checkUsage(); err != nil {
		return err
	}
	if l.SaveStep != "" {
		return l.saveStep(ctx, console)
	}
	if err := claimOutputs(l.outputs()...); err != nil {
		return err
	}
	if l.Prompts != nil && os.Getenv("GOGC") == "" {
		// The heap is nearly all weights, which cost little to collect around. By default it would grow to twice their size.
		defer debug.SetGCPercent(debug.SetGCPercent(10))
	} else if l.Perplexity == "" && l.Calib == "" && os.Getenv("GOGC") == "" {
		// Timing makes much garbage and keeps little.
		defer debug.SetGCPercent(debug.SetGCPercent(300))
	}
	result, err := l.measure(ctx, console)
	if err != nil {
		return err
	}
	if l.Prompts != nil {
		result.sections = sections{plainText(result.transcript)}
	}
	if result.conversation != nil {
		result.sections = append(result.sections, result.conversation)
	}
	if result.Score != nil {
		result.sections = append(result.sections, result.Score)
	}
	if result.timed = l.Board != ""; result.timed && result.Report != nil {
		figures := *result.Report
		figures.Text = ""
		result.sections = append(result.sections, &figures)
	}
	if !result.timed && result.Report != nil && result.Speculation != nil {
		result.sections = append(result.sections, result.Speculation)
	}
	if result.curve != nil {
		result.sections = append(result.sections, result.curve)
	}
	if result.batches != nil {
		result.sections = sections{result.batches}
	}
	if kept(ctx, &result) {
		return nil
	}
	written, err := l.saveStudy(ctx, &result)
	if err != nil {
		return err
	}
	fmt.Fprint(console.Err, written)
	if l.JSON {
		return console.printJSON(result.document())
	}
	if l.Prompts != nil {
		result.sections[0] = plainText("") // it was streamed, but for the end of its line
	}
	return console.print(result.String() + "\n")
}

func (l *llmJob) measure(ctx context.Context, console streams) (r llmResult, err error) {
	var text string
	if l.Perplexity != "" {
		if text, err = fileio.ReadText(l.Perplexity); err != nil {
			return r, err
		}
	}
	m, board, opts, err := l.load(ctx)
	if err != nil {
		return r, err
	}
	promptTokens, newTokens := cmp.Or(l.PromptTokens, defaultPromptTokens), cmp.Or(l.NewTokens, defaultNewTokens)
	if l.Perplexity != "" {
		if r.Score, err = llm.Perplexity(m, board, text, opts...); err != nil {
			return r, fmt.Errorf("scoring %s: %w", l.Perplexity, err)
		}
		promptTokens, newTokens = cmp.Or(l.PromptTokens, r.WindowTokens-1), cmp.Or(l.NewTokens, 1) // a window's worth
	}
	switch {
	case l.Prompts != nil:
		if err = l.write(&r, console, m, board, newTokens, opts); err == nil && r.Speculation != nil {
			opts = append(opts, llm.Acceptance(r.Speculation.Acceptance)) // for the curve
		}
	case len(l.Batch) > 1:
		r.batches, err = llm.TimeBatches(m, board, promptTokens, newTokens, l.Batch, opts...)
		return r, err
	case board != nil:
		r.Report, err = llm.Time(m, board, promptTokens, newTokens, opts...)
	}
	if r.Report != nil {
		r.DType, r.Quantization = r.Report.DType, r.Report.Quantization
	} else if r.Score != nil {
		r.DType, r.Quantization = r.Score.DType, r.Score.Quantization
	}
	if err == nil && (l.Plot != "" || len(l.Contexts) > 0) {
		if r.curve, err = llm.Sweep(m, board, l.Contexts, opts...); err == nil {
			r.Contexts = r.curve.Points
		}
	}
	return r, err
}

// saveStep writes a decode step as an artifact and its inputs, for "run" and "vectors".
func (l *llmJob) saveStep(ctx context.Context, console streams) error {
	name := strings.TrimSuffix(l.SaveStep, ".npu")
	artifact, inputs := name+".npu", name+".npz"
	if err := claimOutputs(file{"--save-step", artifact}, file{"--save-step", inputs}); err != nil {
		return err
	}
	m, board, opts, err := l.load(ctx)
	if err != nil {
		return err
	}
	p, feed, err := llm.DecodeStep(m, board, l.Prompts[0], opts...)
	if err != nil {
		return err
	}
	if err := writing(ctx, func(ctx context.Context) error {
		if err := (&program.Artifact{Backend: program.NPUSim, Program: p, Graph: p.Graph}).Save(ctx, artifact); err != nil {
			return err
		}
		return models.WriteArrays(inputs, feed)
	}); err != nil {
		return err
	}
	written := plainText(fmt.Sprintf("wrote %s and %s: a decode step of %d calls, and its inputs", artifact, inputs, len(p.Calls)))
	return console.report(ctx, &llmResult{sections: sections{written}}, "", false)
}
