package gguf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/npu/models/tokenizer"
)

func (f *File) tokenizerKey(key string) Value { return f.Metadata["tokenizer.ggml."+key] }

// Tokenizer returns the tokenizer in the file's metadata, which gives llama.cpp's ids.
func (f *File) Tokenizer() (*tokenizer.Tokenizer, error) {
	get := f.tokenizerKey
	v := tokenizer.Vocabulary{Tokens: get("tokens").Strings(), Merges: get("merges").Strings()}
	if len(v.Tokens) == 0 {
		return nil, errors.New("it holds no vocabulary")
	}
	for _, key := range []string{"metaspace.prepend_scheme", "suppress_tokens"} {
		if get(key).count > 0 {
			return nil, fmt.Errorf("the setting tokenizer.ggml.%s is not supported; give the model's Hugging Face folder", key)
		}
	}
	v.Model, _ = get("model").Scalar().(string)
	v.Pre, _ = get("pre").Scalar().(string)
	v.AddSpacePrefix = get("add_space_prefix").Scalar() != false
	name, _ := f.Metadata["general.name"].Scalar().(string) // no key says it, so llama.cpp goes by the name
	v.StripsAfter = strings.Contains(strings.ToLower(name), "phi-3") || strings.Contains(strings.ToLower(name), "phi3")
	v.Types = lists.Map(get("token_type").Numbers(), func(kind float64) int { return int(kind) })
	if v.Types == nil {
		v.Types = slices.Repeat([]int{normalToken}, len(v.Tokens))
	}
	for id, token := range v.Tokens[:min(len(v.Tokens), len(v.Types))] {
		if slices.Contains(endings, token) {
			v.Types[id] = controlToken // whatever the file says
		}
	}
	v.Scores = lists.Map(get("scores").Numbers(), func(score float64) float32 { return float32(score) })
	for token, side := range map[string]*[]int{"bos": &v.Before, "eos": &v.After} {
		add := get("add_" + token + "_token").Scalar()
		if add != true && (add != nil || token == "eos" || !v.BeginsByDefault()) {
			continue
		}
		if *side = f.specialID(token); *side == nil {
			return nil, fmt.Errorf("every text is to have a token that tokenizer.ggml.%s_token_id does not give; convert the model again", token)
		}
	}
	return tokenizer.New(v)
}

// Values of token_type.
const normalToken, controlToken = 1, 3

// specialID returns the id of a token such as "bos", or nothing.
func (f *File) specialID(token string) []int {
	if id, ok := f.tokenizerKey(token + "_token_id").Scalar().(float64); ok {
		return []int{int(id)}
	}
	if f.tokenizerKey("model").Scalar() == "llama" { // SentencePiece's defaults
		return map[string][]int{"bos": {1}, "eos": {2}}[token]
	}
	return nil
}

// endings end a text or a turn in llama.cpp, which knows them by name: many files give only one id.
var endings = strings.Fields(`</s> <eos> [EOS] <EOT> _<EOT> [EOT] <end_of_turn> <end_of_utterance> <turn|>
	<|end|> <|endoftext|> <|end_of_text|> <|eot|> <|eot_id|> <|eom_id|> <|im_end|> <｜end▁of▁sentence｜>`)

// codeEndings do the same for a completion of code, unless the file gives their ids.
var codeEndings = map[string][]string{
	"fim_pad": {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"},
	"fim_rep": {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"},
	"fim_sep": {"<|file_sep|>"},
}

// StopTokens returns the ids after which llama.cpp writes no more.
func (f *File) StopTokens() (ids []int) {
	names := slices.Clone(endings)
	for _, token := range []string{"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"} {
		id := f.specialID(token)
		if ids = append(ids, id...); id == nil {
			names = append(names, codeEndings[token]...)
		}
	}
	for id, token := range f.tokenizerKey("tokens").Strings() {
		if slices.Contains(names, token) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
