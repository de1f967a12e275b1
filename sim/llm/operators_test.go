package llm

import (
	"math"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/parallel"
	"npulab/npu/quant"
	"npulab/sim"
)

func TestOperatorsAndReasonsAddUpToTheirPhase(t *testing.T) {
	const layers, prompt, hidden, wide = 4, 24, 512, 1024
	m, d := shapesOf(t, "llama", `, "num_hidden_layers": 4`), must(devices.Get("tpu-v6e"))
	for name, opts := range map[string][]Option{
		"one chip":   {Batch(2), PrefillChunk(12)},
		"four chips": {Parallel(parallel.Split{Tensor: 2, Pipeline: 2, Expert: 1})},
	} {
		r := must(Time(m, d, prompt, 1, append(opts, Why())...))
		for _, phase := range []Phase{r.Prefill, r.Decode} {
			var ms, energy, dram float64
			for _, op := range phase.Operators {
				ms, energy, dram = ms+op.MS, energy+op.EnergyMJ, dram+op.DRAMBytes
			}
			for what, pair := range map[string][2]float64{"ms": {ms, phase.MS}, "energy": {energy, phase.EnergyMJ}, "DRAM": {dram, phase.DRAMBytes}} {
				if math.Abs(pair[0]-pair[1]) > 1e-9*pair[1] {
					t.Errorf("%s: the operators have %v of %s, and their phase %v", name, pair[0], what, pair[1])
				}
			}
			down := phase.Operators[slices.IndexFunc(phase.Operators, func(op Operator) bool { return op.Name == "layers.*.mlp.down_proj" })]
			// Prefill leaves out what the last token does not need.
			if most := float64(layers * phase.Tokens * hidden * wide); down.Count != layers || down.MACs > most || down.MACs < most*(layers-1)/layers {
				t.Errorf("%s: got %+v, want %d operators and %v MACs", name, down, layers, most)
			}
			checkReasons(t, phase.Why, phase.Profile.TotalCycles)
		}
		if text := r.String(); !strings.Contains(text, "layers.*.mlp.down_proj") || strings.Count(text, "Critical path") != 2 {
			t.Errorf("%s: got\n%s", name, text)
		}
	}
}

func checkReasons(t *testing.T, why *sim.Reasons, total int64) {
	t.Helper()
	sums := map[string]int64{}
	for _, s := range why.CriticalPath {
		sums["the critical path"] += s.Cycles
	}
	for _, s := range why.Units {
		sums[s.Unit] += s.Cycles
	}
	for what, sum := range sums {
		if sum != total || len(sums) < 3 {
			t.Errorf("%s has %d cycles, of a step's %d", what, sum, total)
		}
	}
}

// A sweep goes on from the points of an earlier one only if this holds.
func TestEachOptionHasAnIdentityOfItsOwn(t *testing.T) {
	m := shapesOf(t, "llama", "")
	identify := func(option Option) string {
		id := must(Identify(m, 8, 2, option))
		for _, g := range id.Graphs {
			id.Options += g.String()
		}
		return id.Options
	}
	options := func() []Option {
		return []Option{
			nil, Batch(2), KVCache(npu.I8), Window(64, 0), Window(64, 4), PrefillChunk(4), Chips(2), AllReduce(), Parallel(parallel.Split{Tensor: 2}),
			Quantize(quant.W4A8), Quantize(quant.W4A8, quant.GroupSize(256)), CompileWith(compiler.Without("fuse-rows")),
		}
	}
	seen := map[string]int{}
	for i, option := range options() {
		id := identify(option)
		if other, ok := seen[id]; ok {
			t.Errorf("options %d and %d have one identity", other, i)
		}
		if seen[id] = i; identify(options()[i]) != id {
			t.Errorf("option %d has two identities", i)
		}
	}
}
