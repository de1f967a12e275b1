package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"npulab/sim/sweep"
)

type llmSweepJob struct {
	sweepJob
	// each has the flags that "npusim llm" would take for one design.
	each llmJob
}

// timingFlags are those of "npusim llm" that change a design's time.
var timingFlags = []string{
	"prompt-tokens", "new-tokens", "kv-cache", "batch", "window", "sinks", "prefill-chunk", "keep-f32",
	"chips", "parallel", "all-reduce", "draft", "draft-tokens", "acceptance", "host-ms",
}

func llmSweepCommand() *cobra.Command {
	var job llmSweepJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "llm --spec MODEL --boards A,B --out DIR",
		Short: "Find the best boards and sizes for a language model, in tokens/s, energy a token and area",
		Long:  "Time a language model as 'npusim llm' does, on every combination of the lists. It writes, resumes and shards as 'npusim sweep' does.",
		Example: `  npusim sweep llm --spec zoo:llama2-7b --boards ascend-a2,tpu-v6e --quant none,w4a16 --batch 1,16 --out out
  npusim sweep llm --spec zoo:llama2-7b --boards pccx-v002 --quant w4a8 --kv-cache i4 --set clock_mhz=200,400 --out out`,
	})
	flags.StringVar(&job.Spec, "spec", "", "the `MODEL`, as for 'npusim llm'")
	spaceFlags(flags, &job.sweepJob)
	timing := llmCommandOf(&job.each).Flags()
	for _, name := range timingFlags {
		if f := timing.Lookup(name); f != nil {
			flags.AddFlag(f)
		}
	}
	resultFlags(flags, &job.sweepJob, "tokens-per-s,energy-per-token,area")
	dtypeFlag(flags, &job.model)
	recipeFlags(flags, &job.quantization)
	return finish(cmd, "spec", "boards", "out")
}

func (s *llmSweepJob) run(ctx context.Context, console streams) error {
	space, opts, err := s.checkUsage(new(sweep.Workload))
	if err != nil {
		return err
	}
	if s.Calib != "" {
		return usagef("a sweep of a language model only times, and takes no --calib")
	}
	each := &s.each
	each.Spec, each.DType, each.Board, space.Batches = s.Spec, s.DType, s.Boards[0], each.Batch
	if err := cmp.Or(each.checkUsage(), claimSweep(s.Out)); err != nil {
		return err
	}
	m, _, timing, err := each.load(ctx)
	if err != nil {
		return err
	}
	if len(space.Quant) == 0 {
		space.Quant = append(space.Quant, s.scheme) // which may be sparse
	}
	return s.finish(ctx, console, append(opts, sweep.TimeWith(timing...), sweep.QuantizeWith(s.recipe...)), func(opts ...sweep.Option) (*sweep.Results, error) {
		return sweep.RunLanguageModel(m, space, cmp.Or(each.PromptTokens, defaultPromptTokens), cmp.Or(each.NewTokens, defaultNewTokens), opts...)
	})
}
