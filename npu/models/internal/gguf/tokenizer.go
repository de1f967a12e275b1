package gguf

import (
	"errors"

	"npulab/npu/models/tokenizer"
)

// Tokenizer returns the tokenizer in the file's metadata.
func (f *File) Tokenizer() (*tokenizer.Tokenizer, error) {
	get := func(key string) Value { return f.Metadata["tokenizer.ggml."+key] }
	v := tokenizer.Vocabulary{Tokens: get("tokens").Strings(), Merges: get("merges").Strings()}
	if len(v.Tokens) == 0 {
		return nil, errors.New("it holds no vocabulary")
	}
	v.Model, _ = get("model").Scalar().(string)
	v.Pre, _ = get("pre").Scalar().(string)
	v.AddSpacePrefix = get("add_space_prefix").Scalar() != false
	for _, kind := range get("token_type").Numbers() {
		v.Types = append(v.Types, int(kind))
	}
	for _, score := range get("scores").Numbers() {
		v.Scores = append(v.Scores, float32(score))
	}
	added := func(token string, byDefault bool) []int {
		id, hasID := get(token + "_token_id").Scalar().(float64)
		if add := get("add_" + token + "_token").Scalar(); hasID && (add == true || add == nil && byDefault) {
			return []int{int(id)}
		}
		return nil
	}
	// Where a file does not say, llama.cpp starts a text for SentencePiece and for Llama 3.
	v.Before = added("bos", v.Model == "llama" || v.Pre == "llama-bpe" || v.Pre == "llama3" || v.Pre == "llama-v3")
	v.After = added("eos", false)
	return tokenizer.New(v)
}
