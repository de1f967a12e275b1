package bound

import (
	"math"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/machine"
	"npulab/npu/ref"
	"npulab/test/synth"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// plain does 64 MACs and moves 4 bytes in a cycle, and has 3,000 bytes on chip.
const plain = `format_version: 3
name: plain
clock_mhz: 100
global_memory: dram
memories:
  dram: {size: 1GiB, bandwidth: 4B/cycle}
  sram: {size: 3000}
units:
  dma: {copy: [{from: dram, to: sram, rate: 8B/cycle}, {from: sram, to: dram, rate: 8B/cycle}]}
  array:
    matrix: {rows: 8, cols: 8, dataflow: ws, sparsity: "2:4", a: sram, b: sram, acc: sram, types: [{a: f32, b: f32}]}
  vector:
    vector: {memory: sram, lanes: 16, types: [f32], cycles: {simple: 1}}
  host:
    host: {rate: 1B/cycle, macs_per_cycle: 1, ops_per_cycle: 1, cycles: {simple: 1, division: 1, transcendental: 1}}
`

func counting(g *npu.Graph, shape ...int) *npu.Value {
	values := make([]float64, npu.Shape(shape).Len())
	for i := range values {
		values[i] = float64(i)
	}
	return g.Const("", must(npu.FromValues(npu.F32, values, shape...)))
}

func attention(g *npu.Graph, length int, mask func(scores, query, key *npu.Value) *npu.Value) *npu.Value {
	scores := npu.MatMul(g.Input("q", npu.F32, length, 8), g.Input("k", npu.F32, 8, length))
	return npu.MatMul(npu.Softmax(mask(scores, counting(g, length, 1), counting(g, 1, length)), -1), g.Input("v", npu.F32, length, 8))
}

func TestLimitsWorkedOutByHand(t *testing.T) {
	layer := func(g *npu.Graph) *npu.Value {
		return npu.MatMul(g.Input("x", npu.F32, 16, 32), g.ShapeOnly("w", npu.F32, 32, 64))
	}
	causal := func(scores, query, key *npu.Value) *npu.Value {
		return npu.Where(npu.Less(query, key), scores.Graph().Scalar(npu.F32, math.Inf(-1)), scores)
	}
	for _, c := range []struct {
		name                 string
		build                func(g *npu.Graph) *npu.Value
		macs, compute, bytes int64
	}{
		{"a layer", layer, 16 * 32 * 64, 512, 4*(16*32+16*64+32*64) - 3000},
		{"half of its columns", func(g *npu.Graph) *npu.Value { return npu.Slice(layer(g), 1, 1, 32, 2) }, 16 * 32 * 32, 256, 4*(16*32+16*32+32*32) - 3000},
		{"both halves", func(g *npu.Graph) *npu.Value {
			y := layer(g)
			return npu.Add(npu.Slice(y, 1, 0, 32, 1), npu.Slice(y, 1, 32, 32, 1))
		}, 16 * 32 * 64, 512, 4*(16*32+16*32+32*64) - 3000},
		{"sparse weights", func(g *npu.Graph) *npu.Value {
			return npu.MatMul(g.Input("x", npu.F32, 16, 32), npu.Prune(g.ShapeOnly("w", npu.F32, 32, 64), must(npu.NewSparsity(2, 4)), 0))
		}, 16 * 32 * 64, 256, 4*(16*32+16*64) + 32*64*17/8 - 3000},
		{"a depthwise layer, on both units", func(g *npu.Graph) *npu.Value {
			return npu.Conv(g.Input("x", npu.F32, 1, 8, 10, 10), g.ShapeOnly("w", npu.F32, 8, 1, 3, 3), nil, npu.Window{Groups: 8, Pads: []int{1, 1, 1, 1}})
		}, 7200, 7200 / (64 + 16), 4 * 1600},
		{"a stride that skips pixels", func(g *npu.Graph) *npu.Value {
			return npu.Conv(g.Input("x", npu.F32, 1, 8, 8, 8), g.ShapeOnly("w", npu.F32, 8, 8, 1, 1), nil, npu.Window{Strides: []int{2, 2}})
		}, 16 * 64, 16, 4 * 2 * 16 * 8},
		{"a gather", func(g *npu.Graph) *npu.Value {
			return npu.Gather(g.Input("table", npu.F32, 1000, 8), g.Input("ids", npu.I32, 3), 0)
		}, 0, 0, 4 * (3 + 3*8)},
		{"a view", func(g *npu.Graph) *npu.Value { return npu.Reshape(g.Input("x", npu.F32, 16, 32), -1) }, 0, 0, 0},
		{"attention", func(g *npu.Graph) *npu.Value {
			return attention(g, 64, func(scores, _, key *npu.Value) *npu.Value { return npu.Add(scores, key) })
		}, 16 * 64 * 64, 1024, 4 * 4 * 64 * 8},
		{"causal attention", func(g *npu.Graph) *npu.Value { return attention(g, 64, causal) }, 16 * 64 * 65 / 2, 520, 4*64*8 + 3*4*8*65/2},
		{"a diagonal, and padding from data", func(g *npu.Graph) *npu.Value {
			return attention(g, 64, func(scores, query, key *npu.Value) *npu.Value {
				return npu.Add(scores, npu.Where(g.Apply("Equal", nil, query, key), g.Input("padding", npu.F32, 64), g.Scalar(npu.F32, math.Inf(-1))))
			})
		}, 16 * 64, 16, 4*64*(8+1) + 3*4*8},
		{"a mask from data", func(g *npu.Graph) *npu.Value {
			return attention(g, 64, func(scores, _, _ *npu.Value) *npu.Value { return npu.Add(scores, g.Input("mask", npu.F32, 64, 64)) })
		}, 16 * 64 * 65 / 2, 520, 4*64*(8+64) + 3*4*8*65/2},
	} {
		g := npu.NewGraph(c.name)
		g.Output("y", c.build(g))
		got := must(Of(t.Context(), g, must(machine.New(must(devices.Parse("plain", []byte(plain)))))))
		if want := (Limits{c.macs, c.compute, c.bytes, c.bytes / 4}); got != want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, want)
		}
	}
}

func TestWeightsInFlashComeAtItsRate(t *testing.T) {
	text := strings.NewReplacer("version: 3", "version: 4\nweight_memory: flash", "size: 1GiB", "size: 1000", "  sram: {size: 3000}", "  sram: {size: 3000, lifetime: call}\n  flash: {size: 1MiB, bandwidth: 0.5B/cycle}",
		"copy: [", "copy: [{from: flash, to: sram, rate: 8B/cycle}, ").Replace(plain)
	g := npu.NewGraph("layer")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 1, 32), g.ShapeOnly("w", npu.F32, 32, 64)))
	if got := must(Of(t.Context(), g, must(machine.New(must(devices.Parse("flash", []byte(text))))))); got.MemoryCycles != 2*(4*32*64-1000) {
		t.Errorf("got %+v", got)
	}
}

// A mask of 2^30 elements is never made whole.
func TestLongWindowsAreSampled(t *testing.T) {
	const length, window = 1 << 15, 1 << 12
	g := npu.NewGraph("window")
	g.Output("y", attention(g, length, func(scores, query, key *npu.Value) *npu.Value {
		hidden := g.Scalar(npu.F32, math.Inf(-1))
		old := npu.Where(npu.Less(npu.Add(key, g.Scalar(npu.F32, window-1)), query), hidden, g.Scalar(npu.F32, 0))
		return npu.Add(scores, npu.Where(npu.Less(query, key), hidden, old))
	}))
	got, want := must(Of(t.Context(), g, must(machine.New(must(devices.Parse("plain", []byte(plain))))))).MACs, int64(16*(length*window-window*(window-1)/2))
	if got > want || got < want*97/100 {
		t.Errorf("%d MACs are not just under the %d that the window leaves", got, want)
	}
}

// The reference says which of an input's elements the outputs depend on: a NaN there reaches them.
func TestWhatIsNeededReachesAnOutput(t *testing.T) {
	tried := 0
	for seed := range 150 {
		r := synth.Rand(seed)
		model, feed := synth.Graph(r)
		g := must(model.Primitives())
		swallows := func(v *npu.Value) bool {
			return slices.Contains([]string{"Gather", "Where", "Relu", "Max", "ReduceMax", "ReduceMin"}, v.Op().Name)
		}
		if slices.ContainsFunc(g.Nodes(), swallows) {
			continue
		}
		a := &analysis{nodes: g.Nodes(), hidden: make([]float64, len(g.Nodes()))}
		a.findNeeds(g.Outputs())
		x := g.Inputs()[0]
		needed, values, at := a.needed(x), feed[x.Name()].Float64s(), 0
		if needed == nil {
			continue
		}
		for _, axis := range needed {
			i := axis.size - 1 - r.IntN(axis.size)*r.IntN(2) // ends are left out most often
			for !axis.contains(i) {
				i = (i + axis.size - 1) % axis.size
			}
			at = at*axis.size + i
		}
		values[at], tried = math.NaN(), tried+1
		feed[x.Name()] = must(npu.FromValues(x.DType(), values, x.Shape()...))
		reached := false
		for _, y := range must(ref.Run(g, feed, ref.AllowOverflow())) {
			reached = reached || slices.ContainsFunc(y.Float64s(), math.IsNaN)
		}
		if !reached {
			t.Errorf("seed %d: no output depends on element %d of\n%v", seed, at, g)
		}
	}
	if tried < 30 {
		t.Errorf("only %d graphs were tried", tried)
	}
}
