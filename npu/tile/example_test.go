package tile_test

import (
	"fmt"
	"log"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/tile"
)

func ExampleOps() {
	g := npu.NewGraph("layer")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 64, 128), g.ShapeOnly("w", npu.F32, 128, 32)))
	device, err := devices.Get("systolic")
	if err != nil {
		log.Fatal(err)
	}
	p, err := compiler.Compile(g, device)
	if err != nil {
		log.Fatal(err)
	}
	for op := range tile.Ops(p.Tiles.Kernels[0].Body) {
		if op.Kind == tile.MatMul {
			fmt.Println(op.Kind, "on", op.Unit)
		}
	}
	// Output: matmul on array
}
