package sim_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
)

// systolicWith sets fields of its array, given as name and value.
func systolicWith(fields ...string) *devices.Device {
	d := must(devices.Get("systolic"))
	for field := range slices.Chunk(fields, 2) {
		must(0, d.Set("units.array.matrix."+field[0], field[1]))
	}
	return d
}

func prunedProduct(s npu.Sparsity, dtype npu.DType, m, k, n int) *npu.Graph {
	g := npu.NewGraph("pruned")
	g.Output("y", npu.Dot(g.Input("x", dtype, m, k), npu.Prune(g.ShapeOnly("w", dtype, k, n), s, 0), nil, 0))
	return g
}

func TestAnArraySkipsTheZerosOfItsOwnPattern(t *testing.T) {
	const m, k, n = 512, 2048, 64
	for weights, share := range map[string]float64{"2:4": 0.5, "1:4": 0.5, "1:2": 0.5, "2:8": 0.5, "3:4": 1, "4:8": 1, "1:3": 1, "1:1": 1} {
		g := prunedProduct(must(npu.ParseSparsity(weights)), npu.I8, m, k, n)
		dense, sparse := must(sim.Time(must(compiler.Compile(g, systolicWith())))), must(sim.Time(must(compiler.Compile(g, systolicWith("sparsity", "2:4")))))
		if got := float64(sparse.TotalCycles) / float64(dense.TotalCycles); (got < 0.7) != (share < 1) || got > 1 || float64(sparse.MACs) != share*m*k*n {
			t.Errorf("%s takes %.2f of the cycles, and %d MACs", weights, got, sparse.MACs)
		}
	}
}

// The sizes are those of PyTorch's semi-structured tensors.
func TestCompressedWeightsTakeAndMoveFewerBytes(t *testing.T) {
	const k, n = 1024, 512
	for dtype, sixteenths := range map[npu.DType]int64{npu.I8: 10, npu.F16: 9} {
		g := prunedProduct(must(npu.NewSparsity(2, 4)), dtype, 1, k, n)
		plain, packed := must(compiler.Compile(g, systolicWith())), must(compiler.Compile(g, systolicWith("decompresses", "true")))
		before, after, whole := must(sim.Time(plain)), must(sim.Time(packed)), int64(dtype.Bytes(k*n))
		saved := whole - whole*sixteenths/16
		if before.Footprint.WeightBytes != whole || after.Footprint.WeightBytes != whole-saved || plain.Footprint()-packed.Footprint() != saved {
			t.Errorf("%v: the weights take %d bytes, and %d compressed", dtype, before.Footprint.WeightBytes, after.Footprint.WeightBytes)
		}
		if got := before.GlobalBytes - after.GlobalBytes; got < saved*95/100 || got > saved*105/100 || after.MACs != before.MACs {
			t.Errorf("%v: compression saves %d bytes of traffic, not %d", dtype, got, saved)
		}
	}
}

func TestSparseLayersRunAndAreKept(t *testing.T) {
	t.Parallel()
	g, feed := npu.NewGraph("layers"), npu.Feed{"x": ref.Randn(1, 2, 24, 6, 6)}
	x := npu.Conv(g.Input("x", npu.F32, 2, 24, 6, 6), g.Const("w1", ref.Randn(2, 8, 24, 3, 3)), nil, npu.Window{Pads: []int{1, 1, 1, 1}})
	g.Output("y", npu.MatMul(npu.Reshape(npu.ReLU(x), 2, -1), g.Const("w2", ref.Randn(3, 288, 10))))
	for i, scheme := range []quant.Scheme{quant.None, quant.W8A8, quant.W4A8, quant.W4A16, quant.MXFP8} {
		m := []int{4, 8, 3, 4, 4}[i]
		q, d := must(quant.Quantize(g, scheme, quant.Round(), quant.Sparse(m/2, m))), systolicWith("sparsity", fmt.Sprintf("%d:%d", m/2, m))
		p, path := must(compiler.Compile(q, d)), filepath.Join(t.TempDir(), "sparse.npu")
		if got := strings.Count(p.Graph.String(), "sparsity="); got != 2 {
			t.Errorf("%v has %d sparse products:\n%v", scheme, got, p.Graph)
		}
		must(0, p.Save(path))
		want := agree(t, p, feed)
		for form, again := range map[string]*program.Program{
			"artifact":   must(program.Load(path)),
			"graph text": must(compiler.CompileText(p.Graph.String(), d, compiler.Weights(p.Graph))),
			// It has no graph, so the run looks at the weights.
			"program text": must(compiler.CompileText(p.String(), d, compiler.Weights(p))),
		} {
			got := must(sim.Run(again, feed))
			if c := ref.Compare(got.Outputs["y"], want.Outputs["y"]); !c.Identical || got.Profile.TotalCycles != want.Profile.TotalCycles {
				t.Errorf("%v from its %s takes %d cycles, not %d:\n%v", scheme, form, got.Profile.TotalCycles, want.Profile.TotalCycles, c)
			}
		}
	}
}

func TestFalseClaimsOfSparsityGainNothing(t *testing.T) {
	g, d, feed := npu.NewGraph("across"), systolicWith("sparsity", "2:4"), npu.Feed{"x": ref.Randn(1, 4, 64)}
	pattern, x, w := must(npu.NewSparsity(2, 4)), g.Input("x", npu.F32, 4, 64), g.Const("w", ref.Randn(2, 64, 32))
	g.Output("y", npu.Product{B: npu.Factor{Sparsity: pattern}}.Dot(x, npu.Prune(w, pattern, 1)))
	if p := must(compiler.Compile(g, d)); strings.Contains(p.String(), "sparsity") {
		t.Errorf("weights that are pruned across the sum count as sparse:\n%v", p)
	}

	g = npu.NewGraph("along")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 4, 64), npu.Prune(g.Const("w", w.Data()), pattern, 0)))
	p := must(compiler.Compile(g, d))
	_, err := sim.Run(must(compiler.CompileText(strings.ReplaceAll(p.String(), "=2:4", "=1:4"), d, compiler.Weights(p))), feed)
	if err == nil || !strings.Contains(err.Error(), "claims the sparsity 1:4, but 2 of 4") {
		t.Errorf("a false claim gives %v", err)
	}
	if _, err = compiler.CompileText(p.String(), systolicWith(), compiler.Weights(p)); err == nil || !strings.Contains(err.Error(), "decompresses") {
		t.Errorf("compressed weights on a device that cannot expand them give %v", err)
	}
}
