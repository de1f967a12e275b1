package npu_test

import (
	"fmt"

	"npulab/npu"
)

func Example() {
	g := npu.NewGraph("layer")
	x := g.Input("x", npu.F32, 8, 256)
	y := npu.GELU(npu.MatMul(x, g.ShapeOnly("w", npu.F32, 256, 64)))
	g.Output("y", y)
	fmt.Println(y.DType(), y.Shape(), g.Err())

	npu.Add(x, y) // the shapes do not broadcast, and the graph keeps the error
	fmt.Println(g.Err() != nil)
	// Output:
	// f32 [8x64] <nil>
	// true
}
