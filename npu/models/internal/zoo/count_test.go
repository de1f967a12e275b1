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
