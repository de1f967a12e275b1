// Package tiler turns a graph's groups of operators into calls of kernels. For each
// kernel it describes the space of tilings, among which package search then chooses.
package tiler

import (
	"errors"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/internal/branch"
	"npulab/npu/internal/traced"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// Options say which later passes will run, since the tiler prepares kernels for them.
type Options struct{ WillSearch, WillPackWeights, WillSpreadCores, BringsIn, JoinsInPlace, MapsDepthwise, ReusesPanels bool }

// Module is the tiler's result.
type Module struct {
	search.Module
	// weights has the node that each constant comes from.
	weights map[*tile.Constant]*npu.Value
}

type tiler struct {
	Options
	graph    *rewrite.Graph
	machine  *machine.Machine
	searcher *search.Searcher
	module   *Module

	views    map[*npu.Value]view
	bases    []base
	concats  map[*npu.Value]bool // those that are stored, and the Ifs of two branches
	sides    branch.Nodes
	flags    map[*npu.Value]int        // by condition
	required map[*npu.Value]*npu.Value // by condition, the last If of one branch that checked it
	joins    map[*npu.Value]*joining
	tensors  map[storedValue]int        // of constants
	scalars  map[*npu.Value]*npu.Tensor // the constants of one element that have been evaluated
	starts   map[string]*search.Plan    // by problem
	fuses    map[string]bool            // by the key of a group of parts, whether they share a kernel
	products map[npu.Product]int
	streamed map[*npu.Value]bool // the results of Experts that are never stored
	picked   map[int]*npu.Value  // those, by the bases of their views
	kernels  search.KernelSet
	names    map[string]bool    // of tensors
	sources  map[npu.Source]int // positions in the model
}

func newTiler(g *rewrite.Graph, searcher *search.Searcher, opts Options) *tiler {
	t := &tiler{
		Options: opts, graph: g, machine: g.Machine, searcher: searcher,
		module:  &Module{search.Module{Module: &tile.Module{Name: g.Name()}}, map[*tile.Constant]*npu.Value{}},
		tensors: map[storedValue]int{}, scalars: map[*npu.Value]*npu.Tensor{},
		concats: map[*npu.Value]bool{}, joins: map[*npu.Value]*joining{},
		streamed: map[*npu.Value]bool{}, picked: map[int]*npu.Value{},
		sides: branch.Of(g.Graph), flags: map[*npu.Value]int{}, required: map[*npu.Value]*npu.Value{},
		starts: map[string]*search.Plan{}, fuses: map[string]bool{}, products: map[npu.Product]int{}, names: map[string]bool{}, sources: map[npu.Source]int{},
	}
	nodes := g.Nodes()
	t.views = make(map[*npu.Value]view, len(nodes)/2)
	for i, v := range slices.Backward(nodes) {
		if i == 0 || nodes[i-1].Source() != v.Source() {
			t.sources[v.Source()] = i
		}
	}
	return t
}

// Tile makes a call of each group of operators, with the smallest tiles that fill its unit.
func Tile(g *rewrite.Graph, searcher *search.Searcher, opts Options) (*Module, error) {
	t := newTiler(g, searcher, opts)
	for _, group := range g.Groups() {
		if group.Root.Op().Kind == npu.KindConcat && group.Parts == nil || branch.Forks(group.Root) {
			t.concats[group.Root] = true
		}
	}
	if err := t.groups(g.Groups()); err != nil {
		return nil, err
	}
	for _, o := range g.Outputs() {
		out := t.view(o.Value)
		if !out.IsDense() || out.tensor < 0 || t.module.Tensors[out.tensor].Memory != "" {
			var err error
			if out, err = t.materialize(o.Value, out, o.Value); err != nil {
				return nil, fmt.Errorf("output %q: %w", o.Name, err)
			}
		}
		t.module.Outputs = append(t.module.Outputs, tile.Port{Name: o.Name, Tensor: out.tensor, Shape: o.Value.Shape()})
	}
	t.module.Kernels = t.kernels.List
	return t.module, nil
}

func (t *tiler) groups(groups []*rewrite.Group) error {
	t.findStreamed(groups)
	for _, group := range groups {
		t.decideBefore(group.Root)
		if err := t.group(group); err != nil {
			source := group.Root.Source()
			return fmt.Errorf("node %q (%s): %w", source.Name, source.Type, err)
		}
	}
	return nil
}

func (t *tiler) group(group *rewrite.Group) error {
	v := group.Root
	switch kind := v.Op().Kind; {
	case group.Parts != nil:
		return t.fusedRows(group)
	case group.Scores != nil:
		return t.attention(group)
	case group.Product != nil:
		return t.matMul(group)
	case kind == npu.KindInput:
		t.views[v] = t.newTensor(v, nil)
		t.module.Inputs = append(t.module.Inputs, tile.Port{Name: v.Name(), Tensor: t.views[v].tensor, Shape: v.Shape()})
		return nil
	case kind == npu.KindView:
		return t.rearrange(v)
	case kind == npu.KindConcat:
		return t.concat(v)
	case branch.IsIf(v):
		return t.choose(v)
	case traced.Of(v) != nil:
		return t.tracedKernel(v, traced.Of(v))
	case kind == npu.KindTensor && movesRows(v):
		return t.copyRows(v)
	case kind == npu.KindTensor:
		return t.apply(v)
	case kind == npu.KindRows:
		return t.rows(v)
	case kind == npu.KindReduce:
		return t.reduce(group)
	}
	return t.elementwise(v, t.expression(group))
}

// start returns the plan that a problem starts from. Problems with one key share their plans, and so their search.
func (t *tiler) start(problem key, describe func() []search.Space) (p *search.Plan, err error) {
	if p := t.starts[string(problem)]; p != nil {
		return p, nil
	}
	spaces := slices.DeleteFunc(describe(), func(s search.Space) bool {
		return slices.ContainsFunc(s.Choices, func(c search.Choice) bool { return len(c.Values) == 0 })
	})
	if len(spaces) == 0 {
		return nil, errors.New("its groups of weights are longer than the max_stream of every matrix unit; quantize with smaller groups")
	}
	p, err = t.searcher.Start(spaces)
	t.starts[string(problem)] = p
	return p, err
}

// call adds a call of a planned kernel, on behalf of the given nodes.
func (t *tiler) call(p *search.Plan, tensors []int, lacking []string, nodes ...*npu.Value) {
	call := tile.Call{Lacking: lacking, Args: slices.Grow([]tile.Arg(nil), len(tensors))}
	memories := make([]string, len(tensors))
	for i, tensor := range tensors {
		memories[i] = t.module.Tensors[t.baseOf(tensor).tensor].Memory
	}
	p = t.searcher.Moved(p, memories)
	call.Callee, call.Sizes = t.kernels.Planned(p), slices.Clone(p.Sizes)
	for i, tensor := range tensors {
		b, l := t.baseOf(tensor), p.Layouts[i]
		l.Offset += b.offset
		call.Args = append(call.Args, tile.Arg{Tensor: b.tensor, Layout: l})
		call.When = lists.Distinct(append(call.When, b.when...))
	}
	for _, v := range nodes {
		if !t.graph.IsConstant(v) && !slices.Contains(call.Sources, v.Source()) {
			call.Sources = append(call.Sources, v.Source())
		}
	}
	if len(call.Sources) == 0 { // it copies a constant that is an output
		call.Sources = []npu.Source{nodes[0].Source()}
	}
	// The first node is the one to charge; the rest are listed in the model's order.
	slices.SortFunc(call.Sources[1:], func(a, b npu.Source) int { return t.sources[a] - t.sources[b] })
	t.module.Calls, t.module.Jobs = append(t.module.Calls, call), append(t.module.Jobs, search.Job{Plan: p})
}
