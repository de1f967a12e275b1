package ref

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/npu"
)

// MatMul is NumPy's a @ b. Floats narrower than F64 are summed in float32, as in a graph.
func MatMul(a, b any) *npu.Tensor {
	return call("MatMul").contraction([]any{a, b}, func(in []*npu.Value) *npu.Value { return npu.MatMul(in[0], in[1]) })
}

// Einsum is NumPy's einsum, as in Einsum("bij,bjk->bik", a, b).
func Einsum(equation string, operands ...any) *npu.Tensor {
	return call("Einsum").contraction(operands, func(in []*npu.Value) *npu.Value { return npu.Einsum(equation, in...) })
}

// contraction has package npu check the shapes and break the work into
// primitives, on F32 stand-ins. It then follows those in the operands' own type.
func (c call) contraction(operands []any, build func([]*npu.Value) *npu.Value) *npu.Tensor {
	if len(operands) == 0 {
		c.fail("there are no operands")
	}
	tensors, dtype, emptySize := make([]*npu.Tensor, len(operands)), npu.Bool, 2
	var shapes []npu.Shape
	for i, x := range operands {
		tensors[i] = c.array(x)
		shapes, dtype = append(shapes, tensors[i].Shape()), promote(dtype, tensors[i].DType())
	}
	// A graph has no empty axes, so a size that no other axis has stands for them.
	sizes := slices.Concat(shapes...)
	for slices.Contains(sizes, emptySize) {
		emptySize++
	}
	g, values, in := npu.NewGraph(""), map[string]*npu.Tensor{}, make([]*npu.Value, len(tensors))
	for i, t := range tensors {
		in[i] = g.Input(fmt.Sprint("operand ", i), npu.F32, replaced(shapes[i], 0, emptySize)...)
		values[in[i].Name()] = c.cast(t, dtype.Accumulator())
	}
	g.Output("", build(in))
	g, err := g.Primitives()
	switch {
	case err != nil && slices.Contains(sizes, 0):
		c.fail("shapes %v do not fit together", shapes)
	case err != nil:
		c.fail("%w", errors.Unwrap(errors.Unwrap(err))) // without the names of the graph and the node
	}
	result := g.Outputs()[0].Value
	if slices.Contains(sizes, 0) {
		return c.zeros(dtype, replaced(result.Shape(), emptySize, 0))
	}
	for _, v := range g.Nodes() {
		if v.Op().Kind != npu.KindInput {
			values[v.Name()] = c.primitive(v, values)
		}
	}
	return c.cast(values[result.Name()], dtype)
}

func replaced(shape npu.Shape, old, size int) npu.Shape {
	shape = slices.Clone(shape)
	for a := range shape {
		if shape[a] == old {
			shape[a] = size
		}
	}
	return shape
}

func (c call) primitive(v *npu.Value, values map[string]*npu.Tensor) *npu.Tensor {
	in := lists.Map(v.Inputs(), func(operand *npu.Value) *npu.Tensor { return values[operand.Name()] })
	switch {
	case v.Op().Kind == npu.KindView:
		x, view := over(in[0]), &step{Value: v, shape: v.Shape(), attrs: v.Attrs()}
		if err := abort.Try(func() { x = newEvaluator(nil).view(view, x) }); err != nil {
			c.fail("%w", err)
		}
		return c.dense(x)
	case v.Op().Kind == npu.KindDot:
		return c.dot(in[0], in[1], v.Shape())
	case v.Op().Name == "Mul":
		return c.arithmetic(multiplication, in[0], in[1])
	case v.Op().Name == "ReduceSum":
		return c.cast(Sum(in[0], append(v.Attrs().Ints("axes"), KeepDims)...), in[0].DType())
	}
	return c.checked(nil, errNoRule(v))
}

func (c call) dot(a, b *npu.Tensor, shape npu.Shape) *npu.Tensor {
	if a.DType() == npu.F32 {
		g := npu.NewGraph("product")
		return c.checked(Eval(npu.Dot(g.Const("a", a), g.Const("b", b), nil, 0)))
	}
	out, p := c.zeros(a.DType(), shape), newProduct(shape, over(a), b.Shape())
	if a.DType() == npu.F64 {
		left, right, product := a.Float64s(), b.Float64s(), mat.NewDense(p.m, p.n, memory.Must[float64](p.m*p.n))
		for i := range p.stack() {
			offsetA, indexB := p.matrix(i)
			product.Mul(mat.NewDense(p.m, p.k, left[offsetA:][:p.m*p.k]), mat.NewDense(p.k, p.n, right[indexB*p.k*p.n:][:p.k*p.n]))
			npu.F64.Encode(out.Bytes(), i*p.m*p.n, product.RawMatrix().Data)
		}
		return out
	}
	left, right, sums := integers(a), integers(b), make([]int64, p.n)
	for row := range p.stack() * p.m {
		offsetA, indexB := p.matrix(row / p.m)
		clear(sums)
		for k, x := range left[offsetA+row%p.m*p.k:][:p.k] {
			for j, y := range right[(indexB*p.k+k)*p.n:][:p.n] {
				sums[j] += x * y
			}
		}
		for j, sum := range sums {
			putInteger(out.DType(), out.Bytes(), row*p.n+j, sum)
		}
	}
	return out
}
