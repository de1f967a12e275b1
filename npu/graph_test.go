package npu

import (
	"slices"
	"strings"
	"testing"
)

func TestShapesAreInferred(t *testing.T) {
	g := NewGraph("shapes")
	f := func(shape ...int) *Value { return g.ShapeOnly("", F32, shape...) }
	padded := Window{Strides: []int{2, 2}, Pads: []int{0, 0, 1, 1}}
	for _, c := range []struct {
		got  *Value
		want string
	}{
		{Add(f(3, 1, 5), f(4, 1)), "f32[3x4x5]"},
		{MatMul(f(2, 1, 3, 4), f(5, 4, 6)), "f32[2x5x3x6]"},
		{MatMul(f(4), f(2, 4, 6)), "f32[2x6]"},
		{MatMul(f(2, 3, 4), f(4)), "f32[2x3]"},
		{MatMul(f(4), f(4)), "f32[]"},
		{MatMul(Cast(f(2, 4), F16), Cast(f(4, 3), F16)), "f16[2x3]"},
		{MatMul(Cast(f(2, 4), I8), Cast(f(4, 3), I4)), "i32[2x3]"},
		{Reshape(f(2, 3, 4), -1, 4), "f32[6x4]"},
		{Transpose(f(2, 3, 4)), "f32[4x3x2]"},
		{ReduceMean(f(2, 3, 4), -1, 0), "f32[1x3x1]"},
		{Conv(f(1, 6, 32, 32), f(8, 6, 3, 3), f(8), padded), "f32[1x8x16x16]"},
		{Conv(f(2, 6, 9), f(12, 1, 3), nil, Window{Groups: 6, Dilations: []int{2}}), "f32[2x12x5]"},
		{AveragePool(f(1, 6, 32, 32), []int{3, 3}, padded), "f32[1x6x16x16]"},
		{LayerNorm(f(2, 5), f(5), nil, 1e-5), "f32[2x5]"},
	} {
		if got := c.got.dtype.String() + c.got.shape.String(); got != c.want {
			t.Errorf("%v: want %s (%v)", c.got, c.want, g.err)
		}
		g.Output(c.got.name, c.got)
	}
	primitives, err := g.Primitives()
	if err != nil {
		t.Fatal(err)
	}
	for i, o := range primitives.outputs {
		if old := g.outputs[i].Value; !slices.Equal(o.Value.shape, old.shape) || o.Value.Source() != old.Source() {
			t.Errorf("%v expands to %v", old, o.Value)
		}
	}
}

func TestTheFirstFaultIsReportedWithItsNode(t *testing.T) {
	for want, build := range map[string]func(g *Graph, x *Value) *Value{
		`"matmul_1" (MatMul): cannot multiply [2x3] by [2x3]`: func(_ *Graph, x *Value) *Value { return MatMul(x, x) },
		"do not broadcast":      func(_ *Graph, x *Value) *Value { return Add(x, Transpose(x)) },
		"types f32 and f16":     func(_ *Graph, x *Value) *Value { return Add(x, Cast(x, F16)) },
		"do not fill shape":     func(_ *Graph, x *Value) *Value { return Reshape(x, -1, 4) },
		"has no axis 2":         func(_ *Graph, x *Value) *Value { return Softmax(x, 2) },
		"takes floats":          func(_ *Graph, x *Value) *Value { return Exp(Cast(x, I8)) },
		"must list each":        func(_ *Graph, x *Value) *Value { return Transpose(x, 0, 0) },
		`did you mean "Gelu"`:   func(g *Graph, x *Value) *Value { return g.Apply("gelo", nil, x) },
		"takes 2 inputs, not 1": func(g *Graph, x *Value) *Value { return g.Apply("Add", nil, x) },
		"not a value of this":   func(_ *Graph, x *Value) *Value { return Add(x, NewGraph("other").Scalar(F32, 1)) },
		"input 2 is not":        func(_ *Graph, x *Value) *Value { return Add(x, nil) },
		"the tensor is nil":     func(g *Graph, _ *Value) *Value { return g.Const("w", nil) },
		"size below 1":          func(g *Graph, _ *Value) *Value { return g.Input("z", F32, 0) },
		"over the limit":        func(g *Graph, _ *Value) *Value { return g.Input("z", F32, 1<<40, 1<<40) },
		"2^56 MACs":             func(g *Graph, _ *Value) *Value { z := g.Input("z", I8, 1<<21, 1<<21); return MatMul(z, z) },
		"this name exists":      func(g *Graph, _ *Value) *Value { return g.Input("x", F32, 1) },
		"does not fit in the 3": func(_ *Graph, x *Value) *Value { return MaxPool(Reshape(x, 1, 2, 3), []int{4}, Window{}) },
		"has 2 channels":        func(_ *Graph, x *Value) *Value { return Conv(Reshape(x, 1, 2, 3), Reshape(x, 2, 3, 1), nil, Window{}) },
	} {
		g := NewGraph("g")
		bad := build(g, g.Input("x", F32, 2, 3))
		g.Output("y", Softmax(MatMul(ReLU(bad), bad), -1))
		if err := g.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestBind(t *testing.T) {
	g := NewGraph("g")
	g.Output("y", g.Input("x", I8, 2))
	tensor := func(dtype DType, values ...float64) *Tensor {
		out, err := FromValues(dtype, values, len(values))
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	bound, err := g.Bind(Feed{"arr_0": tensor(I64, 1, -2)})
	if err != nil || !slices.Equal(bound["x"].Bytes(), []byte{1, 0xfe}) {
		t.Errorf("a lone tensor gave %v, %v", bound, err)
	}
	for want, feed := range map[string]Feed{
		"cannot hold":         {"x": tensor(I64, 1, 300)},
		"must have shape [2]": {"x": tensor(I8, 1)},
		"is missing":          {"a": tensor(I8, 1, 2), "b": nil},
	} {
		if _, err := g.Bind(feed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}
