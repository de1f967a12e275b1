package llm

import (
	"flag"
	"strings"
	"testing"

	"npulab/internal/fileio"
	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/test/testenv"
)

var allPublished = flag.Bool("published", false, "also generate with SmolLM2-135M, and score the default recipe")

// published loads a model from the hub. Like the other tests that download, it waits for the Python peers.
func published(t testing.TB, name string) *models.LanguageModel {
	testenv.Python(t, "importlib.metadata as m; m.version('transformers')")
	t.Setenv("NPULAB_CACHE", "")
	return must(models.LoadLanguageModel("hf:" + name))
}

func TestPublishedModelsTalkOnPCCX(t *testing.T) {
	names := []string{"distilbert/distilgpt2"}
	if *allPublished {
		names = append(names, "HuggingFaceTB/SmolLM2-135M")
	}
	for _, name := range names {
		m := published(t, name)
		plan := Plan(must(quant.Prepare(must(m.Graph(models.Step{Tokens: 1})), quant.W4A8, quant.Round())))
		for _, cache := range []npu.DType{npu.F16, npu.I4} {
			r := agree(t, m, pccx(), "One, two, three, four, five, six,", 8, plan, KVCache(cache))
			if t.Logf("%v: %q", r.Setup, r.Text); cache == npu.F16 && !strings.HasPrefix(r.Text, " seven,") {
				t.Errorf("%s cannot count", name)
			}
		}
	}
}

func TestDefaultRecipeKeepsPublishedModelsPerplexity(t *testing.T) {
	if !*allPublished {
		t.Skip("it takes minutes")
	}
	text := must(fileio.ReadText(testenv.Data(t, "wikitext2", "test.txt")))
	for name, most := range map[string]float64{"distilbert/distilgpt2": 1.10, "HuggingFaceTB/SmolLM2-135M": 1.15} {
		m := published(t, name)
		float, got := must(Perplexity(m, nil, text, TextWindows(0, 4))), must(Perplexity(m, nil, text, TextWindows(0, 4), Quantize(quant.W4A8)))
		if got.Perplexity > most*float.Perplexity || got.BlockBitsPerWeight > 4.5 {
			t.Errorf("%s: %v\nand in floats, %v", name, got, float)
		}
	}
}
