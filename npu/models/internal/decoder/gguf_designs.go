package decoder

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu/models/internal/gguf"
)

// ggufDesign is what llama.cpp takes a general.architecture to mean.
type ggufDesign struct {
	family string
	// mixture is the family of a file that has experts, if that is another.
	mixture string
	// fields are those that no file gives, and parts the weights that it names in its own way.
	fields object
	parts  map[string]string
	// keys are as ggufFields, for this architecture alone. A 0 means that a key is absent.
	keys map[string]string
	// only has the keys of which just one value is implemented.
	only        object
	interleaved bool
	// outgrowsF16 says that the model is trained in BF16, and that its activations need that range.
	outgrowsF16 bool
	// All but one in windowPeriod layers have a window, if the file gives one or alwaysSlides is set. With 0, none has, whatever a file says.
	windowPeriod float64
	alwaysSlides bool
	// A model of narrowQueryDepth layers scales its queries by the hidden size over the heads, which no file says.
	narrowQueryDepth float64
}

var expertKeys = map[string]string{
	"expert_count": "num_experts", "expert_used_count": "num_experts_per_tok",
	"expert_feed_forward_length": "moe_intermediate_size", "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
}

// ggufDesigns are by general.architecture. Mistral's files say "llama".
var ggufDesigns = map[string]ggufDesign{
	"gpt2":    {family: "gpt2"},
	"gptneox": {family: "gpt_neox", keys: map[string]string{"use_parallel_residual": "use_parallel_residual"}},
	"llama":   {family: "llama", mixture: "mixtral", interleaved: true, keys: expertKeys},
	"smollm3": {family: "smollm3", interleaved: true},
	"granite": {family: "granite", interleaved: true, only: object{"rope.scaling.finetuned": true}, keys: map[string]string{
		"embedding_scale": "embedding_multiplier", "attention.scale": "attention_multiplier",
		"residual_scale": "residual_multiplier", "logit_scale": "logits_scaling"}},
	"olmo2":    {family: "olmo2", only: object{"attention.sliding_window": 0.}}, // with a window it is OLMo 3
	"phi3":     {family: "phi3", keys: map[string]string{"rope.scaling.attn_factor": "attention_factor"}},
	"qwen2":    {family: "qwen2"},
	"qwen3":    {family: "qwen3"},
	"qwen2moe": {family: "qwen2_moe", keys: expertKeys},
	"qwen3moe": {family: "qwen3_moe", keys: expertKeys, fields: object{"norm_topk_prob": true}},
	"gpt-oss": {family: "gpt_oss", keys: expertKeys, windowPeriod: 2, alwaysSlides: true,
		parts: map[string]string{"mlp_norm": "post_attention_norm", "attn.sinks": "attn_sinks.weight"}},
	"gemma":  {family: "gemma"},
	"gemma2": {family: "gemma2", outgrowsF16: true, windowPeriod: 2, alwaysSlides: true, narrowQueryDepth: 46},
	"gemma3": {family: "gemma3_text", outgrowsF16: true, windowPeriod: 6, narrowQueryDepth: 62},
}

// longRopeWeights are the tensors in which a file stores longrope's lists.
var longRopeWeights = map[string]string{"short_factor": "rope_factors_short.weight", "long_factor": "rope_factors_long.weight"}

// takeLongRope moves those from the tensors, and their magnitude from the fields, into the fields' rope_scaling.
func takeLongRope(tensors map[string]gguf.Tensor, fields, scaling object) error {
	magnitude := fields["attention_factor"]
	if magnitude == nil {
		magnitude = 1.0
	}
	if tensors[longRopeWeights["short_factor"]].DType == 0 {
		if magnitude != 1.0 {
			return fmt.Errorf("rope.scaling.attn_factor is %s, which is supported only beside the weight %q", show(magnitude), longRopeWeights["short_factor"])
		}
		return nil
	}
	for _, field := range []string{"short_factor", "long_factor"} {
		name := longRopeWeights[field]
		t := tensors[name]
		if t.Format != 0 || len(t.Shape) != 1 || t.Shape[0] > maxHeadSize {
			return fmt.Errorf("the weight %q must have a float for each rotary pair", name)
		}
		factors := slices.Repeat([]float64{1}, t.Shape[0])
		if delete(tensors, name); t.Data != nil {
			factors = t.Data.Float64s()
		}
		scaling[field] = lists.Map(factors, func(factor float64) any { return factor })
	}
	scaling["rope_type"], scaling["attention_factor"] = "longrope", magnitude
	fields["original_max_position_embeddings"] = scaling["original_max_position_embeddings"]
	return nil
}
