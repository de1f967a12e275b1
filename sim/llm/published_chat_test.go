package llm

import (
	"slices"
	"strings"
	"testing"

	"npulab/npu/quant"
)

// The default recipe takes minutes, so it waits for -published. Plain rounding stands in for it.
func TestAnInstructModelAnswersOnPCCX(t *testing.T) {
	m, recipe := published(t, "HuggingFaceTB/SmolLM2-135M-Instruct"), []quant.Option{quant.Round(), quant.GroupSize(32)}
	if *allPublished {
		recipe = nil
	}
	const question = "What is the capital of France?"
	plain := must(NewConversation(m, pccx(), Quantize(quant.W4A8, recipe...)))
	r := must(plain.Say(question, 32))
	if !strings.Contains(r.Text, "Paris") || *allPublished && r.NewTokens == 32 {
		t.Errorf("the answer is %q", r.Text)
	}
	if got := must(Generate(m, pccx(), question, 11, Plan(plain.target.plan), Draft(m))); !slices.Equal(got.Tokens, r.Tokens[:min(11, r.NewTokens)]) {
		t.Errorf("with a draft it is %q, and without %q", got.Text, r.Text)
	}
}
