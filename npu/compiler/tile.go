package compiler

import (
	"fmt"
	"slices"

	"npulab/internal/progress"
	"npulab/npu"
	"npulab/npu/tile"
)

// tiler turns a graph of primitives into calls of kernels.
type tiler struct {
	*compilation
	*fusion
	module *tile.Module

	views   map[*npu.Value]view
	weights map[weightKey]int  // tensors, by what they hold
	plans   map[string]*plan   // searches already made, by problem
	kernels map[string]int     // by text
	names   map[string]bool    // of tensors
	sources map[npu.Source]int // positions in the model
}

func tileGraph(c *compilation) error {
	t := &tiler{
		compilation: c, fusion: fuse(c.machine, c.sunk), module: &tile.Module{Name: c.Name},
		views: map[*npu.Value]view{}, weights: map[weightKey]int{}, plans: map[string]*plan{},
		kernels: map[string]int{}, names: map[string]bool{}, sources: map[npu.Source]int{},
	}
	task := progress.Start(c.ctx, "compile", len(c.sunk.Nodes()))
	defer task.Done()
	for i, v := range c.sunk.Nodes() {
		if _, seen := t.sources[v.Source()]; !seen {
			t.sources[v.Source()] = i
		}
		if err := t.node(v); err != nil {
			return fmt.Errorf("node %q (%s): %w", v.Source().Name, v.Source().Type, err)
		}
		task.Add(1)
	}
	for _, o := range c.sunk.Outputs() {
		out := t.view(o.Value)
		if !out.IsDense() {
			var err error
			if out, err = t.materialize(o.Value, out, o.Value); err != nil {
				return fmt.Errorf("output %q: %w", o.Name, err)
			}
		}
		t.module.Outputs = append(t.module.Outputs, tile.Port{Name: o.Name, Tensor: out.tensor, Shape: o.Value.Shape()})
	}
	c.Tiles = t.module
	return nil
}

func (t *tiler) node(v *npu.Value) error {
	switch kind := v.Op().Kind; {
	case t.constant[v] || t.inlined[v]:
		return nil
	case kind == npu.KindInput:
		t.views[v] = t.newTensor(v, nil)
		t.module.Inputs = append(t.module.Inputs, tile.Port{Name: v.Name(), Tensor: t.views[v].tensor, Shape: v.Shape()})
		return nil
	case kind == npu.KindView:
		return t.rearrange(v)
	case kind == npu.KindConcat:
		return t.concat(v)
	case kind == npu.KindTensor:
		return t.apply(v)
	case kind == npu.KindReduce:
		return t.reduce(v)
	}
	e := t.expression(v)
	if e.product != nil {
		return t.matMul(v, e)
	}
	return t.elementwise(v, e)
}

// call adds a call of a planned kernel, on behalf of the given nodes.
func (t *tiler) call(p *plan, tensors []int, lacking []string, nodes ...*npu.Value) {
	call := tile.Call{Callee: t.intern(p), Sizes: slices.Clone(p.sizes), Lacking: lacking}
	for i, tensor := range tensors {
		call.Args = append(call.Args, tile.Arg{Tensor: tensor, Layout: p.layouts[i]})
	}
	for _, v := range nodes {
		if !t.constant[v] {
			call.Sources = append(call.Sources, v.Source())
		}
	}
	call.Sources = distinct(call.Sources)
	// The first node is the one to charge; the rest are listed in the model's order.
	slices.SortFunc(call.Sources[1:], func(a, b npu.Source) int { return t.sources[a] - t.sources[b] })
	t.module.Calls = append(t.module.Calls, call)
}

// intern returns the number of a plan's kernel. Kernels with one text are one kernel.
func (t *tiler) intern(p *plan) int {
	text := p.kernel.String()
	id, ok := t.kernels[text]
	if !ok {
		id = len(t.module.Kernels)
		named := *p.kernel
		named.Name = fmt.Sprint(named.Name, id)
		t.kernels[text], t.module.Kernels = id, append(t.module.Kernels, &named)
	}
	return id
}
