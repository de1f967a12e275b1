package compiler

import (
	"fmt"
	"slices"

	"npulab/internal/progress"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/devices"
)

// Ablation is what each optional pass saves on one model.
type Ablation struct {
	Model  string `json:"model"`
	Device string `json:"device"`
	// Cycles is the simulated time with all the passes.
	Cycles int64    `json:"total_cycles"`
	Passes []Saving `json:"passes"`
}

// Saving is the effect of switching one pass off.
type Saving struct {
	Pass string `json:"pass"`
	// Saved is how many more cycles the model takes without the pass. It is negative if the pass costs.
	Saved int64 `json:"saved_cycles"`
	// Refusal says why the model does not compile without the pass, if that is so.
	Refusal string `json:"error,omitempty"`
}

// Savings compiles and times g with all the passes, and then without each optional
// one in turn, a user's too. Passes help each other, so the savings need not add up.
// A model that does not fit is timed as if it did.
func Savings(g *npu.Graph, d *devices.Device, opts ...Option) (*Ablation, error) {
	c, all, err := timeCompiled(g, d, opts)
	if err != nil {
		return nil, err
	}
	a := &Ablation{Model: c.Name, Device: d.Name, Cycles: all, Passes: []Saving{}}
	optional := slices.DeleteFunc(c.pipeline, func(p pass) bool { return p.required || p.off })
	ctx := c.searcher.Context
	task := progress.Start(ctx, "savings", len(optional))
	defer task.Done()
	for _, p := range optional {
		_, without, err := timeCompiled(g, d, append(slices.Clip(opts), Without(p.name)))
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			a.Passes = append(a.Passes, Saving{Pass: p.name, Refusal: err.Error()})
		default:
			a.Passes = append(a.Passes, Saving{Pass: p.name, Saved: without - all})
		}
		task.Add(1)
	}
	return a, nil
}

func timeCompiled(g *npu.Graph, d *devices.Device, opts []Option) (c *compilation, cycles int64, err error) {
	if c, err = newCompilation(d, append(slices.Clip(opts), AllowOverflow())); err != nil {
		return nil, 0, err
	}
	p, err := c.fromGraph(g)
	if err != nil {
		return nil, 0, err
	}
	timed, err := c.searcher.Timer.Program(c.searcher.Context, p)
	if err != nil {
		return nil, 0, err
	}
	return c, int64(timed.Total), nil
}

func (a *Ablation) table() table.Table {
	t := table.New(fmt.Sprintf("%s on %s: %s with all passes (simulated, not measured)", a.Model, a.Device, readable.Plural(a.Cycles, "cycle")), "pass", ">cycles without", ">saved", "speed-up")
	for _, s := range a.Passes {
		if without := a.Cycles + s.Saved; s.Refusal == "" {
			t.Add(s.Pass, readable.Count(without), readable.Count(s.Saved), fmt.Sprintf("%.2f×", float64(max(without, 1))/float64(max(a.Cycles, 1))))
		} else {
			t.Add(s.Pass, "-", "-", "needed: "+s.Refusal)
		}
	}
	return t
}

// String gives a table.
func (a *Ablation) String() string { return table.Text(a.table()) }

// MIMEBundle gives a notebook the table.
func (a *Ablation) MIMEBundle() (map[string][]byte, error) { return table.Bundle(a.table()), nil }
