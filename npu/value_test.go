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

// Cast and Reshape return their operand if they have nothing to do.
func TestNamedKeepsGivenNames(t *testing.T) {
	g := NewGraph("net")
	x, w := g.Input("x", F32, 4, 4), g.ShapeOnly("w", F32, 4, 4)
	for i, v := range []*Value{x, w, MatMul(x, w).Named("fc")} {
		was, name := v.Name(), fmt.Sprint("cast", i)
		if view := Cast(v, F32).Named(name); v.Name() != was || view.Name() != name || view.Op().Kind != KindView {
			t.Errorf("naming %s gave %v and %v", was, v, view)
		}
	}
	if half := g.Scalar(F32, 0.5).Named("half"); half.Name() != "half" || half.Data() == nil {
		t.Errorf("got %v", half)
	}
}
