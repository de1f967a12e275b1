package compiler

import (
	"fmt"
	"slices"

	"npulab/internal/layout"
	"npulab/internal/machine"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/tile"
)

// matMulProblem is [batch, m, k] × [batch, k, n], perhaps with an epilogue.
type matMulProblem struct {
	a, b   operand
	scales *operand
	group  int
	// packable says that b is integer weights, whose layout is ours to choose.
	packable bool
	// The types of the sums, and of the product as it leaves the matrix unit.
	sums, product npu.DType

	epilogue []tile.Step
	vector   *machine.Unit
	extra    []operand // the epilogue's other inputs
	out      operand
}

// matMul tiles a product, and the expression e that finishes it to give v.
func (t *tiler) matMul(v *npu.Value, e *expression) error {
	dot := t.product(e.product)
	in, shape := dot.Inputs(), dot.Shape()
	rank := len(shape)
	// Where the right operand is broadcast, a leading axis is just more rows.
	var batch, rows []int
	for a, size := range in[1].Shape()[:rank-2] {
		if size > 1 {
			batch = append(batch, a)
		} else {
			rows = append(rows, a)
		}
	}
	rows = append(rows, rank-2)
	groups, right := [][]int{batch, rows, {rank - 1}}, [][]int{batch, {rank - 2}, {rank - 1}}
	t.views[v] = t.newTensor(v, slices.Concat(groups...))

	left := t.view(in[0])
	p := &matMulProblem{
		a:     operand{"a", in[0].DType(), left.Broadcast(append(shape[:rank-1:rank-1], in[0].Shape()[rank-1])).Merge(groups...)},
		b:     operand{"b", in[1].DType(), layout.Dense(in[1].Shape()...).Merge(right...)},
		group: dot.Attrs().Int("group"), packable: t.constant[in[1]] && !in[1].DType().IsFloat(),
		sums: dot.DType(), product: e.product.DType(), epilogue: e.steps,
		out: operand{"y", v.DType(), t.views[v].Merge(groups...)},
	}
	if !t.constant[in[1]] {
		p.b.Layout = t.view(in[1]).Merge(right...)
	}
	tensors := []int{left.tensor, -1}
	if p.group > 0 {
		scales := t.view(in[2])
		p.scales, tensors = &operand{"scales", npu.F32, scales.Merge(right...)}, append(tensors, scales.tensor)
	}
	if len(e.steps) > 0 {
		var views []layout.Layout
		for _, leaf := range e.leaves {
			views, tensors = append(views, t.view(leaf).Broadcast(shape)), append(tensors, t.view(leaf).tensor)
		}
		p.vector, p.extra = t.unit(v), leafOperands(e.leaves, views, groups)
	}

	plan, lacking, err := t.planMatMul(p)
	if err != nil {
		return err
	}
	if b := &plan.layouts[1]; p.packable && b.IsPanels(p.b.dtype.Bits()) {
		tensors[1] = t.weight(in[1], b)
	} else {
		tensors[1] = t.view(in[1]).tensor
	}
	t.call(plan, append(tensors, t.views[v].tensor), lacking, append([]*npu.Value{dot}, e.nodes...)...)
	return nil
}

// planMatMul searches the tilings of every unit that takes the types, and keeps the fastest.
func (t *tiler) planMatMul(p *matMulProblem) (_ *plan, lacking []string, _ error) {
	m := t.machine
	units, _ := matrixUnits(m, p.a.dtype, p.b.dtype)
	if len(units) == 0 {
		units, lacking = []*machine.Unit{m.Host}, []string{fmt.Sprintf("products of %v by %v", p.a.dtype, p.b.dtype)}
	}
	var spaces []space
	for _, u := range units {
		spaces = append(spaces, p.space(m, u))
	}
	operands := append([]operand{p.a, p.b, p.out}, p.extra...)
	if p.scales != nil {
		operands = append(operands, *p.scales)
	}
	plan, err := t.memoized(fmt.Sprint(p.group, p.packable, p.product, p.epilogue, describe(operands)), spaces...)
	return plan, lacking, err
}

// The choices of a product's search.
const (
	stepM = machine.M
	stepN = machine.N
	stepK = machine.K
	// stepBatch is how many matrices a tile holds, and columnsFirst is 1 if the loop over n is outside that over m.
	stepBatch    = 3
	columnsFirst = 4
)

func (p *matMulProblem) sizes() [4]int {
	return [4]int{stepM: p.a.Axes[1].Size, stepN: p.b.Axes[2].Size, stepK: p.a.Axes[2].Size, stepBatch: p.a.Axes[0].Size}
}

func (p *matMulProblem) space(m *machine.Machine, u *machine.Unit) space {
	sizes := p.sizes()
	s := space{build: func(steps []int) *plan { return p.build(steps, m, u) }}
	if u.Host != nil {
		s.ladders = []ladder{only(sizes[0]), only(sizes[1]), only(sizes[2]), only(sizes[3]), only(0)}
		return s
	}
	array, _ := u.Array(p.a.dtype, p.b.dtype)
	granules := array.Block
	// A short stream wastes the array, so the search starts from a longer one.
	granules[array.Streamed] *= ceilDiv(32, granules[array.Streamed])
	if p.suitsPanels() {
		for axis, block := range map[int]int{stepN: simd.PanelWidth, stepK: layout.BlockRows(p.b.dtype.Bits())} {
			if block%granules[axis] == 0 {
				granules[axis] = block
			}
		}
	}
	s.ladders = []ladder{
		stepM: newLadder(sizes[stepM], granules[stepM], true), stepN: newLadder(sizes[stepN], granules[stepN], true),
		stepK: newLadder(sizes[stepK], granules[stepK], true), stepBatch: newLadder(sizes[stepBatch], 1, true),
		columnsFirst: {steps: []int{0, 1}, free: true},
	}
	if p.group > 0 {
		s.ladders[stepK] = newLadder(sizes[stepK], p.group, false) // a group's sum must be exact before it is scaled
	}
	if limit := u.Matrix.MaxStream; limit > 0 {
		s.ladders[array.Streamed] = s.ladders[array.Streamed].upTo(limit)
	}
	return s
}

// suitsPanels reports whether the weights can be stored as SIMD code reads
// them, with so little padding that it does not distort the memory's use.
func (p *matMulProblem) suitsPanels() bool {
	if !p.packable {
		return false
	}
	sizes := p.sizes()
	panels := layout.Panels(p.b.dtype.Bits(), 1, sizes[stepK], sizes[stepN])
	_, padded := panels.Span()
	return padded-sizes[stepK]*sizes[stepN] <= padded/16
}

// weights returns the right operand, in panels if tiles of these steps are whole blocks.
func (p *matMulProblem) weights(steps []int) (b operand, panels bool) {
	sizes, bits := p.sizes(), p.b.dtype.Bits()
	aligned := func(axis, block int) bool { return steps[axis] == sizes[axis] || steps[axis]%block == 0 }
	if !p.suitsPanels() || !aligned(stepN, simd.PanelWidth) || !aligned(stepK, layout.BlockRows(bits)) {
		return p.b, false
	}
	return operand{p.b.name, p.b.dtype, layout.Panels(bits, sizes[stepBatch], sizes[stepK], sizes[stepN])}, true
}

func (p *matMulProblem) build(steps []int, m *machine.Machine, u *machine.Unit) *plan {
	sizes := p.sizes()
	batch := &axis{index: "h", size: "batch", n: sizes[stepBatch], step: steps[stepBatch]}
	rows := &axis{index: "i", size: "m", n: sizes[stepM], step: steps[stepM]}
	cols := &axis{index: "j", size: "n", n: sizes[stepN], step: steps[stepN]}
	depth := &axis{index: "p", size: "k", n: sizes[stepK], step: steps[stepK], reduced: true}
	axes := []*axis{batch, rows, cols, depth}
	order := axes
	if steps[columnsFirst] == 1 {
		order = []*axis{batch, cols, rows, depth}
	}
	n := newNest("matmul", u.Group, axes, order)
	inner, out := len(n.loops), along(p.out.Layout, batch, rows, cols)
	fetch := func(o operand, spans []span, memory string) tile.Ref {
		if u.Host != nil {
			return n.param(o, spans)
		}
		return n.load(o, spans, m.Memory(memory), inner)
	}
	var aMemory, bMemory string
	if u.Host == nil {
		aMemory, bMemory = u.Matrix.A, u.Matrix.B
	}

	b, panels := p.weights(steps)
	op := &tile.Op{Kind: tile.MatMul, Unit: u.Name, Group: p.group, Over: over(depth)}
	op.In = []tile.Ref{fetch(p.a, along(p.a.Layout, batch, rows, depth), aMemory), fetch(b, along(b.Layout, batch, depth, cols), bMemory)}
	if panels && u.Host == nil {
		n.kernel.Tiles[op.In[1].ID].Layout = layout.Panels(b.dtype.Bits(), batch.step, depth.step, cols.step)
	}
	if p.scales != nil {
		op.In = append(op.In, fetch(*p.scales, []span{{axis: batch}, {depth, p.group}, {axis: cols}}, bMemory))
	}
	n.do(inner, op)
	if u.Host != nil {
		op.Out = n.param(p.out, out)
		return n.finish()
	}

	op.Out = n.tile("sums", p.sums, out)
	result, done := op.Out, n.depthOf(out)
	if len(p.epilogue) > 0 {
		finish := &tile.Op{Kind: tile.Map, Unit: p.vector.Name, Steps: p.epilogue, In: []tile.Ref{n.tile("product", p.product, out)}}
		for _, o := range p.extra {
			finish.In = append(finish.In, n.load(o, along(o.Layout, batch, rows, cols), m.Memory(p.vector.Vector.Memory), done))
		}
		finish.Out = n.tile("y", p.out.dtype, out)
		n.copy(done, finish.In[0], result)
		n.do(done, finish)
		result = finish.Out
	}
	n.copy(done, n.param(p.out, out), result)
	return n.finish()
}
