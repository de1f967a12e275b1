package main

import (
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spf13/pflag"

	"npulab/cmd/internal/commands"
	"npulab/sim/sweep"
)

func sweepCommand(console commands.Console) *cobra.Command {
	var job commands.Sweep
	cmd := &cobra.Command{
		Use:   "sweep --spec MODEL --boards A,B --out DIR",
		Short: "Find the best boards and sizes in latency, area and energy",
		Long: `Time a model on every combination of the lists, on all cores. It writes
DIR/results.csv, with a row for each point, and the plot DIR/pareto.png. A point
that is infeasible keeps its row, with the reason. After a kill, the same command
goes on from where it was.`,
		Example: `  npusim sweep --spec net.onnx --boards xc7z020,xczu7ev --systolic 8,16,32 --quant w8a8 --out out
  npusim sweep --spec net.onnx --boards systolic --set clock_mhz=500,1000 --set memories.ifmap.size=32KiB,1MiB --out out
  parallel npusim sweep --spec net.onnx --boards systolic --systolic 8,16,32,64 --shard {}/4 --out out ::: 1 2 3 4
  npusim sweep merge out`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	flags := cmd.Flags()
	flags.StringVar(&job.Spec, "spec", "", "the `MODEL`, as for 'npusim profile'")
	flags.StringSliceVar(&job.Boards, "boards", nil, "a `LIST` of names from 'npusim devices', or of YAML files")
	flags.StringSliceVar(&job.Systolic, "systolic", nil, "a `LIST` of sides for each board's largest array (default: as it is)")
	flags.StringArrayVar(&job.Set, "set", nil, "try values of a device's field, as `PATH=V1,V2`; repeat for other fields")
	flags.StringSliceVar(&job.Schemes, "quant", nil, "a `LIST` of none (the default), w8a8, w4a8 and w4a16")
	flags.StringVar(&job.Data, "data", "", "add each scheme's accuracy on the samples in `X.npz`, against its array \"labels\" or the float model")
	classAxisFlag(flags, &job.ClassAxis)
	rankFlag(flags, &job.RankBy, "latency,area,energy")
	flags.StringVar(&job.Shard, "shard", "", "time only part `I/N` of the points, for 'npusim sweep merge' to join")
	flags.StringVarP(&job.Out, "out", "o", "", "write to the folder `DIR`")
	flags.BoolVar(&job.JSON, "json", false, "print the points as JSON")
	flags.StringArrayVar(&job.Shapes, "shape", nil, "set an input's open sizes, as `NAME=1x3x224x224`")
	dtypeFlag(flags, &job.Model)
	recipeFlags(flags, &job.Quantization)
	cmd.AddCommand(mergeCommand(console))
	return finish(cmd, "spec", "boards", "out")
}

func mergeCommand(console commands.Console) *cobra.Command {
	var job commands.Merge
	cmd := &cobra.Command{
		Use:   "merge DIR...",
		Short: "Join the shards of a sweep",
		Long:  "Join the shards of a sweep into the table and the plot that it gives when run whole.",
		Example: `  npusim sweep merge out
  npusim sweep merge shard-* --out whole`,
		Args: arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			job.Dirs = args
			return job.Run(cmd.Context(), console)
		},
	}
	cmd.Flags().StringVarP(&job.Out, "out", "o", "", "write to the folder `DIR` (default: the shards' one folder)")
	cmd.Flags().BoolVar(&job.JSON, "json", false, "print the points as JSON")
	rankFlag(cmd.Flags(), &job.RankBy, "as the sweep was")
	return finish(cmd)
}

func rankFlag(flags *pflag.FlagSet, objectives *[]string, byDefault string) {
	flags.StringSliceVar(objectives, "rank-by", nil, "find the front of a `LIST` of "+strings.Join(sweep.Objectives(), ", ")+" (default: "+byDefault+")")
}
