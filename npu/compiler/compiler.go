// Package compiler turns a graph into a program for a device.
//
// There are three levels: the graph in primitives with the device's casts
// (Program.Graph), loops over tiles (Program.Tiles), and the program. Each prints
// as text that [CompileText] takes back. Everything about the device comes from its description.
//
// This package is the API and the driver. The passes are in internal: rewrite, tiler, network, search and lower.
package compiler

import (
	"context"
	"fmt"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/compiler/internal/network"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/compiler/internal/tiler"
	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/timing"
)

// Option changes how [Compile] works.
type Option func(*compilation)

// WithContext stops the compilation when ctx ends.
func WithContext(ctx context.Context) Option {
	return func(c *compilation) { c.searcher.Context = ctx }
}

// AllowOverflow accepts a model that does not fit. Its program can be timed, but not run.
func AllowOverflow() Option { return func(c *compilation) { c.planning.MayOverflow = true } }

// compilation is the options, and the IR at each level that has been reached.
type compilation struct {
	verifyEach bool
	keptF32    []namePattern
	// off holds the optimizing passes that the user has switched off.
	off   map[string]bool
	added []addedPass
	// original holds the weights of a text.
	original any
	shared   *Shared

	// pipeline has the user's passes among the compiler's, and pending is the part after the pass that is running.
	pipeline, pending []pass
	// watch is called after each pass, even one that is off.
	watch func(pass)

	// These configure the five parts.
	rewriting rewrite.Options
	tiling    tiler.Options
	planning  network.Options
	searcher  search.Searcher
	target    lower.Target

	graph  *rewrite.Graph
	module *tiler.Module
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
	return lists.Configure(&compilation{searcher: search.Searcher{Context: context.Background()}, off: map[string]bool{}, Program: &program.Program{}}, opts)
}

// Fingerprint returns a text that is the same for options that compile alike. It is not complete if they add a pass, since code cannot be compared.
func Fingerprint(opts ...Option) (text string, complete bool) {
	c := configured(opts)
	for _, pattern := range c.keptF32 {
		text += fmt.Sprintf("%q", pattern.text)
	}
	for _, pin := range c.searcher.Pins {
		text += fmt.Sprintf("%q%q", pin.Operator, pin.Text)
	}
	return text + fmt.Sprintf("%#v", c.off), c.added == nil
}

func newCompilation(d *devices.Device, opts []Option) (_ *compilation, err error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	c := configured(opts)
	if c.Device, err = devices.Parse(d.Name, []byte(d.String())); err != nil {
		return nil, err
	}
	if c.target.Machine, err = machine.New(c.Device); err != nil {
		return nil, err
	}
	if c.searcher.Timer, err = timing.NewTimer(c.Device); err != nil {
		return nil, err
	}
	if err := c.arrange(); err != nil {
		return nil, err
	}
	for _, p := range c.pipeline {
		if !p.off && p.announce != nil {
			p.announce(c)
		}
	}
	c.searcher.Lowering = c.lowering(c.pipeline)
	c.rewriting.Machine, c.rewriting.KeyBlock = c.target.Machine, tiler.KeyBlocks(&c.searcher, c.tiling)
	c.rewriting.Cycles = tiler.Trials(&c.searcher, c.tiling)
	c.rewriting.Pinned = func(sources []npu.Source) bool { return c.searcher.PinFor(sources) != nil }
	c.shareTrials()
	return c, nil
}
