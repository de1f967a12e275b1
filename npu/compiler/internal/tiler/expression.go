package tiler

import (
	"math"
	"slices"

	"npulab/npu"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/layout"
	"npulab/npu/ref"
	"npulab/npu/tile"
)

// expression is a tree of fused element-wise nodes, as the steps of a Map.
type expression struct {
	// product is the result of a matrix unit, or nil. It is the Map's first input.
	product *npu.Value
	// leaves are the other inputs, which are read from global memory.
	leaves []*npu.Value
	nodes  []*npu.Value // one for each step; a constant is a number in the text
	steps  []tile.Step
}

func (t *tiler) expression(group *rewrite.Group) *expression {
	e := &expression{product: group.Result}
	numbers := map[*npu.Value]float64{}
	var visit func(v *npu.Value)
	visit = func(v *npu.Value) {
		if slices.Contains(e.leaves, v) || slices.Contains(e.nodes, v) {
			return
		}
		number, isNumber := t.number(v)
		switch {
		case isNumber:
			numbers[v], e.nodes = number, append(e.nodes, v)
		case v == group.Result:
		case v != group.Root && !slices.Contains(group.Fused, v):
			e.leaves = append(e.leaves, v)
		default:
			for _, in := range v.Inputs() {
				visit(in)
			}
			e.nodes = append(e.nodes, v)
		}
	}
	visit(group.Root)

	operands := slices.Concat(e.leaves, e.nodes)
	if e.product != nil {
		operands = slices.Insert(operands, 0, e.product)
	}
	for _, v := range e.nodes {
		step := tile.Step{DType: v.DType(), Value: layout.Number(numbers[v])}
		if !t.graph.IsConstant(v) {
			if step.Op = v.Op().Name; step.Op == "Lookup" {
				step.Table = v.Attrs().Ints("table")
			}
			for _, in := range v.Inputs() {
				step.Args = append(step.Args, slices.Index(operands, in))
			}
		}
		e.steps = append(e.steps, step)
	}
	return e
}

// number returns the value of a constant of one element. One that has only a shape stays a tensor,
// and so does an integer that float64 would round.
func (t *tiler) number(v *npu.Value) (float64, bool) {
	if !t.graph.IsConstant(v) || v.Shape().Len() != 1 {
		return 0, false
	}
	value := t.scalar(v)
	if value == nil {
		return 0, false
	}
	number := value.Float64s()[0]
	return number, v.DType().IsFloat() || math.Abs(number) < 1<<53
}

// scalar evaluates a constant of one element, or returns nil. It starts from the
// scalars that are known, or a chain of them would take quadratic time.
func (t *tiler) scalar(v *npu.Value) *npu.Tensor {
	if value, known := t.scalars[v]; known {
		return value
	}
	last, in := v, v.Inputs()
	if len(in) == 0 {
		return v.Data()
	}
	if !slices.ContainsFunc(in, func(operand *npu.Value) bool { return operand.Shape().Len() != 1 }) {
		g := npu.NewGraph("scalar")
		for i := range in {
			in[i] = g.Const("", t.scalar(in[i])) // nil fails the graph
		}
		last = g.Apply(v.Op().Name, v.Attrs(), in...)
	}
	t.scalars[v], _ = ref.Eval(last, ref.WithContext(t.searcher.Context))
	return t.scalars[v]
}
