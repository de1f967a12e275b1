package decoder

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models/internal/gguf"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

func packedConfig(family, packing string) []byte {
	return small(family, `, "hidden_size": 64, "intermediate_size": 64, "head_dim": 16, "dtype": "float16", "quantization_config": {`+packing+`}`)
}

const (
	gptq32         = `"quant_method": "gptq", "bits": 4, "group_size": 32`
	compressedInts = `"quant_method": "compressed-tensors", "config_groups": {"a": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 32`
)

// packedWidths has the bits for a weight of the layers, which is all but the head.
var packedWidths = map[string]float64{
	gptq32:                    4.5,
	gptq32 + `, "sym": false`: 5,
	gptq32 + `, "modules_in_block_to_quantize": [["self_attn"]]`:              (4.5 + 16) / 2,
	`"quant_method": "awq", "modules_to_not_convert": ["model.layers.*.mlp"]`: (4.5 + 0.25 + 16) / 2,
	`"quant_method": "fp8", "weight_block_size": [32, 32]`:                    9,
	compressedInts + `}}}, "ignore": ["lm_head", "re:.*layers\\.1\\."]`:       (4.5 + 16) / 2,
	`"quant_method": "gptq", "bits": 8, "group_size": -1, "desc_act": true`:   8.5,
}

func TestAConfigAloneIsTimedInItsFormat(t *testing.T) {
	for packing, want := range packedWidths {
		plan := must(quant.Prepare(must(must(FromConfig("m", packedConfig("llama", packing))).Plain(nil)), quant.None))
		var bytes, weights int64
		for _, l := range plan.Layers() {
			if l.Name != "lm_head" {
				bytes, weights = bytes+l.Bytes, weights+l.Weights
			}
		}
		if got := 8 * float64(bytes) / float64(weights); got != want {
			t.Errorf("%s: %v bits a weight, want %v", packing, got, want)
		}
	}
}

// The lists are as in published checkpoints, which name each expert, and a text path by its wrapper.
func TestAConfigsListsOfModulesAreFollowed(t *testing.T) {
	for _, c := range []struct {
		family, packing, weight string
		want                    bool
	}{
		{"mixtral", gptq32 + `, "modules_in_block_to_quantize": [["block_sparse_moe.experts.0.w2"]]`, "mlp.experts.down_proj.weight", true},
		{"mixtral", gptq32 + `, "modules_in_block_to_quantize": [["block_sparse_moe.experts.0.w2"]]`, "mlp.experts.up_proj.weight", false},
		{"qwen2_moe", gptq32 + `, "modules_in_block_to_quantize": [["mlp.experts.0.up_proj"]]`, "mlp.experts.up_proj.weight", true},
		{"qwen3_moe", compressedInts + `}}}, "ignore": ["model.layers.1.mlp.experts.0.up_proj"]`, "mlp.experts.up_proj.weight", false},
		{"llama4_text", compressedInts + `}}}, "ignore": ["re:.*feed_forward.experts"]`, "mlp.experts.up_proj.weight", false},
		{"gemma3_text", compressedInts + `}}}, "ignore": ["model.language_model.layers.1.mlp.up_proj"]`, "mlp.up_proj.weight", false},
		{"gemma3_text", compressedInts + `}}}, "ignore": ["language_model.model.layers.1.mlp.up_proj"]`, "mlp.up_proj.weight", false},
		{"gpt_neox", `"quant_method": "awq", "modules_to_not_convert": ["gpt_neox.layers.1.mlp"]`, "mlp.up_proj.weight", false},
		{"llama", gptq32 + `, "desc_act": true`, "mlp.down_proj.order", true},
		{"llama", gptq32 + `, "desc_act": true, "static_groups": true`, "mlp.down_proj.order", false},
	} {
		nodes := must(must(FromConfig("m", packedConfig(c.family, c.packing))).Plain(nil)).Nodes()
		isPacked := func(v *npu.Value) bool { return v.Name() == "layers.1."+c.weight && !v.DType().IsFloat() }
		if got := slices.ContainsFunc(nodes, isPacked); got != c.want {
			t.Errorf("%s with %s: %s is in integers: %v", c.family, c.packing, c.weight, got)
		}
	}
}

// All heads share the order of latent attention's kv_b_proj.
func TestEveryVariantCanBeTimedWithActOrder(t *testing.T) {
	for name, config := range variants {
		config = append(slices.Clone(config[:len(config)-1]), `, "quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 8, "sym": false, "desc_act": true}}`...)
		m := must(FromConfig("m", config))
		plan := must(quant.Prepare(must(m.Window(4)), quant.W4A8))
		for _, step := range []Step{{Tokens: 3}, {Tokens: 1, Past: 3}} {
			if _, err := plan.Apply(must(m.Graph(step))); err != nil {
				t.Errorf("%s, %+v: %v", name, step, err)
			}
		}
	}
}

// gpt-oss's config names no type.
func TestAPackedModelHasTheTypeOfItsFloats(t *testing.T) {
	tensors := map[string]gguf.Tensor{"a": {DType: npu.U8, Shape: npu.Shape{9}}, "b": {DType: npu.BF16, Shape: npu.Shape{2}}}
	if got := (&checkpoint{tensors: tensors}).commonType(); got != npu.BF16 {
		t.Errorf("the type is %v", got)
	}
}

func TestPackingsAreRefusedByName(t *testing.T) {
	for words, packing := range map[string]string{
		`quant_method "bitsandbytes"`:   `"quant_method": "bitsandbytes"`,
		"bits is 3":                     gptq32 + `, "bits": 3`,
		`checkpoint_format is "marlin"`: gptq32 + `, "checkpoint_format": "marlin"`,
		"dynamic is":                    gptq32 + `, "dynamic": {"-:.*up": {}}`,
		`version is "GEMV"`:             `"quant_method": "awq", "version": "GEMV"`,
		"must list 2 values":            `"quant_method": "fp8", "weight_block_size": [128]`,
		`strategy is "tensor_group"`:    compressedInts + `, "strategy": "tensor_group"}}}`,
		"quantizes no weights":          `"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": null}}`,
		"2 config_groups":               compressedInts + `}}, "b": {}}`,
		`format is "sparse-24-bitmask"`: compressedInts + `}}}, "sparsity_config": {"format": "sparse-24-bitmask"}`,
	} {
		if _, err := FromConfig("m", packedConfig("llama", packing)); err == nil || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), "without quantization_config") {
			t.Errorf("the error is %v, want %q", err, words)
		}
	}
}

const packedModule = "layers.1.mlp.down_proj"

// withGPTQ returns a model's tensors, in which one matrix is symmetric GPTQ.
func withGPTQ() npu.Feed {
	tensors := randomWeights(small("llama", `, "hidden_size": 64, "intermediate_size": 64, "head_dim": 16`))
	delete(tensors, packedModule+".weight")
	tensors[packedModule+".qweight"] = ref.AsType(ref.RandInt(1, -1<<31, 1<<31, 8, 64), npu.I32)
	tensors[packedModule+".qzeros"] = ref.AsType(ref.BroadcastTo(0x77777777, 2, 8), npu.I32)
	tensors[packedModule+".scales"] = ref.AsType(ref.BroadcastTo(0.0625, 2, 64), npu.BF16)
	return tensors
}

func loadPacked(t *testing.T, config []byte, changes npu.Feed) (*Model, error) {
	tensors := withGPTQ()
	maps.Copy(tensors, changes)
	maps.DeleteFunc(tensors, func(_ string, t *npu.Tensor) bool { return t == nil })
	return loadFiles(t, map[string][]byte{"config.json": config, weightsFile: encode(tensors)})
}

func TestDamagedPackingsAreRefused(t *testing.T) {
	config := packedConfig("llama", gptq32)
	for words, c := range map[string]struct {
		config  []byte
		changes npu.Feed
	}{
		`qzeros" is missing`:          {config, npu.Feed{packedModule + ".qzeros": nil}},
		"does not put the 64 inputs":  {config, npu.Feed{packedModule + ".g_idx": must(npu.Zeros(npu.I32, 64))}},
		`bias" has no place`:          {config, npu.Feed{packedModule + ".bias": ref.AsType(ref.Randn(1, 64), npu.BF16)}},
		"make it bf16[4x64]":          {packedConfig("llama", gptq32+`, "group_size": 16`), nil},
		"that quantization_config na": {packedConfig("llama", `"quant_method": "fp8"`), nil},
		"has no quantization_config":  {small("llama", `, "hidden_size": 64, "intermediate_size": 64, "head_dim": 16`), nil},
	} {
		if _, err := loadPacked(t, c.config, c.changes); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("the error is %v, want %q", err, words)
		}
	}
}

// The zero points count even where the config calls them symmetric, and a 0 among them borrows from its neighbour.
func TestGPTQsZeroPointsAreTheFiles(t *testing.T) {
	weights := func(word int) []float32 {
		m := must(loadPacked(t, packedConfig("llama", gptq32), npu.Feed{
			packedModule + ".qzeros": ref.AsType(ref.BroadcastTo(word, 2, 8), npu.I32), packedModule + ".bias": must(npu.Zeros(npu.BF16, 64)),
		}))
		nodes := must(m.Plain(nil)).Nodes()
		return must(ref.Eval(nodes[slices.IndexFunc(nodes, func(v *npu.Value) bool { return v.Op().Name == "DequantizeGroups" })])).Float32s()
	}
	middle := weights(0x77777777)
	for i, w := range weights(0x77777950 - 0x11111111) {
		if zero := []float32{0, 5, 9, 7, 7, 7, 7, 7}[i%8]; w != middle[i]+(8-zero)/16 {
			t.Fatalf("weight %d is %v with the zero point %v, and %v with 8", i, w, zero, middle[i])
		}
	}
}

func TestOnlyOptionsAboutWeightsRoundACheckpointAfresh(t *testing.T) {
	g := must(must(loadPacked(t, packedConfig("llama", gptq32), nil)).Plain(nil))
	data := quant.Calibrate(npu.Feed{"input_ids": ref.RandInt(1, 0, 50, 1, 32)})
	for _, c := range []struct {
		scheme quant.Scheme
		opts   []quant.Option
		recipe string
		// The widths of the packed layer and of the head, and the group of the first.
		bits, head, group int
	}{
		{quant.None, nil, "GPTQ weights as stored", 4, 0, 32},
		{quant.W4A16, nil, "w4a16, GPTQ weights as stored", 4, 0, 32},
		{quant.W4A8, []quant.Option{quant.LayerBits("lm_head", 4), quant.LayerBits("*1.mlp.down_proj", 4)}, "w4a8, GPTQ weights as stored", 4, 4, 32},
		{quant.W4A8, []quant.Option{quant.LayerBits("*1.mlp.down_proj", 8)}, "w4a8, GPTQ weights as stored", 8, 0, 0},
		{quant.W4A8, []quant.Option{quant.MinMax(), data}, "w4a8, GPTQ weights as stored, min-max activation scales", 4, 0, 32},
		{quant.W4A8, []quant.Option{quant.Round()}, "w4a8, rounded afresh from GPTQ", 4, 4, 128},
		{quant.W8A8, nil, "w8a8, rounded afresh from GPTQ, folded rotations", 8, 8, 0},
	} {
		plan := must(quant.Prepare(g, c.scheme, c.opts...))
		layer := func(name string) quant.Layer {
			return plan.Layers()[slices.IndexFunc(plan.Layers(), func(l quant.Layer) bool { return l.Name == name })]
		}
		if l := layer(packedModule); plan.Recipe() != c.recipe || l.Bits != c.bits || l.Group != c.group || layer("lm_head").Bits != c.head {
			t.Errorf("want %q:\n%v", c.recipe, plan)
		}
		ids := npu.Feed{"input_ids": ref.RandInt(1, 0, 50, 1, 32)}
		if sqnr := ref.Compare(must(ref.Run(must(plan.Apply(g)), ids))["logits"], must(ref.Run(g, ids))["logits"]).SQNR; c.head == 0 && !(sqnr > 25) {
			t.Errorf("%s: the logits have an SQNR of %.1f dB", c.recipe, sqnr)
		}
	}
}
