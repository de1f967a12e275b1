package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"npulab/cmd/internal/commands"
)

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

func llmCommand(console commands.Console) *cobra.Command {
	var job commands.LLM
	cmd := &cobra.Command{
		Use:   "llm --spec MODEL --board BOARD [--prompt-tokens N | --prompt TEXT | --perplexity TEXTFILE]",
		Short: "Time a language model, or let it write or score text",
		Long: `Give a language model's time to first token, tokens per second, energy and memory.
Timing needs no weights. A model that does not fit is timed as if it did, and is marked.
With weights, it continues a prompt with the likeliest tokens, or scores a text.`,
		Example: `  npusim llm --spec zoo:llama2-7b --board pccx-v002 --quant w4a8 --prompt-tokens 2048 --new-tokens 256
  npusim llm --spec zoo:llama2-7b --board pccx-v002 --quant w4a8 --kv-cache i4 --plot speed.png
  npusim llm --spec hf:distilbert/distilgpt2 --board pccx-v002 --quant w4a8 --prompt "Once upon a time"
  npusim llm --spec hf:distilbert/distilgpt2 --backend cpu_ref --perplexity test.txt`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	flags := cmd.Flags()
	flags.StringVar(&job.Spec, "spec", "", "the `MODEL`: a Hugging Face folder, hf:OWNER/NAME or a .gguf file; for timing, also a config.json or zoo:NAME")
	flags.StringVar(&job.Board, "board", "", boardUsage)
	flags.StringArrayVar(&job.Set, "set", nil, "change a field of the board, as `PATH=VALUE`; repeat for other fields")
	flags.Var(count{&job.PromptTokens, 1}, "prompt-tokens", fmt.Sprintf("time a prompt of `N` tokens (default %d)", commands.DefaultPromptTokens))
	flags.Var(count{&job.NewTokens, 1}, "new-tokens", fmt.Sprintf("time or write `N` tokens after it (default %d)", commands.DefaultNewTokens))
	flags.StringVar(&job.Prompt, "prompt", "", "continue this `TEXT`, and print the tokens as they come")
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
	dtypeFlag(flags, &job.Model)
	quantFlags(flags, &job.Quantization)
	return finish(cmd, "spec")
}
