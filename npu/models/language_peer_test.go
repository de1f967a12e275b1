package models_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

var publishedGGUF = flag.Bool("published-gguf", false, "also check the published language models as GGUF files")

// languageCase is a model that testdata/language_peer.py saved.
type languageCase struct {
	Name, Path string
	Text, Made string    // the prompt and its sequel, if the model has a tokenizer
	DType      npu.DType // that transformers loads it in, if it is a folder
	Parameters int64     // if it has no weights
}

func TestLanguageModelsAgreeWithTransformers(t *testing.T) {
	dir, published := t.TempDir(), []string{"distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"}
	if *publishedGGUF {
		published = append(published, published[0]+":Q8_0", published[1]+":Q4_0")
	}
	python := testenv.Python(t, "transformers", "gguf")
	if out, err := exec.Command(python, append([]string{"testdata/language_peer.py", dir}, published...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var cases []languageCase
	if err := json.Unmarshal(orFatal(os.ReadFile(filepath.Join(dir, "cases.json")))(t), &cases); err != nil || len(cases) == 0 {
		t.Fatalf("there are %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			if c.Parameters == 0 {
				c.check(t, orFatal(models.ReadArrays(filepath.Join(dir, c.Name+".npz")))(t))
				return
			}
			for _, tokens := range []int{1, 3, 100} {
				if got := parameters(t, c.Path, tokens); got != c.Parameters {
					t.Errorf("%d tokens: %d parameters, want %d", tokens, got, c.Parameters)
				}
			}
		})
	}
}

func (c languageCase) check(t *testing.T, want npu.Feed) {
	m, ids, wantMade := orFatal(models.LoadLanguageModel(c.Path, models.DType(npu.F32)))(t), tokenIDs(want["ids"]), tokenIDs(want["made"])
	diff := ref.Compare(orFatal(models.Logits(m, ids))(t), want["logits"])
	t.Logf("largest error in the logits: %.2g", diff.MaxAbs)
	if !(diff.MaxAbs <= 1e-3) {
		t.Errorf("logits:\n%v", diff)
	}
	if c.DType != 0 && c.Text == "" && c.Name != "llama-dynamic" { // whose keys turn by the length at which they were cached
		checkSteps(t, m, ids, want["logits"])
		checkOnChips(t, m, ids)
	}
	made := orFatal(models.Generate(m, ids, 8))(t)
	if !slices.Equal(made, wantMade) {
		t.Errorf("generated %v, want %v", made, wantMade)
	}
	if c.DType != 0 {
		c.checkHalves(t, ids, want)
	}
	if c.Text == "" {
		return
	}
	tokenizer := orFatal(m.Tokenizer())(t)
	if encoded := tokenizer.Encode(c.Text); !slices.Equal(encoded, ids) {
		t.Errorf("token ids %v, want %v", encoded, ids)
	}
	if text := tokenizer.Decode(made); text != c.Made {
		t.Errorf("text %q, want %q", text, c.Made)
	}
}

// checkSteps takes the 11 ids through a cache with room to spare: a prefill, decode steps, and a later chunk.
func checkSteps(t *testing.T, m *models.LanguageModel, ids []int, want *npu.Tensor) {
	cache, logits := m.NewCache(), []float32{}
	for _, step := range []models.Step{{Tokens: 2}, {Tokens: 1, Past: 30}, {Tokens: 6, Past: 3}, {Tokens: 1, Past: 9}, {Tokens: 1, Past: 30}} {
		feed := orFatal(cache.Feed(step, ids[cache.Len():][:step.Tokens]))(t)
		outputs := orFatal(ref.Run(orFatal(m.Graph(step))(t), feed))(t)
		orFatal(0, cache.Append(outputs))(t)
		logits = append(logits, outputs["logits"].Float32s()...)
	}
	if diff := ref.Compare(orFatal(npu.FromFloat32s(logits, want.Shape()...))(t), want); !(diff.MaxAbs <= 1e-3) {
		t.Errorf("logits through the cache:\n%v", diff)
	}
}

// Two evaluations in 16 bits round at different places, so the yardstick is how far transformers' own is from float32.
func (c languageCase) checkHalves(t *testing.T, ids []int, want npu.Feed) {
	if got := orFatal(models.LoadLanguageModel(c.Path))(t).DType(); got != c.DType {
		t.Errorf("its type is %v, want %v", got, c.DType)
	}
	for _, half := range []npu.DType{npu.F16, npu.BF16} {
		got := orFatal(models.Logits(orFatal(models.LoadLanguageModel(c.Path, models.DType(half)))(t), ids))(t)
		theirs := want[half.String()]
		yardstick, lost, apart := ref.Compare(theirs, want["logits"]).SQNR, ref.Compare(got, want["logits"]).SQNR, ref.Compare(got, theirs).SQNR
		t.Logf("SQNR in %v: theirs %.1f dB and ours %.1f dB against float32, and ours %.1f dB against theirs", half, yardstick, lost, apart)
		if !(lost > yardstick-6 && lost < yardstick+12 && apart > yardstick-6) {
			t.Errorf("in %v the error is not like that of transformers", half)
		}
	}
}

func tokenIDs(t *npu.Tensor) (ids []int) {
	for _, id := range t.Float64s() {
		ids = append(ids, int(id))
	}
	return ids
}

// orFatal takes a call's results, and fails the test on its error.
func orFatal[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
