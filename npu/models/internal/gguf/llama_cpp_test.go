package gguf_test

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu/models/internal/decoder"
	"npulab/npu/models/internal/gguf"
	"npulab/test/testenv"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAgreesWithLlamaCPP(t *testing.T) {
	python, dir := testenv.Python(t, "gguf", "tokenizers", "sentencepiece"), t.TempDir()
	program, err := exec.LookPath("llama-tokenize")
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	parts := strings.Split("the,Hello,camelCase,URL,I'm,DON'T,'ſ,1234567,3.14,٣٤,½,a_b,$+<=>^`|~,...,/,é,Ångström,ΟΔΟΣ,日本語,😀, , ,  ,\n,\r\n,\t,\t,\u00a0,"+
		"한글,かな,Բա,ქა,𝐀,。,！,’,(,?,।,\u3000,\u1112\u1161,\u0301,हिन्दी,<s>,</s>,<x>,<end_of_turn>,<|im_end|>", ",")
	text, random := "", rand.New(rand.NewPCG(1, 2))
	for range 4000 {
		text += parts[random.IntN(len(parts))]
	}
	textFile := filepath.Join(dir, "text.txt")
	must(0, os.WriteFile(textFile, []byte(text), 0o600))
	if out, err := exec.Command(python, "testdata/llama_cpp.py", dir, filepath.Dir(program), textFile).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var cases []struct {
		Path, Text, Prompt, Made string
		IDs, Stop                []int
	}
	if must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "cases.json"))), &cases)); len(cases) == 0 {
		t.Fatal("there are no cases")
	}
	for _, c := range cases {
		name, f := filepath.Base(c.Path), must(gguf.Parse(must(os.ReadFile(c.Path))))
		tokenizer := must(f.Tokenizer())
		if c.Prompt != "" {
			made := must(must(decoder.FromGGUF(name, f)).Generate(tokenizer.Encode(c.Prompt), 10))
			if got := tokenizer.Decode(made); got != c.Made {
				t.Errorf("%s wrote %q, want %q", name, got, c.Made)
			}
			continue
		}
		if got := tokenizer.Encode(c.Text); !slices.Equal(got, c.IDs) {
			at := 0
			for at < min(len(got), len(c.IDs)) && got[at] == c.IDs[at] {
				at++
			}
			t.Errorf("%s gives other ids from token %d, at %+.30q", name, at, tokenizer.Decode(got[at:]))
		}
		if got := f.StopTokens(); !slices.Equal(got, c.Stop) {
			t.Errorf("%s stops at %v, want %v", name, got, c.Stop)
		}
	}
}
