// Package lmtest writes small language models with random weights, for tests.
package lmtest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu/ref"
)

// The sizes of every model here. Its tokens are bytes.
const (
	Vocabulary = 256
	Hidden     = 64
	Layers     = 2
	Heads      = 4
	Context    = 160
	inner      = 128
)

type object = map[string]any

// GPT2 returns the Hugging Face folder of a GPT-2 model.
func GPT2(t testing.TB) string {
	shapes := map[string][]int{"wte.weight": {Vocabulary, Hidden}, "wpe.weight": {Context, Hidden}, "ln_f.weight": {Hidden}, "ln_f.bias": {Hidden}}
	for i := range Layers {
		for name, shape := range map[string][]int{
			"ln_1": {Hidden}, "ln_2": {Hidden}, "attn.c_attn": {Hidden, 3 * Hidden}, "attn.c_proj": {Hidden, Hidden},
			"mlp.c_fc": {Hidden, inner}, "mlp.c_proj": {inner, Hidden},
		} {
			shapes[fmt.Sprintf("h.%d.%s.weight", i, name)], shapes[fmt.Sprintf("h.%d.%s.bias", i, name)] = shape, shape[len(shape)-1:]
		}
	}
	return write(t, "tiny-gpt2", shapes, object{
		"model_type": "gpt2", "vocab_size": Vocabulary, "n_embd": Hidden, "n_inner": inner, "n_layer": Layers, "n_head": Heads, "n_positions": Context,
	})
}

// Llama returns the Hugging Face folder of a Llama model, in which two query heads share their keys and values.
func Llama(t testing.TB) string { return PaddedLlama(t, 0) }

// PaddedLlama is [Llama] with more logits than its tokenizer has tokens.
func PaddedLlama(t testing.TB, padding int) string {
	vocabulary := Vocabulary + padding
	shapes := map[string][]int{"model.embed_tokens.weight": {vocabulary, Hidden}, "lm_head.weight": {vocabulary, Hidden}, "model.norm.weight": {Hidden}}
	for i := range Layers {
		for name, shape := range map[string][]int{
			"input_layernorm": {Hidden}, "post_attention_layernorm": {Hidden},
			"self_attn.q_proj": {Hidden, Hidden}, "self_attn.k_proj": {Hidden / 2, Hidden}, "self_attn.v_proj": {Hidden / 2, Hidden}, "self_attn.o_proj": {Hidden, Hidden},
			"mlp.gate_proj": {inner, Hidden}, "mlp.up_proj": {inner, Hidden}, "mlp.down_proj": {Hidden, inner},
		} {
			shapes[fmt.Sprintf("model.layers.%d.%s.weight", i, name)] = shape
		}
	}
	return write(t, "tiny-llama", shapes, object{
		"model_type": "llama", "vocab_size": vocabulary, "hidden_size": Hidden, "intermediate_size": inner, "num_hidden_layers": Layers,
		"num_attention_heads": Heads, "num_key_value_heads": Heads / 2, "max_position_embeddings": Context,
	})
}

func write(t testing.TB, name string, shapes map[string][]int, config object) string {
	t.Helper()
	encode := func(v object) []byte {
		text, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	header, body := object{}, []byte{}
	for seed, name := range slices.Sorted(maps.Keys(shapes)) {
		start, scale := len(body), float32(0.15)
		if len(shapes[name]) == 1 && filepath.Ext(name) == ".weight" {
			scale = 1 // a norm's gains
		}
		for _, x := range ref.Randn(seed, shapes[name]...).Float32s() {
			body, _ = binary.Append(body, binary.LittleEndian, scale*x) // a float32 always encodes
		}
		header[name] = object{"dtype": "F32", "shape": shapes[name], "data_offsets": []int{start, len(body)}}
	}
	dir, text := filepath.Join(t.TempDir(), name), encode(header)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for file, data := range map[string][]byte{
		"config.json": encode(config), "tokenizer.json": encode(byteTokenizer()),
		"model.safetensors": slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, body),
	} {
		if err := os.WriteFile(filepath.Join(dir, file), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// byteTokenizer spells bytes as GPT-2 does: those that do not print are moved above 255.
func byteTokenizer() object {
	vocabulary, moved := object{}, rune(256)
	for b := range rune(Vocabulary) {
		letter := b
		if b <= ' ' || b > '~' && b < '¡' || b == 0xad {
			letter, moved = moved, moved+1
		}
		vocabulary[string(letter)] = b
	}
	bytes := object{"type": "ByteLevel", "add_prefix_space": false}
	return object{"pre_tokenizer": bytes, "decoder": bytes, "model": object{"type": "BPE", "vocab": vocabulary, "merges": []string{}}}
}
