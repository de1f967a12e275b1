// Package compiler turns a graph into a program for a device.
//
// There are three levels, and each prints as text: the graph in primitives
// with the device's casts (Program.Graph), loops over tiles (Program.Tiles),
// and the program. Everything about the device comes from its description.
package compiler

import (
	"context"
	"fmt"

	"npulab/internal/machine"
	"npulab/npu"
	"npulab/npu/devices"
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
	machine       *machine.Machine
	timer         *timing.Timer
	// off holds the optimizing passes that the user has switched off.
	off map[string]bool
	// sunk is the graph that is tiled. Program.Graph keeps each operator's result in its own shape.
	sunk *npu.Graph
	decisions
	*program.Program
}

// Compile compiles g for d. It changes neither, and later edits to them do not reach the program.
// Weights are not touched until the program is run or saved.
func Compile(g *npu.Graph, d *devices.Device, opts ...Option) (*program.Program, error) {
	c, err := newCompilation(g, d)
	if err != nil {
		return nil, err
	}
	for _, opt := range opts {
		opt(c)
	}
	if err := c.checkOff(); err != nil {
		return nil, err
	}
	for _, pass := range passes {
		if !c.enabled(pass.name) {
			continue
		}
		if err := c.run(pass.name, pass.run); err != nil {
			return nil, err
		}
	}
	return c.Program, nil
}

func newCompilation(g *npu.Graph, d *devices.Device) (*compilation, error) {
	model, err := g.Rewrite(func(*npu.Value, []*npu.Value) *npu.Value { return nil })
	if err != nil {
		return nil, err
	}
	if err := d.Validate(); err != nil {
		return nil, err
	}
	if d, err = devices.Parse(d.Name, []byte(d.String())); err != nil {
		return nil, err
	}
	c := &compilation{ctx: context.Background(), off: map[string]bool{}, Program: &program.Program{Name: g.Name(), Device: d, Model: model}}
	if c.machine, err = machine.New(d); err != nil {
		return nil, err
	}
	c.timer, err = timing.NewTimer(d)
	return c, err
}

// run turns a fault in a pass into an error, so that it cannot end a user's session.
func (c *compilation) run(name string, pass func(*compilation) error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error in the compiler's %s pass, on %q: %v", name, c.Name, fault)
		}
	}()
	if err := c.ctx.Err(); err != nil {
		return err
	}
	return pass(c)
}

func (c *compilation) enabled(pass string) bool { return !c.off[pass] }
