package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"npulab/internal/fileio"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/sim/llm"
	"npulab/viz"
)

// What "npusim llm" takes when it is not told.
const (
	defaultPromptTokens = 128
	defaultNewTokens    = 32
)

type llmJob struct {
	AllowOverflow bool
	KeepF32       []string
	model
	Board, Backend          string
	Set                     []string // each PATH=VALUE
	PromptTokens, NewTokens int
	Prompt                  string
	SaveStep                string
	Perplexity              string // a text file
	TextWindow, TextWindows int

	KVCache              string
	Batch, Window, Sinks int
	PrefillChunk         int

	Contexts []int
	Plot     string
	JSON     bool

	backend   program.Backend
	cacheType npu.DType
}

func llmCommand() *cobra.Command {
	var job llmJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "llm --spec MODEL --board BOARD [--prompt-tokens N | --prompt TEXT | --perplexity TEXTFILE]",
		Short: "Time a language model, or let it write or score text",
		Long: `Give a language model's time to first token, tokens per second, energy and memory.
Timing needs no weights. A model that does not fit is timed as if it did, and is marked.
With weights, it continues a prompt with the likeliest tokens, or scores a text.`,
		Example: `  npusim llm --spec zoo:llama2-7b --board pccx-v002 --quant w4a8 --prompt-tokens 2048 --new-tokens 256
  npusim llm --spec zoo:llama2-7b --board pccx-v002 --quant w4a8 --kv-cache i4 --plot speed.png
  npusim llm --spec hf:distilbert/distilgpt2 --board pccx-v002 --quant w4a8 --prompt "Once upon a time"
  npusim llm --spec hf:distilbert/distilgpt2 --backend cpu_ref --perplexity test.txt`,
	})
	flags.StringVar(&job.Spec, "spec", "", "the `MODEL`: a Hugging Face folder, hf:OWNER/NAME or a .gguf file; for timing, also a config.json or zoo:NAME")
	flags.StringVar(&job.Board, "board", "", boardUsage)
	flags.StringArrayVar(&job.Set, "set", nil, "change a field of the board, as `PATH=VALUE`; repeat for other fields")
	flags.Var(count{&job.PromptTokens, 1}, "prompt-tokens", fmt.Sprintf("time a prompt of `N` tokens (default %d)", defaultPromptTokens))
	flags.Var(count{&job.NewTokens, 1}, "new-tokens", fmt.Sprintf("time or write `N` tokens after it (default %d)", defaultNewTokens))
	flags.StringVar(&job.Prompt, "prompt", "", "continue this `TEXT`, and print the tokens as they come")
	flags.StringVar(&job.SaveStep, "save-step", "", "instead, write the decode step after the prompt to `NAME`.npu, and its token and KV cache to NAME.npz")
	flags.StringVar(&job.Perplexity, "perplexity", "", "score the `TEXTFILE`, in windows with no overlap")
	flags.Var(count{&job.TextWindow, 2}, "text-window", "the `TOKENS` in each of those (default 1024, or the model's context)")
	flags.Var(count{&job.TextWindows, 1}, "text-windows", "score only the first `N` of them")
	flags.StringVar(&job.Backend, "backend", "npu_sim", "the `BACKEND` for values: npu_sim, or cpu_ref, which needs no board")
	flags.StringVar(&job.KVCache, "kv-cache", "", "the `TYPE` of keys and values: f32, f16, bf16, i8 or i4 (default: the model's 16-bit float, or the board's)")
	flags.Var(count{&job.Batch, 1}, "batch", "work on `N` sequences at once")
	flags.Var(count{&job.Window, 1}, "window", "let a token see only the last `N`, so that the cache stops growing")
	flags.Var(count{&job.Sinks, 0}, "sinks", "and also the first `N` tokens")
	flags.Var(count{&job.PrefillChunk, 1}, "prefill-chunk", "take the prompt `N` tokens at a time")
	flags.IntSliceVar(&job.Contexts, "contexts", nil, "also give tokens/s at a `LIST` of context lengths")
	flags.StringVar(&job.Plot, "plot", "", "draw tokens/s against the context in `PLOT`: a .png, .svg or .pdf file")
	flags.BoolVar(&job.JSON, "json", false, "print JSON")
	allowOverflowFlag(flags, &job.AllowOverflow)
	keepF32Flag(flags, &job.KeepF32)
	dtypeFlag(flags, &job.model)
	quantFlags(flags, &job.quantization)
	return finish(cmd, "spec")
}

// count is a flag's whole number. It stays 0 unless it is given.
type count struct {
	value *int
	least int
}

func (c count) String() string { return strconv.Itoa(*c.value) }
func (c count) Type() string   { return "int" }

func (c count) Set(text string) (err error) {
	if *c.value, err = strconv.Atoi(text); err != nil || *c.value < c.least {
		return fmt.Errorf("give a whole number, %d or more", c.least)
	}
	return nil
}

// llmResult is the JSON document. A part that was not asked for is nil.
type llmResult struct {
	*llm.Report
	*llm.Score
	Text     *string     `json:"text,omitempty"` // there even if it is empty
	Contexts []llm.Point `json:"contexts,omitempty"`
	// These stand for those of the report and the score, which would hide each other.
	DType npu.DType `json:"dtype"`
	llm.Quantization

	curve    *llm.Curve
	timed    bool
	sections `json:"-"`
}

// String and MIMEBundle stand for those of the report and the score, too.
func (r *llmResult) String() string                         { return r.sections.String() }
func (r *llmResult) MIMEBundle() (map[string][]byte, error) { return r.sections.MIMEBundle() }

func (r *llmResult) document() any {
	if !r.timed && r.Text != nil {
		return map[string]any{"dtype": r.DType, "text": r.Text, "tokens": r.Report.Tokens}
	}
	return r
}

// plainText is a section that is no table.
type plainText string

func (t plainText) String() string { return string(t) }

// run times the model, and generates or scores text if it was given any.
func (l *llmJob) run(ctx context.Context, console streams) error {
	if err := l.checkUsage(); err != nil {
		return err
	}
	if l.SaveStep != "" {
		return l.saveStep(ctx, console)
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
	if l.Prompt != "" {
		result.sections = sections{plainText(l.Prompt + *result.Text)}
	}
	if result.Score != nil {
		result.sections = append(result.sections, result.Score)
	}
	if result.timed = l.Board != ""; result.timed && result.Report != nil {
		figures := *result.Report
		figures.Text = ""
		result.sections = append(result.sections, &figures)
	}
	if result.curve != nil {
		result.sections = append(result.sections, result.curve)
	}
	if kept(ctx, &result) {
		return nil
	}
	if l.Plot != "" {
		plot := viz.TokenRate(result.curve)
		if err := writing(ctx, func(context.Context) error { return plot.Save(l.Plot) }); err != nil {
			return err
		}
		fmt.Fprintf(console.Err, "wrote %s: %v\n", l.Plot, plot)
	}
	if l.JSON {
		return console.printJSON(result.document())
	}
	if l.Prompt != "" {
		result.sections[0] = plainText("") // it was streamed, but for the end of its line
	}
	return console.print(result.String() + "\n")
}

func (l *llmJob) checkUsage() (err error) {
	if l.cacheType, err = parseType("--kv-cache", l.KVCache, npu.F32, npu.F16, npu.BF16, npu.I8, npu.I4); err != nil {
		return err
	}
	if l.backend, err = parseBackend(cmp.Or(l.Backend, "npu_sim")); err != nil {
		return err
	}
	hasText, sweeps := l.Prompt != "" || l.Perplexity != "", l.Plot != "" || len(l.Contexts) > 0
	switch {
	case l.Board == "" && (l.backend != program.CPURef || !hasText || sweeps):
		return usagef("give --board (built in: %s); only --backend cpu_ref, on a text, needs none", strings.Join(devices.Names(), ", "))
	case l.SaveStep != "" && (l.Board == "" || l.Prompt == "" || sweeps || l.JSON || l.NewTokens != 0):
		return usagef("--save-step needs --board and --prompt, and takes no --new-tokens, --contexts, --plot or --json")
	case l.Board == "" && len(l.Set) > 0:
		return usagef("--set needs --board")
	case l.Prompt != "" && l.Perplexity != "":
		return usagef("give either --prompt or --perplexity, not both")
	case l.Prompt != "" && l.PromptTokens != 0:
		return usagef("give either --prompt or --prompt-tokens, not both")
	case l.Perplexity == "" && (l.TextWindows != 0 || l.TextWindow != 0 && l.Calib == ""):
		return usagef("--text-window and --text-windows need --perplexity")
	case l.Sinks > 0 && l.Window == 0:
		return usagef("--sinks needs --window")
	case len(l.Contexts) > 0 && slices.Min(l.Contexts) < 1:
		return usagef("--contexts must each be 1 or more")
	case l.Plot != "" && !endsIn(l.Plot, plotEndings...):
		return usagef("--plot %s: the name must end in .png, .svg or .pdf", l.Plot)
	}
	return l.parse()
}

// load returns the model, the board if there is one, and the options for both.
func (l *llmJob) load(ctx context.Context) (m *models.LanguageModel, board *devices.Device, opts []llm.Option, err error) {
	if l.Board != "" {
		if board, err = editedBoard(l.Board, l.Set); err != nil {
			return nil, nil, nil, err
		}
	}
	if l.Prompt != "" || l.Perplexity != "" || l.Calib != "" {
		l.options = append(l.options, models.ForText())
	}
	if m, err = models.LoadLanguageModel(l.Spec, append(l.options, models.WithContext(ctx))...); err == nil {
		opts, err = l.llmOptions(ctx, m)
	}
	return m, board, opts, err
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
	p, feed, err := llm.DecodeStep(m, board, l.Prompt, opts...)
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

func (l *llmJob) llmOptions(ctx context.Context, m *models.LanguageModel) ([]llm.Option, error) {
	opts := []llm.Option{
		llm.WithContext(ctx), llm.KVCache(l.cacheType), llm.Batch(l.Batch), llm.Window(l.Window, l.Sinks),
		llm.PrefillChunk(l.PrefillChunk), llm.TextWindows(l.TextWindow, l.TextWindows), llm.Quantize(l.scheme, l.recipe...),
		llm.CompileWith(compiler.KeepF32(l.KeepF32...)),
	}
	if l.AllowOverflow {
		opts = append(opts, llm.AllowOverflow())
	}
	if l.backend == program.CPURef {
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
