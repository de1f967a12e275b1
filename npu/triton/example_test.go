package triton_test

import (
	"fmt"

	"npulab/npu"
	"npulab/npu/ref"
	"npulab/npu/triton"
)

func Example() {
	add, err := triton.Load("../../examples/add.ttir")
	if err != nil {
		panic(err)
	}
	g := npu.NewGraph("example")
	in := g.Input("x", npu.F32, 3)
	results, err := add.Launch(1).Apply(in, in, triton.Empty(npu.F32, 3), 3)
	if err != nil {
		panic(err)
	}
	g.Output("y", results[0])

	x, _ := npu.FromFloat32s([]float32{1, 2, 3}, 3)
	outputs, err := ref.Run(g, npu.Feed{"x": x})
	fmt.Println(outputs["y"].Float64s(), err)
	// Output: [2 4 6] <nil>
}
