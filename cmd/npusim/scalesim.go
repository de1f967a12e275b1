package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"npulab/internal/readable"
	"npulab/sim/scalesim"
)

type scalesimJob struct {
	Config, Topology, Out string
	// Kind is conv, gemm, or empty to tell from the file.
	Kind string
	// Traces is SCALE-Sim's -s: Y or N.
	Traces string
}

func scalesimCommand() *cobra.Command {
	var job scalesimJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "scalesim -c CONFIG.cfg -t TOPOLOGY.csv [-i conv|gemm] -p OUTDIR",
		Short: "Run SCALE-Sim's config and topology files, and write its reports",
		Long: `Run the files of SCALE-Sim v2 or v3, and write its three reports to OUTDIR/RUN_NAME.
Stall-free cycles, mapping efficiency and SRAM counts equal SCALE-Sim's. Stalls and
DRAM traffic follow another buffer policy. Options that are not modelled are refused.`,
		Example: `  npusim scalesim -c scale.cfg -t resnet18.csv -p results
  npusim scalesim -c scale.cfg -t gpt2.csv -i gemm -p results`,
	})
	flags.StringVarP(&job.Config, "config", "c", "", "the array and its SRAMs, in `CONFIG.cfg`")
	flags.StringVarP(&job.Topology, "topology", "t", "", "the layers, in `TOPOLOGY.csv`")
	flags.StringVarP(&job.Kind, "input-type", "i", "", "the `KIND` of the rows: conv or gemm (default: told by their length)")
	flags.StringVarP(&job.Out, "out", "p", "results", "write the reports under `OUTDIR`")
	flags.StringP("layout", "l", "", "a `LAYOUT.csv`, which is not read: only custom layouts use it, and they are refused")
	flags.StringVarP(&job.Traces, "save-traces", "s", "N", "only `N` is supported")
	return finish(cmd, "config", "topology")
}

// run simulates the topology, and writes the reports.
func (s *scalesimJob) run(ctx context.Context, console streams) error {
	if !slices.Contains([]string{"", "conv", "gemm"}, strings.ToLower(s.Kind)) {
		return usagef("-i must be conv or gemm, not %q", s.Kind)
	}
	if !strings.EqualFold(s.Traces, "N") {
		return usagef("-s %s: traces of every address are not modelled; give -s N, or leave it out", s.Traces)
	}
	config, err := scalesim.ReadConfig(s.Config)
	if err != nil {
		return err
	}
	layers, err := scalesim.ReadTopology(s.Topology, s.Kind)
	if err != nil {
		return err
	}
	if len(config.Unknown) > 0 {
		fmt.Fprintf(console.Err, "%s: ignoring the unknown keys %s, as SCALE-Sim does\n", s.Config, readable.Name(strings.Join(config.Unknown, ", "), 200))
	}
	report, err := scalesim.Run(config, layers, scalesim.WithContext(ctx))
	if err != nil {
		return fmt.Errorf("%s: %w", s.Topology, err)
	}
	if err := writing(ctx, func(context.Context) error { return report.Write(s.Out) }); err != nil {
		return err
	}
	return console.print(fmt.Sprintf("%v\n\nThe reports are in %s\n", report, filepath.Join(s.Out, config.RunName)))
}
