package tiler

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// matMulProblem is [batch, m, k] × [batch, k, n], perhaps with an epilogue.
type matMulProblem struct {
	a, b operand
	// scales are those of b and then of a, as far as they have any.
	scales  []operand
	product npu.Product
	// packable says that b is weights, whose layout is ours to choose.
	packable bool
	// weightsIn is the memory of b, unless that is the global one. Only its routes may be able to widen b.
	weightsIn string
	// storedBits is set if b is compressed.
	storedBits float64
	// image is the height and the width of a convolution's result.
	image []int
	// blocks is set if b is block-diagonal.
	blocks int
	// positions is how many a convolution's window has.
	positions int
	widen     widening
	sums      npu.DType
	stage     staging
	// requantize comes before epilogue, if a unit does that in the accumulator.
	requantize, epilogue epilogue
	// requantizeInLanes takes that unit's place for sums that a vector unit makes.
	requantizeInLanes *machine.Unit
	out               operand
	// picks is set if the batch is blocks, each with an expert of its own.
	picks *picking
}

// batchAndRows sorts the axes of a product's left operand, but for the last.
// Where all right operands are broadcast, a leading axis is just more rows.
func batchAndRows(right ...npu.Shape) (batch, rows []int) {
	leading := len(right[0]) - 2
	for a := range leading {
		if slices.ContainsFunc(right, func(s npu.Shape) bool { return s[a] > 1 }) {
			batch = append(batch, a)
		} else {
			rows = append(rows, a)
		}
	}
	return batch, append(rows, leading)
}

// matMul tiles a product with its epilogue.
func (t *tiler) matMul(group *rewrite.Group) error {
	requantizer, head, tail := t.requantization(group)
	v, dot, e := group.Root, group.Product, t.expression(tail)
	in, shape := dot.Inputs(), dot.Shape()
	rank := len(shape)
	batch, rows := batchAndRows(in[1].Shape())
	if t.streamed[in[1]] {
		batch, rows = []int{0, 1}, []int{2}
	}
	groups, right := [][]int{batch, rows, {rank - 1}}, [][]int{batch, {rank - 2}, {rank - 1}}

	stored, widen, unwidened := t.storedWeights(dot)
	left, storedBits := t.view(in[0]), t.storedBits(dot, stored)
	order := slices.Concat(batch, rows)
	if t.graph.IsConstant(in[1]) { // a depthwise convolution keeps its channels where they were
		order = storageOrder(left.Broadcast(append(shape[:rank-1:rank-1], in[0].Shape()[rank-1])), order)
	}
	t.views[v] = t.newTensor(v, t.orderFor(v, append(order, rank-1)))
	var weights view
	if t.streamed[in[1]] {
		weights = t.asPicked(in[1], t.weight(stored, storedBits))
	} else if storedBits != 0 {
		weights = view{t.weight(stored, storedBits), layout.Dense(stored.Shape()...)}
	} else {
		weights = t.view(stored)
	}
	byRows := func(x view, of *npu.Value) layout.Layout {
		return x.Broadcast(append(shape[:rank-1:rank-1], of.Shape()[rank-1])).Merge(groups...)
	}
	p := &matMulProblem{
		a: operand{"a", in[0].DType(), byRows(left, in[0])},
		b: operand{"b", stored.DType(), weights.Merge(right...)}, widen: widen, storedBits: storedBits,
		weightsIn: t.module.Tensors[t.baseOf(weights.tensor).tensor].Memory,
		product:   dot.Product(), packable: t.graph.IsConstant(t.source(in[1])) && t.WillPackWeights,
		positions: windowSize(in[0]), image: imageOf(in[0]), sums: dot.DType(), out: operand{"y", v.DType(), t.views[v].Merge(groups...)},
	}
	source, err := t.broughtIn(left.tensor, p, dot)
	if err != nil {
		return err
	}
	tensors := []int{source, weights.tensor}
	if len(in) > 2 {
		scales := t.view(in[2])
		p.scales, tensors = []operand{{"scales", in[2].DType(), scales.Merge(right...)}}, append(tensors, scales.tensor)
	}
	if len(in) > 3 {
		scales := t.view(in[3])
		p.scales, tensors = append(p.scales, operand{"a_scales", in[3].DType(), byRows(scales, in[3])}), append(tensors, scales.tensor)
	}
	nodes := e.nodes
	if head != nil {
		first := t.expression(head)
		p.requantize, tensors = t.epilogue(first, "by_channel", shape, groups, tensors)
		p.requantizeInLanes, p.requantize.vector, nodes = p.requantize.vector, requantizer, append(first.nodes, nodes...)
	}
	p.epilogue, tensors = t.epilogue(e, "x", shape, groups, tensors)
	p.picks, tensors = t.picking(append(tensors, t.views[v].tensor))
	plan, lacking, err := t.planMatMul(p)
	if err == nil {
		t.call(plan, tensors, append(lacking, unwidened...), append([]*npu.Value{dot}, nodes...)...)
	}
	return err
}

func (t *tiler) unitsFor(p npu.Product) []*machine.Unit {
	units, _ := t.machine.MatrixUnits(p.A.Type, p.B.Type)
	return slices.DeleteFunc(units, func(u *machine.Unit) bool { return !u.Takes(p) })
}

// storedBits returns the width to which a product's sparse weights are compressed, or zero if they stay whole.
func (t *tiler) storedBits(dot, weights *npu.Value) float64 {
	p := dot.Product()
	bits, units := p.B.Sparsity.StoredBits(weights.DType()), t.unitsFor(p)
	if bits == float64(weights.DType().Bits()) || !t.graph.IsConstant(weights) ||
		len(units) == 0 || slices.ContainsFunc(units, func(u *machine.Unit) bool { return !u.Decompresses() }) {
		return 0
	}
	return bits
}

// planMatMul offers the tilings of every unit that takes the types.
func (t *tiler) planMatMul(p *matMulProblem) (_ *search.Plan, lacking []string, _ error) {
	units := t.unitsFor(p.product)
	if len(units) == 0 {
		units, lacking = []*machine.Unit{t.machine.Host}, []string{fmt.Sprintf("products of %v by %v", p.a.dtype, p.b.dtype)}
	}
	operands := slices.Concat([]operand{p.a, p.b, p.out}, p.requantize.extra, p.epilogue.extra, p.scales)
	problem := newKey("product").ints(t.numberOf(p.product.Exact())).flag(p.packable).ints(p.image...).text(p.weightsIn).float(p.storedBits).
		ints(p.positions, int(p.sums), int(p.widen.to), int(p.epilogue.product)).steps(p.requantize.steps).steps(p.epilogue.steps)
	plan, err := t.start(p.picks.key(problem.operands(operands...)), func() []search.Space { return t.productSpaces(p, units) })
	return plan, lacking, err
}

func (t *tiler) productSpaces(p *matMulProblem, units []*machine.Unit) (spaces []search.Space) {
	for _, u := range units {
		spaces = append(spaces, t.matMulSpace(p, u))
	}
	if p.picks != nil {
		spaces = slices.Concat(spaces, t.stagedSpaces(p, units[0]), t.panelSpaces(p, units[0]))
		return lists.Map(spaces, func(s search.Space) search.Space { return p.picks.space(s, stepBatch, p.sizes()[stepBatch]) })
	}
	narrow := t.narrowSpaces(p, units[0])
	spaces = append(spaces, slices.Concat(narrow, t.windowSpaces(p, units[0]), t.stagedSpaces(p, units[0]), t.panelSpaces(p, units[0]))...)
	if len(narrow) > 0 && isDense(units[0]) {
		spaces = narrow
	}
	return spaces
}

// The choices of a product's search.
const (
	stepM = machine.M
	stepN = machine.N
	stepK = machine.K
	// stepBatch is how many matrices a tile holds, and columnsFirst is 1 if the loop over n is outside that over m.
	stepBatch       = 3
	columnsFirst    = 4
	stepDistributed = 5
)

// right returns the type in which the matrix unit takes the right operand.
func (p *matMulProblem) right() npu.DType { return cmp.Or(p.widen.to, p.b.dtype) }

func (p *matMulProblem) sizes() [4]int {
	return [4]int{stepM: p.a.Axes[1].Size, stepN: p.b.Axes[2].Size, stepK: p.a.Axes[2].Size, stepBatch: p.a.Axes[0].Size}
}

func (t *tiler) matMulSpace(p *matMulProblem, u *machine.Unit) search.Space {
	m, sizes := t.machine, p.sizes()
	s := search.Space{Unit: u, Build: func(steps []int, dataflow string) *search.Plan { return p.build(steps, m, u, dataflow) }}
	s.Packing = func(steps []int) *layout.Layout { return p.packing(steps, m) }
	if u.Host != nil {
		s.Choices = []search.Choice{search.Only("m", sizes[stepM]), search.Only("n", sizes[stepN]), search.Only("k", sizes[stepK]), search.Only("batch", sizes[stepBatch]), search.Only(search.LoopOrder, 0), search.Only("", 0)}
		return s
	}
	array, _ := u.Array(p.a.dtype, p.right())
	granules := array.Block
	// A short stream wastes the array, so the search starts from a longer one.
	granules[array.Streamed] = layout.RoundUp(32, granules[array.Streamed])
	if patch, image := u.Matrix.Pixels, p.image; patch != nil && image != nil { // whole bands of patches
		granules[stepM] = patch[0] * image[1]
	}
	s.Choices = []search.Choice{
		stepM: search.TileSizes("m", sizes[stepM], granules[stepM], true), stepN: search.TileSizes("n", sizes[stepN], granules[stepN], true),
		stepK: search.TileSizes("k", sizes[stepK], granules[stepK], true), stepBatch: search.TileSizes("batch", sizes[stepBatch], 1, true),
		columnsFirst: {Name: search.LoopOrder, Values: []int{0, 1}, Free: true}, stepDistributed: t.distributedLoops(u.Group),
	}
	// A group's sum must be exact before it is scaled, and a pattern of zeros must be whole.
	if skipped := array.Skipped(p.product.B.Sparsity); p.product.Group > 0 || skipped != 0 {
		whole := max(p.product.Group, 1)
		for step := whole; whole%skipped.M() != 0; {
			whole += step
		}
		granule := layout.RoundUp(cmp.Or(p.product.Group, granules[stepK]/skipped.N()*skipped.M(), 1), whole)
		s.Choices[stepK] = search.TileSizes("k", sizes[stepK], granule, false)
		s.Choices[stepK].Multiple = whole
	}
	if limit := u.Matrix.MaxStream; limit > 0 {
		s.Choices[array.Streamed] = s.Choices[array.Streamed].UpTo(limit)
	}
	if fixed := u.Matrix.Schedule; fixed != nil {
		rows, cols := s.Choices[stepM].Hold(fixed.M), fixed.N
		if p.image != nil && fixed.Pixels > 0 {
			rows = s.Choices[stepM].Hold(fixed.Pixels)
		}
		if fixed.Sums > 0 {
			cols = max(fixed.Sums/rows.Values[rows.Start], 1)
		}
		s.Choices[stepM], s.Choices[stepN], s.Choices[stepK] = rows, s.Choices[stepN].Hold(cols), s.Choices[stepK].Hold(fixed.K)
	}
	return s
}

// packing returns the layout in which each tile of weights is contiguous, or nil if that would save no bursts.
func (p *matMulProblem) packing(steps []int, m *machine.Machine) *layout.Layout {
	if p.packable && m.Weights.Burst > 0 && steps[stepN] < p.sizes()[stepN] {
		shape := p.b.Shape()
		if p.picks != nil {
			shape[0] = cmp.Or(p.picks.stacks[search.WeightsArg].Size, shape[0])
		}
		if l := layout.Blocked(shape, steps[stepK], steps[stepN], true, false); search.PadsLittle(l) {
			return &l
		}
	}
	return nil
}

func (p *matMulProblem) build(steps []int, m *machine.Machine, u *machine.Unit, dataflow string) *search.Plan {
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
	n := newNest("matmul", axes, order, steps[stepDistributed])
	out, fetch := spans(batch, rows, cols), func(o operand, covered []span) tile.Ref { return p.stage.load(n, o, covered) }
	if u.Host != nil {
		fetch = n.param
	}
	op := &tile.Op{Kind: tile.MatMul, Unit: u.Name, Dataflow: dataflow, Group: p.product.Group, Blocks: p.blocks, Over: over(depth)}
	op.In = []tile.Ref{fetch(p.a, spans(batch, rows, depth)), fetch(p.b, spans(batch, depth, cols))}
	if array, ok := u.Array(p.a.dtype, p.right()); ok {
		op.Sparsity = array.Skipped(p.product.B.Sparsity)
		if channels := sizes[stepK] / p.positions; u.Matrix.PadsChannels && p.positions > 1 && channels%array.Block[machine.K] != 0 {
			op.Channels = channels
		}
		if u.Matrix.Pixels != nil {
			op.Image = p.image
		}
	}
	weights := &n.Kernel.Params[search.WeightsArg]
	weights.StoredBits, weights.Memory = p.storedBits, p.weightsIn
	n.Packed, n.MayUsePanels = p.packing(steps, m), p.packable && !p.right().IsFloat() && (u.Matrix == nil || m.Memory(u.Matrix.B).Fractal == nil)
	op.In[1] = p.widen.apply(n, op.In[1], spans(batch, depth, cols))
	blocks := span{depth, p.product.Group}
	for i, scales := range p.scales {
		op.In = append(op.In, fetch(scales, [][]span{{{axis: batch}, blocks, {axis: cols}}, {{axis: batch}, {axis: rows}, blocks}}[i]))
	}
	n.do(len(n.loops), op)
	if u.Host != nil {
		op.Out = n.param(p.out, out)
		return n.finish()
	}
	op.Out = n.tile("sums", p.sums, out)
	result := p.requantize.apply(n, n.depthOf(out), op.Out, "requantized", p.epilogue.product, batch, rows, cols)
	result = p.epilogue.apply(n, n.depthOf(out), result, "y", p.out.dtype, batch, rows, cols)
	n.copy(n.depthOf(out), n.param(p.out, out), result)
	return n.finish()
}
