package fixedpoint

import (
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/ref"
)

// numbers are real constants that broadcast against a tensor, such as a scale for each channel.
type numbers struct {
	shape  npu.Shape
	values []float64 // nil if the model has only their shape
}

func single(x float64) numbers { return numbers{values: []float64{x}} }

// scalar returns the number, if there is just one and it is known.
func (n numbers) scalar() (float64, bool) {
	if len(n.values) != 1 {
		return 0, false
	}
	return n.values[0], true
}

// compact makes a scalar of numbers that are all alike, which saves a device from loading them.
func (n numbers) compact() numbers {
	if len(n.values) > 0 && slices.Min(n.values) == slices.Max(n.values) {
		return single(n.values[0])
	}
	return n
}

// peak returns the largest magnitude, which is NaN if any is. Unknown numbers count as small.
func (n numbers) peak() (largest float64) {
	for _, x := range n.values {
		largest = max(largest, math.Abs(x))
	}
	return largest
}

func (n numbers) each(f func(float64) float64) numbers {
	if n.values != nil {
		n.values = lists.Map(n.values, f)
	}
	return n
}

func (n numbers) scaled(factor float64) numbers {
	return n.each(func(x float64) float64 { return x * factor })
}

func (n numbers) plus(m numbers) numbers {
	return n.with(m, func(x, y float64) float64 { return x + y })
}
func (n numbers) times(m numbers) numbers {
	return n.with(m, func(x, y float64) float64 { return x * y })
}
func (n numbers) over(m numbers) numbers {
	return n.with(m, func(x, y float64) float64 { return x / y })
}

func (n numbers) with(m numbers, f func(x, y float64) float64) numbers {
	rank := max(len(n.shape), len(m.shape))
	out := numbers{shape: ranked(n.shape, rank)}
	for a, size := range ranked(m.shape, rank) {
		out.shape[a] = max(out.shape[a], size)
	}
	if n.values != nil && m.values != nil {
		out.values = n.spread(out.shape)
		for i, y := range m.spread(out.shape) {
			out.values[i] = f(out.values[i], y)
		}
	}
	return out
}

// spread returns a copy of the values, broadcast to a shape.
func (n numbers) spread(shape npu.Shape) []float64 {
	values, inner := slices.Clone(n.values), 1
	for a, size := range slices.Backward(ranked(n.shape, len(shape))) {
		if size != shape[a] {
			repeated := make([]float64, 0, len(values)*shape[a])
			for block := range slices.Chunk(values, inner) {
				for range shape[a] {
					repeated = append(repeated, block...)
				}
			}
			values = repeated
		}
		inner *= shape[a]
	}
	return values
}

func ranked(shape npu.Shape, rank int) npu.Shape {
	return append(slices.Repeat(npu.Shape{1}, rank-len(shape)), shape...)
}

// through arranges the numbers, which broadcast against a view's operand, to broadcast against the view.
func (n numbers) through(view *npu.Value) (_ numbers, ok bool) {
	from := view.Inputs()[0].Shape()
	switch n.shape = ranked(n.shape, len(from)); {
	case n.shape.Len() == 1:
		return numbers{values: n.values}, true
	case view.Op().Name == "Reshape":
		l, ok := layout.Dense(n.shape...).Broadcast(from).Reshape(view.Shape()...)
		if l = l.Unrepeat(); ok && l.IsDense() {
			return numbers{l.Shape(), n.values}, true
		} else if n.values != nil {
			return numbers{view.Shape(), n.spread(from)}, from.Len() <= mostNumbers
		}
		return numbers{shape: view.Shape()}, from.Len() <= mostNumbers
	case view.Op().Name == "Slice" && n.shape[view.Attrs().Int("axis")] == 1, view.Op().Name == "Broadcast":
		return n, true
	case view.Op().Name == "Slice" || view.Op().Name == "Transpose":
		g := npu.NewGraph("")
		return evaluate(g.Apply(view.Op().Name, view.Attrs(), n.constant(g, "", npu.F64))), true
	}
	return n, false
}

// evaluate reads a value that depends on no input.
func evaluate(v *npu.Value) numbers {
	if t, err := ref.Eval(v); err == nil {
		return numbers{v.Shape(), t.Float64s()}
	}
	return numbers{shape: v.Shape()}
}

// constant declares the numbers in a graph. For an integer type, it rounds them to nearest.
func (n numbers) constant(g *npu.Graph, name string, dtype npu.DType) *npu.Value {
	if n.values == nil {
		return g.ShapeOnly(name, dtype, n.shape...)
	}
	if !dtype.IsFloat() {
		n = n.each(math.Round).compact()
	}
	t, _ := npu.FromValues(dtype, n.values, n.shape...) // A graph refuses nil.
	return g.Const(name, t)
}
