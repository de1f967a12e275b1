package decoder

// family is what sets one model_type apart.
type family struct {
	// defaults are the fields that the family reads beyond sharedDefaults, with
	// the values that transformers gives them. It ignores all others, as transformers does.
	defaults object
	// aliases are the family's own names for fields.
	aliases map[string]string
	// sliding says whether layer i has a window, where layer_types does not. Nil means all.
	sliding func(s settings, i int) bool
	naming  *naming
	moe     mixtureTraits
	traits
}

// traits are the parts of a design that no field sets.
type traits struct {
	// classic is GPT-2's design: learned positions, LayerNorm, biases everywhere,
	// one projection for queries, keys and values, and an MLP with no gate.
	classic        bool
	qkvBias        bool
	qkNorm         bool // queries and keys are normed, a head at a time
	gainsFromOne   bool // a norm's gain is stored less 1
	scaleEmbedding bool // by the root of the hidden size
	outputNorms    bool // attention and the MLP are each followed by a norm too
	localRope      bool // layers with a window have rotations of their own
}

var sharedDefaults = object{
	"vocab_size": nil, "hidden_size": nil, "intermediate_size": nil, "num_hidden_layers": nil,
	"num_attention_heads": nil, "num_key_value_heads": nil, "head_dim": nil, "max_position_embeddings": nil,
	"hidden_act": "silu", "rms_norm_eps": 1e-6, "tie_word_embeddings": false,
	"rope_theta": 1e4, "rope_scaling": nil, "rope_parameters": nil, "original_max_position_embeddings": nil,
}

// sizes gives the defaults of the fields that every family has. A zero has none.
func sizes(vocab, hidden, inner, layers, heads, kvHeads, headSize, positions float64, others object) object {
	for key, n := range map[string]float64{
		"vocab_size": vocab, "hidden_size": hidden, "intermediate_size": inner, "num_hidden_layers": layers,
		"num_attention_heads": heads, "num_key_value_heads": kvHeads, "head_dim": headSize, "max_position_embeddings": positions,
	} {
		if n > 0 {
			others[key] = n
		}
	}
	return others
}

var gemmaAliases = map[string]string{"hidden_act": "hidden_activation"}

// mistral serves Ministral too: transformers takes a Mistral that has layer_types for one.
var mistral = family{
	defaults: sizes(32000, 4096, 14336, 32, 32, 8, 0, 131072, object{"sliding_window": 4096., "layer_types": nil}),
	naming:   llamaNaming,
}

var families = map[string]family{
	"gpt2": {
		defaults: sizes(50257, 768, 0, 12, 12, 0, 0, 1024, object{
			"hidden_act": "gelu_new", "rms_norm_eps": 1e-5, "tie_word_embeddings": true,
			"scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false}),
		aliases: map[string]string{
			"hidden_size": "n_embd", "intermediate_size": "n_inner", "num_hidden_layers": "n_layer", "num_attention_heads": "n_head",
			"max_position_embeddings": "n_positions", "hidden_act": "activation_function", "rms_norm_eps": "layer_norm_epsilon"},
		naming: gpt2Naming, traits: traits{classic: true},
	},
	"llama": {
		defaults: sizes(32000, 4096, 11008, 32, 32, 0, 0, 2048, object{"attention_bias": false, "mlp_bias": false}),
		naming:   llamaNaming,
	},
	"mistral": mistral, "ministral": mistral,
	"mixtral": {
		defaults: sizes(32000, 4096, 14336, 32, 32, 8, 0, 131072, object{
			"rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": nil, "num_experts": 8., "num_experts_per_tok": 2.}),
		aliases: map[string]string{"num_experts": "num_local_experts"}, naming: mixtureNaming, moe: mixtureTraits{normalized: true},
	},
	"qwen2": {
		defaults: sizes(151936, 4096, 22016, 32, 32, 32, 0, 32768, object{
			"use_sliding_window": false, "sliding_window": 4096., "max_window_layers": 28., "layer_types": nil}),
		sliding: lateLayers, naming: llamaNaming, traits: traits{qkvBias: true},
	},
	"qwen2_moe": {
		defaults: sizes(151936, 2048, 5632, 24, 16, 16, 0, 32768, object{
			"use_sliding_window": false, "sliding_window": 4096., "max_window_layers": 28., "layer_types": nil, "qkv_bias": true,
			"num_experts": 60., "num_experts_per_tok": 4., "moe_intermediate_size": 1408., "shared_expert_intermediate_size": 5632.,
			"decoder_sparse_step": 1., "mlp_only_layers": nil, "norm_topk_prob": false}),
		sliding: func(s settings, i int) bool { return i%2 == 0 && !lateLayers(s, i) }, naming: mixtureNaming,
	},
	"qwen3": {
		defaults: sizes(151936, 4096, 22016, 32, 32, 32, 128, 32768, object{
			"use_sliding_window": false, "sliding_window": 4096., "max_window_layers": 28., "layer_types": nil, "attention_bias": false}),
		sliding: lateLayers, naming: llamaNaming, traits: traits{qkNorm: true},
	},
	"qwen3_moe": {
		defaults: sizes(151936, 2048, 6144, 24, 32, 4, 0, 32768, object{
			"use_sliding_window": false, "sliding_window": 4096., "attention_bias": false,
			"num_experts": 128., "num_experts_per_tok": 8., "moe_intermediate_size": 768., "decoder_sparse_step": 1., "mlp_only_layers": nil, "norm_topk_prob": false}),
		aliases: map[string]string{"num_experts": "num_local_experts"}, naming: mixtureNaming, traits: traits{qkNorm: true},
	},
	"gemma": {
		defaults: sizes(256000, 3072, 24576, 28, 16, 16, 256, 8192, object{
			"hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": true, "attention_bias": false}),
		naming: llamaNaming, traits: traits{gainsFromOne: true, scaleEmbedding: true},
	},
	"gemma2": {
		defaults: sizes(256000, 2304, 9216, 26, 8, 4, 256, 8192, object{
			"hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": true, "attention_bias": false, "query_pre_attn_scalar": 256.,
			"sliding_window": 4096., "layer_types": nil, "final_logit_softcapping": 30., "attn_logit_softcapping": 50.}),
		aliases: gemmaAliases, sliding: func(_ settings, i int) bool { return i%2 == 0 },
		naming: gemma2Naming, traits: traits{gainsFromOne: true, scaleEmbedding: true, outputNorms: true},
	},
	"gemma3_text": {
		defaults: sizes(262208, 2304, 9216, 26, 8, 4, 256, 131072, object{
			"hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": true, "attention_bias": false, "query_pre_attn_scalar": 256.,
			"sliding_window": 4096., "sliding_window_pattern": 6., "layer_types": nil, "final_logit_softcapping": nil,
			"rope_theta": 1e6, "rope_local_base_freq": 1e4}),
		aliases: gemmaAliases, sliding: func(s settings, i int) bool { return (i+1)%s.size("sliding_window_pattern", 0) != 0 },
		naming: gemma2Naming, traits: traits{gainsFromOne: true, scaleEmbedding: true, outputNorms: true, qkNorm: true, localRope: true},
	},
	"gemma3n_text": {
		defaults: sizes(262400, 2048, 16384, 35, 8, 2, 256, 32768, object{
			"hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": true, "attention_bias": false,
			"sliding_window": 512., "layer_types": nil, "final_logit_softcapping": 30., "rope_theta": 1e6, "rope_local_base_freq": 1e4,
			"vocab_size_per_layer_input": 262144., "hidden_size_per_layer_input": 256., "altup_num_inputs": 4., "altup_correct_scale": true,
			"num_kv_shared_layers": 15., "laurel_rank": 64., "activation_sparsity_pattern": nil}),
		aliases: gemmaAliases, sliding: func(_ settings, i int) bool { return (i+1)%5 != 0 },
		naming: gemma2Naming, traits: traits{scaleEmbedding: true, outputNorms: true, qkNorm: true, localRope: true},
	},
	"gpt_oss": {
		defaults: sizes(201088, 2880, 2880, 36, 64, 8, 64, 131072, object{
			"rms_norm_eps": 1e-5, "rope_theta": 15e4, "sliding_window": 128., "layer_types": nil, "attention_bias": true,
			"num_experts": 128., "num_experts_per_tok": 4., "swiglu_limit": 7., "swiglu_alpha": 1.702}),
		moe:     mixtureTraits{normalized: true, biased: true, stackedInputsFirst: true, alternating: true},
		aliases: map[string]string{"num_experts": "num_local_experts"},
		sliding: func(_ settings, i int) bool { return i%2 == 0 }, naming: gptOSSNaming,
	},
	"llama4_text": {
		defaults: sizes(202048, 5120, 16384, 48, 40, 8, 128, 131072, object{
			"rms_norm_eps": 1e-5, "rope_theta": 5e5, "attention_bias": false,
			"num_experts": 16., "num_experts_per_tok": 1., "moe_intermediate_size": 8192., "decoder_sparse_step": 1., "moe_layers": nil}),
		moe: mixtureTraits{sigmoid: true, weighsInputs: true, alwaysShared: true, stackedInputsFirst: true},
		aliases: map[string]string{
			"intermediate_size": "intermediate_size_mlp", "moe_intermediate_size": "intermediate_size", "num_experts": "num_local_experts",
			"decoder_sparse_step": "interleave_moe_layer_step"},
		naming: llama4Naming,
	},
	"deepseek_v3": {
		defaults: sizes(129280, 7168, 18432, 61, 128, 128, 0, 4096, object{
			"attention_bias": false,
			"num_experts":    256., "num_experts_per_tok": 8., "moe_intermediate_size": 2048., "n_shared_experts": 1., "first_k_dense_replace": 3.,
			"n_group": 8., "topk_group": 4., "norm_topk_prob": true, "routed_scaling_factor": 2.5}),
		moe:     mixtureTraits{sigmoid: true, corrected: true},
		aliases: map[string]string{"num_experts": "n_routed_experts"},
		naming:  deepSeekNaming,
	},
}

// textParts gives the family of the language model inside one that also sees or hears.
var textParts = map[string]string{"gemma3": "gemma3_text", "gemma3n": "gemma3n_text"}

func lateLayers(s settings, i int) bool { return i >= s.count("max_window_layers", 0, maxSize) }
