package llm

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/parallel"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/lmtest"
)

// linked returns a built-in board with a ring of links.
func linked(name string) *devices.Device {
	d := must(devices.Get(name))
	if d.Links == nil {
		d.Links = []devices.Link{{Name: "ring", Topology: devices.Ring, Count: 8, Rate: devices.Rate{Bytes: 16}, Latency: 100}}
	}
	return d
}

func split(text string) Option { return Parallel(must(parallel.ParseSplit(text))) }

// twoSteps returns the outputs of a prompt's step, and of a decode step after it.
func twoSteps(t *testing.T, m *models.LanguageModel, device *devices.Device, opts ...Option) (all []npu.Feed) {
	t.Helper()
	d, cache := must(newDriver(m, device, opts)), m.NewCache()
	for _, ids := range [][]int{{5, 200, 17, 17, 96}, {42}} {
		step := d.stepOf(len(ids), 2*cache.Len())
		outputs := must(must(d.load(step)).run(must(cache.Feed(step, slices.Repeat(ids, step.Batch)))))
		if err := cache.Append(outputs); err != nil {
			t.Fatal(err)
		}
		all = append(all, outputs)
	}
	return all
}

// worstError is the largest difference in any output, as a share of that output's largest value.
func worstError(got, want []npu.Feed) (worst float64) {
	for i := range want {
		for name, t := range want[i] {
			x, y := got[i][name].Float64s(), t.Float64s()
			for j := range y {
				worst = max(worst, math.Abs(x[j]-y[j])/max(slices.Max(y), -slices.Min(y)))
			}
		}
	}
	return worst
}

func TestSplitsGiveTheOneChipBits(t *testing.T) {
	llama, gpt2, mixtral := tinyLlama(t), must(models.LoadLanguageModel(lmtest.GPT2(t))), must(models.LoadLanguageModel(lmtest.Mixtral(t)))
	w4a8 := Quantize(quant.W4A8, quant.Round())
	for _, c := range []struct {
		m      *models.LanguageModel
		board  string
		splits string
		opts   []Option
	}{
		{llama, "systolic", "tp=2 tp=3 tp=4 pp=2 tp=2,pp=2", []Option{Batch(2)}},
		{llama, "pccx-v002", "tp=4 pp=2", []Option{w4a8, KVCache(npu.I4)}},
		{gpt2, "tpu-v6e", "tp=4 tp=2,pp=2", []Option{Quantize(quant.W8A8), Window(3, 1), OnCPURef()}},
		{mixtral, "systolic", "tp=2 pp=4 ep=2 ep=4 tp=2,ep=2 pp=2,ep=2", nil},
		{mixtral, "ascend-a2", "tp=2,ep=2", []Option{w4a8}},
	} {
		want := twoSteps(t, c.m, linked(c.board), c.opts...)
		for text := range strings.FieldsSeq(c.splits) {
			if e := worstError(twoSteps(t, c.m, linked(c.board), append(c.opts, split(text))...), want); e != 0 {
				t.Errorf("%v on %s, %s: the outputs differ by %g", c.m, c.board, text, e)
			}
		}
	}
}

func TestChipsWriteTheOneChipTokens(t *testing.T) {
	m, board := must(models.LoadLanguageModel(lmtest.Mixtral(t))), linked("systolic")
	want := must(Generate(m, board, story[:9], 8))
	if got := agree(t, m, board, story[:9], 8, Chips(4)); !slices.Equal(got.Tokens, want.Tokens) || got.Split.Chips() != 4 {
		t.Errorf("%v made %v, and one chip %v", got.Setup, got.Tokens, want.Tokens)
	}
}

func TestAllReduceOnlyRoundsDifferently(t *testing.T) {
	m, board := must(models.LoadLanguageModel(lmtest.GPT2(t))), linked("systolic") // its biases must be added once
	for _, scheme := range []quant.Scheme{quant.None, quant.W8A8} {
		opts := []Option{Quantize(scheme), KVCache(npu.F32)}
		divided := append(opts, split("tp=2"), AllReduce())
		if e := worstError(twoSteps(t, m, board, divided...), twoSteps(t, m, board, opts...)); e > 1e-5 {
			t.Errorf("in %v, the outputs differ by %g", scheme, e)
		}
		r := must(Time(m, board, 4, 1, divided...))
		if got := collectives(r.Decode.Profile)["AllReduce"]; got != 2*lmtest.Layers || !strings.Contains(r.Setup.String(), "all-reduce") {
			t.Errorf("%v: %d layers have %d all-reduces", r.Setup, lmtest.Layers, got)
		}
	}
}

func collectives(p *sim.Profile) map[string]int {
	counts := map[string]int{}
	for _, op := range p.Ops {
		if def := npu.LookupOp(op.Type); def != nil && def.Collective {
			counts[op.Type]++
		}
	}
	return counts
}

func TestChipsDivideTheWeightsAndTheCache(t *testing.T) {
	m, board := must(models.LoadLanguageModel(lmtest.Llama(t))), linked("systolic")
	one := must(Time(m, board, 16, 1))
	for text, want := range map[string]string{"tp=2": "map[AllGather:10]", "pp=2": "map[Send:1]"} {
		r := must(Time(m, board, 16, 1, split(text)))
		if more := float64(r.WeightBytes) / float64(one.WeightBytes); more < 1 || more > 1.03 || r.KVCacheBytes != one.KVCacheBytes {
			t.Errorf("%s: the chips hold %g times the weights, and %d bytes of cache for %d", text, more, r.KVCacheBytes, one.KVCacheBytes)
		}
		if got := fmt.Sprint(collectives(r.Decode.Profile)); got != want || r.Decode.CollectiveMS == 0 {
			t.Errorf("%s has %s, which take %g ms", text, got, r.Decode.CollectiveMS)
		}
	}
}

func TestAChipCannotRunAlone(t *testing.T) {
	g := npu.NewGraph("half")
	g.Output("y", g.Apply("AllGather", npu.Attrs{"first": 0, "span": 2, "count": 2, "stride": 1, "axis": 0}, g.Input("x", npu.F32, 4)))
	if _, err := ref.Run(g, npu.Feed{"x": must(npu.Zeros(npu.F32, 4))}); err == nil || !strings.Contains(err.Error(), "without the others") {
		t.Errorf("the error is %v", err)
	}
}

func TestBadSplitsAreRefused(t *testing.T) {
	m := tinyLlama(t)
	for want, opts := range map[string][]Option{
		"takes 4 chips":            {Chips(2), split("tp=2,pp=2")},
		"the model is dense":       {split("ep=2")},
		"a layer for each stage":   {split("pp=3")},
		"the links join at most 8": {Chips(9)},
	} {
		if _, err := Time(m, linked("systolic"), 4, 1, opts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, without %q", err, want)
		}
	}
	if _, err := Time(m, pccx(), 4, 1, Chips(2)); err == nil || !strings.Contains(err.Error(), "state its links") {
		t.Errorf("with no links, the error is %v", err)
	}
}

func TestAModelThatDoesNotFitSaysHowManyChipsWould(t *testing.T) {
	m, board := must(models.LoadLanguageModel(lmtest.Mixtral(t))), linked("systolic")
	board.Memories[board.GlobalMemory].Size = devices.Size(must(Time(m, board, 4, 1)).WeightBytes * 3 / 10)
	needed := must(Time(m, board, 4, 1)).ChipsNeeded
	if fewer, enough := must(Time(m, board, 4, 1, Chips(needed-1))), must(Time(m, board, 4, 1, Chips(needed))); needed != 4 || fewer.Fits || !enough.Fits || enough.ChipsNeeded != 0 {
		t.Errorf("it needs %d chips; one fewer fit: %v, and as many: %v", needed, fewer.Fits, enough.Fits)
	}
}

func TestTheChosenSplitIsTheFastest(t *testing.T) {
	m, chosen := tinyLlama(t), map[parallel.Split]bool{}
	for _, latency := range []int{10, 100_000} {
		board := linked("systolic")
		board.Links[0].Latency = latency
		best := must(Time(m, board, 1, 1, Chips(2)))
		for _, s := range []parallel.Split{{Tensor: 2}, {Pipeline: 2}} {
			if r := must(Time(m, board, 1, 1, Parallel(s))); r.Decode.MS < best.Decode.MS {
				t.Errorf("with a latency of %d, %v takes %g ms, and the chosen %v %g", latency, s, r.Decode.MS, best.Split, best.Decode.MS)
			}
		}
		chosen[best.Split] = true
	}
	if len(chosen) != 2 {
		t.Errorf("the links make no difference to the choice: %v", chosen)
	}
}

// By its bound tp=4 is the fastest, but its shares of the experts are too narrow for the array.
func TestALargeModelsSplitIsChosenByTimingASample(t *testing.T) {
	m := shapesOf(t, "qwen3_moe", `, "num_hidden_layers": 24, "hidden_size": 2048, "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 384`)
	chosen, other := must(Sweep(m, linked("tpu-v6e"), []int{2}, Batch(64), Chips(4))), must(Sweep(m, linked("tpu-v6e"), []int{2}, Batch(64), split("tp=4")))
	if got, beaten := chosen.Points[0].TokensPerS, other.Points[0].TokensPerS; got < 1.1*beaten {
		t.Errorf("%v gives %g tokens/s, and tp=4 %g", chosen.Split, got, beaten)
	}
}

func TestAPipelinesProfileAddsUp(t *testing.T) {
	board := linked("ascend-a2")
	p := must(Time(tinyLlama(t), board, 4, 1, split("tp=2,pp=2"))).Decode.Profile
	path := filepath.Join(t.TempDir(), "step.json")
	if err := p.Save(path); err != nil {
		t.Fatal(err)
	}
	loaded := must(sim.LoadProfile(path)) // which checks that the cycles, the bound and the timeline agree
	static, ofOps := 0.0, 0.0
	for _, part := range loaded.Energy {
		static += part.StaticMJ
	}
	for _, op := range loaded.Ops {
		ofOps += op.EnergyMJ
	}
	if want := 4 * board.StaticWatts * p.LatencyMS; math.Abs(static/want-1) > 1e-9 || math.Abs(ofOps/p.EnergyMJ-1) > 1e-9 || loaded.Chips != 4 || loaded.Bound == nil {
		t.Errorf("%d chips take %g mJ at rest, want %g; their operators take %g of %g", loaded.Chips, static, want, ofOps, p.EnergyMJ)
	}
}

// The second of three chips has heads of both groups, so it keeps twice the first's cache.
func TestTimingFindsTheChipWhoseHeadsStraddleTwoGroups(t *testing.T) {
	m, board := shapesOf(t, "llama", `, "hidden_size": 96, "num_attention_heads": 6, "num_key_value_heads": 2`), linked("systolic")
	one := must(Time(m, board, 20, 1)).KVCacheBytes
	if got := must(Time(m, board, 20, 1, split("tp=3"))).KVCacheBytes; got != 2*one {
		t.Errorf("three chips keep %d bytes of cache, and one %d", got, one)
	}
}

func TestTheChosenSplitFitsOnItsFullestChip(t *testing.T) {
	m, board := shapesOf(t, "llama", `, "hidden_size": 96, "intermediate_size": 96, "vocab_size": 96, "num_attention_heads": 6, "num_hidden_layers": 3`), linked("systolic")
	// Under tp=3 the first chip has half of the cache, and the second all of it. The links are fast, so that split would be the fastest.
	board.Links[0].Latency = 1
	board.Memories[board.GlobalMemory].Size = devices.Size(must(Sweep(m, board, []int{4000}, Batch(4))).Points[0].KVCacheBytes * 9 / 10)
	d := must(newDriver(m, board, []Option{Chips(3), Batch(4)}))
	if plan := must(d.divide(d.stepOf(1, 3999), parallel.Split{Tensor: 3, Expert: 1})); fmt.Sprint(plan.Places()) != "[{1 1} {0 2}]" {
		t.Errorf("the places are %v", plan.Places())
	}
	if c := must(Sweep(m, board, []int{4000}, Batch(4), Chips(3))); !c.Points[0].Fits {
		t.Errorf("%v does not fit", c.Split)
	}
}

func TestChipsGuardAgainstOverflowAsOneDoes(t *testing.T) {
	m, board := tinyLlama(t), linked("npu3720") // which narrows float32
	swell := func(factor float64) Option {
		return Rewrite(func(g *npu.Graph) (*npu.Graph, error) {
			return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
				if old.Op().Name == "MatMul" && strings.HasSuffix(old.Source().Name, "up_proj") {
					return npu.MatMul(in[0], npu.Mul(in[1], in[0].Graph().Scalar(old.DType(), factor)))
				}
				return nil
			})
		})
	}
	_, want := Generate(m, board, story[:9], 1, swell(1e4))
	if _, err := Generate(m, board, story[:9], 1, swell(1e4), split("tp=2")); want == nil || err == nil || err.Error() != want.Error() {
		t.Errorf("two chips give the error %v, and one %v", err, want)
	}
	// These weights are suspect, but do no harm. An interrupt while that is found out does not spoil the step for good.
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	armed := false
	d := must(newDriver(m, board, []Option{swell(1e-6), split("tp=2"), WithContext(ctx)}))
	rewrite := d.rewrite
	d.rewrite = func(g *npu.Graph) (*npu.Graph, error) {
		if armed {
			interrupt()
		}
		return rewrite(g)
	}
	step := must(d.load(d.stepOf(1, 0)))
	feed := must(m.NewCache().Feed(step.step, []int{5}))
	armed = true
	_, first := step.run(feed)
	d.ctx = t.Context()
	if _, second := step.run(feed); first == nil || second != nil {
		t.Errorf("an interrupted step gives %v, and the next %v", first, second)
	}
	if e := worstError(twoSteps(t, m, board, swell(1e-6), split("tp=2")), twoSteps(t, m, board, swell(1e-6))); e != 0 {
		t.Errorf("the outputs differ by %g", e)
	}
}

func TestIntegerActivationsKeepTheirScalesInEveryStep(t *testing.T) {
	m, board := must(models.LoadLanguageModel(lmtest.Mixtral(t))), linked("systolic")
	g, feeds, err := Calibration(m, story, TextWindows(16, 2))
	must(0, err)
	opts := []Option{Plan(must(quant.Prepare(g, quant.W8A8, quant.Calibrate(feeds...), quant.IntegerActivations()))), AllowOverflow(), OnCPURef()}
	if e := worstError(twoSteps(t, m, board, append(opts, split("ep=2"))...), twoSteps(t, m, board, opts...)); e != 0 {
		t.Errorf("the outputs differ by %g", e)
	}
}

func TestIntegerActivationsLeaveAnIntegerCacheItsOwnScales(t *testing.T) {
	m := tinyLlama(t)
	g, feeds, err := Calibration(m, story, TextWindows(16, 8))
	must(0, err)
	plan := must(quant.Prepare(g, quant.W8A8, quant.Calibrate(feeds...), quant.IntegerActivations()))
	logits := func(opts ...Option) []npu.Feed {
		return lists.Map(twoSteps(t, m, nil, append(opts, KVCache(npu.I8))...), func(all npu.Feed) npu.Feed { return npu.Feed{"logits": all["logits"]} })
	}
	if e := worstError(logits(Plan(plan)), logits()); e > 0.15 {
		t.Errorf("the logits differ by %g", e)
	}
}

func TestChipsNeededLeavesOutCopiesAndThePrompt(t *testing.T) {
	m, board := shapesOf(t, "llama", `, "num_key_value_heads": 1, "num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 128, "vocab_size": 128`), linked("systolic")
	one := must(Time(m, board, 1000, 1, Batch(8)))
	board.Memories[board.GlobalMemory].Size = devices.Size((one.WeightBytes + one.KVCacheBytes) * 7 / 10)
	// Under tp each chip keeps the one head's whole cache, but two stages would hold it.
	for text, want := range map[string]int{"tp=1": 2, "tp=2": 0} {
		if r := must(Time(m, board, 1000, 1, Batch(8), split(text))); r.Decode.Profile.Fits || r.ChipsNeeded != want {
			t.Errorf("under %s it needs %d chips, and lacks %q", text, r.ChipsNeeded, r.Lacks())
		}
	}
}
