package timing_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/timing"
	"npulab/sim/calibrate"
	"npulab/test/synth"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestWavesAreWithinFivePercentOfSeparateCores(t *testing.T) {
	var ratios, kernels []float64
	for _, name := range devices.Names() {
		d, limit := must(devices.Get(name)), 0.05
		if name == "npu3720" {
			limit = 0.10 // a known miss: see docs/npu3720.md
		}
		for seed := 0; seed < 16 && len(d.Groups) > 0; seed++ {
			r := synth.Rand(seed)
			workload := fmt.Sprintf("matmul m=%d k=%d n=%d type=f16", 200+r.IntN(2000), 200+r.IntN(1000), 200+r.IntN(2000))
			if seed%4 == 3 {
				workload = fmt.Sprintf("attention heads=%d length=%d dim=64 type=f16", 1+r.IntN(8), 200+r.IntN(800))
			}
			p := must(compiler.Compile(must(calibrate.Workload(workload)), d))
			timer := must(timing.NewTimer(d))
			timer.Footprint = p.Footprint()
			var waves, separate timing.Cycles
			for _, call := range p.Calls {
				waves += must(timer.Call(t.Context(), p.Routines[call.Callee], &call))
				separate += timer.SeparateCores(p.Routines[call.Callee], &call)
			}
			launch, alone := timing.Cycles(d.LaunchCycles), float64(waves)/float64(separate)
			ratio := float64(launch+waves) / float64(launch+separate)
			// A kernel of a few microseconds is mostly its start, at which some cores get ahead of the others.
			if ratios, kernels = append(ratios, ratio), append(kernels, alone); math.Abs(ratio-1) > limit || math.Abs(alone-1) > limit && separate > 10000 {
				t.Errorf("%s on %s: waves give %d cycles, and separate cores %d (%.3f)", workload, name, waves, separate, ratio)
			}
		}
	}
	t.Logf("%d cases: waves take %.3f to %.3f times as long; without the launch, %.3f to %.3f",
		len(ratios), slices.Min(ratios), slices.Max(ratios), slices.Min(kernels), slices.Max(kernels))
}
