package tokenizer_test

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu/models/tokenizer"
	"npulab/test/testenv"
)

var wholeCorpus = flag.Bool("whole-corpus", false, "compare on all of WikiText-2's test set, not its first 50 kB")

var awkward = []string{
	"", " ", "  ", "\n", "\r\n", "\t", "\n\n \n", "\u00a0", "\u3000", "\u2028", "\u0085", "\x00", "\x1c", "\x7f", "\u200b", "\u200d", "\ufeff", "\ufffd", "\u00ad",
	"Hello world", "hello", " the", "ing", "e", "ee", "I'm", "DON'T", "we'LL", "'s", "'ſ", " n't", "1234567", "3.14", "٣٤", "½", "Ⅷ", "x²", "a_b", "$+<=>^`|~", "...", "?!", ",",
	"é", "e\u0301", "Å", "ﬁ", "İ", "ΟΔΟΣ", "ß", "日本語", "𠀀", "한국어", "\u1112\u1161", "हिन्दी", "ไทย", "שלום", "Привет", "ПриветМир", "ÉtéÉté", " ~~\u0301", "😀", "👨‍👩‍👧", "🇩🇪", "\ue000", "▁", "Ġ", "##",
	"<s>", "</s>", "<unk>", "<mask>", "<|endoftext|>", "<|im_end|>", "<|im_", "[SEP]", "[MASK]", "<0x41>",
	"func f() {\n\treturn  1\n}\n", strings.Repeat("a", 120), strings.Repeat(" ", 70), "a" + strings.Repeat("\u0301", 40),
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	if err := json.Unmarshal(must(os.ReadFile(path)), into); err != nil {
		t.Fatal(err)
	}
}

func TestAgreesWithTokenizers(t *testing.T) {
	python := testenv.Python(t, "tokenizers", "sentencepiece", "transformers")
	corpus := testenv.Data(t, "wikitext2", "test.txt")
	texts, random := slices.Clone(awkward), rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var text string
		for range 2 + random.IntN(6) {
			text += awkward[random.IntN(len(awkward))] + strings.Repeat(" ", random.IntN(3)/2)
		}
		texts = append(texts, text)
	}
	long := string(must(os.ReadFile(corpus)))
	if !*wholeCorpus {
		long = strings.ToValidUTF8(long[:50_000], "")
	}
	texts = append(texts, long)
	dir, list := t.TempDir(), filepath.Join(t.TempDir(), "texts.json")
	if err := os.WriteFile(list, must(json.Marshal(texts)), 0o600); err != nil {
		t.Fatal(err)
	}
	published := []string{"distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M", "Xenova/all-MiniLM-L6-v2"}
	if out, err := exec.Command(python, append([]string{"testdata/cases.py", list, corpus, dir}, published...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	files := must(filepath.Glob(filepath.Join(dir, "*", "[tg]*[rf].json")))
	if len(files) < 20 {
		t.Fatalf("only %d tokenizers were written", len(files))
	}
	for _, path := range files {
		t.Run(must(filepath.Rel(dir, path)), func(t *testing.T) { compare(t, path, texts) })
	}
}

func compare(t *testing.T, path string, texts []string) {
	var tok *tokenizer.Tokenizer
	if filepath.Base(path) == "gguf.json" {
		var v tokenizer.Vocabulary
		readJSON(t, path, &v)
		tok = must(tokenizer.New(v))
	} else {
		tok = must(tokenizer.Load(filepath.Dir(path)))
	}
	var want struct {
		IDs     [][]int
		Decoded []string
	}
	readJSON(t, filepath.Join(filepath.Dir(path), "want.json"), &want)
	for i, ids := range want.IDs {
		// llama.cpp does not take ſ for a form of s.
		if i < len(texts) && (filepath.Base(path) != "gguf.json" || !strings.Contains(texts[i], "ſ")) {
			if got := tok.Encode(texts[i]); !slices.Equal(got, ids) {
				t.Fatalf("Encode(%+.200q) = %v, want %v", texts[i], got[:min(len(got), 60)], ids[:min(len(ids), 60)])
			}
		}
		if got := tok.Decode(ids); got != want.Decoded[i] {
			t.Fatalf("Decode(%v) = %+.200q, want %+.200q", ids[:min(len(ids), 60)], got, want.Decoded[i])
		}
	}
}
