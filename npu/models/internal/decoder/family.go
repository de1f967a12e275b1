package decoder

// family is what sets one model_type apart.
type family struct {
	// defaults are the fields that the family reads beyond sharedDefaults, with
	// the values that transformers gives them. It ignores all others, as transformers does.
	defaults object
	// fixed are the fields that the family's design settles, whatever a config says.
	fixed object
	// aliases are second names for fields, and renamed are the only names of others.
	aliases, renamed map[string]string
	// rope stands for rope_parameters in a config that has neither those nor a rope_scaling.
	rope object
	// sliding says whether layer i has a window, where layer_types does not. Nil means all.
	sliding func(s settings, i int) bool
	naming  *naming
	moe     mixtureTraits
	traits
}

// traits are the parts of a design that no field sets.
type traits struct {
	learnedPositions bool // a table's rows are added to the embeddings, and nothing is rotated
	firstPosition    int  // the row of that table for position 0
	scaleEmbedding   bool // by the root of the hidden size

	layerNorm    bool // norms take out the mean, and have a bias
	wideGains    bool // an RMS norm rounds only after its gain
	gainsFromOne bool // a norm's gain is stored less 1
	noInputNorms bool // attention and the MLP read the residual stream as it is
	outputNorms  bool // attention and the MLP are each followed by a norm

	qkv       qkvLayout
	qkvBias   bool
	qkNorm    qkNorm
	valueNorm bool // each head's values are normed, with no gain
	localRope bool // layers with a window have rotations of their own
	sinks     bool // each head has a learned score, which takes a share of the softmax and adds no value

	noGate      bool // the MLP has none
	fusedGateUp bool // one matrix has the MLP's gate and then its way up

	// synonyms are what the family means by some names of activations and of RoPE scalings.
	synonyms map[string]string
}

// qkvLayout is how the projections to queries, keys and values are stored.
type qkvLayout int

const (
	separateQKV qkvLayout = iota
	fusedQKV              // in one matrix, one after another
	fusedByHead           // in one matrix, with each head's three side by side
)

// qkNorm is how queries and keys are normed.
type qkNorm int

const (
	noQKNorm     qkNorm = iota
	normEachHead        // before the rotation
	normAllHeads        // together, before the rotation
	normRotated         // each head after its rotation, with no gain; a layer that does not rotate has no norm
)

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

// gemmaNames leave out the hidden_act that the configs of Gemma 2 and its successors still have.
var gemmaNames = map[string]string{"hidden_act": "hidden_activation"}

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
		fixed:  object{"num_key_value_heads": nil, "head_dim": nil, "attention_bias": true, "mlp_bias": true},
		naming: gpt2Naming, traits: traits{learnedPositions: true, layerNorm: true, qkv: fusedQKV, noGate: true},
	},
	"opt": {
		defaults: sizes(50272, 768, 3072, 12, 12, 0, 0, 2048, object{
			"hidden_act": "relu", "tie_word_embeddings": true, "attention_bias": true, "mlp_bias": true,
			"word_embed_proj_dim": nil, "do_layer_norm_before": true, "_remove_final_layer_norm": false}),
		fixed: object{"num_key_value_heads": nil, "head_dim": nil, "rms_norm_eps": 1e-5},
		renamed: map[string]string{
			"intermediate_size": "ffn_dim", "hidden_act": "activation_function", "attention_bias": "enable_bias", "mlp_bias": "enable_bias"},
		naming: optNaming, traits: traits{learnedPositions: true, firstPosition: 2, layerNorm: true, noGate: true},
	},
	"gpt_neox": {
		defaults: sizes(50432, 6144, 24576, 44, 64, 0, 0, 2048, object{
			"hidden_act": "gelu", "rms_norm_eps": 1e-5, "attention_bias": true, "partial_rotary_factor": 0.25, "use_parallel_residual": true}),
		fixed:   object{"num_key_value_heads": nil, "head_dim": nil, "mlp_bias": true},
		renamed: map[string]string{"rms_norm_eps": "layer_norm_eps", "rope_theta": "rotary_emb_base", "partial_rotary_factor": "rotary_pct"},
		naming:  neoXNaming, traits: traits{layerNorm: true, qkv: fusedByHead, noGate: true},
	},
	"llama": {
		defaults: sizes(32000, 4096, 11008, 32, 32, 0, 0, 2048, object{"attention_bias": false, "mlp_bias": false}),
		naming:   llamaNaming,
	},
	"mistral": mistral, "ministral": mistral,
	"ministral3": {
		defaults: sizes(131072, 4096, 14336, 34, 32, 8, 128, 262144, object{"rms_norm_eps": 1e-5, "sliding_window": nil, "llama_4_scaling_beta": nil}),
		rope: object{"rope_type": "yarn", "rope_theta": 1e6, "factor": 16., "original_max_position_embeddings": 16384.,
			"mscale": 1., "mscale_all_dim": 1., "llama_4_scaling_beta": 0.1},
		naming: llamaNaming,
	},
	"phi3": {
		defaults: sizes(32064, 3072, 8192, 32, 32, 0, 0, 4096, object{
			"rms_norm_eps": 1e-5, "sliding_window": nil, "original_max_position_embeddings": 4096., "partial_rotary_factor": 1.}),
		naming: llamaNaming, traits: traits{qkv: fusedQKV, fusedGateUp: true, synonyms: map[string]string{"su": "longrope", "yarn": "longrope"}},
	},
	"smollm3": {
		defaults: sizes(128256, 2048, 11008, 36, 16, 4, 0, 32768, object{
			"tie_word_embeddings": true, "rope_theta": 2e6, "attention_bias": false, "mlp_bias": false,
			"slides_without_rope": false, "sliding_window": nil, "layer_types": nil, "no_rope_layers": nil, "no_rope_layer_interval": 4.}),
		renamed: map[string]string{"slides_without_rope": "use_sliding_window"}, // unlike Qwen's, it does not overrule layer_types
		sliding: func(s settings, i int) bool { return s.flag("slides_without_rope") && !rotates(s, i) }, naming: llamaNaming,
	},
	"granite": {
		defaults: sizes(32000, 4096, 11008, 32, 32, 0, 0, 2048, object{
			"attention_bias": false, "mlp_bias": false,
			"embedding_multiplier": 1., "attention_multiplier": 1., "residual_multiplier": 1., "logits_scaling": 1.}),
		naming: llamaNaming,
	},
	"olmo2": {
		defaults: sizes(50304, 4096, 11008, 32, 32, 0, 0, 2048, object{"rms_norm_eps": 1e-5, "attention_bias": false}),
		naming:   gemma2Naming, traits: traits{wideGains: true, noInputNorms: true, outputNorms: true, qkNorm: normAllHeads},
	},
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
		sliding: lateLayers, naming: llamaNaming, traits: traits{qkNorm: normEachHead},
	},
	"qwen3_moe": {
		defaults: sizes(151936, 2048, 6144, 24, 32, 4, 0, 32768, object{
			"use_sliding_window": false, "sliding_window": 4096., "attention_bias": false,
			"num_experts": 128., "num_experts_per_tok": 8., "moe_intermediate_size": 768., "decoder_sparse_step": 1., "mlp_only_layers": nil, "norm_topk_prob": false}),
		aliases: map[string]string{"num_experts": "num_local_experts"}, naming: mixtureNaming, traits: traits{qkNorm: normEachHead},
	},
	"gemma": {
		defaults: sizes(256000, 3072, 24576, 28, 16, 16, 256, 8192, object{
			"hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": true, "attention_bias": false}),
		naming: llamaNaming, traits: traits{gainsFromOne: true, wideGains: true, scaleEmbedding: true,
			synonyms: map[string]string{"gelu": "gelu_pytorch_tanh"}}, // the first releases say so, and mean the approximation
	},
	"gemma2": {
		defaults: sizes(256000, 2304, 9216, 26, 8, 4, 256, 8192, object{
			"hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": true, "attention_bias": false, "query_pre_attn_scalar": 256.,
			"sliding_window": 4096., "layer_types": nil, "final_logit_softcapping": 30., "attn_logit_softcapping": 50.}),
		renamed: gemmaNames, sliding: func(_ settings, i int) bool { return i%2 == 0 },
		naming: gemma2Naming, traits: traits{gainsFromOne: true, wideGains: true, scaleEmbedding: true, outputNorms: true},
	},
	"gemma3_text": {
		defaults: sizes(262208, 2304, 9216, 26, 8, 4, 256, 131072, object{
			"hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": true, "attention_bias": false, "query_pre_attn_scalar": 256.,
			"sliding_window": 4096., "sliding_window_pattern": 6., "layer_types": nil, "final_logit_softcapping": nil,
			"rope_theta": 1e6, "rope_local_base_freq": 1e4}),
		renamed: gemmaNames, sliding: func(s settings, i int) bool { return (i+1)%s.size("sliding_window_pattern", 0) != 0 },
		naming: gemma2Naming, traits: traits{gainsFromOne: true, wideGains: true, scaleEmbedding: true, outputNorms: true, qkNorm: normEachHead, localRope: true},
	},
	"gemma3n_text": {
		defaults: sizes(262400, 2048, 16384, 35, 8, 2, 256, 32768, object{
			"hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": true, "attention_bias": false,
			"sliding_window": 512., "layer_types": nil, "final_logit_softcapping": 30., "rope_theta": 1e6, "rope_local_base_freq": 1e4,
			"vocab_size_per_layer_input": 262144., "hidden_size_per_layer_input": 256., "altup_num_inputs": 4., "altup_correct_scale": true,
			"num_kv_shared_layers": 15., "laurel_rank": 64., "activation_sparsity_pattern": nil}),
		renamed: gemmaNames, sliding: func(_ settings, i int) bool { return (i+1)%5 != 0 },
		fixed:  object{"scale_attn_weights": false},
		naming: gemma2Naming, traits: traits{wideGains: true, scaleEmbedding: true, outputNorms: true, qkNorm: normEachHead, valueNorm: true, localRope: true},
	},
	"gpt_oss": {
		defaults: sizes(201088, 2880, 2880, 36, 64, 8, 64, 131072, object{
			"rms_norm_eps": 1e-5, "rope_theta": 15e4, "sliding_window": 128., "layer_types": nil, "attention_bias": true,
			"num_experts": 128., "num_experts_per_tok": 4., "swiglu_limit": 7., "swiglu_alpha": 1.702}),
		moe:     mixtureTraits{normalized: true, biased: true, stackedInputsFirst: true, alternating: true},
		aliases: map[string]string{"num_experts": "num_local_experts"},
		rope:    object{"rope_type": "yarn", "factor": 32., "truncate": false, "original_max_position_embeddings": 4096.},
		sliding: func(_ settings, i int) bool { return i%2 == 0 }, naming: gptOSSNaming, traits: traits{wideGains: true, sinks: true},
	},
	"llama4_text": {
		defaults: sizes(202048, 5120, 16384, 48, 40, 8, 128, 131072, object{
			"rms_norm_eps": 1e-5, "rope_theta": 5e5, "attention_bias": false, "use_qk_norm": true,
			"attention_chunk_size": 8192., "layer_types": nil, "no_rope_layers": nil, "no_rope_layer_interval": 4.,
			"attn_temperature_tuning": true, "floor_scale": 8192., "attn_scale": 0.1,
			"num_experts": 16., "num_experts_per_tok": 1., "moe_intermediate_size": 8192., "decoder_sparse_step": 1., "moe_layers": nil}),
		moe:   mixtureTraits{sigmoid: true, weighsInputs: true, alwaysShared: true, stackedInputsFirst: true},
		fixed: object{"rope_interleave": true},
		renamed: map[string]string{
			"intermediate_size": "intermediate_size_mlp", "moe_intermediate_size": "intermediate_size", "num_experts": "num_local_experts",
			"decoder_sparse_step": "interleave_moe_layer_step"},
		sliding: rotates, naming: llama4Naming, traits: traits{qkNorm: normRotated},
	},
	"deepseek_v3": {
		defaults: sizes(129280, 7168, 18432, 61, 128, 128, 0, 4096, object{
			"attention_bias": false, "rope_interleave": true, "num_nextn_predict_layers": 1.,
			"q_lora_rank": 1536., "kv_lora_rank": 512., "qk_nope_head_dim": 128., "qk_rope_head_dim": 64., "v_head_dim": 128.,
			"num_experts": 256., "num_experts_per_tok": 8., "moe_intermediate_size": 2048., "n_shared_experts": 1., "first_k_dense_replace": 3.,
			"n_group": 8., "topk_group": 4., "norm_topk_prob": true, "routed_scaling_factor": 2.5}),
		moe:     mixtureTraits{sigmoid: true, corrected: true},
		renamed: map[string]string{"num_experts": "n_routed_experts"}, aliases: map[string]string{"num_experts": "num_local_experts"},
		naming: deepSeekNaming,
	},
}

// textParts gives the family of the language model inside one that also sees or hears, unless its text_config names another.
var textParts = map[string]string{"gemma3": "gemma3_text", "gemma3n": "gemma3n_text", "llama4": "llama4_text", "mistral3": "mistral"}

func lateLayers(s settings, i int) bool { return i >= s.count("max_window_layers", 0, maxSize) }
