package decoder

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/ref"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// small is a config of two layers. Later fields replace earlier ones.
func small(family, more string) []byte {
	return fmt.Appendf(nil, `{"model_type": %q, "vocab_size": 50, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
		"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 32, "dtype": "float32" %s}`, family, more)
}

// designs has every way in which a graph can be built.
var designs = map[string][]byte{
	"gpt2":    small("gpt2", ""),
	"llama":   small("llama", `, "attention_bias": true, "rope_scaling": {"type": "yarn", "factor": 2}`),
	"mistral": small("mistral", `, "sliding_window": 4`),
	"gemma2":  small("gemma2", `, "sliding_window": 1`),
	"gemma3n": small("gemma3n_text", `, "sliding_window": 3, "num_kv_shared_layers": 1, "vocab_size_per_layer_input": 40,
		"hidden_size_per_layer_input": 8, "laurel_rank": 4, "activation_sparsity_pattern": [0.9, 0]`),
}

var mixture = small("qwen2_moe", `, "num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 16, "shared_expert_intermediate_size": 24`)

// randomWeights returns a checkpoint's tensors for a config.
func randomWeights(config []byte) npu.Feed {
	m, tensors := must(FromConfig("m", config)), npu.Feed{}
	for i, v := range must(m.Plain(nil)).Nodes() {
		if v.Op().Kind == npu.KindConst && v.Data() == nil {
			values := ref.Randn(i, v.Shape()...).Float64s()
			for j := range values {
				values[j] *= 0.3
			}
			names, shape := families[m.family].naming, v.Shape()
			if names.inputsFirst && v.Name()[:6] == "layers" {
				slices.Reverse(shape)
			}
			tensors[names.translate(v.Name())] = must(npu.FromValues(npu.BF16, values, shape...))
		}
	}
	return tensors
}

func encode(tensors npu.Feed) []byte {
	header, body := object{}, []byte{}
	for name, t := range tensors {
		dtype := map[npu.DType]string{npu.BF16: "BF16", npu.I8: "I8", npu.I32: "I32"}[t.DType()]
		header[name] = object{"dtype": dtype, "shape": t.Shape(), "data_offsets": []int{len(body), len(body) + len(t.Bytes())}}
		body = append(body, t.Bytes()...)
	}
	text := must(json.Marshal(header))
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, body)
}

// loadFiles saves the files that are not nil in a folder, and loads it.
func loadFiles(t *testing.T, files map[string][]byte) (*Model, error) {
	dir := t.TempDir()
	for name, data := range files {
		if data != nil {
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	return FromFolder("m", dir, func(string) error { return nil })
}

func randomModel(t *testing.T, config []byte) *Model {
	return must(loadFiles(t, map[string][]byte{"config.json": config, weightsFile: encode(randomWeights(config))}))
}
