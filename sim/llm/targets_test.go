package llm

import (
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
)

// The bounds come from Llama-3-8B's sizes and ascend-a2's published rates, and not from the compiler.
const (
	llamaLayers, llamaHidden, llamaInner, llamaKV, llamaVocabulary = 32, 4096, 14336, 1024, 128256
	ascendMACs, ascendBytes                                        = 24 * 16 * 16 * 16 * 1.8e6, 1330e6 // in a millisecond
	llamaLayerWeights                                              = llamaHidden * (2*llamaHidden + 2*llamaKV + 3*llamaInner)
)

func llama3(t *testing.T) *models.LanguageModel {
	return shapesOf(t, "llama", `, "dtype": "bfloat16", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
		"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072`)
}

func TestLlama3PrefillsNearItsCausalBoundOnAscend(t *testing.T) {
	m, d := llama3(t), must(devices.Get("ascend-a2"))
	prefill := func(tokens int, opts ...Option) float64 { return must(Time(m, d, tokens, 1, opts...)).Prefill.MS }
	var whole float64
	for _, c := range []struct{ tokens, least float64 }{{2048, 0.75}, {32768, 0.55}} {
		bound := llamaLayers * c.tokens * (llamaLayerWeights + llamaHidden*(c.tokens+1)) / ascendMACs
		whole = prefill(int(c.tokens))
		if t.Logf("%v tokens: %.1f ms, %.1f%% of the bound", c.tokens, whole, 100*bound/whole); bound/whole < c.least || bound > whole {
			t.Errorf("%v tokens take %.1f ms, and the bound is %.1f; want %v of that or more", c.tokens, whole, bound, c.least)
		}
	}
	for name, option := range map[string]Option{"chunks of 2,048": PrefillChunk(2048), "an i8 cache": KVCache(npu.I8)} {
		ratio := prefill(32768, option) / whole
		if t.Logf("%s: %.3f times", name, ratio); ratio > 1.3 {
			t.Errorf("with %s it takes %.2f times as long, want at most 1.3", name, ratio)
		}
	}
}

func TestLlama3DecodesNearItsBandwidthBoundOnAscend(t *testing.T) {
	// Each weight that a token uses has four bits, and each 128 of them a scale of four bytes.
	const bound = (llamaLayers*llamaLayerWeights + llamaHidden*llamaVocabulary) * (0.5 + 4.0/128) / ascendBytes
	for _, scheme := range []quant.Scheme{quant.W4A16, quant.W4A8} {
		step := must(Time(llama3(t), must(devices.Get("ascend-a2")), 128, 1, Quantize(scheme))).Decode.MS
		if t.Logf("%v: %.2f ms, %.1f%% of the bound", scheme, step, 100*bound/step); bound/step < 0.6 || bound > step {
			t.Errorf("%v: a token takes %.2f ms, and the bound is %.2f; want 0.6 of that or more", scheme, step, bound)
		}
	}
}

func TestLlama70BDecodesNearEightChipsBandwidthBound(t *testing.T) {
	const bound = 2 * 69_503_025_152 / (8 * ascendBytes) // the weights that a token reads, in 16 bits
	r := must(Time(must(models.LoadLanguageModel("zoo:llama3-70b")), must(devices.Get("ascend-a2")), 1, 1, Chips(8)))
	if t.Logf("%v: %.2f ms, %.1f%% of the bound", r.Split, r.Decode.MS, 100*bound/r.Decode.MS); bound/r.Decode.MS < 0.6 || bound > r.Decode.MS || !r.Fits {
		t.Errorf("%v: a token takes %.2f ms, and the bound is %.2f; fits: %v", r.Split, r.Decode.MS, bound, r.Fits)
	}
}
