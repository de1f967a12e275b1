package tiler

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// vectorProblem is a Copy, a Map or a Reduce over views of up to three axes.
type vectorProblem struct {
	op    tile.Op // with no operands yet
	shape []int
	in    []operand
	out   operand
	// prologue, if set, makes a reduction's operand from in.
	prologue []tile.Step
	// chunks, if set, are the only steps to try.
	chunks []int
}

// elementwise tiles a fused expression. Its result is stored in the order of
// its largest operand, so that neither is walked against its strides.
func (t *tiler) elementwise(v *npu.Value, e *expression) error {
	shape := v.Shape()
	var views []layout.Layout
	var tensors []int
	order, largest, unit := lists.Indices(shape), 0, t.machine.UnitOf(v)
	byRows := unit.ByRowScalar(v)
	for _, leaf := range e.leaves {
		view := t.view(leaf)
		views, tensors = append(views, view.Broadcast(shape)), append(tensors, view.tensor)
		if size := leaf.Shape().Len(); size > largest && !byRows && !t.graph.IsOutput(v) {
			order, largest = storageOrder(views[len(views)-1], lists.Indices(shape)), size
		}
	}
	if !byRows {
		order = t.orderFor(v, order)
	}
	groups := groupAxes(shape, order, views)
	t.views[v] = t.newTensor(v, order)
	p := vectorProblem{op: tile.Op{Kind: tile.Map, Steps: e.steps}, out: operand{"y", v.DType(), t.views[v].Merge(groups...)}}
	p.shape, p.in = p.out.Shape(), leafOperands(e.leaves, views, groups)
	layOutInFull := func(input int) {
		if i := slices.Index(e.leaves, v.Inputs()[input]); i >= 0 {
			p.in[i].Layout = views[i].Merge(groups...)
		}
	}
	if byRows { // even rows that repeat one element
		layOutInFull(machine.ScaledRows(v))
	}
	if c := carrierOf(v, unit); c != nil {
		for input := range c.In { // a kernel indexes all but a scalar as it does its result
			if input < len(c.In)-1 || c.Broadcast != devices.BroadcastScalar {
				layOutInFull(input)
			}
		}
		var err error
		if p.chunks, err = t.carrierChunks(c, p, unit); err != nil {
			return err
		}
	}
	plan, err := t.planVector(p, unit, t.memoryOf(unit))
	if err == nil {
		t.call(plan, append(tensors, t.views[v].tensor), t.lacking(unit, e.nodes...), e.nodes...)
	}
	return err
}

func leafOperands(leaves []*npu.Value, views []layout.Layout, groups [][]int) []operand {
	operands := make([]operand, len(leaves))
	for i, leaf := range leaves {
		operands[i] = operand{fmt.Sprint("x", i), leaf.DType(), views[i].Merge(groups...).Unrepeat()}
	}
	return operands
}

// groupAxes joins neighbours along which the same operands are broadcast, and
// then the outermost groups, until a tile has room for them.
func groupAxes(shape, order []int, views []layout.Layout) [][]int {
	groups, previous := [][]int{nil}, -1
	for _, a := range order {
		if shape[a] == 1 {
			continue
		}
		if previous >= 0 && slices.ContainsFunc(views, func(l layout.Layout) bool {
			axes := l.Unrepeat().Axes
			return (axes[a].Size == 1) != (axes[previous].Size == 1)
		}) {
			groups = append(groups, nil)
		}
		groups[len(groups)-1], previous = append(groups[len(groups)-1], a), a
	}
	for len(groups) > tile.MaxRank {
		groups = slices.Replace(groups, 0, 2, slices.Concat(groups[:2]...))
	}
	return groups
}

// reduce tiles a reduction, with any element-wise operators that make its operand.
func (t *tiler) reduce(group *rewrite.Group) error {
	v, x := group.Root, group.Root.Inputs()[0]
	e := &expression{leaves: []*npu.Value{x}}
	if len(group.Fused) > 0 {
		e = t.expression(&rewrite.Group{Root: x, Fused: group.Fused})
	}
	largest := slices.MaxFunc(e.leaves, func(a, b *npu.Value) int { return a.Shape().Len() - b.Shape().Len() })
	in, reduced := t.view(largest).Broadcast(x.Shape()), slices.Sorted(slices.Values(v.Attrs().Ints("axes")))
	kept := slices.DeleteFunc(lists.Indices(v.Shape()), func(a int) bool { return slices.Contains(reduced, a) })
	if !t.graph.IsOutput(v) {
		kept = storageOrder(in, kept)
	}
	if v.Op().AnyOrder {
		reduced = storageOrder(in, reduced)
	}
	t.views[v] = t.newTensor(v, slices.Concat(kept, reduced))
	p := vectorProblem{
		op: tile.Op{Kind: tile.Reduce, Operator: v.Op().Name}, prologue: e.steps,
		in: []operand{{"x", v.DType(), in.Merge(kept, reduced)}}, out: operand{"y", v.DType(), t.views[v].Merge(kept, reduced)},
	}
	if p.shape = p.in[0].Shape(); e.steps != nil {
		p.in = leafOperands(e.leaves, lists.Map(e.leaves, func(leaf *npu.Value) layout.Layout { return t.view(leaf).Broadcast(x.Shape()) }), [][]int{kept, reduced})
	}
	unit := t.machine.UnitOf(v)
	lacking := t.lacking(unit, v)
	plan, err := t.planVector(p, unit, t.memoryOf(unit))
	if err == nil && !plan.Fits() && e.steps != nil {
		if err := t.elementwise(x, e); err != nil {
			return err
		}
		return t.reduce(&rewrite.Group{Root: v})
	}
	if err == nil && !plan.Fits() && (!p.splitsLastAxis() || p.sumsFloats()) {
		lacking = []string{fmt.Sprintf("%s on as many as %d %v values", v.Op().Name, p.shape[1], v.DType())}
		plan, err = t.planVector(p, t.machine.Host, nil)
	}
	if err == nil {
		tensors := lists.Map(append(e.leaves, v), func(value *npu.Value) int { return t.view(value).tensor })
		t.call(plan, tensors, lacking, append([]*npu.Value{v}, e.nodes...)...)
	}
	return err
}

// memoryOf returns the memory that a vector unit works in, or nil for the host.
func (t *tiler) memoryOf(u *machine.Unit) *machine.Memory {
	if u.Vector == nil {
		return nil
	}
	return t.machine.Memory(u.Vector.Memory)
}

// lacking describes the nodes, if they run on the host.
func (t *tiler) lacking(u *machine.Unit, nodes ...*npu.Value) (lacking []string) {
	for _, v := range nodes {
		switch {
		case u.Host == nil || t.graph.IsConstant(v):
		case v.Op().Kernel != nil:
			lacking = append(lacking, lackingKernel(t.machine, v))
		case v.Op().Name == "Cast":
			lacking = append(lacking, fmt.Sprintf("Cast from %v to %v", machine.TypesOf(v)[0], v.DType()))
		default:
			lacking = append(lacking, fmt.Sprintf("%s on %v", v.Op().Name, machine.TypesOf(v)[0]))
		}
	}
	return lists.Distinct(lacking)
}

// splitsLastAxis is false for a reduction whose running value would be rounded between tiles.
func (p *vectorProblem) splitsLastAxis() bool {
	return p.op.Kind != tile.Reduce || p.out.dtype == p.out.dtype.Accumulator()
}

func (p *vectorProblem) sumsFloats() bool {
	return p.op.Operator == "ReduceSum" && p.out.dtype.IsFloat()
}

// vectorGranule is the shortest run of elements that keeps a vector unit's lanes full.
const vectorGranule = 256

// sumSizes has only whole blocks of terms, so that tiles keep the order of a sum.
func sumSizes(name string, size int) search.Choice {
	sizes := search.TileSizes(name, size, vectorGranule, false)
	if sizes.Multiple = npu.SumBlock; size > npu.SumBlock {
		sizes.Values, sizes.Start = slices.Insert(sizes.Values, 0, npu.SumBlock), 1
	}
	return sizes
}

// planVector plans for the host if there is no memory. A copy through memory has no unit.
func (t *tiler) planVector(p vectorProblem, unit *machine.Unit, memory *machine.Memory) (*search.Plan, error) {
	if unit != nil {
		p.op.Unit = unit.Name
	}
	problem := newKey("vector").op(&p.op).steps(p.prologue).ints(p.shape...).ints(p.chunks...).operands(p.in...).operands(p.out)
	return t.start(problem, func() []search.Space { return []search.Space{t.vectorSpace(p, unit, memory)} })
}

func (t *tiler) vectorSpace(p vectorProblem, unit *machine.Unit, memory *machine.Memory) search.Space {
	var core *machine.Group
	if unit != nil {
		core = unit.Group
	} else {
		core = memory.Group
	}
	s := search.Space{Unit: unit, Build: func(steps []int, _ string) *search.Plan { return p.build(steps, memory == nil) }}
	for a, size := range p.shape {
		switch last, name := a == len(p.shape)-1, vectorAxes[a+tile.MaxRank-len(p.shape)]; {
		case memory == nil || last && !p.splitsLastAxis():
			s.Choices = append(s.Choices, search.Only(name, size))
		case last && p.sumsFloats():
			s.Choices = append(s.Choices, sumSizes(name, size))
		case last:
			s.Choices = append(s.Choices, search.TileSizes(name, size, vectorGranule, true))
		default:
			s.Choices = append(s.Choices, search.TileSizes(name, size, 1, true))
		}
	}
	s.Choices = append(s.Choices, t.distributedLoops(core))
	for i, step := range p.chunks {
		s.Choices[i] = search.Only(s.Choices[i].Name, step)
	}
	return s
}

var vectorAxes = [tile.MaxRank]string{"batch", "m", "n"}

// build takes a step for each axis, and then the number of loops to distribute.
func (p *vectorProblem) build(steps []int, onHost bool) *search.Plan {
	axes := make([]*axis, len(p.shape))
	for a, size := range p.shape {
		name := a + tile.MaxRank - len(axes)
		axes[a] = &axis{index: "hij"[name : name+1], size: vectorAxes[name], n: size, step: steps[a]}
	}
	last := axes[len(axes)-1]
	last.reduced = p.op.Kind == tile.Reduce
	n := newNest(string(p.op.Kind), axes, axes, steps[len(axes)])
	op, spansOf := p.op, func(o operand) []span { return along(o.Layout, axes...) }
	if last.reduced {
		op.Over = over(last)
	}
	if p.prologue != nil {
		load := func(o operand) tile.Ref { return n.load(o, spansOf(o)) }
		prologue := &tile.Op{Kind: tile.Map, Unit: op.Unit, Steps: p.prologue, In: lists.Map(p.in, load), Out: n.tile("x", p.out.dtype, spans(axes...))}
		n.do(len(n.loops), prologue)
		op.In = []tile.Ref{prologue.Out}
		return n.compute(op, nil, nil, p.out, spansOf(p.out), false)
	}
	return n.compute(op, p.in, lists.Map(p.in, spansOf), p.out, spansOf(p.out), onHost)
}
