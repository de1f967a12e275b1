package tokenizer_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"npulab/npu/models/tokenizer"
	"npulab/test/onnxtest"
)

var small = string(must(os.ReadFile("testdata/small.json")))

func TestSmall(t *testing.T) {
	for _, text := range []string{small, "\ufeff" + strings.ReplaceAll(small, "\n", "\r\n")} {
		tok := must(tokenizer.Load(onnxtest.WriteFile(t, "tokenizer.json", []byte(text))))
		ids := tok.Encode("ab aa<s>e\u0301\xff")
		if want := []int{1, 9, 8, 5, 1, 2, 3, 0}; !slices.Equal(ids, want) {
			t.Errorf("Encode = %v, want %v", ids, want)
		}
		if got, want := tok.Decode(append(ids, -1, 99, 2)), "<s> ab aa<s>é<unk>\ufffd"; got != want {
			t.Errorf("Decode = %q, want %q", got, want)
		}
		if token := tok.Decode([]int{7}); token != "ab" || tok.Len() != 10 {
			t.Errorf("token 7 is %q; Len = %d", token, tok.Len())
		}
	}
}

// The model learnt its vocabulary with the file's pre-tokenizer, so the config's class must not replace that.
func TestAFolderKeepsItsSplittingOfDigits(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"tokenizer_config.json": `{"tokenizer_class": "GPT2Tokenizer"}`,
		"tokenizer.json": `{"model": {"type": "BPE", "vocab": {"Ġ": 0, "1": 1, "ĠĠ": 2}, "merges": ["Ġ Ġ"]}, "pre_tokenizer":
			{"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": true}, {"type": "ByteLevel", "add_prefix_space": false}]}}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got := must(tokenizer.Load(dir)).Encode("  1"); !slices.Equal(got, []int{2, 1}) {
		t.Errorf("got %v", got)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range [][3]string{
		{`"BPE"`, `"Unigram"`, `the model "Unigram" is not supported`},
		{`"NFC"`, `"Precompiled"`, `the normalizer "Precompiled" is not supported`},
		{`"Metaspace"`, `"UnicodeScripts"`, `the pre-tokenizer "UnicodeScripts" is not supported`},
		{`"ByteFallback"`, `"CTC"`, `the decoder "CTC" is not supported`},
		{`"TemplateProcessing"`, `"Other"`, `the post-processor "Other" is not supported`},
		{`"byte_fallback": true`, `"dropout": 0.1`, `"dropout" is not supported`},
		{`"byte_fallback": true`, `"end_of_word_suffix": "</w>"`, `"end_of_word_suffix" is not supported`},
		{`{"type": "NFC"}`, `{}`, `the normalizer has no type`},
		{`{"type": "ByteFallback"}`, strings.Repeat(`{"type": "Replace", "pattern": {"String": "a"}, "content": "aa"},`, 40) + `{"type": "Fuse"}`, `times longer`},
		{`"1.0"`, `"2.0"`, `the version "2.0" is not supported`},
		{`"a b"`, `"b a"`, `merge 1 needs the token "ba"`},
		{`"a b"`, `"ab"`, `must be two tokens, not "ab"`},
		{`"b": 6`, `"b": -6`, `"b" has the id -6`},
		{`"ids": [1]`, `"ids": [77]`, `the id 77`},
		{`{"String": "▁"}`, `{"Regex": "("}`, `the pattern "("`},
		{`{"type": "ByteFallback"}`, `null`, `no null`},
		{`"split": false`, `"split": 0`, `line 5: pre_tokenizer.split cannot be a JSON number`},
		{`"NFC"},`, `"NFC"}`, `line 5 is not JSON`},
		{small, `{"a": 0}`, `not a tokenizer.json`},
		{small, ``, `line 1 is not JSON`},
		{small, `version https://git-lfs.github.com/spec/v1`, `Git LFS pointer`},
	} {
		path := filepath.Join(t.TempDir(), "t.json")
		if err := os.WriteFile(path, []byte(strings.Replace(small, c[0], c[1], 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := tokenizer.Load(path); err == nil || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: error = %v, want %q", c[1], err, c[2])
		}
	}
}

func TestRefusedVocabularies(t *testing.T) {
	a := []string{"a"}
	for cause, v := range map[string]tokenizer.Vocabulary{
		"0 tokens":                    {Model: "gpt2"},
		"2 token types":               {Model: "gpt2", Tokens: a, Types: []int{1, 1}},
		`"t5" is not supported`:       {Model: "t5", Tokens: a},
		`"superbpe" is not supported`: {Model: "gpt2", Pre: "superbpe", Tokens: a},
		"a score for each token":      {Model: "llama", Tokens: a},
		`needs the token "aa"`:        {Model: "gpt2", Tokens: a, Merges: []string{"a a"}},
		"the id 3":                    {Model: "gpt2", Tokens: a, Before: []int{3}},
	} {
		if _, err := tokenizer.New(v); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("error = %v, want %q", err, cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(small, "ab a<s>é")
	f.Add(strings.NewReplacer(`"BPE"`, `"WordPiece"`, `"NFC"`, `"BertNormalizer"`, `"Metaspace"`, `"ByteLevel"`).Replace(small), "A b\xff")
	f.Add(strings.Replace(small, `"Metaspace"`, `"Split", "pattern": {"Regex": "a*|\\s+(?!\\S)"}`, 1), "ba  é")
	f.Fuzz(func(t *testing.T, file, text string) {
		tok, err := tokenizer.Load(onnxtest.WriteFile(t, "tokenizer.json", []byte(file)))
		if err != nil {
			return
		}
		ids, err := tok.TryEncode(text)
		if err != nil {
			return
		}
		if slices.ContainsFunc(ids, func(id int) bool { return id < 0 || id >= tok.Len() }) {
			t.Errorf("%v are not all below %d", ids, tok.Len())
		}
		if decoded := tok.Decode(ids); !utf8.ValidString(decoded) {
			t.Errorf("%q is not UTF-8", decoded)
		}
	})
}
