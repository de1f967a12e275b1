package tiler

import (
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/precision"
	"npulab/npu/tile"
)

// attentionProblem is softmax(f(q·k))·v, for q [batch, m, d], k [batch, d, n] and v [batch, n, e].
type attentionProblem struct {
	q, k, v operand
	// scales has those of integer values, and state the one to carry on from, if there are any.
	scales, state []operand
	// partial and guarded are the operator's attributes.
	partial, guarded bool
	sums             npu.DType // of q·k
	// scoring takes q·k to the scores, and epilogue finishes the result.
	scoring, epilogue epilogue
	out               operand
	// block is the keys in an iteration, or 0 if that is still to be chosen.
	block int
}

// The choices of an attention's search.
const (
	stepHeads = iota
	stepQueries
	stepKeys
)

// leastBlock is the fewest keys in a block that make fusing an attention worth while.
const leastBlock = 8

// attention tiles an online attention with its epilogue.
func (t *tiler) attention(group *rewrite.Group) error {
	e := t.expression(group)
	p, tensors := t.attentionProblem(group, e, group.Product.Attrs().Int("block"))
	operands := slices.Concat([]operand{p.q, p.k, p.v, p.out}, p.scales, p.state, p.scoring.extra, p.epilogue.extra)
	problem := newKey("attention").ints(p.block, int(p.scoring.product)).flag(p.partial).flag(p.guarded).steps(p.scoring.steps).steps(p.epilogue.steps)
	plan, err := t.start(problem.operands(operands...), func() []search.Space { return t.attentionSpaces(p) })
	if err == nil {
		t.call(plan, tensors, nil, slices.Concat([]*npu.Value{group.Product, group.Scores.Root}, group.Scores.Fused, e.nodes)...)
	}
	return err
}

// KeyBlocks returns a function for [rewrite.Options.KeyBlock]. It searches the kernels of like attentions once.
func KeyBlocks(searcher *search.Searcher, opts Options) func(*rewrite.Graph, []npu.Source) (int, int64, error) {
	plans := map[string]keyPlan{}
	return func(g *rewrite.Graph, sources []npu.Source) (_ int, _ int64, err error) {
		pin := searcher.PinFor(sources)
		key := g.Key() + pin.String()
		if _, known := plans[key]; !known {
			plans[key], err = newTiler(g, searcher, opts).keyBlock(pin)
		}
		return plans[key].block, plans[key].cycles, err
	}
}

type keyPlan struct {
	block  int
	cycles int64
}

func (t *tiler) keyBlock(pin *search.Pin) (keyPlan, error) {
	groups := t.graph.Groups()
	last := len(groups) - 1
	if err := t.groups(groups[:last]); err != nil {
		return keyPlan{}, err
	}
	p, _ := t.attentionProblem(groups[last], t.expression(groups[last]), 0)
	spaces := t.attentionSpaces(p)
	if len(spaces) == 0 {
		return keyPlan{}, nil
	}
	best, err := t.searcher.Best(spaces, pin)
	if err != nil || !best.Fits() || pin == nil && best.Steps()[stepKeys] < min(leastBlock, p.keys()) {
		return keyPlan{}, err
	}
	cycles, err := best.Cycles()
	return keyPlan{best.Steps()[stepKeys], int64(cycles)}, err
}

func (t *tiler) attentionProblem(group *rewrite.Group, e *expression, block int) (*attentionProblem, []int) {
	v, attrs, scoring := group.Root, group.Product.Attrs(), t.expression(group.Scores)
	_, values, scales, state := npu.AttentionOperands(group.Product.Inputs())
	qk, shape := group.Scores.Product.Inputs(), group.Scores.Root.Shape()
	rank := len(shape)
	batch, rows := batchAndRows(qk[1].Shape(), values.Shape())
	left, right := [][]int{batch, rows, {rank - 1}}, [][]int{batch, {rank - 2}, {rank - 1}}
	var tensors []int
	matrices := func(name string, x *npu.Value, groups [][]int) operand {
		full, view := slices.Concat(shape[:rank-2], x.Shape()[rank-2:]), t.view(x)
		tensors = append(tensors, view.tensor)
		return operand{name, x.DType(), view.Broadcast(full).Merge(groups...)}
	}
	// The order is that in which the kernel takes its parameters.
	p := &attentionProblem{q: matrices("q", qk[0], left), k: matrices("k", qk[1], right), block: block}
	p.partial, p.guarded, p.sums = attrs.Int("partial") != 0, attrs.Int("guarded") != 0, group.Scores.Product.DType()
	if state != nil {
		p.state = []operand{matrices("state", state, left)}
	}
	p.scoring, tensors = t.epilogue(scoring, "mask", shape, left, tensors)
	if scales != nil {
		p.scales = []operand{matrices("v_scales", scales, right)}
	}
	p.v = matrices("v", values, right)
	p.epilogue, tensors = t.epilogue(e, "x", v.Shape(), left, tensors)
	p.scoring.vector, p.epilogue.vector = t.machine.SoftmaxUnit(), t.machine.SoftmaxUnit()
	t.views[v] = t.newTensor(v, slices.Concat(left...))
	p.out = operand{"y", v.DType(), t.views[v].Merge(left...)}
	return p, append(tensors, t.views[v].tensor)
}

func (p *attentionProblem) keys() int { return p.k.Axes[2].Size }

// weights returns the type in which the weights multiply the values, and that of their sums.
func (p *attentionProblem) weights() (_, sums npu.DType) {
	if p.scales != nil {
		return npu.I8, npu.I32
	}
	return p.v.dtype, npu.F32
}

// attentionSpaces has one for each matrix unit that can do both products and meet the vector unit.
func (t *tiler) attentionSpaces(p *attentionProblem) (spaces []search.Space) {
	m, vector := t.machine, p.scoring.vector
	weights, mixed := p.weights()
	for _, u := range m.Units {
		array, first := u.Array(p.q.dtype, p.k.dtype)
		mixing, second := u.Array(weights, p.v.dtype)
		if !first || !second || u.Matrix.MaxStream > 0 || mixing.Result != 0 && mixing.Result != mixed || !m.Feeds(u, vector, p.scoring.product != p.sums) {
			continue
		}
		keys := search.TileSizes("n", p.keys(), max(array.Block[machine.N], mixing.Block[machine.K], leastBlock), true).UpTo(precision.LongestSum)
		if p.block > 0 {
			keys = search.Only("n", p.block)
		}
		distributed := 0
		if t.spreads(u.Group) {
			distributed = allLoops
		}
		queries := search.TileSizes("m", p.q.Axes[1].Size, layout.RoundUp(32, array.Block[machine.M]), true)
		widens := m.Feeds(u, vector, true)
		spaces = append(spaces, search.Space{
			Unit: u, Choices: []search.Choice{stepHeads: search.TileSizes("batch", p.q.Axes[0].Size, 1, true), stepQueries: queries, stepKeys: keys},
			Build: func(steps []int, dataflow string) *search.Plan {
				return p.build(steps, distributed, u, widens, dataflow)
			},
		})
	}
	return spaces
}

// attentionNest builds the kernel. It follows the operator's expansion step by step, so that both round alike.
type attentionNest struct {
	*nest
	*attentionProblem
	unit     *machine.Unit
	dataflow string
	// widens says that integer sums can become floats as they leave the accumulator.
	widens                        bool
	heads, rows, keyAxis, width   *axis
	column, scoreTile, resultTile []span
	// outer is the depth of the work on a tile of queries, and inner that of the work on a block of keys.
	outer, inner int
}

func (p *attentionProblem) build(steps []int, distributed int, u *machine.Unit, widens bool, dataflow string) *search.Plan {
	heads := &axis{index: "h", size: "batch", n: p.q.Axes[0].Size, step: steps[stepHeads]}
	rows := &axis{index: "i", size: "m", n: p.q.Axes[1].Size, step: steps[stepQueries]}
	keys := &axis{index: "j", size: "n", n: p.keys(), step: steps[stepKeys], reduced: true}
	depth := &axis{size: "d", n: p.q.Axes[2].Size, step: p.q.Axes[2].Size}
	width := &axis{size: "e", n: p.v.Axes[2].Size, step: p.v.Axes[2].Size}
	axes := []*axis{heads, rows, keys, depth, width}
	n := &attentionNest{
		nest: newNest("attention", axes, axes, distributed), attentionProblem: p, unit: u, dataflow: dataflow, widens: widens, heads: heads, rows: rows, keyAxis: keys, width: width,
		column: spans(heads, rows, nil), scoreTile: spans(heads, rows, keys), resultTile: spans(heads, rows, width),
	}
	n.outer, n.inner = n.depthOf(n.column), len(n.loops)

	q, k := n.load(p.q, spans(heads, rows, depth)), n.load(p.k, spans(heads, depth, keys))
	mixed, top, total := n.start()
	scoring := p.scoring
	if n.widens && scoring.widensFirst() {
		scoring = scoring.fromF32()
	}
	scores := scoring.apply(n.nest, n.inner, n.multiply("sums", p.sums, n.scoreTile, q, k), "scores", npu.F32, heads, rows, keys)
	higher := n.reduce("higher", "ReduceMax", scores)
	n.set(n.inner, higher, []tile.Step{inF32("Max", 0, 1)}, top, higher)
	expOfDifference, fadeAndAdd := []tile.Step{inF32("Sub", 0, 1), inF32("Exp", 2)}, []tile.Step{inF32("Mul", 0, 1), inF32("Add", 3, 2)}
	fade := n.set(n.inner, n.tile("fade", npu.F32, n.column), expOfDifference, top, higher)
	n.set(n.inner, top, []tile.Step{inF32("Cast", 0)}, higher)
	weights := scores
	if len(p.scoring.steps) == 0 {
		weights = n.tile("weights", npu.F32, n.scoreTile)
	}
	n.set(n.inner, weights, expOfDifference, scores, higher)
	n.set(n.inner, total, fadeAndAdd, total, fade, n.reduce("added", "ReduceSum", weights))
	n.set(n.inner, mixed, fadeAndAdd, mixed, fade, n.mix(weights))
	n.store(mixed, top, total)
	return n.finish()
}

func inF32(op string, args ...int) tile.Step { return tile.Step{Op: op, DType: npu.F32, Args: args} }

func f32Number(value float64) tile.Step {
	return tile.Step{DType: npu.F32, Value: layout.Number(value)}
}

func (n *attentionNest) multiply(name string, sums npu.DType, shape []span, a, b tile.Ref) tile.Ref {
	op := &tile.Op{Kind: tile.MatMul, Unit: n.unit.Name, Dataflow: n.dataflow, Out: n.tile(name, sums, shape), In: []tile.Ref{a, b}}
	n.do(n.inner, op)
	return op.Out
}

func (n *attentionNest) reduce(name, operator string, x tile.Ref) tile.Ref {
	op := &tile.Op{Kind: tile.Reduce, Unit: n.scoring.vector.Name, Operator: operator, Out: n.tile(name, npu.F32, n.column), In: []tile.Ref{x}}
	n.do(n.inner, op)
	return op.Out
}

func (n *attentionNest) set(depth int, out tile.Ref, steps []tile.Step, in ...tile.Ref) tile.Ref {
	n.do(depth, &tile.Op{Kind: tile.Map, Unit: n.scoring.vector.Name, Steps: steps, Out: out, In: in})
	return out
}

// stateParts adds a parameter that holds a state, and returns the places in it of the result, the highest score and the total.
func (n *attentionNest) stateParts(state operand) []tile.Ref {
	parts := []tile.Ref{n.param(state, n.resultTile)}
	for i := range 2 {
		column := parts[0]
		column.Origin = append(slices.Clone(column.Origin[:2]), tile.Expr{Const: i, Terms: column.Extent[2].Terms})
		column.Extent = append(slices.Clone(column.Extent[:2]), tile.Expr{Const: 1})
		parts = append(parts, column)
	}
	return parts
}

// start makes the tiles that last from one block of keys to the next.
func (n *attentionNest) start() (mixed, top, total tile.Ref) {
	tiles := []tile.Ref{n.tile("mixed", npu.F32, n.resultTile), n.tile("top", npu.F32, n.column), n.tile("total", npu.F32, n.column)}
	var carried []tile.Ref
	if n.state != nil {
		carried = n.stateParts(n.state[0])
	}
	for i, value := range []float64{0, -math.MaxFloat32, 0} {
		op := &tile.Op{Kind: tile.Map, Unit: n.scoring.vector.Name, Steps: []tile.Step{f32Number(value)}, Out: tiles[i]}
		if carried != nil {
			op = &tile.Op{Kind: tile.Copy, Out: tiles[i], In: carried[i : i+1]}
		}
		n.before[n.outer] = append(n.before[n.outer], tile.Stmt{Kind: tile.Do, Op: op})
	}
	return tiles[0], tiles[1], tiles[2]
}

// mix is [npu.MixValues] for a block of keys. It may overwrite the weights.
func (n *attentionNest) mix(weights tile.Ref) tile.Ref {
	narrow, sums := n.weights()
	product := func(weights tile.Ref) tile.Ref {
		return n.multiply("part", sums, n.resultTile, weights, n.load(n.v, spans(n.heads, n.keyAxis, n.width)))
	}
	if narrow == npu.F32 {
		return product(weights)
	}
	rounded := n.tile("rounded", narrow, n.scoreTile)
	if n.scales == nil {
		return product(n.set(n.inner, rounded, []tile.Step{{Op: "Cast", DType: narrow, Args: []int{0}}}, weights))
	}
	n.set(n.inner, weights, []tile.Step{inF32("Mul", 0, 1)}, weights, n.load(n.scales[0], spans(n.heads, nil, n.keyAxis)))
	step := n.reduce("step", "ReduceAbsMax", weights)
	n.set(n.inner, step, []tile.Step{f32Number(math.MaxInt8), inF32("Div", 0, 1), f32Number(npu.SmallestScale), inF32("Max", 2, 3)}, step)
	part := product(n.set(n.inner, rounded, []tile.Step{{Op: "Quantize", DType: narrow, Args: []int{0, 1}}}, weights, step))
	scaled, steps := n.tile("scaled", npu.F32, n.resultTile), []tile.Step{inF32("Cast", 0), inF32("Mul", 2, 1)}
	if n.widens {
		wide := n.tile("wide", npu.F32, n.resultTile)
		n.copy(n.inner, wide, part)
		part, steps = wide, []tile.Step{inF32("Mul", 0, 1)}
	}
	return n.set(n.inner, scaled, steps, part, step)
}

// widensFirst reports whether an epilogue only reads its integer sums to make them floats, and then does more.
func (f epilogue) widensFirst() bool {
	reads := func(s tile.Step) bool { return slices.Contains(s.Args, 0) }
	return f.product == npu.I32 && len(f.steps) > 1 && f.steps[0].Op == "Cast" && f.steps[0].DType == npu.F32 && reads(f.steps[0]) && !slices.ContainsFunc(f.steps[1:], reads)
}

// fromF32 leaves that first step to the copy that brings the sums.
func (f epilogue) fromF32() epilogue {
	first := 1 + len(f.extra)
	f.product, f.steps = npu.F32, lists.Map(f.steps[1:], func(s tile.Step) tile.Step {
		s.Args = lists.Map(s.Args, func(arg int) int {
			if arg == first {
				return 0
			}
			return arg - min(max(arg-first, 0), 1)
		})
		return s
	})
	return f
}

// store writes the result, or the state for the next kernel.
func (n *attentionNest) store(mixed, top, total tile.Ref) {
	if n.partial {
		for i, to := range n.stateParts(n.out) {
			n.copy(n.outer, to, []tile.Ref{mixed, top, total}[i])
		}
		return
	}
	y := mixed
	if len(n.epilogue.steps) == 0 {
		y = n.tile("y", npu.F32, n.resultTile)
	}
	n.set(n.outer, y, []tile.Step{inF32("Div", 0, 1)}, mixed, total)
	if n.guarded {
		sound := n.set(n.outer, n.tile("sound", npu.Bool, n.column), []tile.Step{f32Number(0), {Op: "Less", DType: npu.Bool, Args: []int{1, 0}}}, total)
		n.set(n.outer, y, []tile.Step{f32Number(0), inF32("Where", 0, 1, 2)}, sound, y)
	}
	y = n.epilogue.apply(n.nest, n.outer, y, "y", n.out.dtype, n.heads, n.rows, n.width)
	n.copy(n.outer, n.param(n.out, n.resultTile), y)
}
