package npu

import "testing"

func BenchmarkBuildAndRewrite(b *testing.B) {
	for b.Loop() {
		g := NewGraph("chain")
		x := g.Input("x", F32, 4, 8)
		for range 1000 {
			x = ReLU(Add(x, g.Scalar(F32, 1)))
		}
		g.Output("y", x)
		if _, err := g.Primitives(); err != nil {
			b.Fatal(err)
		}
	}
}
