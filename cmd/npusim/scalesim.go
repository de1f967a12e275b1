package main

import (
	"github.com/spf13/cobra"

	"npulab/cmd/internal/commands"
)

func scalesimCommand(console commands.Console) *cobra.Command {
	var job commands.ScaleSim
	cmd := &cobra.Command{
		Use:   "scalesim -c CONFIG.cfg -t TOPOLOGY.csv [-i conv|gemm] -p OUTDIR",
		Short: "Run SCALE-Sim's config and topology files, and write its reports",
		Long: `Run the files of SCALE-Sim v2 or v3, and write its three reports to OUTDIR/RUN_NAME.
Stall-free cycles, mapping efficiency and SRAM counts equal SCALE-Sim's. Stalls and
DRAM traffic follow another buffer policy. Options that are not modelled are refused.`,
		Example: `  npusim scalesim -c scale.cfg -t resnet18.csv -p results
  npusim scalesim -c scale.cfg -t gpt2.csv -i gemm -p results`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return job.Run(cmd.Context(), console) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&job.Config, "config", "c", "", "the array and its SRAMs, in `CONFIG.cfg`")
	flags.StringVarP(&job.Topology, "topology", "t", "", "the layers, in `TOPOLOGY.csv`")
	flags.StringVarP(&job.Kind, "input-type", "i", "", "the `KIND` of the rows: conv or gemm (default: told by their length)")
	flags.StringVarP(&job.Out, "out", "p", "results", "write the reports under `OUTDIR`")
	flags.StringP("layout", "l", "", "a `LAYOUT.csv`, which is not read: only custom layouts use it, and they are refused")
	flags.StringVarP(&job.Traces, "save-traces", "s", "N", "only `N` is supported")
	return finish(cmd, "config", "topology")
}
