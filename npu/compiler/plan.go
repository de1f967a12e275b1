package compiler

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	"npulab/internal/progress"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// problem is the work of one call, with all the ways to tile it. Like layers share one.
type problem struct {
	spaces []space
	// solved has the best plan under each pin.
	solved map[string]*plan
	// started has the search of each space, as far as finding its start took it.
	started []*search
}

// space is the tilings of a problem on one unit, which is nil for a copy.
type space struct {
	unit    *machine.Unit
	ladders []ladder
	build   func(steps []int, dataflow string) *plan
	// packing, if set, gives the layout that build will ask for the weights.
	packing func(steps []int) *layout.Layout
	// dataflow is empty unless it is pinned.
	dataflow string
}

// plan is a kernel with the sizes and the views to call it with.
type plan struct {
	kernel  *tile.Kernel
	text    string // the kernel's, once it has been asked for
	sizes   []int
	layouts []layout.Layout
	// packed is how the weights had best be stored, or nil.
	packed *layout.Layout

	// The rest is set if the plan is one of several.
	problem *problem
	*candidate
	routine *placed // as the later passes will leave it, but with no waits yet
	// rivals are all that the search rated, if this is the one that it chose.
	rivals []*candidate
}

func (p *plan) call() *tile.Call {
	call := &tile.Call{Sizes: p.sizes, Args: make([]tile.Arg, len(p.layouts))}
	for i, l := range p.layouts {
		call.Args[i].Layout = l
	}
	if p.packed != nil {
		call.Args[weightsArg].Layout = *p.packed
	}
	return call
}

func describe(operands []operand) string {
	var b strings.Builder
	for _, o := range operands {
		b.WriteString(o.name + o.dtype.String() + o.String())
	}
	return b.String()
}

// memoized returns the plan that a problem starts from: the smallest tiles that fill the likeliest unit.
func (t *tiler) memoized(key string, spaces ...space) (*plan, error) {
	if p := t.starts[key]; p != nil {
		return p, nil
	}
	spaces = slices.DeleteFunc(spaces, func(s space) bool {
		return slices.ContainsFunc(s.ladders, func(l ladder) bool { return len(l.steps) == 0 })
	})
	if len(spaces) == 0 {
		return nil, errors.New("its groups of weights are longer than the max_stream of every matrix unit; quantize with smaller groups")
	}
	var best *candidate
	whole := &problem{spaces: spaces}
	for i := range spaces {
		s := t.newSearch(whole, &spaces[i])
		start := s.rate(s.shrink())
		if whole.started = append(whole.started, s); s.err != nil {
			return nil, s.err
		}
		if best == nil || compareEstimates(start, best) < 0 {
			best = start
		}
	}
	p, err := best.plan()
	t.starts[key] = p
	return p, err
}

// currentPlans yields each call's plan, or nil if it has none, or a user's pass has changed the call since.
func (c *compilation) currentPlans() iter.Seq2[int, *plan] {
	type pair struct {
		kernel *tile.Kernel
		plan   *plan
	}
	same := map[pair]bool{}
	current := func(call *tile.Call, p *plan) bool {
		key := pair{c.Tiles.Kernels[call.Callee], p}
		if _, known := same[key]; !known {
			same[key] = len(c.added) == 0 || reflect.DeepEqual(key.kernel.Body, p.kernel.Body) && reflect.DeepEqual(key.kernel.Tiles, p.kernel.Tiles)
		}
		return same[key] && slices.Equal(call.Sizes, p.sizes) &&
			slices.EqualFunc(call.Args, p.layouts, func(a tile.Arg, l layout.Layout) bool { return a.Layout.Equal(&l) })
	}
	return func(yield func(int, *plan) bool) {
		for i := range c.Tiles.Calls {
			var p *plan
			if i < len(c.plans) && c.plans[i] != nil && c.plans[i].problem != nil && current(&c.Tiles.Calls[i], c.plans[i]) {
				p = c.plans[i]
			}
			if !yield(i, p) {
				return
			}
		}
	}
}

// searchTiles replaces each call's plan by the best of its problem.
func searchTiles(c *compilation) error {
	if len(c.plans) == 0 {
		return nil
	}
	c.expectFootprint()
	multiplies := c.multiplyingOperators()
	var kernels kernelSet
	kept, plans := map[int]int{}, make([]*plan, len(c.Tiles.Calls))
	task := progress.Start(c.ctx, "compile", len(c.Tiles.Calls))
	defer task.Done()
	for i, p := range c.currentPlans() {
		task.Add(1)
		call := &c.Tiles.Calls[i]
		if p == nil {
			if _, ok := kept[call.Callee]; !ok {
				kept[call.Callee] = kernels.add(c.Tiles.Kernels[call.Callee])
			}
			call.Callee = kept[call.Callee]
			continue
		}
		sources := call.Sources
		if len(multiplies) > 0 && !hasProduct(p.kernel) {
			sources = slices.DeleteFunc(slices.Clone(sources), func(s npu.Source) bool { return multiplies[s.Name] })
		}
		best, err := c.solve(p.problem, c.pinFor(sources))
		if err != nil {
			return fmt.Errorf("node %q (%s): %w", call.Sources[0].Name, call.Sources[0].Type, err)
		}
		call.Callee, plans[i] = kernels.planned(best), best
	}
	c.Tiles.Kernels, c.plans = kernels.list, plans
	return nil
}

// expectFootprint tells the timer what one run reads and writes, so that it knows whether a cache stays warm.
func (c *compilation) expectFootprint() {
	c.timer.Footprint = 0
	for _, t := range c.Tiles.Tensors {
		if t.Constant != nil {
			c.timer.Footprint += int64(t.Bytes())
		}
	}
	for _, port := range slices.Concat(c.Tiles.Inputs, c.Tiles.Outputs) {
		c.timer.Footprint += int64(c.Tiles.Tensors[port.Tensor].Bytes())
	}
}
