// Package compiler turns a graph into a program for a device.
//
// There are three levels: the graph in primitives with the device's casts
// (Program.Graph), loops over tiles (Program.Tiles), and the program. Each prints
// as text that [CompileText] takes back. Everything about the device comes from its description.
package compiler

import (
	"context"
	"fmt"

	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/timing"
)

// Option changes how [Compile] works.
type Option func(*compilation)

// WithContext stops the compilation when ctx ends.
func WithContext(ctx context.Context) Option { return func(c *compilation) { c.ctx = ctx } }

// AllowOverflow accepts a model that does not fit. Its program can be timed, but not run.
func AllowOverflow() Option { return func(c *compilation) { c.allowOverflow = true } }

// compilation is what the passes share. Each fills in more of the program.
type compilation struct {
	ctx           context.Context
	allowOverflow bool
	verifyEach    bool
	keptF32       []namePattern
	// off holds the optimizing passes that the user has switched off.
	off   map[string]bool
	added []addedPass
	// original holds the weights of a text.
	original any

	pipeline []pass
	// watch is called after each pass, even one that is off.
	watch   func(pass)
	machine *machine.Machine
	timer   *timing.Timer
	// sunk is the graph that is tiled. Program.Graph keeps each operator's result in its own shape.
	sunk *npu.Graph
	decisions
	*program.Program
}

// Compile compiles g for d. It changes neither, and later edits to them do not reach the program.
// Weights are not touched until the program is run or saved.
func Compile(g *npu.Graph, d *devices.Device, opts ...Option) (*program.Program, error) {
	c, err := newCompilation(d, opts)
	if err != nil {
		return nil, err
	}
	return c.fromGraph(g)
}

func (c *compilation) fromGraph(g *npu.Graph) (_ *program.Program, err error) {
	if c.Model, err = copyOf(g); err != nil {
		return nil, err
	}
	c.Name = g.Name()
	return c.runFrom(0)
}

func copyOf(g *npu.Graph) (*npu.Graph, error) {
	return g.Rewrite(func(*npu.Value, []*npu.Value) *npu.Value { return nil })
}

func configured(opts []Option) *compilation {
	c := &compilation{ctx: context.Background(), off: map[string]bool{}, Program: &program.Program{}}
	for _, opt := range opts {
		if opt != nil {
			opt(c)
		}
	}
	return c
}

// Fingerprint returns a text that is the same for options that compile alike. It is not complete if they add a pass, since code cannot be compared.
func Fingerprint(opts ...Option) (text string, complete bool) {
	c := configured(opts)
	for _, pattern := range c.keptF32 {
		text += fmt.Sprintf("%q", pattern.text)
	}
	return text + fmt.Sprintf("%#v%#v", c.off, c.pins), c.added == nil
}

func newCompilation(d *devices.Device, opts []Option) (_ *compilation, err error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	c := configured(opts)
	if c.Device, err = devices.Parse(d.Name, []byte(d.String())); err != nil {
		return nil, err
	}
	if c.machine, err = machine.New(c.Device); err != nil {
		return nil, err
	}
	if c.timer, err = timing.NewTimer(c.Device); err != nil {
		return nil, err
	}
	return c, c.plan()
}

// run turns a fault in a pass into an error, so that it cannot end a user's session.
func (c *compilation) run(name string, pass func(*compilation) error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error in the compiler's %s pass, on %q: %v", name, c.Name, fault)
		}
	}()
	defer memory.BeginGuard().End(&err)
	if err := c.ctx.Err(); err != nil {
		return err
	}
	return pass(c)
}
