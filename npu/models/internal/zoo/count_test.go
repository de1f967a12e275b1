package zoo

import (
	"testing"

	"npulab/npu"
)

func TestCount(t *testing.T) {
	g := npu.NewGraph("net")
	x := npu.Conv(g.Input("x", npu.F32, 1, 4, 8, 8), g.ShapeOnly("w", npu.F32, 6, 2, 3, 3), nil, npu.Window{Groups: 2})
	x = npu.Mul(npu.Reshape(x, 1, -1), g.Scalar(npu.F32, 2))
	g.ShapeOnly("unused", npu.F32, 100)
	g.Output("y", npu.MatMul(x, g.ShapeOnly("fc", npu.F32, 6*6*6, 10)))
	want := Counts{Parameters: 6*2*9 + 216*10, MACs: 216*2*9 + 216*10}
	if got, err := Count(g); err != nil || got != want {
		t.Errorf("Count = %+v, %v; want %+v", got, err, want)
	}
}

// Counts are the figures by which papers give a model's size.
type Counts struct {
	// Parameters is the elements of the weights that have no values. Constants
	// that have some, such as masks and position tables, are not learned.
	Parameters int64
	// MACs is the multiply-accumulates of the matrix products and convolutions of one run.
	MACs int64
}

// Count measures a shapes-only graph. What no output needs is left out.
func Count(g *npu.Graph) (Counts, error) {
	g, err := g.Primitives()
	if err != nil {
		return Counts{}, err
	}
	var c Counts
	for _, v := range g.Nodes() {
		switch kind := v.Op().Kind; {
		case kind == npu.KindConst && v.Data() == nil:
			c.Parameters += int64(v.Shape().Len())
		case kind == npu.KindDot:
			left := v.Inputs()[0].Shape()
			c.MACs += int64(v.Shape().Len()) * int64(left[len(left)-1])
		}
	}
	return c, nil
}
