package commands

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"npulab/internal/readable"
	"npulab/sim/scalesim"
)

// ScaleSim is `npusim scalesim`.
type ScaleSim struct {
	Config, Topology, Out string
	// Kind is conv, gemm, or empty to tell from the file.
	Kind string
	// Traces is SCALE-Sim's -s: Y or N.
	Traces string
}

// Run simulates the topology, and writes the reports.
func (s *ScaleSim) Run(ctx context.Context, console Console) error {
	if !slices.Contains([]string{"", "conv", "gemm"}, strings.ToLower(s.Kind)) {
		return Usagef("-i must be conv or gemm, not %q", s.Kind)
	}
	if !strings.EqualFold(s.Traces, "N") {
		return Usagef("-s %s: traces of every address are not modelled; give -s N, or leave it out", s.Traces)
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
