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

// otherKeys change no arithmetic, or are read by name.
var otherKeys = []string{
	"vocab_size", "rope.scaling.finetuned", "attention.sliding_window_pattern", "attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon",
	"attention.value_length", "rope.dimension_count",
}

// FromGGUF returns the model in a parsed file.
func FromGGUF(name string, f *gguf.File) (*Model, error) {
	architecture, _ := f.Metadata["general.architecture"].Scalar().(string)
	design, ok := ggufDesigns[architecture]
	if !ok {
		return nil, fmt.Errorf("the general.architecture %.60q is not supported%s", architecture, spell.SlipOrList(architecture, slices.Sorted(maps.Keys(ggufDesigns))))
	}
	weights := &checkpoint{naming: ggufNaming.with(design.parts), tensors: maps.Clone(f.Tensors)}
	fields, err := ggufConfig(f, architecture, weights.tensors)
	if err != nil {
		return nil, err
	}
	c, err := newConfig(fields)
	if err != nil {
		return nil, fmt.Errorf("its metadata, read as a config.json: %w", err)
	}
	rotary := c.headSize
	if r := c.layers[0].rope; r != nil {
		rotary = r.size
	}
	for key, want := range map[string]int{"attention.value_length": c.headSize, "rope.dimension_count": rotary} {
		if v, ok := f.Metadata[architecture+"."+key]; ok && v.Scalar() != float64(want) {
			return nil, fmt.Errorf("%s.%s is %s, which is not supported; only %d is, which follows from the size of a head", architecture, key, show(v.Scalar()), want)
		}
	}
	// Blocks have F16 scales.
	if c.dtype = cmp.Or(weights.commonType(), npu.F16); c.dtype == npu.F16 && design.outgrowsF16 {
		c.dtype = npu.BF16
	}
	c.stop, c.interleaved = f.StopTokens(), design.interleaved
	c.gainsFromOne = false    // the converter has added the 1
	if c.qkv == fusedByHead { // and has put all the queries first
		c.qkv = fusedQKV
	}
	c.qkvBias = weights.has("layers.0.attn.q_proj.bias") || weights.has("layers.0.attn.qkv_proj.bias")
	c.outputBias, c.mlpBias = weights.has("layers.0.attn.o_proj.bias"), weights.has("layers.0.mlp.up_proj.bias")
	if err := c.divideFrequencies(weights); err != nil {
		return nil, err
	}
	return withWeights(name, c, weights)
}

// ggufConfig writes the metadata as the config.json that it was converted from. It takes from tensors those that are settings.
func ggufConfig(f *gguf.File, architecture string, tensors map[string]gguf.Tensor) (object, error) {
	design := ggufDesigns[architecture]
	family := families[design.family]
	embedding := f.Tensors["token_embd.weight"].Shape
	if len(embedding) != 2 {
		return nil, errors.New(`the matrix "token_embd.weight" is missing`)
	}
	scaling := object{}
	fields := object{
		"model_type": design.family, "vocab_size": float64(embedding[0]), "tie_word_embeddings": true, "rope_scaling": scaling,
		// The families' defaults for these are not GGUF's.
		"num_key_value_heads": nil, "head_dim": nil, "rope_theta": 1e4,
	}
	epsilon := "attention.layer_norm_rms_epsilon"
	if family.layerNorm {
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
		if only, ok := design.only[key]; own && ok && f.Metadata[full].Scalar() != only {
			return nil, fmt.Errorf("%s is %s, which is not supported; only %s is", full, show(f.Metadata[full].Scalar()), show(only))
		}
		if !own || slices.Contains(otherKeys, key) {
			continue
		}
		switch value := f.Metadata[full].Scalar(); {
		case value == nil:
			return nil, fmt.Errorf("%s is a list, which is not supported", full)
		case ggufFields[key] != "":
			fields[ggufFields[key]] = value
		case design.keys[key] != "" && value != 0.0:
			fields[design.keys[key]] = value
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
	if local := fields["rope_local_base_freq"]; design.windowPeriod > 0 && !family.localRope && local != nil && local != fields["rope_theta"] {
		return nil, fmt.Errorf("%s.rope.freq_base_swa differs from rope.freq_base, which is not supported", architecture)
	}
	if _, has := design.keys["rope.scaling.attn_factor"]; has {
		if err := takeLongRope(tensors, fields, scaling); err != nil {
			return nil, err
		}
	}
	if maps.Copy(fields, design.fields); design.mixture != "" && fields["num_experts"] != nil {
		fields["model_type"] = design.mixture
	}
	ggufHeads(f, architecture, fields)
	ggufWindows(f, architecture, fields)
	for key, name := range family.renamed {
		if value, ok := fields[key]; ok {
			fields[name] = value
		}
	}
	return fields, nil
}

// ggufWindows says which layers have a window.
func ggufWindows(f *gguf.File, architecture string, fields object) {
	design := ggufDesigns[architecture]
	period := design.windowPeriod
	if period == 0 {
		fields["sliding_window"] = nil
	}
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
		if slides && (window > 0 || design.alwaysSlides) {
			types = append(types, "sliding_attention")
		} else {
			types = append(types, "full_attention")
		}
	}
	fields["layer_types"] = types
}

// ggufHeads adds the fields that follow from the size of a head.
func ggufHeads(f *gguf.File, architecture string, fields object) {
	design := ggufDesigns[architecture]
	hidden, _ := fields["hidden_size"].(float64)
	heads, _ := fields["num_attention_heads"].(float64)
	size, _ := fields["head_dim"].(float64)
	size = cmp.Or(size, math.Floor(hidden/heads))
	if fields["query_pre_attn_scalar"] = nil; fields["num_hidden_layers"] == design.narrowQueryDepth {
		fields["query_pre_attn_scalar"] = hidden / heads
	}
	if fields["attention_multiplier"] == nil {
		fields["attention_multiplier"] = 1 / math.Sqrt(size)
	}
	if _, partial := families[design.family].defaults["partial_rotary_factor"]; partial {
		rotary, _ := f.Metadata[architecture+".rope.dimension_count"].Scalar().(float64)
		fields["partial_rotary_factor"] = min((cmp.Or(rotary, size)+0.5)/size, 1) // the product is rounded down
	}
}

// divideFrequencies takes from the weights the divisors in which a file stores Llama 3's scaling.
func (c *config) divideFrequencies(weights *checkpoint) error {
	const name = "rope_freqs.weight"
	t, r := weights.tensors[name], c.layers[0].rope
	if t.DType == 0 || r == nil || c.localRope {
		return nil
	}
	if t.Format != 0 || t.Shape.Len() != r.size/2 {
		return fmt.Errorf("the weight %q must be %d floats", name, r.size/2)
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
