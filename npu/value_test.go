package npu

import (
	"fmt"
	"strings"
	"testing"
)

func TestNamedIsApplyNamed(t *testing.T) {
	build := func(layer func(name string, x, w *Value) *Value) string {
		g := NewGraph("net")
		x, w := g.Input("x", F32, 4, 4), g.ShapeOnly("w", F32, 4, 4)
		for _, name := range []string{"fc", "fc", "w", "", "matmul_2"} {
			x = ReLU(layer(name, x, w))
		}
		x = g.Within(Source{Name: "block", Type: "Block"}, func() *Value { return layer("inner", x, w) })
		g.Output("y", layer("after", layer("misfit", x, g.ShapeOnly("v", F32, 5, 4)), w))
		return g.String()
	}
	got := build(func(name string, x, w *Value) *Value { return MatMul(x, w).Named(name) })
	want := build(func(name string, x, w *Value) *Value { return x.Graph().ApplyNamed(name, "MatMul", nil, x, w) })
	if got != want || !strings.Contains(got, `error: node "misfit"`) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if (*Value)(nil).Named("none") != nil {
		t.Error("a nil value has become a node")
	}
}

func TestNamedTakesInAllNodesOfALayer(t *testing.T) {
	g := NewGraph("net")
	x := g.Input("x", F32, 2, 3)
	y := Einsum("ij,kj->ki", x, x).Named("gram")
	for _, v := range g.Nodes()[1:] {
		if v.Source() != (Source{Name: "gram", Type: "Einsum"}) {
			t.Errorf("%v is not part of the layer", v)
		}
	}
	Einsum("ij,jk", y, x.Named("x")).Named("second")
	Einsum("ij,jk", x, x).Named("misfit")
	if err := fmt.Sprint(g.Err()); y.Source().Name != "gram" || !strings.Contains(err, `node "misfit" (Einsum)`) {
		t.Errorf("the first layer is now %v, and the error is %s", y.Source(), err)
	}
}

func TestNamedKeepsTheNamesOfInputsAndWeights(t *testing.T) {
	g := NewGraph("net")
	for i, v := range []*Value{g.Input("x", F32, 4, 4), g.ShapeOnly("w", F32, 4, 4)} {
		was, name := v.Name(), fmt.Sprint("view", i)
		if view := v.Named(name); v.Name() != was || view.Name() != name || view.Op().Kind != KindView {
			t.Errorf("naming %s gave %v and %v", was, v, view)
		}
	}
}

func TestNamedRenamesALayer(t *testing.T) {
	g := NewGraph("net")
	x := g.Input("x", F32, 4, 4)
	exp := g.ApplyNamed("y", "Exp", nil, x)
	g.Input("y", F32, 4)
	if v := exp.Named("first").Named("second"); v != exp || v.Source().Name != "second" {
		t.Errorf("got %v", v)
	}
	if first, y := Neg(x).Named("first"), Neg(x).Named("y"); first.Name() != "first" || y.Name() == "y" {
		t.Errorf("the layer's old name is free, and the input's is not, but got %v and %v", first, y)
	}
}
