package triton

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/internal/contest"
)

// Option changes how [Tune] works.
type Option func(*settings)

type settings struct {
	ctx     context.Context
	compile []compiler.Option
}

// WithContext stops the tuning when ctx ends.
func WithContext(ctx context.Context) Option { return func(s *settings) { s.ctx = ctx } }

// CompileWith passes options to the compiler.
func CompileWith(opts ...compiler.Option) Option {
	return func(s *settings) { s.compile = append(s.compile, opts...) }
}

// Tuning is what [Tune] found.
type Tuning struct {
	Best   *Launch `json:"-"`
	Device string  `json:"device"`
	// Candidates has the fastest first, and those that were refused last.
	Candidates []Candidate `json:"candidates"`
}

// Candidate is how a launch did.
type Candidate struct {
	Name string `json:"name"`
	Grid []int  `json:"grid"`
	// Cycles is simulated, and includes the launch.
	Cycles int64 `json:"cycles,omitempty"`
	// Refusal says why the candidate cannot run, if so.
	Refusal string `json:"refusal,omitempty"`
}

// Tune compiles and times each launch on the device, with the arguments of [Launch.Graph].
// Block sizes are part of a kernel's text, so each choice of them is a launch of its own.
func Tune(d *devices.Device, args npu.Feed, launches []*Launch, opts ...Option) (*Tuning, error) {
	if len(launches) == 0 || slices.Contains(launches, nil) {
		return nil, errors.New("there is no launch to tune, or one is nil")
	}
	s := lists.Configure(&settings{ctx: context.Background()}, opts)
	results, err := contest.Run(s.ctx, d, launches, func(l *Launch) (*npu.Graph, error) {
		g, _, err := l.Graph(args)
		return g, err
	}, s.compile...)
	if err != nil {
		return nil, err
	}
	if best := results[0]; best.Err != nil {
		return nil, fmt.Errorf("no candidate runs on %s; for %v: %w", d.Name, best.Form, best.Err)
	}
	return &Tuning{results[0].Form, d.Name, lists.Map(results, func(r contest.Result[*Launch]) Candidate {
		c := Candidate{Name: r.Form.Name, Grid: r.Form.grid, Cycles: r.Cycles}
		if r.Err != nil {
			c.Refusal = r.Err.Error()
		}
		return c
	})}, nil
}

func (t *Tuning) table() table.Table {
	return contest.Table(t.Device, t.Best, []string{"kernel", "grid"}, lists.Map(t.Candidates, func(c Candidate) contest.Result[[]string] {
		r := contest.Result[[]string]{Form: []string{c.Name, fmt.Sprint(c.Grid)}, Cycles: c.Cycles}
		if c.Refusal != "" {
			r.Err = errors.New(c.Refusal)
		}
		return r
	}))
}

// String gives a row for each candidate.
func (t *Tuning) String() string { return table.Text(t.table()) }

// MIMEBundle gives the table as HTML.
func (t *Tuning) MIMEBundle() (map[string][]byte, error) { return table.Bundle(t.table()), nil }
