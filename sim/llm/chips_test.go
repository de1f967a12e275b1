package llm

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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
		if got := collectives(must(Time(m, board, 4, 1, divided...)).Decode.Profile)["AllReduce"]; got != 2*lmtest.Layers {
			t.Errorf("in %v, %d layers have %d all-reduces", scheme, lmtest.Layers, got)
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
