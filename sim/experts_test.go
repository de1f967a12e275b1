package sim_test

import (
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/synth"
)

// expertLayer is a product with a bias, for two groups of three experts.
func expertLayer(blocks, rows, n, k int, ids ...float64) (*npu.Graph, npu.Feed) {
	g := npu.NewGraph("experts")
	picks := g.Input("ids", npu.I32, 2, blocks)
	y := npu.MatMul(g.Input("x", npu.F32, 2, blocks, rows, k), npu.Experts(g.Const("w", ref.Randn(1, 6, k, n)), picks))
	g.Output("y", npu.Add(y, npu.Experts(g.Const("bias", ref.Randn(2, 6, 1, n)), picks)))
	return g, npu.Feed{"x": ref.Randn(3, 2, blocks, rows, k), "ids": must(npu.FromValues(npu.I32, ids, 2, blocks))}
}

func TestExpertsOnRandomDevices(t *testing.T) {
	for seed := range *seeds / 20 {
		r := synth.Rand(seed)
		ids := make([]float64, 2+2*r.IntN(4))
		for i := range ids {
			ids[i] = float64(r.IntN(6) - 3)
		}
		g, feed := expertLayer(len(ids)/2, 1+r.IntN(1<<r.IntN(6)), 1+r.IntN(100), 4+4*r.IntN(70), ids...)
		scheme, opts := []quant.Scheme{quant.None, quant.W8A8, quant.W4A8, quant.W4A16, quant.MXFP8}[seed%5], []quant.Option{quant.Round()}
		if seed%3 == 2 {
			opts = append(opts, quant.Sparse(2, 4))
		}
		q := must(quant.Quantize(g, scheme, opts...))
		if p, err := compiler.Compile(q, synth.Device(r)); err == nil {
			agree(t, p, feed)
		} else if !strings.Contains(err.Error(), "multiplies only") {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func TestExpertsStreamAsDenseWeightsDo(t *testing.T) {
	const blocks, k, n = 4, 4096, 4096
	build := func(weights func(g *npu.Graph) *npu.Value) *npu.Graph {
		g := npu.NewGraph("layer")
		g.Output("y", npu.MatMul(g.Input("x", npu.F16, 1, blocks, 1, k), weights(g)))
		return g
	}
	picked := build(func(g *npu.Graph) *npu.Value {
		return npu.Experts(g.ShapeOnly("w", npu.F16, 64, k, n), g.Input("ids", npu.I32, 1, blocks))
	})
	// It is as large as the stack, so no cache holds it either.
	dense := build(func(g *npu.Graph) *npu.Value {
		g.Output("rest", g.ShapeOnly("rest", npu.F16, 60, k, n))
		return g.ShapeOnly("w", npu.F16, 1, blocks, k, n)
	})
	for scheme, board := range map[quant.Scheme]string{quant.None: "tpu-v6e", quant.W4A16: "ascend-a2", quant.W4A8: "pccx-v002", quant.W8A8: "xczu7ev"} {
		on := func(g *npu.Graph) *sim.Profile {
			return profile(t, must(quant.Quantize(g, scheme, quant.Round())), must(devices.Get(board)))
		}
		got, want := on(picked), on(dense)
		if got.MACs != want.MACs || got.TotalCycles > want.TotalCycles*21/20 || got.DRAMBytes < want.DRAMBytes*19/20 ||
			got.BoundCycles > got.TotalCycles || got.BoundCycles < want.BoundCycles*19/20 {
			t.Errorf("%s: experts take %d cycles, at least %d, and %d bytes; dense weights %d, %d and %d",
				board, got.TotalCycles, got.BoundCycles, got.DRAMBytes, want.TotalCycles, want.BoundCycles, want.DRAMBytes)
		}
	}
}

func TestPickedParametersInTextAndArtifacts(t *testing.T) {
	g, feed := expertLayer(2, 3, 40, 24, 2, 0, 1, 1)
	device, path := must(devices.Get("systolic")), filepath.Join(t.TempDir(), "experts.npu")
	p := must(compiler.Compile(g, device))
	want, text := agree(t, p, feed).Outputs["y"], p.String()
	if err := p.Save(path); err != nil {
		t.Fatal(err)
	}
	for _, again := range []*program.Program{
		must(program.Load(path)), must(compiler.CompileText(text, device, compiler.Weights(p))), must(compiler.CompileText(p.Tiles.String(), device, compiler.Weights(p))),
	} {
		if !ref.Compare(must(sim.Run(again, feed)).Outputs["y"], want).Identical {
			t.Errorf("another result from\n%v", again)
		}
	}
	for _, c := range [][3]string{
		{"picked by ids", "picked by a", "must be a parameter of integers"},
		{"y: f32", "y: f32 picked by ids", "may only be read"},
		{"ids[2:2, 2:1]", "ids[4:1]", "must be [groups, blocks]"},
		{"ids[2:2, 2:1]", "ids[2:2, 1]", "out of bounds"},
		{"b[h+:|h|,", "b[:2,", "picks of b at once"},
	} {
		_, err := compiler.CompileText(strings.ReplaceAll(p.Tiles.String(), c[0], c[1]), device, compiler.Weights(p))
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q for %q: %v", c[1], c[0], err)
		}
	}
	feed["ids"] = must(npu.FromValues(npu.I32, []float64{0, 3, 0, 0}, 2, 2))
	if _, err := sim.Run(p, feed); err == nil || !strings.Contains(err.Error(), "index 3 is out of range") {
		t.Errorf("an expert of the next group gave %v", err)
	}
}
