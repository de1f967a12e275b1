package tiler

import (
	"fmt"
	"math"
	"slices"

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
	operands := slices.Concat([]operand{p.q, p.k, p.v, p.out}, p.scoring.extra, p.epilogue.extra)
	plan, err := t.start(fmt.Sprint(p.block, p.scoring.product, p.scoring.steps, p.epilogue.steps, describe(operands)), t.attentionSpaces(p)...)
	if err == nil {
		t.call(plan, tensors, nil, slices.Concat([]*npu.Value{group.Product, group.Scores.Root}, group.Scores.Fused, e.nodes)...)
	}
	return err
}

// KeyBlocks returns a function for [rewrite.Options.KeyBlock]. It searches the kernels of like attentions once.
func KeyBlocks(searcher *search.Searcher, opts Options) func(*rewrite.Graph, []npu.Source) (int, error) {
	blocks := map[string]int{}
	return func(g *rewrite.Graph, sources []npu.Source) (_ int, err error) {
		pin := searcher.PinFor(sources)
		key := g.String() + pin.String()
		if _, known := blocks[key]; !known {
			blocks[key], err = newTiler(g, searcher, opts).keyBlock(pin)
		}
		return blocks[key], err
	}
}

func (t *tiler) keyBlock(pin *search.Pin) (int, error) {
	groups := t.graph.Groups()
	last := len(groups) - 1
	if err := t.groups(groups[:last]); err != nil {
		return 0, err
	}
	p, _ := t.attentionProblem(groups[last], t.expression(groups[last]), 0)
	spaces := t.attentionSpaces(p)
	if len(spaces) == 0 {
		return 0, nil
	}
	best, err := t.searcher.Best(spaces, pin)
	if err != nil || !best.Fits() || pin == nil && best.Steps()[stepKeys] < min(leastBlock, p.keys()) {
		return 0, err
	}
	return best.Steps()[stepKeys], nil
}

func (t *tiler) attentionProblem(group *rewrite.Group, e *expression, block int) (*attentionProblem, []int) {
	v, values, scoring := group.Root, group.Product.Inputs()[1], t.expression(group.Scores)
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
	p.scoring, tensors = t.epilogue(scoring, "mask", shape, left, tensors)
	p.v = matrices("v", values, right)
	p.epilogue, tensors = t.epilogue(e, "x", v.Shape(), left, tensors)
	p.scoring.vector, p.epilogue.vector = t.machine.SoftmaxUnit(), t.machine.SoftmaxUnit()
	t.views[v] = t.newTensor(v, slices.Concat(left...))
	p.out = operand{"y", v.DType(), t.views[v].Merge(left...)}
	return p, append(tensors, t.views[v].tensor)
}

func (p *attentionProblem) keys() int { return p.k.Axes[2].Size }

// attentionSpaces has one for each matrix unit that can do both products and meet the vector unit.
func (t *tiler) attentionSpaces(p *attentionProblem) (spaces []search.Space) {
	m, vector := t.machine, p.scoring.vector
	for _, u := range m.Units {
		array, first := u.Array(p.q.dtype, p.k.dtype)
		mixing, second := u.Array(p.v.dtype, p.v.dtype)
		if !first || !second || u.Matrix.MaxStream > 0 || mixing.Result != 0 && mixing.Result != npu.F32 || !m.Feeds(u, vector, p.scoring.product != npu.F32) {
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
		spaces = append(spaces, search.Space{
			Unit: u, Choices: []search.Choice{stepHeads: search.TileSizes("batch", p.q.Axes[0].Size, 1, true), stepQueries: queries, stepKeys: keys},
			Build: func(steps []int, dataflow string) *search.Plan { return p.build(steps, distributed, u, dataflow) },
		})
	}
	return spaces
}

func (p *attentionProblem) build(steps []int, distributed int, u *machine.Unit, dataflow string) *search.Plan {
	heads := &axis{index: "h", size: "batch", n: p.q.Axes[0].Size, step: steps[stepHeads]}
	rows := &axis{index: "i", size: "m", n: p.q.Axes[1].Size, step: steps[stepQueries]}
	keys := &axis{index: "j", size: "n", n: p.keys(), step: steps[stepKeys], reduced: true}
	depth := &axis{size: "d", n: p.q.Axes[2].Size, step: p.q.Axes[2].Size}
	width := &axis{size: "e", n: p.v.Axes[2].Size, step: p.v.Axes[2].Size}
	axes := []*axis{heads, rows, keys, depth, width}
	n := newNest("attention", axes, axes, distributed)
	column, block, result := spans(heads, rows, nil), spans(heads, rows, keys), spans(heads, rows, width)
	outer, inner, vector := n.depthOf(column), len(n.loops), p.scoring.vector.Name
	multiply := func(name string, shape []span, a, b tile.Ref) tile.Ref {
		op := &tile.Op{Kind: tile.MatMul, Unit: u.Name, Dataflow: dataflow, Out: n.tile(name, npu.F32, shape), In: []tile.Ref{a, b}}
		n.do(inner, op)
		return op.Out
	}
	reduce := func(name, operator string, x tile.Ref) tile.Ref {
		op := &tile.Op{Kind: tile.Reduce, Unit: vector, Operator: operator, Out: n.tile(name, npu.F32, column), In: []tile.Ref{x}}
		n.do(inner, op)
		return op.Out
	}
	compute := func(depth int, out tile.Ref, steps []tile.Step, in ...tile.Ref) tile.Ref {
		n.do(depth, &tile.Op{Kind: tile.Map, Unit: vector, Steps: steps, Out: out, In: in})
		return out
	}
	start := func(name string, shape []span, value float64) tile.Ref {
		op := &tile.Op{Kind: tile.Map, Unit: vector, Steps: []tile.Step{{DType: npu.F32, Value: layout.Number(value)}}, Out: n.tile(name, npu.F32, shape)}
		n.before[outer] = append(n.before[outer], tile.Stmt{Kind: tile.Do, Op: op})
		return op.Out
	}
	step := func(op string, args ...int) tile.Step { return tile.Step{Op: op, DType: npu.F32, Args: args} }
	expOfDifference, fadeAndAdd := []tile.Step{step("Sub", 0, 1), step("Exp", 2)}, []tile.Step{step("Mul", 0, 1), step("Add", 3, 2)}

	// This follows the operator's expansion step by step, so that both round alike.
	q, k := n.load(p.q, spans(heads, rows, depth)), n.load(p.k, spans(heads, depth, keys))
	top, total, mixed := start("top", column, -math.MaxFloat32), start("total", column, 0), start("mixed", result, 0)
	scores := p.scoring.apply(n, inner, multiply("sums", block, q, k), "scores", npu.F32, heads, rows, keys)
	higher := reduce("higher", "ReduceMax", scores)
	compute(inner, higher, []tile.Step{step("Max", 0, 1)}, top, higher)
	fade := compute(inner, n.tile("fade", npu.F32, column), expOfDifference, top, higher)
	compute(inner, top, []tile.Step{step("Cast", 0)}, higher)
	weights := scores
	if len(p.scoring.steps) == 0 {
		weights = n.tile("weights", npu.F32, block)
	}
	compute(inner, weights, expOfDifference, scores, higher)
	compute(inner, total, fadeAndAdd, total, fade, reduce("added", "ReduceSum", weights))
	if p.v.dtype != npu.F32 {
		weights = compute(inner, n.tile("rounded", p.v.dtype, block), []tile.Step{{Op: "Cast", DType: p.v.dtype, Args: []int{0}}}, weights)
	}
	part := multiply("part", result, weights, n.load(p.v, spans(heads, keys, width)))
	compute(inner, mixed, fadeAndAdd, mixed, fade, part)

	y := mixed
	if len(p.epilogue.steps) == 0 {
		y = n.tile("y", npu.F32, result)
	}
	y = p.epilogue.apply(n, outer, compute(outer, y, []tile.Step{step("Div", 0, 1)}, mixed, total), "y", p.out.dtype, heads, rows, width)
	n.copy(outer, n.param(p.out, result), y)
	return n.finish()
}
