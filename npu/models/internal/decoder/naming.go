package decoder

import (
	"cmp"
	"maps"
	"strings"
)

// naming is what one kind of checkpoint calls the weights, and how it lays them out.
type naming struct {
	layers string
	// parts renames the builder's names, less "layers.N.", and whole or less ".weight" or ".bias". Others stay.
	parts map[string]string
	// inputsFirst says that the layers' matrices are [inputs, outputs].
	inputsFirst bool
}

var llamaNaming = &naming{layers: "layers.", parts: withAttention(map[string]string{
	"attn_norm": "input_layernorm", "mlp_norm": "post_attention_layernorm",
})}

var gemma2Naming = &naming{layers: "layers.", parts: withAttention(map[string]string{
	"attn_norm": "input_layernorm", "attn_out_norm": "post_attention_layernorm",
	"mlp_norm": "pre_feedforward_layernorm", "mlp_out_norm": "post_feedforward_layernorm",
})}

var mixtureNaming = llamaNaming.with(map[string]string{"mlp.router": "mlp.gate"})

var gptOSSNaming = llamaNaming.with(map[string]string{"attn": "self_attn"})

var llama4Naming = llamaNaming.with(map[string]string{
	"mlp.gate_proj": "feed_forward.gate_proj", "mlp.up_proj": "feed_forward.up_proj", "mlp.down_proj": "feed_forward.down_proj",
	"mlp.router": "feed_forward.router", "mlp.experts": "feed_forward.experts",
}).with(sharedExpertIn("feed_forward.shared_expert"))

var deepSeekNaming = mixtureNaming.with(sharedExpertIn("mlp.shared_experts")).with(map[string]string{
	"attn.q_a_proj": "self_attn.q_a_proj", "attn.q_a_norm": "self_attn.q_a_layernorm", "attn.q_b_proj": "self_attn.q_b_proj",
	"attn.kv_a_proj": "self_attn.kv_a_proj_with_mqa", "attn.kv_a_norm": "self_attn.kv_a_layernorm", "attn.kv_b_proj": "self_attn.kv_b_proj",
})

var gpt2Naming = &naming{layers: "h.", inputsFirst: true, parts: map[string]string{
	"embed_tokens": "wte", "embed_positions": "wpe", "norm": "ln_f", "attn_norm": "ln_1", "mlp_norm": "ln_2",
	"attn.qkv_proj": "attn.c_attn", "attn.o_proj": "attn.c_proj", "mlp.up_proj": "mlp.c_fc", "mlp.down_proj": "mlp.c_proj",
}}

var optNaming = &naming{layers: "layers.", parts: map[string]string{
	"norm": "final_layer_norm", "attn_norm": "self_attn_layer_norm", "mlp_norm": "final_layer_norm",
	"attn.q_proj": "self_attn.q_proj", "attn.k_proj": "self_attn.k_proj", "attn.v_proj": "self_attn.v_proj", "attn.o_proj": "self_attn.out_proj",
	"mlp.up_proj": "fc1", "mlp.down_proj": "fc2",
}}

var neoXNaming = llamaNaming.with(map[string]string{
	"embed_tokens": "embed_in", "norm": "final_layer_norm", "lm_head": "embed_out",
	"attn.qkv_proj": "attention.query_key_value", "attn.o_proj": "attention.dense",
	"mlp.up_proj": "mlp.dense_h_to_4h", "mlp.down_proj": "mlp.dense_4h_to_h",
})

var ggufNaming = &naming{layers: "blk.", parts: map[string]string{
	"embed_tokens": "token_embd", "embed_positions": "position_embd", "norm": "output_norm", "lm_head": "output",
	"attn_out_norm": "post_attention_norm", "mlp_norm": "ffn_norm", "mlp_out_norm": "post_ffw_norm",
	"attn.q_proj": "attn_q", "attn.k_proj": "attn_k", "attn.v_proj": "attn_v", "attn.qkv_proj": "attn_qkv", "attn.o_proj": "attn_output",
	"attn.q_norm": "attn_q_norm", "attn.k_norm": "attn_k_norm",
	"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.gate_up_proj": "ffn_up", "mlp.down_proj": "ffn_down",
	"mlp.router": "ffn_gate_inp", "mlp.experts.gate_proj": "ffn_gate_exps", "mlp.experts.up_proj": "ffn_up_exps", "mlp.experts.down_proj": "ffn_down_exps",
	"mlp.shared_expert.gate_proj": "ffn_gate_shexp", "mlp.shared_expert.up_proj": "ffn_up_shexp", "mlp.shared_expert.down_proj": "ffn_down_shexp",
	"mlp.shared_expert_gate": "ffn_gate_inp_shexp",
}}

// with returns the naming with more parts.
func (n naming) with(parts map[string]string) *naming {
	n.parts = maps.Clone(n.parts)
	maps.Copy(n.parts, parts)
	return &n
}

func withAttention(parts map[string]string) map[string]string {
	for _, part := range []string{"q_proj", "k_proj", "v_proj", "qkv_proj", "o_proj", "q_norm", "k_norm"} {
		parts["attn."+part] = "self_attn." + part
	}
	return parts
}

// translate gives the checkpoint's name for one of the builder's.
func (n *naming) translate(name string) string {
	prefix := ""
	if rest, inLayer := strings.CutPrefix(name, "layers."); inLayer {
		number, part, _ := strings.Cut(rest, ".")
		prefix, name = n.layers+number+".", part
	}
	if whole := n.parts[name]; whole != "" {
		return prefix + whole
	}
	dot := strings.LastIndex(name, ".")
	return prefix + cmp.Or(n.parts[name[:dot]], name[:dot]) + name[dot:]
}
