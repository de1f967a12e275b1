package timing_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/timing"
	"npulab/npu/tl"
	"npulab/test/kernels"
	"npulab/test/synth"
)

// triangle sums the rows of a matrix up to its diagonal, or from it. Memory holds it back, where attention has the vector unit.
func triangle(upper bool) func(*tl.Kernel) {
	return func(k *tl.Kernel) {
		x := k.Input("x")
		y := k.Output("y", npu.F32, x.Dim(0), x.Dim(1), 1)
		h, i := k.Program(x.Dim(0), 1), k.Program(x.Dim(1), k.Block("BM", 32))
		start, end := tl.Int(0), i.End()
		if upper {
			start, end = i.Start(), tl.Int(x.Dim(2))
		}
		sum := k.Zeros(npu.F32, i, 1)
		for j := range k.LoopFrom(start, end, k.Block("BN", 64)) {
			sum = sum.Add(x.Load(h, i, j).Sum())
		}
		y.Store(sum, h, i, tl.All)
	}
}

func unevenProgram(seed int, d *devices.Device, most int) (*program.Program, string) {
	r, g := synth.Rand(seed), npu.NewGraph("uneven")
	heads, tokens, bm, bn := 1+r.IntN(6), 200+r.IntN(most), 32<<r.IntN(2), 64<<r.IntN(2)
	kernel, in := triangle(seed%5 == 4), []*npu.Value{g.Input("x", npu.F32, heads, tokens, tokens)}
	if seed%5 < 3 {
		g, in = npu.NewGraph("uneven"), nil
		kernel = kernels.CausalAttention([]kernels.Skipping{{}, {TwoLoops: true}, {Window: 1 + r.IntN(tokens/2)}}[seed%5])
		for _, name := range []string{"q", "k", "v"} {
			in = append(in, g.Input(name, npu.F16, heads, tokens, 32))
		}
	}
	op := tl.Define("uneven", kernel).With("BM", bm).With("BN", bn)
	g.Output("y", op.Apply(in...))
	return must(compiler.Compile(g, d)), fmt.Sprintf("seed %d, %v of %v on %s", seed, op, in[0].Shape(), d.Name)
}

func TestUnevenCoresAreTimedAsSeparateOnes(t *testing.T) {
	var ratios []float64
	for _, name := range []string{"ascend-a2", "ascend-950"} {
		for seed := range *seeds / 80 {
			p, what := unevenProgram(seed, must(devices.Get(name)), 900)
			timer, call := must(timing.NewTimer(p.Device)), &p.Calls[0]
			timer.Footprint = p.Footprint()
			one, separate := must(timer.Call(t.Context(), p.Routines[call.Callee], call)), timer.SeparateCores(p.Routines[call.Callee], call)
			ratio := float64(one) / float64(separate)
			if ratios = append(ratios, ratio); math.Abs(ratio-1) > 0.05 {
				t.Errorf("%s: the busiest core gives %d cycles, and separate cores %d (%.3f)", what, one, separate, ratio)
			}
		}
	}
	t.Logf("%d cases: the busiest core takes %.3f to %.3f times as long", len(ratios), slices.Min(ratios), slices.Max(ratios))
}

func TestSkippingUnevenLoopsIsExact(t *testing.T) {
	for seed := range *seeds / 80 {
		d := must(devices.Get([]string{"ascend-a2", "ascend-950", "systolic"}[seed%3]))
		p, what := unevenProgram(seed, d, map[bool]int{true: 1200, false: 4000}[len(d.Groups) == 0])
		fast, slow := timed(t, p, false), timed(t, p, true)
		spans := lanes(&fast.Timeline)
		if !reflect.DeepEqual(fast.Calls, slow.Calls) || !reflect.DeepEqual(spans, lanes(&slow.Timeline)) {
			t.Fatalf("%s: skipping gives %d cycles and stepping %d, or their counters or timelines differ", what, fast.Total, slow.Total)
		}
		checkAccounts(t, seed, fast, spans)
		_, skipped := accounts(t, p, false)
		if _, stepped := accounts(t, p, true); !reflect.DeepEqual(skipped, stepped) {
			t.Fatalf("%s: the accounts differ", what)
		}
	}
}
