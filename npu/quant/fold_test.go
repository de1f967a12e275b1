package quant_test

import (
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// Whole language models are folded in the tests of package decoder. These are the graphs that it does not make.
func TestFoldingLeavesWhatItCannotKeep(t *testing.T) {
	const q8, blockBytes = 8, 34 // GGUF's Q8_0: a float16 scale, then 32 integers
	packed := make([]byte, 10*blockBytes)
	for i := range packed {
		if packed[i] = byte(i * 37); i%blockBytes == 1 {
			packed[i] = 0x20
		}
	}
	for name, c := range map[string]struct {
		// change may replace the stream or its norm, or give either another reader.
		change func(part string, x *npu.Value) *npu.Value
		folds  bool
	}{
		"a packed table": {func(_ string, x *npu.Value) *npu.Value { return x }, true},
		"a stream that is an output": {func(part string, x *npu.Value) *npu.Value {
			if part == "stream" {
				x.Graph().Output("hidden", x)
			}
			return x
		}, false},
		"a norm that is an output": {func(part string, x *npu.Value) *npu.Value {
			if part == "norm" {
				x.Graph().Output("hidden", x)
			}
			return x
		}, false},
		"a gain for each channel of the stream": {func(part string, x *npu.Value) *npu.Value {
			if part == "stream" {
				return npu.Mul(x, x.Graph().Const("gains", ref.Randn(9, 32)))
			}
			return x
		}, false},
	} {
		g := npu.NewGraph(name)
		weight := func(seed int, shape ...int) *npu.Value { return g.Const("", ref.Randn(seed, shape...)) }
		rows := npu.Gather(g.Const("table", must(npu.FromBytes(npu.U8, packed, 10, blockBytes))), g.Input("input_ids", npu.I64, 1, 8), 0)
		x := g.Apply("DecodeBlocks", npu.Attrs{"format": q8}, rows)
		inner := npu.ReLU(npu.MatMul(c.change("norm", npu.LayerNorm(x, weight(1, 32), weight(2, 32), 1e-5)), weight(3, 32, 48)))
		x = c.change("stream", npu.Add(x, npu.MatMul(inner, weight(4, 48, 32))))
		g.Output("y", npu.MatMul(npu.LayerNorm(x, weight(5, 32), weight(6, 32), 1e-5), weight(7, 32, 10)))

		folded := must(quant.Quantize(g, quant.W8A8, quant.Fold(), quant.LayerBits("*", 0)))
		if db := sqnr(folded, g, words(0)); !(db > 100) || (len(nodesOf(folded, "LayerNorm")) == 0) != c.folds {
			t.Errorf("%s: %.0f dB, and %d norms are left", name, db, len(nodesOf(folded, "LayerNorm")))
		}
	}
}
