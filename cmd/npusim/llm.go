package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/parallel"
	"npulab/npu/program"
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
	serving
	Board, Backend          string
	Set                     []string // each PATH=VALUE
	PromptTokens, NewTokens int
	SaveStep                string
	Perplexity              string // a text file
	TextWindow, TextWindows int

	KVCache       string
	Batch         []int
	Window, Sinks int
	PrefillChunk  int

	Chips     int
	Parallel  string
	AllReduce bool

	study
	Contexts []int
	Plot     string
	JSON     bool

	backend   program.Backend
	cacheType npu.DType
	split     parallel.Split
}

func llmCommand() *cobra.Command { return llmCommandOf(new(llmJob)) }

func llmCommandOf(job *llmJob) *cobra.Command {
	cmd, flags := newCommand(job, &cobra.Command{
		Use:   "llm --spec MODEL --board BOARD [--prompt-tokens N | --prompt TEXT | --perplexity TEXTFILE]",
		Short: "Time a language model, or let it write or score text",
		Long: `Give a language model's time to first token, tokens per second, energy and memory.
Timing needs no weights. A model that does not fit is timed as if it did, and is marked.
With weights, it answers a prompt, continues plain text, or scores a text.`,
		Example: `  npusim llm --spec zoo:llama2-7b --board pccx-v002 --quant w4a8 --prompt-tokens 2048 --new-tokens 256
  npusim llm --spec zoo:llama2-7b --board pccx-v002 --quant w4a8 --kv-cache i4 --plot speed.png
  npusim llm --spec hf:HuggingFaceTB/SmolLM2-135M-Instruct --board pccx-v002 --quant w4a8 --prompt "What is the capital of France?"
  npusim llm --spec hf:distilbert/distilgpt2 --backend cpu_ref --perplexity test.txt`,
	})
	flags.StringVar(&job.Spec, "spec", "", "the `MODEL`: a Hugging Face folder, hf:OWNER/NAME or a .gguf file; for timing, also a config.json or zoo:NAME")
	flags.StringVar(&job.Board, "board", "", boardUsage)
	flags.StringArrayVar(&job.Set, "set", nil, "change a field of the board, as `PATH=VALUE`; repeat for other fields")
	flags.Var(count{&job.PromptTokens, 1}, "prompt-tokens", fmt.Sprintf("time a prompt of `N` tokens (default %d)", defaultPromptTokens))
	flags.Var(count{&job.NewTokens, 1}, "new-tokens", fmt.Sprintf("time or write `N` tokens after it (default %d)", defaultNewTokens))
	flags.StringVar(&job.SaveStep, "save-step", "", "instead, write the decode step after the prompt to `NAME`.npu, and its token and KV cache to NAME.npz")
	flags.StringVar(&job.Perplexity, "perplexity", "", "score the `TEXTFILE`, in windows with no overlap")
	flags.Var(count{&job.TextWindow, 2}, "text-window", "the `TOKENS` in each of those (default 1024, or the model's context)")
	flags.Var(count{&job.TextWindows, 1}, "text-windows", "score only the first `N` of them")
	flags.StringVar(&job.Backend, "backend", "npu_sim", "the `BACKEND` for values: npu_sim, or cpu_ref, which needs no board")
	flags.StringVar(&job.KVCache, "kv-cache", "", "the `TYPE` of keys and values: f32, f16, bf16, i8 or i4 (default: the model's 16-bit float, or the board's)")
	flags.IntSliceVar(&job.Batch, "batch", nil, "work on `N` sequences at once; or compare a list, such as 1,8,64")
	flags.Var(count{&job.Window, 1}, "window", "let a token see only the last `N`, so that the cache stops growing")
	flags.Var(count{&job.Sinks, 0}, "sinks", "and also the first `N` tokens")
	flags.Var(count{&job.PrefillChunk, 1}, "prefill-chunk", "take the prompt `N` tokens at a time")
	flags.Var(count{&job.Chips, 1}, "chips", "spread the model over `N` chips, by the split that decodes fastest")
	flags.StringVar(&job.Parallel, "parallel", "", "or by this `SPLIT` of tensors, a pipeline and experts, such as tp=2,pp=2,ep=1, whose product is the chips")
	flags.BoolVar(&job.AllReduce, "all-reduce", false, "let chips that share tensors add up rounded partial sums, as most servers do")
	flags.IntSliceVar(&job.Contexts, "contexts", nil, "also give tokens/s at a `LIST` of context lengths")
	flags.StringVar(&job.Plot, "plot", "", "draw tokens/s against the context, or a list of batches, in `PLOT`: a .png, .svg or .pdf file")
	studyFlags(flags, &job.study)
	flags.BoolVar(&job.JSON, "json", false, "print JSON")
	servingFlags(flags, &job.serving)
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

func (l *llmJob) checkUsage() (err error) {
	if l.cacheType, err = parseType("--kv-cache", l.KVCache, npu.F32, npu.F16, npu.BF16, npu.I8, npu.I4); err != nil {
		return err
	}
	if l.backend, err = parseBackend(cmp.Or(l.Backend, "npu_sim")); err != nil {
		return err
	}
	if l.Parallel != "" {
		if l.split, err = parallel.ParseSplit(l.Parallel); err != nil {
			return usagef("--parallel: %v", err)
		}
	}
	if err := l.checkServing(); err != nil {
		return err
	}
	hasText, sweeps := l.hasText(), l.Plot != "" || len(l.Contexts) > 0
	switch {
	case l.Board == "" && (l.backend != program.CPURef || !hasText || sweeps):
		return usagef("give --board (built in: %s); only --backend cpu_ref, on a text, needs none", strings.Join(devices.Names(), ", "))
	case l.SaveStep != "" && (l.Board == "" || len(l.Prompts) != 1 || l.Draft != "" || sweeps || l.JSON || l.NewTokens != 0):
		return usagef("--save-step needs --board and one --prompt, and takes no --new-tokens, --draft, --contexts, --plot or --json")
	case l.Board == "" && len(l.Set) > 0:
		return usagef("--set needs --board")
	case l.Board == "" && l.HostMS != 0:
		return usagef("--host-ms needs --board")
	case l.AllReduce && l.Board == "":
		return usagef("--all-reduce needs --board")
	case l.Prompts != nil && l.Perplexity != "":
		return usagef("give either --prompt or --perplexity, not both")
	case l.Prompts != nil && l.PromptTokens != 0:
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
	return cmp.Or(l.checkStudy(), l.parse())
}

func (l *llmJob) hasText() bool { return l.Prompts != nil || l.Perplexity != "" }
