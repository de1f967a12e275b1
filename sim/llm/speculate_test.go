package llm

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/parallel"
	"npulab/npu/quant"
	"npulab/test/lmtest"
)

// edited returns the tiny Llama, with a change to one of its files.
func edited(t *testing.T, file string, change func([]byte) []byte) *models.LanguageModel {
	folder := lmtest.Llama(t)
	path := filepath.Join(folder, file)
	must(0, os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
	return must(models.LoadLanguageModel(folder))
}

// sibling agrees with the tiny Llama on some tokens.
func sibling(t *testing.T) *models.LanguageModel {
	return edited(t, "config.json", func(c []byte) []byte { return append([]byte(`{"rope_theta": 5000, "hidden_act": "gelu",`), c[1:]...) })
}

func TestGreedySpeculationGivesThePlainTokens(t *testing.T) {
	m, draft := tinyLlama(t), sibling(t)
	for _, c := range []struct {
		device *devices.Device
		opts   []Option
	}{
		{nil, nil},
		{nil, []Option{Window(3, 0), Batch(2)}},
		{nil, []Option{Window(12, 2), KVCache(npu.I8), PrefillChunk(32)}},
		{pccx(), []Option{Quantize(quant.W4A8, quant.Round())}},
	} {
		want := must(Generate(m, c.device, story[:50], 24, c.opts...)) // it outgrows its first programs
		got := must(Generate(m, c.device, story[:50], 24, append(c.opts, Draft(draft), DraftTokens(3))...))
		if s := got.Speculation; !slices.Equal(got.Tokens, want.Tokens) || s.Accepted == 0 || s.Accepted == s.Checked {
			t.Errorf("%v: got %v, want %v; %v", got.Setup, got.Tokens, want.Tokens, s)
		}
		if c.device != nil && (got.Decode.Tokens != 23 || got.Decode.Steps != 23-got.Speculation.Accepted || got.WeightBytes < 3*want.WeightBytes/2 || got.Prefill.DraftMS == 0) {
			t.Errorf("the costs are wrong:\n%v", got)
		}
	}
}

func TestAModelKeepsAllItsOwnDrafts(t *testing.T) {
	m, systolic := tinyLlama(t), must(devices.Get("systolic"))
	opts := []Option{Draft(m), DraftTokens(3), KVCache(npu.F32), Temperature(1), HostMS(0.01)}
	run, timed := must(Generate(m, systolic, story[:40], 21, opts...)), must(Time(m, systolic, 40, 20, append(opts, Acceptance(1))...))
	if s := run.Speculation; s.Acceptance != 1 || s.TokensPerStep != 4 || s.Proposed != 15 {
		t.Errorf("got %v", s)
	}
	// A run's programs cost as their longest contexts do.
	if off := run.DecodeTokensPerS / timed.DecodeTokensPerS; off < 0.85 || off > 1.05 || run.PrefillMS != timed.PrefillMS {
		t.Errorf("a run gives\n%v\nand timing\n%v", run, timed)
	}
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-9*math.Abs(b) }

func TestTimingFollowsTheAcceptance(t *testing.T) {
	m, draft, board := tinyLlama(t), must(models.LoadLanguageModel(lmtest.GPT2(t))), must(devices.Get("systolic"))
	at := func(m *models.LanguageModel, context int, opts ...Option) Point {
		return must(Sweep(m, board, []int{context}, opts...)).Points[0]
	}
	none, half := at(m, 64, Acceptance(0), DraftTokens(2)), at(m, 64, Acceptance(0.5), DraftTokens(2))
	if !near(half.TokensPerS, 1.75*none.TokensPerS) || none.TokensPerS >= at(m, 64).TokensPerS || half.Context != 64 {
		t.Errorf("with none kept %+v, and with half %+v", none, half)
	}
	drafted, alone := at(m, 64, Acceptance(0), DraftTokens(2), Draft(draft)), at(draft, 63)
	if !near(1/drafted.TokensPerS, 1/none.TokensPerS+2/alone.TokensPerS) || !near(drafted.EnergyPerTokenMJ, none.EnergyPerTokenMJ+2*alone.EnergyPerTokenMJ) ||
		drafted.KVCacheBytes != none.KVCacheBytes+alone.KVCacheBytes {
		t.Errorf("%+v is not %+v and twice %+v", drafted, none, alone)
	}

	free := must(Time(m, board, 8, 35, Acceptance(0.5), DraftTokens(2)))
	for _, memory := range free.Memories {
		if memory.Name == board.GlobalMemory {
			board.Memories[memory.Name].Size = devices.Size(memory.PeakBytes * 5 / 4)
		}
	}
	if both := must(Time(m, board, 8, 35, Acceptance(0.5), DraftTokens(2), Draft(draft))); both.Fits || both.Decode.Steps != 20 || both.Decode.Tokens != 35 {
		t.Errorf("in room for one model, %d steps give\n%v", both.Decode.Steps, both)
	}
}

func TestHostTimeIsInEveryRateAndInStaticEnergy(t *testing.T) {
	m, board := tinyLlama(t), must(devices.Get("systolic"))
	board.StaticWatts = 1000 // beside which its parts leak little
	for name, run := range map[string]func(...Option) (*Report, error){
		"Time":     func(opts ...Option) (*Report, error) { return Time(m, board, 4, 3, opts...) },
		"Generate": func(opts ...Option) (*Report, error) { return Generate(m, board, "Once", 4, opts...) },
	} {
		bare, got := must(run(PrefillChunk(2))), must(run(PrefillChunk(2), HostMS(5)))
		if !near(got.PrefillMS, bare.PrefillMS+10) || !near(1e3/got.DecodeTokensPerS, 1e3/bare.DecodeTokensPerS+5) || got.Points[0].TokensPerS >= 200 ||
			math.Abs(got.EnergyPerTokenMJ-bare.EnergyPerTokenMJ-5*board.StaticWatts) > 1 || got.Decode.ServerMS != 15 || got.Decode.HostMS != bare.Decode.HostMS {
			t.Errorf("%s: got\n%v\nand without it\n%v", name, got, bare)
		}
	}
}

func TestSpeculationIsRefused(t *testing.T) {
	m, large := tinyLlama(t), must(models.LoadLanguageModel("zoo:llama2-7b"))
	swapped := edited(t, "tokenizer.json", func(c []byte) []byte {
		return bytes.Replace(c, []byte(`"a":97,"b":98`), []byte(`"a":98,"b":97`), 1)
	})
	for words, err := range map[string]error{
		"256 tokens, and the draft model 32000": errorOf(Time(m, pccx(), 1, 1, Draft(large), Acceptance(1))),
		`its token 97 is "b"`:                   errorOf(Generate(m, nil, "a", 1, Draft(swapped))),
		"give --acceptance":                     errorOf(Time(m, pccx(), 1, 1, Draft(m))),
		"for timing alone":                      errorOf(Generate(m, nil, "a", 1, Acceptance(1))),
		"need --draft or":                       errorOf(Time(m, pccx(), 1, 1, DraftTokens(2))),
		"from 1 to 64":                          errorOf(Time(m, pccx(), 1, 1, Acceptance(1), DraftTokens(65))),
		"is a probability":                      errorOf(Time(m, pccx(), 1, 1, Acceptance(70))),
		"host's time":                           errorOf(Time(m, pccx(), 1, 1, HostMS(-1))),
	} {
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}

func TestSameTokensHasThePlainValuesAtTheSameCost(t *testing.T) {
	m, ids := must(models.LoadLanguageModel(lmtest.Llama(t), models.DType(npu.BF16))), []int{3, 1, 4, 1, 5}
	run := func(tokens int, opts ...Option) (logits []float32, c *cost) {
		s := newSequence(must(newDriver(m, must(devices.Get("ascend-a2")), opts)))
		s.longest = 64
		for some := range slices.Chunk(slices.Concat(ids, ids), tokens) {
			rows, cost, err := s.decode(some, false)
			logits, c = append(logits, slices.Concat(rows...)...), must(cost, err)
		}
		return logits, c
	}
	plain, _ := run(1)
	own, want := run(5)
	same, got := run(5, SameTokens())
	if !slices.Equal(same, plain) || got.profile.TotalCycles != want.profile.TotalCycles {
		t.Error("the logits are not those of single steps, or the cost is not that of one step")
	}
	if slices.Equal(own, plain) {
		t.Error("a step of five tokens rounds as five steps do, so this case shows nothing")
	}
}

func TestSpeculationRunsOnSeveralChips(t *testing.T) {
	m, board := tinyLlama(t), must(devices.Get("tpu-v6e"))
	want := must(Generate(m, board, "Once", 4, OnCPURef()))
	got := must(Generate(m, board, "Once", 4, OnCPURef(), Parallel(parallel.Split{Tensor: 2}), Draft(sibling(t)), DraftTokens(1)))
	if !slices.Equal(got.Tokens, want.Tokens) || got.Chips != 2 || got.Decode.CollectiveMS == 0 || got.Decode.DraftMS == 0 {
		t.Errorf("got %v, want %v, from\n%v", got.Tokens, want.Tokens, got)
	}
}

// Qwen2.5 and Gemma 3 pad their tables to other sizes in their small models than in their large ones.
func TestADraftMayBePaddedDifferently(t *testing.T) {
	m, padded := tinyLlama(t), must(models.LoadLanguageModel(lmtest.PaddedLlama(t, 256)))
	for _, pair := range [][2]*models.LanguageModel{{m, padded}, {padded, m}} {
		want, got := must(Generate(pair[0], nil, "Once", 12)), must(Generate(pair[0], nil, "Once", 12, Draft(pair[1])))
		if !slices.Equal(got.Tokens, want.Tokens) || pair[0] == padded && slices.Max(want.Tokens[:8]) < lmtest.Vocabulary {
			t.Errorf("got %v, want %v, with some padding if there is any", got.Tokens, want.Tokens)
		}
	}
}

func TestAMeanStepIsWholeThoughTheTokensAreFewerThanItGives(t *testing.T) {
	step := func(newTokens int) string {
		tables := must(Time(tinyLlama(t), must(devices.Get("systolic")), 16-newTokens, newTokens, Acceptance(1))).tables()
		return table.Text(tables[len(tables)-1])
	}
	if one, five := step(1), step(5); one != five {
		t.Errorf("for one token, it is\n%s\nand for five\n%s", one, five)
	}
}
