package ref_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"npulab/npu"
	"npulab/npu/ref"
)

// A value that is an output is stored, so making each one an output breaks every chain.
func TestChainsGiveTheBitsOfSingleOperators(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 60 {
		g, rows, columns := npu.NewGraph("chain"), 1+r.IntN(70), 1+r.IntN(70)
		x := g.Input("x", npu.F32, rows, columns)
		values := []*npu.Value{x}
		for i := range 1 + r.IntN(15) {
			others := []*npu.Value{
				values[r.IntN(len(values))], g.Scalar(npu.F32, 2), g.Const("", ref.Randn(i, columns)),
				g.Const("", ref.Randn(i, rows, 1)), npu.Transpose(g.Const("", ref.Randn(i, columns, rows)), 1, 0),
			}
			other := others[r.IntN(len(others))]
			x = []*npu.Value{
				npu.Add(x, other), npu.Sub(other, x), npu.Tanh(x), g.Apply("Pow", nil, npu.Abs(other), x),
				g.Apply("Where", nil, g.Apply("Less", nil, x, other), other, others[2]),
				npu.Cast(npu.Cast(x, []npu.DType{npu.F16, npu.F64, npu.I4, npu.I32}[r.IntN(4)]), npu.F32),
			}[r.IntN(6)]
			values = append(values, x)
		}
		g.Output("y", x)
		feed := npu.Feed{"x": ref.Randn(1, rows, columns)}
		chained := must(ref.Run(g, feed))["y"]
		for i, v := range g.Nodes() {
			g.Output(fmt.Sprint(i), v)
		}
		if single := must(ref.Run(g, feed))["y"]; !bytes.Equal(chained.Bytes(), single.Bytes()) {
			t.Fatalf("%v\n%v", g, ref.Compare(chained, single))
		}
	}
}
