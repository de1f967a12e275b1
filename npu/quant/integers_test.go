package quant_test

import (
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

func TestIntegerActivations(t *testing.T) {
	feed, padded := npu.Feed{"x": ref.Randn(1, 1, 4, 9, 9)}, npu.Window{Pads: []int{1, 1, 1, 1}}
	for _, skips := range []bool{false, true} {
		g := npu.NewGraph("block")
		stem := npu.Conv(g.Input("x", npu.F32, 1, 4, 9, 9), g.Const("w0", ref.Randn(2, 8, 4, 3, 3)), nil, padded)
		pooled := npu.MaxPool(stem, []int{2, 2}, padded)
		skip := npu.ReLU(pooled)
		y := npu.Conv(pooled, g.Const("w1", ref.Randn(3, 8, 8, 3, 3)), nil, padded)
		if skips {
			y = npu.Add(y, skip)
		}
		g.Output("y", y)
		plain := must(quant.Quantize(g, quant.W8A8, quant.Calibrate(feed)))
		kept := must(quant.Quantize(g, quant.W8A8, quant.Calibrate(feed), quant.IntegerActivations()))
		if !slices.ContainsFunc(kept.Nodes(), func(v *npu.Value) bool { return v.Op().Name == "MaxPool" && v.DType() == npu.I8 }) {
			t.Errorf("the pool is not on integers:\n%v", kept)
		}
		// The pool changes nothing; the skip connection is rounded.
		if c := ref.Compare(must(ref.Run(kept, feed))["y"], must(ref.Run(plain, feed))["y"]); (c.MaxAbs > 0) != skips || c.SQNR < 50 {
			t.Errorf("with skips %v: %v", skips, c)
		}
	}
	if err := quant.Check(quant.W8A8, quant.IntegerActivations(), quant.Dynamic()); err == nil {
		t.Error("dynamic scales were accepted")
	}
}
