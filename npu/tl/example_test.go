package tl_test

import (
	"fmt"

	"npulab/npu"
	"npulab/npu/ref"
	"npulab/npu/tl"
)

func Example() {
	rowSums := tl.Define("row_sums", func(k *tl.Kernel) {
		x := k.Input("x")
		y := k.Output("y", npu.F32, x.Dim(0), 1)
		i := k.Program(x.Dim(0), k.Block("BM", 8))
		sum := k.Zeros(npu.F32, i, 1)
		for j := range k.Loop(x.Dim(1), 2) {
			sum = sum.Add(x.Load(i, j).Sum())
		}
		y.Store(sum, i, 0)
	})

	g := npu.NewGraph("example")
	g.Output("y", rowSums.Apply(g.Input("x", npu.F32, 2, 3)))
	x, _ := npu.FromFloat32s([]float32{1, 2, 3, 10, 20, 30}, 2, 3)
	outputs, err := ref.Run(g, npu.Feed{"x": x})
	fmt.Println(outputs["y"].Float64s(), err)
	// Output: [6 60] <nil>
}
