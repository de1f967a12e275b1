// Package sim runs a compiled program on its simulated device: the back end npu_sim.
//
// The one program is read twice. For values, bytes move through the simulated
// memories, so a wrong address gives a wrong answer. For cycles, package timing
// steps the units' queues. Neither reading takes anything from the graph.
package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/program"
)

// Option changes how [Run] and [Time] work.
type Option func(*settings)

type settings struct {
	ctx       context.Context
	unchecked bool
	// compiled says that the program has just passed the checker.
	compiled bool
	// alone keeps a run to one thread, as the others have samples of their own.
	alone bool
	walk  *Walk
}

// WithContext stops the simulation when ctx ends.
func WithContext(ctx context.Context) Option { return func(s *settings) { s.ctx = ctx } }

// AllowOverflow has a run give its outputs even if the device's arithmetic has spoilt them, so that the damage can be studied.
func AllowOverflow() Option { return func(s *settings) { s.unchecked = true } }

// JustCompiled has [Time] rely on the check with which every compilation ends. Do not give it for a program that has been changed since.
func JustCompiled() Option { return func(s *settings) { s.compiled = true } }

func newSettings(opts []Option) settings {
	return *lists.Configure(&settings{ctx: context.Background()}, opts)
}

// Result is what a run gives.
type Result struct {
	Outputs npu.Feed
	Profile *Profile
	// Overflows lists the layers whose sums left the range of an accumulator, in the order in which they ran.
	// Without [AllowOverflow] the first of them fails the run.
	Overflows []Overflow
}

// String names the outputs, and shows the profile.
func (r *Result) String() string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.Outputs)) {
		fmt.Fprintf(&b, "output %s: %v%v\n", name, r.Outputs[name].DType(), r.Outputs[name].Shape())
	}
	if len(r.Overflows) > 0 {
		b.WriteString("\n" + table.Text(overflowTable(r.Overflows)) + "\n\n")
	}
	return b.String() + fmt.Sprint(r.Profile)
}

// Run checks a program, and gives its outputs for the feed, and its profile.
// The outputs have the same bits as those of ref.Run on p.Graph, with any number of threads.
// The feed may hold a stack of samples, as there; the profile is then that of one.
// It fails where that does: if an accumulator, a float type or a calibrated scale cannot hold what the outputs depend on.
func Run(p *program.Program, feed npu.Feed, opts ...Option) (*Result, error) {
	s, err := NewSession(p, opts...)
	if err != nil {
		return nil, err
	}
	return s.Run(feed, opts...)
}

// Time checks a program and gives its profile. It needs no inputs and no weights,
// and accepts a program that does not fit.
func Time(p *program.Program, opts ...Option) (*Profile, error) {
	s := newSettings(opts)
	if !s.compiled || p == nil {
		if err := p.Check(); err != nil {
			return nil, err
		}
	}
	return newProfile(s.ctx, p)
}
