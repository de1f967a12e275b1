package tokenizer

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"npulab/internal/abort"
)

// config is what transformers reads beside a tokenizer.json, and lets overrule it.
type config struct {
	Class          string             `json:"tokenizer_class"`
	ModelType      string             `json:"model_type"`
	AddPrefixSpace *bool              `json:"add_prefix_space"`
	SplitSpecial   bool               `json:"split_special_tokens"`
	Added          map[int]addedToken `json:"added_tokens_decoder"`
	Legacy         bool

	BOS   tokenName   `json:"bos_token"`
	EOS   tokenName   `json:"eos_token"`
	Unk   tokenName   `json:"unk_token"`
	Pad   tokenName   `json:"pad_token"`
	Extra []tokenName `json:"additional_special_tokens"`
}

// tokenName is written as a string, or as an object with that content.
type tokenName struct{ Content string }

func (n *tokenName) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, (*struct{ Content string })(n))
	}
	return json.Unmarshal(data, &n.Content)
}

func readConfig(folder string) (c config) {
	var model struct {
		Class string `json:"tokenizer_class"`
		Type  string `json:"model_type"`
	}
	for name, into := range map[string]any{"config.json": &model, "tokenizer_config.json": &c} {
		path := filepath.Join(folder, name)
		text, err := read(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		abort.Check(err)
		if err := json.Unmarshal([]byte(text), into); err != nil {
			abort.Withf("%s: %w", path, explainJSON(text, err))
		}
	}
	if c.ModelType = model.Type; c.Class == "" {
		c.Class = model.Class
	}
	if c.SplitSpecial {
		abort.Withf("%s: %w", filepath.Join(folder, "tokenizer_config.json"), unsupported("setting", "split_special_tokens"))
	}
	return c
}

// keepTheFile lists the families whose tokenizer.json transformers takes as it is, even if their config names LlamaTokenizer.
var keepTheFile = []string{"mistral", "ministral", "mixtral", "qwen2"}

// overrule makes the changes that transformers 5 makes as it loads a tokenizer.
func (c config) overrule(f *file) {
	switch class := strings.TrimSuffix(c.Class, "Fast"); {
	case class == "LlamaTokenizer" && f.Model.ByteFallback && !slices.Contains(keepTheFile, c.ModelType):
		// Llama 2's file puts a space before every piece of text, even after a special token or before another space.
		scheme := "first"
		if c.Legacy {
			scheme = "always"
		}
		f.Normalizer = nil
		f.PreTokenizer = &step{Type: "Metaspace", Replacement: "▁", PrependScheme: scheme, AddPrefixSpace: c.AddPrefixSpace, Split: new(false)}
		f.Decoder = &step{Type: "Sequence", Decoders: []*step{{Type: "Replace", Pattern: pattern{String: "▁"}, Content: " "}, {Type: "ByteFallback"}, {Type: "Fuse"}}}
		if orTrue(c.AddPrefixSpace) {
			f.Decoder.Decoders = append(f.Decoder.Decoders, &step{Type: "Strip", Content: " ", Start: 1})
		}
	case class == "GPT2Tokenizer" && f.PreTokenizer != nil && f.PreTokenizer.Type == "ByteLevel":
		f.PreTokenizer.AddPrefixSpace = new(c.AddPrefixSpace != nil && *c.AddPrefixSpace)
	}
	contents := map[string]bool{}
	for _, token := range c.Added {
		contents[token.Content] = true
	}
	f.AddedTokens = slices.DeleteFunc(f.AddedTokens, func(token addedToken) bool { return contents[token.Content] })
	for _, id := range slices.Sorted(maps.Keys(c.Added)) {
		token := c.Added[id]
		token.ID = id
		f.AddedTokens = append(f.AddedTokens, token)
	}
}

// addSpecial has the config's special tokens found in a text, if the file has them only in its vocabulary.
func (c config) addSpecial(t *Tokenizer, f *file) {
	added := map[string]bool{}
	for _, token := range f.AddedTokens {
		added[token.Content] = true
	}
	for _, name := range append([]tokenName{c.BOS, c.EOS, c.Unk, c.Pad}, c.Extra...) {
		if _, ok := t.ids[name.Content]; ok && !added[name.Content] {
			t.add(addedToken{Content: name.Content, Special: true})
		}
	}
}
