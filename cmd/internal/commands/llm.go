package commands

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/sim/llm"
	"npulab/viz"
)

// What "npusim llm" takes when it is not told.
const (
	DefaultPromptTokens = 128
	DefaultNewTokens    = 32
)

// LLM is "npusim llm".
type LLM struct {
	AllowOverflow bool
	KeepF32       []string
	Model
	Board, Backend          string
	Set                     []string // each PATH=VALUE
	PromptTokens, NewTokens int
	Prompt                  string
	Perplexity              string // a text file
	TextWindow, TextWindows int

	KVCache              string
	Batch, Window, Sinks int
	PrefillChunk         int

	Contexts []int
	Plot     string
	JSON     bool

	cacheType npu.DType
}

// llmResult is the JSON document. A part that was not asked for is nil.
type llmResult struct {
	*llm.Report
	*llm.Score
	Text     *string     `json:"text,omitempty"` // there even if it is empty
	Contexts []llm.Point `json:"contexts,omitempty"`
	// DType stands for those of the report and the score, which would hide each other.
	DType npu.DType `json:"dtype"`

	curve *llm.Curve
}

// Run times the model, and generates or scores text if it was given any.
func (l *LLM) Run(ctx context.Context, console Console) error {
	if err := l.checkUsage(); err != nil {
		return err
	}
	if err := claimOutputs(file{"--plot", l.Plot}); err != nil {
		return err
	}
	if l.Prompt != "" && os.Getenv("GOGC") == "" {
		// The heap is nearly all weights, which cost little to collect around. By default it would grow to twice their size.
		defer debug.SetGCPercent(debug.SetGCPercent(10))
	}
	result, err := l.measure(ctx, console)
	if err != nil {
		return err
	}
	var parts []string
	if result.Score != nil {
		parts = append(parts, result.Score.String())
	}
	if result.Report != nil && l.Board != "" {
		figures := *result.Report
		figures.Text = "" // it was streamed
		parts = append(parts, figures.String())
	}
	if result.curve != nil {
		parts = append(parts, result.curve.String())
	}
	if l.Plot != "" {
		plot := viz.TokenRate(result.curve)
		if err := writing(ctx, func(context.Context) error { return plot.Save(l.Plot) }); err != nil {
			return err
		}
		fmt.Fprintf(console.Err, "wrote %s: %v\n", l.Plot, plot)
	}
	switch {
	case l.JSON && l.Board == "" && result.Text != nil: // nothing was timed
		return console.printJSON(map[string]any{"dtype": result.DType, "text": result.Text, "tokens": result.Report.Tokens})
	case l.JSON:
		return console.printJSON(result)
	case l.Prompt != "":
		parts = slices.Insert(parts, 0, "") // the end of the text's line
	}
	return console.print(strings.Join(parts, "\n\n") + "\n")
}

func (l *LLM) checkUsage() (err error) {
	backends := []string{"npu_sim", "cpu_ref"}
	l.Backend = strings.ToLower(cmp.Or(l.Backend, "npu_sim"))
	if l.cacheType, err = parseType("--kv-cache", l.KVCache, npu.F32, npu.F16, npu.BF16, npu.I8, npu.I4); err != nil {
		return err
	}
	hasText, sweeps := l.Prompt != "" || l.Perplexity != "", l.Plot != "" || len(l.Contexts) > 0
	switch {
	case !slices.Contains(backends, l.Backend):
		return Usagef("--backend: unknown back end %q%s", l.Backend, spell.HintOrList(l.Backend, backends))
	case l.Board == "" && (l.Backend != "cpu_ref" || !hasText || sweeps):
		return Usagef("give --board (built in: %s); only --backend cpu_ref, on a text, needs none", strings.Join(devices.Names(), ", "))
	case l.Board == "" && len(l.Set) > 0:
		return Usagef("--set needs --board")
	case l.Prompt != "" && l.Perplexity != "":
		return Usagef("give either --prompt or --perplexity, not both")
	case l.Prompt != "" && l.PromptTokens != 0:
		return Usagef("give either --prompt or --prompt-tokens, not both")
	case l.Perplexity == "" && (l.TextWindows != 0 || l.TextWindow != 0 && l.Calib == ""):
		return Usagef("--text-window and --text-windows need --perplexity")
	case l.Sinks > 0 && l.Window == 0:
		return Usagef("--sinks needs --window")
	case len(l.Contexts) > 0 && slices.Min(l.Contexts) < 1:
		return Usagef("--contexts must each be 1 or more")
	case l.Plot != "" && !slices.Contains([]string{".png", ".svg", ".pdf"}, strings.ToLower(filepath.Ext(l.Plot))):
		return Usagef("--plot %s: the name must end in .png, .svg or .pdf", l.Plot)
	}
	return l.parse()
}

func (l *LLM) measure(ctx context.Context, console Console) (r llmResult, err error) {
	var board *devices.Device
	if l.Board != "" {
		if board, err = editedBoard(l.Board, l.Set); err != nil {
			return r, err
		}
	}
	var text string
	if l.Perplexity != "" {
		if text, err = fileio.ReadText(l.Perplexity); err != nil {
			return r, err
		}
	}
	if l.Prompt != "" || l.Perplexity != "" || l.Calib != "" {
		l.options = append(l.options, models.ForText())
	}
	m, err := models.LoadLanguageModel(l.Spec, append(l.options, models.WithContext(ctx))...)
	if err != nil {
		return r, err
	}
	opts, err := l.llmOptions(ctx, m)
	if err != nil {
		return r, err
	}
	promptTokens, newTokens := cmp.Or(l.PromptTokens, DefaultPromptTokens), cmp.Or(l.NewTokens, DefaultNewTokens)
	if l.Perplexity != "" {
		if r.Score, err = llm.Perplexity(m, board, text, opts...); err != nil {
			return r, fmt.Errorf("scoring %s: %w", l.Perplexity, err)
		}
		promptTokens, newTokens = cmp.Or(l.PromptTokens, r.WindowTokens-1), cmp.Or(l.NewTokens, 1) // a window's worth
	}
	switch {
	case l.Prompt != "":
		if !l.JSON {
			opts = append(opts, llm.Stream(&afterPrompt{console.Out, l.Prompt}))
		}
		if r.Report, err = llm.Generate(m, board, l.Prompt, newTokens, opts...); err == nil {
			r.Text = &r.Report.Text
		}
	case board != nil:
		r.Report, err = llm.Time(m, board, promptTokens, newTokens, opts...)
	}
	if r.Report != nil {
		r.DType = r.Report.DType
	} else if r.Score != nil {
		r.DType = r.Score.DType
	}
	if err == nil && (l.Plot != "" || len(l.Contexts) > 0) {
		if r.curve, err = llm.Sweep(m, board, l.Contexts, opts...); err == nil {
			r.Contexts = r.curve.Points
		}
	}
	return r, err
}

// afterPrompt writes the prompt before the first text, so that a run that fails at once prints nothing.
type afterPrompt struct {
	to     io.Writer
	prompt string
}

func (a *afterPrompt) Write(text []byte) (int, error) {
	_, err := io.WriteString(a.to, a.prompt+string(text))
	a.prompt = ""
	return len(text), err
}

func (l *LLM) llmOptions(ctx context.Context, m *models.LanguageModel) ([]llm.Option, error) {
	opts := []llm.Option{
		llm.WithContext(ctx), llm.KVCache(l.cacheType), llm.Batch(l.Batch), llm.Window(l.Window, l.Sinks),
		llm.PrefillChunk(l.PrefillChunk), llm.TextWindows(l.TextWindow, l.TextWindows), llm.Quantize(l.scheme, l.recipe...),
		llm.CompileWith(compiler.KeepF32(l.KeepF32...)),
	}
	if l.AllowOverflow {
		opts = append(opts, llm.AllowOverflow())
	}
	if l.Backend == "cpu_ref" {
		opts = append(opts, llm.OnCPURef())
	}
	if l.Calib == "" {
		return opts, nil
	}
	text, err := fileio.ReadText(l.Calib)
	if err != nil {
		return nil, err
	}
	tokens := cmp.Or(l.CalibTokens, DefaultCalibTokens)
	window := min(cmp.Or(l.TextWindow, min(llm.DefaultTextWindow, m.Context())), tokens)
	g, feeds, err := llm.Calibration(m, text, llm.WithContext(ctx), llm.TextWindows(window, tokens/window))
	if err != nil {
		return nil, l.blameData(err)
	}
	plan, err := quant.Prepare(g, l.scheme, append(l.quantOptions(ctx), quant.Calibrate(feeds...))...)
	return append(opts, llm.Plan(plan)), l.blameData(err)
}
