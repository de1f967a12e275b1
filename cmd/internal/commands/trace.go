package commands

import (
	"context"
	"fmt"

	"npulab/sim"
)

// Trace is "npusim trace".
type Trace struct {
	Saved    string
	Top      int // all if 0
	Perfetto string
	JSON     bool
}

// Run prints the costliest operators, and writes the trace if it was asked for.
func (t *Trace) Run(ctx context.Context, console Console) error {
	if t.Top < 0 {
		return Usagef("--top must be 1 or more, or 0 for all operators, not %d", t.Top)
	}
	if err := claimOutputs(file{"--perfetto", t.Perfetto}); err != nil {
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
	return console.avoiding(t.Perfetto).report(p.Top(t.Top), written, t.JSON)
}

// Diff is "npusim profile diff".
type Diff struct {
	Before, After string
	JSON          bool
}

// Run prints what changed between two saved profiles.
func (d *Diff) Run(console Console) error {
	before, err := sim.LoadProfile(d.Before)
	if err != nil {
		return err
	}
	after, err := sim.LoadProfile(d.After)
	if err != nil {
		return err
	}
	return console.report(sim.Diff(before, after), "", d.JSON)
}

// report prints a result, and lines about the files that were written. Beside JSON, those go to Err.
func (c Console) report(result fmt.Stringer, written string, asJSON bool) error {
	if asJSON {
		fmt.Fprint(c.Err, written)
		return c.printJSON(result)
	}
	if written != "" {
		written = "\n" + written
	}
	return c.print(result.String() + "\n" + written)
}
