package decoder

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/test/memorytest"
)

func TestConfigRefusals(t *testing.T) {
	for words, config := range map[string][]byte{
		"line 2 is not JSON":                 []byte("{\n,}"),
		"a JSON object":                      []byte("[]"),
		"over the limit of 1 MiB":            bytes.Repeat([]byte(" "), 2<<20),
		`"bloom" is not supported; choose`:   small("bloom", ""),
		`"llada" is not supported; choose`:   small("llada", ""),
		"would replace rope_parameters":      small("qwen2", `, "rope_parameters": {"rope_theta": 50}, "rope_scaling": {"type": "yarn"}`),
		`did you mean "llama"`:               small("lama", ""),
		"LlamaForSequenceClassification":     small("llama", `, "architectures": ["LlamaForSequenceClassification"]`),
		"num_hidden_layers must be a whole":  small("llama", `, "num_hidden_layers": 1e12`),
		"vocab_size must be a whole":         small("llama", `, "vocab_size": 1e15`),
		`hidden_size must be a number, not `: small("llama", `, "hidden_size": "32"`),
		"not a multiple of num_key_value":    small("llama", `, "num_key_value_heads": 3`),
		"head_dim must be even":              small("llama", `, "head_dim": 7`),
		`activation "xielu"`:                 small("llama", `, "hidden_act": "xielu"`),
		`rope_type "su"`:                     small("llama", `, "rope_scaling": {"type": "su"}`),
		"factor must be a number above 0":    small("llama", `, "rope_scaling": {"type": "linear"}`),
		"partial_rotary_factor is 0.5":       small("llama", `, "partial_rotary_factor": 0.5`),
		"partial_rotary_factor is 0.25":      small("llama", `, "rope_parameters": {"partial_rotary_factor": 0.25}`),
		"rope_interleaved is true":           small("llama", `, "rope_interleaved": true`),
		"add_cross_attention is true":        small("gpt2", `, "add_cross_attention": true`),
		"use_bidirectional_attention":        small("gemma3_text", `, "use_bidirectional_attention": true`),
		"attn_logit_softcapping is 50":       small("gemma3_text", `, "attn_logit_softcapping": 50`),
		`layer_types has "linear_attention"`: small("qwen3", `, "layer_types": ["full_attention", "linear_attention"]`),
		"layer_types must list 2 values":     small("qwen3", `, "layer_types": []`),
		"num_experts_per_tok":                small("mixtral", `, "num_local_experts": 1`),
		"layer_norm_elementwise_affine is":   small("opt", `, "layer_norm_elementwise_affine": false`),
		"rotary_pct) is 0.125":               small("gpt_neox", `, "rotary_pct": 0.125`),
		"llama_4_scaling_beta is 0.1":        small("mistral", `, "rope_parameters": {"llama_4_scaling_beta": 0.1}`),
		"logits_scaling must be":             small("granite", `, "logits_scaling": 0`),
		"and chunked_attention are":          small("llama4_text", `, "layer_types": ["full_attention", "sliding_attention"]`),
		"latent attention needs it":          small("deepseek_v3", ""),
		"no earlier layer":                   small("gemma3n_text", `, "num_kv_shared_layers": 2`),
	} {
		memorytest.RefusesCheaply(t, words, func() error { return errorOf(FromConfig("m", config)) })
	}
}

// Published configs are mostly in the first spelling, and transformers now saves the second.
func TestOldAndNewSpellingsAgree(t *testing.T) {
	logits := func(config []byte) []float64 { return must(randomModel(t, config).Logits(sequences[0])).Float64s() }
	for _, c := range []struct{ family, old, now string }{
		{"llama", `"rope_theta": 50, "rope_scaling": {"type": "linear", "factor": 2}`, `"rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 50}`},
		{"gemma", `"hidden_act": "gelu", "rope_theta": 50`, `"hidden_act": "gelu_pytorch_tanh", "rope_parameters": {"rope_theta": 50}`},
		{"gpt_neox", `"rotary_pct": 0.5, "rotary_emb_base": 50`, `"rope_parameters": {"partial_rotary_factor": 0.5, "rope_theta": 50}`},
		{"phi3", `"partial_rotary_factor": 0.5, "rope_scaling": {"type": "su", "short_factor": [1, 2], "long_factor": [3, 4]}`,
			`"rope_parameters": {"rope_type": "longrope", "partial_rotary_factor": 0.5, "short_factor": [1, 2], "long_factor": [3, 4]}`},
		{"gemma2", `"hidden_act": "relu", "rope_theta": 50`, `"rope_theta": 50`},
		{"llama", `"rope_scaling": {"type": "linear", "factor": 2}, "rope_parameters": {"rope_type": "default"}`, `"rope_parameters": {"rope_type": "linear", "factor": 2}`},
		{"gemma2", `"sliding_window": 3`, `"sliding_window": 3, "layer_types": ["sliding_attention", "full_attention"]`},
		{"qwen2", `"use_sliding_window": true, "sliding_window": 3, "max_window_layers": 1`,
			`"use_sliding_window": true, "sliding_window": 3, "layer_types": ["full_attention", "sliding_attention"]`},
		{"gemma3_text", `"sliding_window_pattern": 2, "rope_theta": 50, "rope_local_base_freq": 20, "rope_scaling": {"rope_type": "linear", "factor": 8}`,
			`"layer_types": ["sliding_attention", "full_attention"], "rope_parameters": {"sliding_attention": {"rope_theta": 20},
			"full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 50}}`},
	} {
		old := logits(small(c.family, ","+c.old))
		if !slices.Equal(old, logits(small(c.family, ","+c.now))) || slices.Equal(old, logits(small(c.family, ""))) {
			t.Errorf("%s: %s must mean %s, and not the defaults", c.family, c.old, c.now)
		}
	}
}

func TestSettingsThatOverruleOthers(t *testing.T) {
	mistral := must(FromConfig("m", small("mistral", `, "sliding_window": 4, "layer_types": ["full_attention", "sliding_attention"]`)))
	if l := mistral.layers; l[0].window != 0 || l[1].window != 4 {
		t.Errorf("Mistral's windows are %d and %d", l[0].window, l[1].window)
	}
	gemma := must(FromConfig("m", []byte(`{"model_type": "gemma3", "eos_token_id": [1, 106], "torch_dtype": "bfloat16", "text_config": {"eos_token_id": 1}}`)))
	if !slices.Equal(gemma.stop, []int{1, 106}) || gemma.dtype != npu.BF16 {
		t.Errorf("%v stops at %v", gemma, gemma.stop)
	}
	if m := randomModel(t, small("llama", `, "dtype": null`)); m.dtype != npu.BF16 {
		t.Errorf("with weights in bf16 and no type in the config: %v", m)
	}
}

func TestFolderRefusals(t *testing.T) {
	config := small("mistral", "")
	weights := randomWeights(config)
	with := func(name string, tensor *npu.Tensor) []byte {
		changed := maps.Clone(weights)
		if changed[name] = tensor; tensor == nil {
			delete(changed, name)
		}
		return encode(changed)
	}
	whole := encode(weights)
	for words, changes := range map[string]map[string][]byte{
		`"norm.weight" is missing`:        {weightsFile: with("norm.weight", nil)},
		`"lm_head.weight" is missing`:     {weightsFile: with("lm_head.weight", nil)},
		"is [31], but":                    {weightsFile: with("norm.weight", must(npu.Zeros(npu.BF16, 31)))},
		"is i8; save the model in floats": {weightsFile: with("norm.weight", must(npu.Zeros(npu.I8, 32)))},
		`q_proj.bias" has no place`:       {weightsFile: with("layers.0.self_attn.q_proj.bias", weights["norm.weight"])},
		"model.safetensors: tensor":       {weightsFile: whole[:len(whole)-1]},
		"it has neither":                  {weightsFile: nil},
		"pickled":                         {weightsFile: nil, "pytorch_model.bin": {}},
		"not a file inside the folder":    {weightsFile: nil, indexFile: []byte(`{"weight_map": {"a": "../a"}}`)},
		"no weight_map":                   {weightsFile: nil, indexFile: []byte(`{}`)},
		"b: tensor":                       {weightsFile: nil, indexFile: []byte(`{"weight_map": {"x": "a", "y": "b"}}`), "a": whole, "b": whole},
		"quantization_config":             {"config.json": small("mistral", `, "quantization_config": {"quant_method": "gptq"}`)},
		"generation_config.json: eos":     {"generation_config.json": []byte(`{"eos_token_id": "</s>"}`)},
	} {
		files := map[string][]byte{"config.json": config, weightsFile: whole}
		maps.Copy(files, changes)
		memorytest.RefusesCheaply(t, words, func() error { return errorOf(loadFiles(t, files)) })
	}
}

func FuzzConfig(f *testing.F) {
	for _, config := range designs {
		f.Add(config)
	}
	for _, config := range variants {
		f.Add(config)
	}
	f.Add(mixture)
	for packing := range packedWidths {
		f.Add(packedConfig("mixtral", packing))
	}
	f.Add(small("llama", `, "rope_scaling": {"type": "longrope", "short_factor": [1, 1, 1, 1], "long_factor": [1, 2, 3, 4]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := FromConfig("m", data)
		if err != nil {
			return
		}
		g, err := m.Graph(Step{Tokens: 2, Past: 3})
		if err != nil {
			return
		}
		logits := g.Outputs()[slices.IndexFunc(g.Outputs(), func(o npu.Output) bool { return o.Name == "logits" })].Value
		if !slices.Equal(logits.Shape(), npu.Shape{1, 2, m.vocab}) {
			t.Errorf("the logits are %v", logits.Shape())
		}
	})
}
