package spec_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/custom"
	"npulab/npu/ref"
)

const kernelSample = `format_version: 1
weights: w.npz
inputs: [{name: x, shape: [2, 3]}, {name: y, shape: [2, 1]}]
layers:
  - {type: custom, op: blend, name: fc, with: y, weights: [gain], activation: cube}
`

func TestKernelsAreLayersAndActivations(t *testing.T) {
	must(custom.Register("blend", func(x, y, w float64) float64 { return x*w - y }))
	must(custom.Register("cube", func(x float64) float64 { return x * x * x }))
	seeded := strings.Replace(kernelSample, "weights: w.npz", "seed: 1", 1)
	g, feed := must(load(t, seeded)), npu.Feed{"x": ref.Randn(1, 2, 3), "y": ref.Randn(2, 2, 1)}
	x, y, gain := feed["x"].Float64s(), feed["y"].Float64s(), g.Nodes()[2].Data().Float64s()
	for i, got := range must(ref.Run(g, feed))["output"].Float64s() {
		v := x[i]*gain[i%3] - y[i/3]
		if want := v * v * v; math.Abs(got-want) > 1e-5 {
			t.Errorf("element %d is %v, not %v", i, got, want)
		}
	}
	for text, want := range map[string]string{
		strings.Replace(seeded, "op: blend", "op: blnd", 1):      `did you mean "blend"`,
		strings.Replace(seeded, " with: y,", "", 1):              "it takes 3 inputs, not 2",
		strings.Replace(seeded, "type: custom", "type: cube", 1): "write {type: custom, op: cube}",
		kernelSample: `has no array "fc.gain"`,
	} {
		if _, err := load(t, text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
