package compiler

import (
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/tile"
)

// tiler turns a graph of primitives into calls of kernels.
type tiler struct {
	*compilation
	*fusion
	module *tile.Module

	views   map[*npu.Value]view
	tensors map[*npu.Value]int // of constants
	starts  map[string]*plan   // where each problem starts
	kernels kernelSet
	names   map[string]bool    // of tensors
	sources map[npu.Source]int // positions in the model
}

func newTiler(c *compilation, f *fusion) *tiler {
	if f.inlined == nil {
		f.decide()
	}
	return &tiler{
		compilation: c, fusion: f, module: &tile.Module{Name: c.Name},
		views: map[*npu.Value]view{}, tensors: map[*npu.Value]int{}, starts: map[string]*plan{},
		names: map[string]bool{}, sources: map[npu.Source]int{},
	}
}

func tileGraph(c *compilation) error {
	t := newTiler(c, c.fused())
	for i, v := range c.sunk.Nodes() {
		if _, seen := t.sources[v.Source()]; !seen {
			t.sources[v.Source()] = i
		}
		if err := t.node(v); err != nil {
			return fmt.Errorf("node %q (%s): %w", v.Source().Name, v.Source().Type, err)
		}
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
	t.module.Kernels, c.Tiles, c.weights = t.kernels.list, t.module, map[int]*npu.Value{}
	for v, id := range t.tensors {
		c.weights[id] = v
	}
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
	case traced.Of(v) != nil:
		return t.tracedKernel(v, traced.Of(v))
	case kind == npu.KindTensor:
		return t.apply(v)
	case kind == npu.KindRows:
		return t.rows(v)
	case kind == npu.KindReduce:
		return t.reduce(v)
	}
	e := t.expression(v)
	switch {
	case e.product == nil:
		return t.elementwise(v, e)
	case e.product.Op().Name == onlineAttention:
		return t.attention(v, e)
	}
	return t.matMul(v, e)
}

// call adds a call of a planned kernel, on behalf of the given nodes.
func (t *tiler) call(p *plan, tensors []int, lacking []string, nodes ...*npu.Value) {
	call := tile.Call{Callee: t.kernels.planned(p), Sizes: slices.Clone(p.sizes), Lacking: lacking}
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
	t.module.Calls, t.plans = append(t.module.Calls, call), append(t.plans, p)
}

// kernelSet numbers kernels, and gives each a name of its own.
type kernelSet struct {
	list   []*tile.Kernel
	byText map[string]int
	names  map[string]bool
}

// planned returns the number of a plan's kernel. Kernels with one text are one kernel.
func (s *kernelSet) planned(p *plan) int {
	if p.text == "" {
		p.text = p.kernel.String()
	}
	id, ok := s.byText[p.text]
	if !ok {
		k := cloneKernel(p.kernel)
		k.Name = fmt.Sprint(k.Name, len(s.list))
		id = s.add(k)
		s.byText[p.text] = id
	}
	return id
}

func (s *kernelSet) add(k *tile.Kernel) int {
	if s.names == nil {
		s.byText, s.names = map[string]int{}, map[string]bool{}
	}
	for s.names[k.Name] {
		k.Name = fmt.Sprint(k.Name, "_", len(s.list))
	}
	s.names[k.Name], s.list = true, append(s.list, k)
	return len(s.list) - 1
}

// cloneKernel returns a kernel whose parameters, tiles, loops and operations can be replaced.
func cloneKernel(k *tile.Kernel) *tile.Kernel {
	clone := *k
	clone.Params, clone.Tiles, clone.Body = slices.Clone(k.Params), slices.Clone(k.Tiles), cloneBody(k.Body)
	return &clone
}

func cloneBody(body []tile.Stmt) []tile.Stmt {
	body = slices.Clone(body)
	for i := range body {
		switch s := &body[i]; s.Kind {
		case tile.Do:
			s.Op = new(*s.Op)
		case tile.For:
			s.Loop, s.Body = new(*s.Loop), cloneBody(s.Body)
		}
	}
	return body
}
