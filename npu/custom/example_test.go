package custom_test

import (
	"fmt"

	"npulab/npu"
	"npulab/npu/custom"
	"npulab/npu/ref"
)

func Example() {
	spread := func(y, x []float32) {
		least, most := x[0], x[0]
		for _, v := range x {
			least, most = min(least, v), max(most, v)
		}
		y[0] = most - least
	}
	k, err := custom.Register("spread", spread, custom.Signature("f32[n] -> f32"), custom.Cost(2))
	if err != nil {
		panic(err)
	}
	g := npu.NewGraph("example")
	g.Output("y", k.Apply(g.Input("x", npu.F32, 2, 3)))

	x, _ := npu.FromFloat32s([]float32{1, 5, 2, 0, -1, 8}, 2, 3)
	out, _ := ref.Run(g, npu.Feed{"x": x})
	fmt.Println(out["y"].Float32s())
	// Output: [4 9]
}
