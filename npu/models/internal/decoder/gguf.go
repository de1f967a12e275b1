package decoder

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/models/internal/gguf"
)

// ggufFamilies gives the family of each general.architecture. Mistral's files say "llama".
var ggufFamilies = map[string]string{
	"gpt2": "gpt2", "llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "gemma": "gemma", "gemma2": "gemma2", "gemma3": "gemma3_text",
}

// ggufFields gives the config's field for each key that follows the architecture's name.
var ggufFields = map[string]string{
	"context_length": "max_position_embeddings", "embedding_length": "hidden_size", "feed_forward_length": "intermediate_size",
	"block_count": "num_hidden_layers", "attention.head_count": "num_attention_heads", "attention.head_count_kv": "num_key_value_heads",
	"attention.key_length":     "head_dim",
	"attention.sliding_window": "sliding_window", "attention.causal": "is_causal",
	"attn_logit_softcapping": "attn_logit_softcapping", "final_logit_softcapping": "final_logit_softcapping",
	"rope.freq_base": "rope_theta", "rope.freq_base_swa": "rope_local_base_freq",
}

// ggufRopeFields does the same for the fields of rope_scaling.
var ggufRopeFields = map[string]string{
	"rope.scaling.type": "rope_type", "rope.scaling.factor": "factor", "rope.scale_linear": "factor",
	"rope.scaling.original_context_length": "original_max_position_embeddings",
	"rope.scaling.yarn_beta_fast":          "beta_fast", "rope.scaling.yarn_beta_slow": "beta_slow",
}

// headSizeKeys must equal the size of a head.
var headSizeKeys = []string{"attention.value_length", "rope.dimension_count"}

// otherKeys change no arithmetic, or are read by name.
var otherKeys = []string{
	"vocab_size", "rope.scaling.finetuned", "attention.sliding_window_pattern", "attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon",
}

// FromGGUF returns the model in a parsed file.
func FromGGUF(name string, f *gguf.File) (*Model, error) {
	architecture, _ := f.Metadata["general.architecture"].Scalar().(string)
	if ggufFamilies[architecture] == "" {
		return nil, fmt.Errorf("the general.architecture %.60q is not supported%s", architecture, spell.SlipOrList(architecture, slices.Sorted(maps.Keys(ggufFamilies))))
	}
	weights := &checkpoint{naming: ggufNaming, tensors: maps.Clone(f.Tensors)}
	fields, err := ggufConfig(f, architecture)
	if err != nil {
		return nil, err
	}
	c, err := newConfig(fields)
	if err != nil {
		return nil, fmt.Errorf("its metadata, read as a config.json: %w", err)
	}
	for _, key := range headSizeKeys {
		if v, ok := f.Metadata[architecture+"."+key]; ok && v.Scalar() != float64(c.headSize) {
			return nil, fmt.Errorf("%s.%s is %s, which is not supported; only the size of a head, %d, is", architecture, key, show(v.Scalar()), c.headSize)
		}
	}
	// Blocks have F16 scales. Gemma 2 and 3 are trained in BF16, and their activations outgrow F16.
	if c.dtype = cmp.Or(weights.commonType(), npu.F16); c.dtype == npu.F16 && c.outputNorms {
		c.dtype = npu.BF16
	}
	c.stop, c.interleaved = f.StopTokens(), architecture == "llama"
	c.gainsFromOne = false // the converter has added the 1
	c.qkvBias = weights.has("layers.0.attn.q_proj.bias") || weights.has("layers.0.attn.qkv_proj.bias")
	c.outputBias, c.mlpBias = weights.has("layers.0.attn.o_proj.bias"), weights.has("layers.0.mlp.up_proj.bias")
	if err := c.divideFrequencies(weights); err != nil {
		return nil, err
	}
	return withWeights(name, c, weights)
}

// ggufConfig writes the metadata as the config.json that it was converted from.
func ggufConfig(f *gguf.File, architecture string) (object, error) {
	embedding := f.Tensors["token_embd.weight"].Shape
	if len(embedding) != 2 {
		return nil, errors.New(`the matrix "token_embd.weight" is missing`)
	}
	scaling := object{}
	fields := object{
		"model_type": ggufFamilies[architecture], "vocab_size": float64(embedding[0]), "tie_word_embeddings": true, "rope_scaling": scaling,
		// The families' defaults for these are not GGUF's.
		"num_key_value_heads": nil, "head_dim": nil, "rope_theta": 1e4,
	}
	epsilon := "attention.layer_norm_rms_epsilon"
	if architecture == "gpt2" {
		epsilon = "attention.layer_norm_epsilon"
	}
	// The weights' shapes would not show a wrong guess at these.
	for _, key := range []string{epsilon, "attention.head_count"} {
		if _, ok := f.Metadata[architecture+"."+key]; !ok {
			return nil, fmt.Errorf("the setting %s.%s is missing; convert the model again", architecture, key)
		}
	}
	fields["rms_norm_eps"] = f.Metadata[architecture+"."+epsilon].Scalar()
	for _, full := range slices.Sorted(maps.Keys(f.Metadata)) {
		key, own := strings.CutPrefix(full, architecture+".")
		if !own || slices.Contains(otherKeys, key) || slices.Contains(headSizeKeys, key) {
			continue
		}
		switch value := f.Metadata[full].Scalar(); {
		case value == nil:
			return nil, fmt.Errorf("%s is a list, which is not supported", full)
		case ggufFields[key] != "":
			fields[ggufFields[key]] = value
		case ggufRopeFields[key] != "":
			scaling[ggufRopeFields[key]] = value
		case value != 0.0:
			return nil, fmt.Errorf("the setting %s is not supported; for timing, give the model's config.json", full)
		}
	}
	if scaling["rope_type"] == "none" {
		clear(scaling)
	} else if scaling["rope_type"] == nil && scaling["factor"] != nil {
		scaling["rope_type"] = "linear"
	}
	if scaling["rope_type"] != nil && scaling["factor"] == nil {
		scaling["factor"] = 1.0
	}
	fields["query_pre_attn_scalar"] = queryScalar(architecture, fields)
	if local := fields["rope_local_base_freq"]; architecture == "gemma2" && local != nil && local != fields["rope_theta"] {
		return nil, errors.New("gemma2.rope.freq_base_swa differs from rope.freq_base, which is not supported")
	}
	ggufWindows(f, architecture, fields)
	return fields, nil
}

// ggufWindows says which layers have a window. In llama.cpp only those of Gemma 2 and 3 do, whatever a file says.
func ggufWindows(f *gguf.File, architecture string, fields object) {
	period := map[string]float64{"gemma2": 2, "gemma3": 6}[architecture]
	layers, _ := fields["num_hidden_layers"].(float64)
	if period == 0 || !(layers <= maxLayers) {
		return
	}
	pattern := f.Metadata[architecture+".attention.sliding_window_pattern"]
	listed := pattern.Numbers()
	if given, ok := pattern.Scalar().(float64); ok {
		period, listed = given, nil
	}
	window, _ := fields["sliding_window"].(float64)
	var types []any
	for i := range int(layers) {
		slides := period == 0 || math.Mod(float64(i), period) < period-1
		if listed != nil {
			slides = i < len(listed) && listed[i] != 0
		}
		if slides && (window > 0 || architecture == "gemma2") {
			types = append(types, "sliding_attention")
		} else {
			types = append(types, "full_attention")
		}
	}
	fields["layer_types"] = types
}

// queryScalar is not in the file. As in llama.cpp, it is the size of a head
// (nil) in all but the Gemmas of 27B, which are known by their depth.
func queryScalar(architecture string, fields object) any {
	hidden, _ := fields["hidden_size"].(float64)
	heads, _ := fields["num_attention_heads"].(float64)
	if depth := fields["num_hidden_layers"]; architecture == "gemma2" && depth == 46.0 || architecture == "gemma3" && depth == 62.0 {
		return hidden / heads
	}
	return nil
}

// divideFrequencies takes from the weights the divisors in which a file stores Llama 3's scaling.
func (c *config) divideFrequencies(weights *checkpoint) error {
	const name = "rope_freqs.weight"
	t, r := weights.tensors[name], c.layers[0].rope
	if t.DType == 0 || r == nil || c.localRope {
		return nil
	}
	if t.Format != 0 || t.Shape.Len() != c.headSize/2 {
		return fmt.Errorf("the weight %q must be %d floats", name, c.headSize/2)
	}
	if delete(weights.tensors, name); t.Data == nil {
		return nil
	}
	divisors, scale := t.Data.Float64s(), r.scale
	r.scale = func(frequency float64, pair, length int) float64 {
		return scale(frequency, pair, length) / divisors[pair]
	}
	return nil
}
