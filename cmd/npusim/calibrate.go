package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"npulab/cmd/internal/commands"
)

const measuredHelp = `

The CSV file has the columns model, and cycles, us or ms; and perhaps name, shape,
quant, activations and set. A model is a file, zoo:NAME, or an operator such as
"matmul m=32 k=48 n=8 type=i8". See docs/accuracy.md.`

func measuredFlags(flags *pflag.FlagSet, m *commands.Measured) {
	flags.StringVar(&m.Board, "board", "", boardUsage)
	flags.StringVar(&m.File, "measured", "", "the measured times, in `TIMES.csv`")
	flags.BoolVar(&m.JSON, "json", false, "print JSON")
}

func calibrateCommand(console commands.Console) *cobra.Command {
	var job commands.Calibrate
	cmd := &cobra.Command{
		Use:   "calibrate --board BOARD --measured TIMES.csv --fit PATH,... [--out FITTED.yaml]",
		Short: "Fit a board's times and rates to measured times",
		Long:  "Fit the named fields of a board to measured times, and report the leave-one-out error." + measuredHelp,
		Example: `  npusim calibrate --board my.yaml --measured times.csv --fit call_cycles --out my.yaml
  npusim calibrate --board my.yaml --measured times.csv --fit 'memories.ddr.bandwidth=2GB/s..19GB/s,units.*.startup'`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	flags := cmd.Flags()
	measuredFlags(flags, &job.Measured)
	flags.StringSliceVar(&job.Parameters, "fit", nil, "the fields to fit, each a `PATH` or PATH=LOW..HIGH")
	flags.StringVarP(&job.Out, "out", "o", "", "write the fitted board to `FITTED.yaml`")
	return finish(cmd, "board", "measured", "fit")
}

func lockCommand(console commands.Console) *cobra.Command {
	var job commands.Lock
	cmd := &cobra.Command{
		Use:     "lock --board BOARD --measured TIMES.csv",
		Short:   "Fail if a board has drifted from its measured times",
		Long:    "Simulate each measurement, and exit with 1 if any error is past the tolerance." + measuredHelp,
		Example: "  npusim lock --board my.yaml --measured times.csv",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	measuredFlags(cmd.Flags(), &job.Measured)
	cmd.Flags().Float64Var(&job.Tolerance, "tolerance", 10, "the largest error, in `PERCENT`")
	return finish(cmd, "board", "measured")
}
