package npu_test

import (
	"maps"
	"strings"
	"testing"

	"npulab/npu"
)

func TestAttributesAreChecked(t *testing.T) {
	for _, c := range []struct {
		op    string
		attrs npu.Attrs
		want  string
	}{
		{"Softmax", npu.Attrs{"axes": []int{1}}, `no attribute "axes"; did you mean "axis"?`},
		{"Softmax", nil, `needs the attribute "axis"`},
		{"Softmax", npu.Attrs{"axis": 1.0}, `"axis" must be an int, not float64(1)`},
		{"Softmax", npu.Attrs{"axis": []int{0, 1}}, `"axis" must be an int`},
		{"ReduceSum", nil, `needs the attribute "axes"`},
		{"RMSNorm", npu.Attrs{"eps": 1e-5}, "epsilon"},
		{"Cast", npu.Attrs{"to": "f16"}, "must be a type such as npu.F32"},
	} {
		g := npu.NewGraph("g")
		g.Output("y", g.ApplyNamed("layer", c.op, c.attrs, g.Input("x", npu.F32, 2, 3)))
		if err := g.Err(); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), `"layer"`) {
			t.Errorf("%s with %v: got %v, want %s", c.op, c.attrs, err, c.want)
		}
	}
}

func TestNoOperatorIgnoresAnAttribute(t *testing.T) {
	for _, op := range npu.Ops() {
		g := npu.NewGraph("g")
		g.Output("y", g.Apply(op.Name, npu.Attrs{"slip": 1}, g.Input("x", npu.F32, 2, 3)))
		if err := g.Err(); err == nil || !strings.Contains(err.Error(), `no attribute "slip"`) {
			t.Errorf("%s: %v", op.Name, err)
		}
	}
}

func TestAnIntServesAsAFloatOrAList(t *testing.T) {
	g := npu.NewGraph("g")
	x := g.Input("x", npu.F32, 2, 3)
	if fill := g.Apply("Pad", npu.Attrs{"pads": []int{0, 1, 0, 1}, "value": 7}, x).Attrs().Float("value"); fill != 7 {
		t.Errorf("the padding is %v", fill)
	}
	if shape := g.Apply("ReduceSum", npu.Attrs{"axes": 1}, x).Shape(); shape.Len() != 2 {
		t.Errorf("the sum has shape %v", shape)
	}
}

func TestStoredAttributesKeepTheirEffect(t *testing.T) {
	if got := npu.LookupOp("Softmax").Stored(npu.Attrs{"axes": []int{1}}); !maps.Equal(got, npu.Attrs{"axis": 0}) {
		t.Errorf("got %v", got)
	}
}
