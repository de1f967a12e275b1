package sim_test

import (
	"fmt"
	"runtime"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/npu/tl"
)

// exponentOfProduct compiles exp(a·b), in blocks of 16 rows and 8 terms, and gives the lines of the product and of the exponential.
func exponentOfProduct(board string) (p *program.Program, feed npu.Feed, productLine, expLine string) {
	_, _, line, _ := runtime.Caller(0)
	op := tl.Define("exp_product", func(k *tl.Kernel) {
		a, b := k.Input("a"), k.Input("b")
		c := k.Output("c", npu.F32, a.Dim(0), b.Dim(1))
		i := k.Program(a.Dim(0), 16)
		acc := k.Zeros(npu.F32, i, b.Dim(1)).Named("acc")
		for j := range k.Loop(a.Dim(1), 8) {
			acc = acc.Add(tl.Dot(a.Load(i, j), b.Load(j, tl.All)))
		}
		c.Store(acc.Exp(), i, tl.All)
	})
	g := npu.NewGraph("debugged")
	g.Output("y", op.Apply(g.Input("a", npu.F32, 40, 30), g.Input("b", npu.F32, 30, 20)))
	feed = npu.Feed{"a": ref.Randn(1, 40, 30), "b": ref.Randn(2, 30, 20)}
	return must(compiler.Compile(g, must(devices.Get(board)))), feed, fmt.Sprint("kernel_fixture_test.go:", line+7), fmt.Sprint("kernel_fixture_test.go:", line+9)
}
