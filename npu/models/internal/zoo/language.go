package zoo

import (
	"fmt"
	"maps"
	"slices"

	"npulab/internal/spell"
	"npulab/npu/models/internal/decoder"
)

// languageModels are the settings of the published models' config.json files, but for the type and the family's defaults.
// All are in F16, which the compiler makes BF16 for a device that has only that.
var languageModels = map[string]string{
	"llama2-7b": `{"model_type": "llama", "dtype": "float16", "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
		"num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5}`,
	"llama3-8b": `{"model_type": "llama", "dtype": "float16", "vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336,
		"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 8192,
		"rms_norm_eps": 1e-5, "rope_theta": 500000}`,
	"llama3-70b": `{"model_type": "llama", "dtype": "float16", "vocab_size": 128256, "hidden_size": 8192, "intermediate_size": 28672,
		"num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8, "max_position_embeddings": 8192,
		"rms_norm_eps": 1e-5, "rope_theta": 500000}`,
	"qwen3-8b": `{"model_type": "qwen3", "dtype": "float16", "hidden_size": 4096, "intermediate_size": 12288,
		"num_hidden_layers": 36, "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 40960, "rope_theta": 1e6}`,
	"qwen3-32b": `{"model_type": "qwen3", "dtype": "float16", "hidden_size": 5120, "intermediate_size": 25600,
		"num_hidden_layers": 64, "num_attention_heads": 64, "num_key_value_heads": 8, "max_position_embeddings": 40960, "rope_theta": 1e6}`,
	"qwen3-30b-a3b": `{"model_type": "qwen3_moe", "dtype": "float16", "num_hidden_layers": 48, "head_dim": 128,
		"max_position_embeddings": 40960, "rope_theta": 1e6, "norm_topk_prob": true}`,
	"mixtral-8x7b": `{"model_type": "mixtral", "dtype": "float16", "max_position_embeddings": 32768}`,
	"deepseek-v3": `{"model_type": "deepseek_v3", "dtype": "float16", "max_position_embeddings": 163840, "rope_scaling": {
		"type": "yarn", "factor": 40, "original_max_position_embeddings": 4096, "mscale": 1, "mscale_all_dim": 1}}`,
	"gemma3n-e4b": `{"model_type": "gemma3n_text", "dtype": "float16"}`, // the family's defaults are this model's text path
}

// HasLanguageModel reports whether [LanguageModel] knows the name.
func HasLanguageModel(name string) bool { return languageModels[find(name)] != "" }

// LanguageModel returns a language model of shapes only.
func LanguageModel(name string) (*decoder.Model, error) {
	if !HasLanguageModel(name) {
		return nil, fmt.Errorf("the zoo has no such language model%s", spell.SlipOrList(name, slices.Sorted(maps.Keys(languageModels))))
	}
	return decoder.FromConfig(find(name), []byte(languageModels[find(name)]))
}
