package sim_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/synth"
)

func TestThePlainWaysGiveTheSameBits(t *testing.T) {
	defer sim.WithoutShortcuts()()
	for seed := range *seeds / 8 {
		p, feed := synth.Program(t, seed)
		agree(t, p, feed)
	}
}

func TestASessionForgetsEarlierFeeds(t *testing.T) {
	for seed := range *seeds / 8 {
		p, feed := synth.Program(t, seed)
		session, err := sim.NewSession(p)
		if err != nil {
			t.Fatal(err)
		}
		blank, before := npu.Feed{}, map[string][]byte{}
		for name, x := range feed {
			blank[name], _ = npu.Zeros(x.DType(), x.Shape()...)
			before[name] = slices.Clone(x.Bytes())
		}
		var results []*sim.Result
		for _, f := range []npu.Feed{feed, blank, feed} {
			r, err := session.Run(f)
			if err != nil {
				t.Fatal(err)
			}
			results = append(results, r)
		}
		for name, first := range results[0].Outputs {
			if !bytes.Equal(first.Bytes(), results[2].Outputs[name].Bytes()) {
				t.Errorf("seed %d: output %s changes from run to run", seed, name)
			}
		}
		for name, x := range feed {
			if !bytes.Equal(x.Bytes(), before[name]) {
				t.Errorf("seed %d: the run wrote to its input %s", seed, name)
			}
		}
	}
}

// The float32 forms of operators meet every pair of awkward values, in each float type.
func TestEdgeValuesAgreeWithCPURef(t *testing.T) {
	edges := []float64{0, math.Copysign(0, -1), 0.5, -1.5, 2.5, 126.5, -127.5, 300, 65520, -3e38, 1e-7, 1e-40, math.Inf(1), math.Inf(-1), math.NaN(), 1.00390625, -88}
	d, err := devices.Get("systolic")
	if err != nil {
		t.Fatal(err)
	}
	for _, dtype := range []npu.DType{npu.F32, npu.F16, npu.BF16} {
		g := npu.NewGraph(dtype.String())
		x, y := g.Input("x", dtype, len(edges), 1), g.Input("y", dtype, 1, len(edges))
		pairs := npu.Add(x, y)
		for _, op := range []string{"Sub", "Mul", "Div", "Max", "Min", "Quantize", "Less"} {
			g.Output(op, npu.Cast(g.Apply(op, nil, x, y), npu.F32))
		}
		for _, op := range []string{"Relu", "Exp", "Silu", "Sqrt"} {
			g.Output(op, g.Apply(op, nil, pairs))
		}
		for _, to := range []npu.DType{npu.F16, npu.BF16, npu.I8, npu.I4, npu.U8, npu.Bool} {
			g.Output(fmt.Sprint("to ", to), npu.Cast(pairs, to))
		}
		numbers := npu.Slice(pairs, 1, 0, 12, 1)
		for _, op := range []string{"ReduceSum", "ReduceMax", "ReduceAbsMax"} {
			g.Output(op, g.Apply(op, npu.Attrs{"axes": []int{1}}, numbers))
		}
		p, err := compiler.Compile(g, d)
		if err != nil {
			t.Fatal(err)
		}
		values, _ := npu.FromValues(dtype, edges, len(edges))
		agree(t, p, npu.Feed{"x": ref.Reshape(values, len(edges), 1), "y": ref.Reshape(values, 1, len(edges))})
	}
}

// The simulator puts off copies into a tile, but a short one must still leave the rest of a longer one in place.
func TestAShortCopyKeepsTheRestOfATile(t *testing.T) {
	p := must(compiler.CompileText(`module overlay
tensor x: f32[12]
tensor z: f32[4]
input x = x[12]
output y = z[4]

kernel overlay(a: f32, y: f32)
  tile t: f32[4]
  t[:4] <- a[:4]
  t[:3] <- a[4+:3]
  t[:1] <- a[8+:1]
  y[:4] <- t[:4]

call overlay
  a = x[12]
  y = z[4]`, must(devices.Get("systolic"))))
	x := must(npu.FromFloat32s([]float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, 12))
	if got, want := must(sim.Run(p, npu.Feed{"x": x})).Outputs["y"].Float64s(), []float64{8, 5, 6, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
