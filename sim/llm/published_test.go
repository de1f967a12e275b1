package llm

import (
	"flag"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/test/testenv"
)

var allPublished = flag.Bool("published", false, "also generate with SmolLM2-135M")

// published loads a model from the hub. Like the other tests that download, it waits for the Python peers.
func published(t testing.TB, name string) *models.LanguageModel {
	testenv.Python(t, "importlib.metadata as m; m.version('transformers')")
	return must(models.LoadLanguageModel("hf:" + name))
}

func TestPublishedModelsTalkOnPCCX(t *testing.T) {
	names := []string{"distilbert/distilgpt2"}
	if *allPublished {
		names = append(names, "HuggingFaceTB/SmolLM2-135M")
	}
	for _, name := range names {
		m := published(t, name)
		plan := Plan(must(quant.Prepare(must(m.Graph(models.Step{Tokens: 1})), quant.W4A8)))
		for _, cache := range []npu.DType{npu.F16, npu.I4} {
			r := agree(t, m, pccx(), "One, two, three, four, five, six,", 8, plan, KVCache(cache))
			if t.Logf("%v: %q", r.Setup, r.Text); cache == npu.F16 && !strings.HasPrefix(r.Text, " seven,") {
				t.Errorf("%s cannot count", name)
			}
		}
	}
}
