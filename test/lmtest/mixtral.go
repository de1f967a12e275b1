package lmtest

import (
	"fmt"
	"testing"
)

// Mixtral returns the Hugging Face folder of a mixture of four experts, of which a token takes two. It has four layers, and one head of keys and values.
func Mixtral(t testing.TB) string {
	const layers, experts, headSize = 4, 4, Hidden / Heads
	shapes := map[string][]int{"model.embed_tokens.weight": {Vocabulary, Hidden}, "lm_head.weight": {Vocabulary, Hidden}, "model.norm.weight": {Hidden}}
	for i := range layers {
		layer := map[string][]int{
			"input_layernorm": {Hidden}, "post_attention_layernorm": {Hidden}, "block_sparse_moe.gate": {experts, Hidden},
			"self_attn.q_proj": {Hidden, Hidden}, "self_attn.k_proj": {headSize, Hidden}, "self_attn.v_proj": {headSize, Hidden}, "self_attn.o_proj": {Hidden, Hidden},
		}
		for e := range experts {
			for name, shape := range map[string][]int{"w1": {inner, Hidden}, "w3": {inner, Hidden}, "w2": {Hidden, inner}} {
				layer[fmt.Sprintf("block_sparse_moe.experts.%d.%s", e, name)] = shape
			}
		}
		for name, shape := range layer {
			shapes[fmt.Sprintf("model.layers.%d.%s.weight", i, name)] = shape
		}
	}
	return write(t, "tiny-mixtral", shapes, object{
		"model_type": "mixtral", "vocab_size": Vocabulary, "hidden_size": Hidden, "intermediate_size": inner, "num_hidden_layers": layers,
		"num_attention_heads": Heads, "num_key_value_heads": 1, "max_position_embeddings": Context, "num_local_experts": experts, "num_experts_per_tok": 2,
	})
}
