package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"npulab/sim"
)

type traceJob struct {
	Saved    string
	Top      int // all if 0
	Perfetto string
	VCD      string
	JSON     bool
}

func traceCommand() *cobra.Command {
	var job traceJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:   "trace P.json",
		Short: "List a saved profile's costliest operators, or write a trace for Perfetto or a waveform",
		Example: `  npusim trace p.json --top 5
  npusim trace p.json --perfetto trace.json
  npusim trace p.json --vcd timeline.vcd`,
		Args: operands(1, &job.Saved),
	})
	flags.IntVar(&job.Top, "top", 10, "list `N` operators, or all if N is 0")
	flags.StringVar(&job.Perfetto, "perfetto", "", "write the timeline to `OUT.json`, for https://ui.perfetto.dev")
	flags.StringVar(&job.VCD, "vcd", "", "write the timeline to `OUT.vcd`, for a waveform viewer")
	flags.BoolVar(&job.JSON, "json", false, "print the list as JSON")
	return finish(cmd)
}

// run prints the costliest operators, and writes the trace if it was asked for.
func (t *traceJob) run(ctx context.Context, console streams) error {
	if t.Top < 0 {
		return usagef("--top must be 1 or more, or 0 for all operators, not %d", t.Top)
	}
	if err := claimOutputs(file{"--perfetto", t.Perfetto}, file{"--vcd", t.VCD}); err != nil {
		return err
	}
	p, err := sim.LoadProfile(t.Saved)
	if err != nil {
		return err
	}
	written := ""
	if t.Perfetto != "" {
		if err := writing(ctx, func(context.Context) error { return p.SavePerfetto(t.Perfetto) }); err != nil {
			return err
		}
		written = fmt.Sprintf("wrote %s: open it at https://ui.perfetto.dev\n", t.Perfetto)
	}
	if t.VCD != "" {
		if err := writing(ctx, func(context.Context) error { return p.SaveVCD(t.VCD) }); err != nil {
			return err
		}
		written += fmt.Sprintf("wrote %s\n", t.VCD)
	}
	return console.avoiding(t.Perfetto, t.VCD).report(ctx, p.Top(t.Top), written, t.JSON)
}

type diffJob struct {
	Before, After string
	JSON          bool
}

func diffCommand() *cobra.Command {
	var job diffJob
	cmd, flags := newCommand(&job, &cobra.Command{
		Use:     "diff BEFORE.json AFTER.json",
		Short:   "Compare two saved profiles",
		Example: "  npusim profile diff small.json large.json",
		Args:    operands(2, &job.Before, &job.After),
	})
	flags.BoolVar(&job.JSON, "json", false, "print it as JSON")
	return cmd
}

// run prints what changed between two saved profiles.
func (d *diffJob) run(ctx context.Context, console streams) error {
	before, err := sim.LoadProfile(d.Before)
	if err != nil {
		return err
	}
	after, err := sim.LoadProfile(d.After)
	if err != nil {
		return err
	}
	return console.report(ctx, sim.Diff(before, after), "", d.JSON)
}
