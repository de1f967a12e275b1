package main

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"npulab/sim"
	"npulab/sim/sweep"
)

const smallStudy = "--spec model --quant w8a8 --kv-cache i8 --prompt-tokens 4 --new-tokens 1 "

// withFiles returns the JSON of a command that also says which files it wrote.
func withFiles[T any](t *testing.T, line string) T {
	t.Helper()
	stdout, stderr, _ := npusim(t, line+" --json")
	contains(t, stderr, "wrote ")
	return decode[T](t, stdout)
}

func TestLLMBatchesAndProfiles(t *testing.T) {
	languageWorkspace(t)
	const flags = smallStudy + "--board systolic "
	single := llmJSON(t, flags+"--batch 3")
	list := withFiles[map[string][]any](t, "llm "+flags+"--batch 3,1 --plot batches.svg")["batches"]
	if len(list) != 2 || !reflect.DeepEqual(list[1], any(single)) {
		t.Errorf("the list has %v, and the batch alone %v", list, single)
	}
	contains(t, string(must(os.ReadFile("batches.svg"))), "for a sequence")

	why := withFiles[map[string]any](t, "llm "+flags+"--why --step prefill --profile p.json --timeline t.svg")
	if p := must(sim.LoadProfile("p.json")); p.LatencyMS != why["prefill_ms"] || p.Why.TotalCycles != p.TotalCycles || why["decode"].(map[string]any)["why"] == nil {
		t.Errorf("the profile has %v ms, and the report %v", p.LatencyMS, why)
	}
	contains(t, string(must(os.ReadFile("t.svg"))), "Simulated timeline")

	fail(t, 2, "llm "+flags+"--batch 1,2 --why", "give one number")
	fail(t, 2, "llm "+flags+"--batch 0", "1 or more")
	fail(t, 2, "llm "+flags+"--step prefill", "--profile")
}

func TestSweepLLM(t *testing.T) {
	languageWorkspace(t)
	const line = "sweep llm " + smallStudy + "--boards systolic --set clock_mhz=250,1000 --batch 1,3 --out out "
	succeed(t, line+"--shard 1/2")
	fail(t, 1, line+"--window 2 --shard 2/2", "this shard cannot add")
	succeed(t, line+"--shard 2/2")
	r := withFiles[sweep.Results](t, "sweep merge out --rank-by tokens-per-s")
	front, alone := r.Front(), llmJSON(t, smallStudy+"--board systolic --set clock_mhz=1000 --batch 3")
	if len(r.Points) != 4 || len(front) != 1 || front[0].Index != 4 {
		t.Fatalf("the fast clock with the large batch is not the front of %v", &r)
	}
	for key, got := range map[string]float64{"decode_tokens_per_s": front[0].DecodeTokensPerS, "energy_per_token_mj": front[0].EnergyPerTokenMJ, "prefill_ms": front[0].PrefillMS} {
		if want := alone[key].(float64); math.Abs(got/want-1) > 1e-9 {
			t.Errorf("%s is %v in the sweep, and %v alone", key, got, want)
		}
	}
	contains(t, succeed(t, line), "tokens-per-s", "energy-per-token")
	if whole := must(os.ReadFile(must(filepath.Glob("out/points/*1of1.log"))[0])); len(whole) > 1 {
		t.Errorf("the whole sweep timed its shards' points again: %s", whole)
	}
	contains(t, string(must(os.ReadFile("out/results.csv"))), "batch,decode_tokens_per_s,energy_per_token_mj,prefill_ms")
	fail(t, 1, "sweep llm "+smallStudy+"--boards ascend-a2 --set chips=1,2 --chips 4 --out chips", "neither --chips nor --parallel")
	fail(t, 2, "sweep --spec model --boards systolic --rank-by tokens-per-s --out other", "sweep llm")
}

func TestASweepGivesAWholeStepOfSpeculation(t *testing.T) {
	languageWorkspace(t)
	p := withFiles[sweep.Results](t, "sweep llm --spec model --boards systolic --prompt-tokens 8 --new-tokens 1 --acceptance 1 --out out").Points[0]
	if tokens := p.LatencyMS * p.DecodeTokensPerS / 1e3; math.Abs(tokens-5) > 1e-6 {
		t.Errorf("a step of %v ms gives %v tokens, want 5", p.LatencyMS, tokens)
	}
}
