package tl_test

import (
	"fmt"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/test/kernels"
)

// scaledProduct takes the operands of a graph's Dot, in its order.
func scaledProduct(group int) func(...*npu.Value) *npu.Value {
	return func(in ...*npu.Value) *npu.Value {
		return tl.Define("scaled", func(k *tl.Kernel) {
			a, b, bScales := k.Input("a"), k.Input("b"), k.Input("b_scales")
			y, i, j := k.Output("y", npu.F32, a.Dim(0), b.Dim(1)), k.Program(a.Dim(0), 16), k.Program(b.Dim(1), 32)
			left := func(tl.Range) *tl.Tile { return nil }
			if len(in) == 4 {
				aScales := k.Input("a_scales")
				left = func(p tl.Range) *tl.Tile { return aScales.Load(i, p.Div(group)) }
			}
			acc := k.Zeros(npu.F32, i, j)
			for p := range k.Loop(a.Dim(1), 2*group) {
				acc = acc.Add(tl.DotScaled(a.Load(i, p), left(p), b.Load(p, j), bScales.Load(p.Div(group), j), group))
			}
			y.Store(acc, i, j)
		}).Apply(in...)
	}
}

func TestScaledProductsGiveTheGraphsBits(t *testing.T) {
	const m, n, group = 19, 40, 32
	all := []string{"ascend-a2", "ascend-950", "systolic"}
	for _, c := range []struct {
		a, b   npu.DType
		boards []string
	}{
		{npu.I8, npu.I8, all}, {npu.I8, npu.I4, all[2:]}, {npu.F16, npu.I4, nil}, {npu.F16, npu.E2M1, nil},
		{npu.E4M3, npu.E5M2, all[1:2]}, {npu.E2M1, npu.E2M1, all[1:2]},
	} {
		for _, depth := range []int{20, 128, 150, 170} {
			t.Run(fmt.Sprint(c.a, c.b, depth), func(t *testing.T) {
				groups, g, feed := (depth+group-1)/group, npu.NewGraph("scaled"), npu.Feed{}
				var in []*npu.Value
				add := func(dtype npu.DType, values *npu.Tensor) {
					name := fmt.Sprint("x", len(in))
					in, feed[name] = append(in, g.Input(name, dtype, values.Shape()...)), must(values.Cast(dtype))
				}
				add(c.a, ref.Mul(ref.Randn(1, m, depth), 2))
				add(c.b, ref.Mul(ref.Randn(2, depth, n), 2))
				if !c.b.IsFloat() {
					add(npu.F32, ref.Rand(3, groups, n))
				} else if add(npu.E8M0, ref.Add(ref.Rand(3, groups, n), 0.1)); c.a.IsMinifloat() {
					add(npu.E8M0, ref.Add(ref.Rand(4, m, groups), 0.1))
				}
				g.Output("y", scaledProduct(group)(in...))
				for _, board := range c.boards {
					simulate(t, g, must(devices.Get(board)), feed)
				}
				g.Output("want", npu.Product{Group: group}.Dot(in...))
				out := run(t, g, feed)
				sameBits(t, out["y"], out["want"])
			})
		}
	}
}

// productByHand is scaledProduct on pccx's array, for one tile.
func productByHand(in ...*npu.Value) *npu.Value {
	return tl.Manual("by_hand", func(k *tl.Kernel) {
		stage := func(name, memory, unit string) *tl.Tile {
			x, full := k.Input(name), k.Token(name+"_full", unit, "gemm", 0)
			buffer := k.Buffer(name+"_tile", memory, 1, x.DType(), x.Dim(0), x.Dim(1))
			buffer.Store(x.Load()).On(unit)
			full.Set()
			full.Wait()
			return buffer.Load()
		}
		a, b, scales := stage("a", "l2", "acp_read"), stage("b", "gemm_fifo", "hp01"), stage("scales", "gemm_fifo", "hp01")
		acc, done := k.Buffer("acc", "l2", 1, npu.F32, 4, 32), k.Token("done", "gemm", "acp_write", 0)
		acc.Store(tl.DotScaled(a, nil, b, scales, 32)).On("gemm")
		done.Set()
		done.Wait()
		k.Output("y", npu.F32, 4, 32).Store(acc.Load()).On("acp_write")
	}).Apply(in...)
}

func TestAnArrayThatQuantizesRefusesAKernelsFloats(t *testing.T) {
	d := must(devices.Get("pccx-v002"))
	product := func(apply func(...*npu.Value) *npu.Value, a npu.DType) (*npu.Graph, npu.Feed) {
		g := npu.NewGraph("g")
		g.Output("y", apply(g.Input("a", a, 4, 64), g.Input("b", npu.I4, 64, 32), g.Input("scales", npu.F32, 2, 32)))
		return g, npu.Feed{"a": must(ref.Mul(ref.Randn(1, 4, 64), 20).Cast(a)), "b": must(ref.Randn(2, 64, 32).Cast(npu.I4)), "scales": ref.Rand(3, 2, 32)}
	}
	for _, apply := range []func(...*npu.Value) *npu.Value{scaledProduct(32), productByHand} {
		g, _ := product(apply, npu.BF16)
		_, err := compiler.Compile(g, d)
		wantError(t, err, "would round the bf16 of this product to 8 bits", "scaled_test.go")
		g, feed := product(apply, npu.I8)
		simulate(t, g, d, feed)
	}
}

func TestMicroscalingInAKernel(t *testing.T) {
	g, feed := graphOf(func(in ...*npu.Value) *npu.Value {
		elements, scales := npu.Microscale(in[0], npu.E4M3, npu.MXBlock)
		out := tl.Define("microscale", func(k *tl.Kernel) {
			x := k.Input("x")
			y, scales := k.Output("y", npu.E4M3, 5, 70), k.Output("scales", npu.E8M0, 5, 3)
			for j := range k.Loop(70, npu.MXBlock) {
				v := x.Load(tl.All, j)
				scale := v.AbsMax().Div(256).Apply("FloorPow2")
				y.Store(v.Div(scale).Saturate(npu.E4M3), tl.All, j)
				scales.Store(scale, tl.All, j.Div(npu.MXBlock))
			}
		}).ApplyAll(in[0])
		for name, v := range map[string]*npu.Value{"elements": elements, "scales": scales, "own": out[1]} {
			in[0].Graph().Output(name, v)
		}
		return out[0]
	}, npu.F32, []int{5, 70})
	out := simulate(t, g, must(devices.Get("ascend-950")), feed)
	sameBits(t, out["y"], out["elements"])
	sameBits(t, out["own"], out["scales"])
}

// normedLinear returns the W4A8 graph of an RMSNorm and a product, and the same with one kernel on that graph's weights.
func normedLinear(m, depth, n int) (plain *npu.Graph, fused func(op *tl.Op, d *devices.Device) *npu.Graph) {
	g := npu.NewGraph("plain")
	normed := npu.RMSNorm(g.Input("x", npu.F32, m, depth), g.Const("gain", ref.Randn(1, depth)), 1e-5)
	g.Output("y", npu.MatMul(normed, g.Const("w", ref.Randn(2, depth, n))))
	plain = must(quant.Quantize(g, quant.W4A8))
	return plain, func(op *tl.Op, d *devices.Device) *npu.Graph {
		var norm []*npu.Value
		return must(plain.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
			switch old.Op().Name {
			case "RMSNorm":
				norm = slices.Clone(in)
			case "QMatMul":
				w := in[2]
				if d.Name != "systolic" { // as the compiler does, since a cube takes no I4
					w = npu.Cast(w, npu.I8)
				}
				return op.Apply(norm[0], norm[1], w, in[3])
			}
			return nil
		}))
	}
}
func fusedLinear(how kernels.Staging, blocks [5]int) *tl.Op {
	op := tl.Define("normed_linear", kernels.NormedLinear(128, how))
	for i, name := range []string{"BM", "BP", "BN", "BK", "BC"} {
		op = op.With(name, blocks[i])
	}
	return op
}

func TestNormedLinearMatchesTheQuantizedGraph(t *testing.T) {
	for _, shape := range [][3]int{{1, 256, 64}, {21, 600, 190}} {
		plain, fused := normedLinear(shape[0], shape[1], shape[2])
		feed := npu.Feed{"x": ref.Randn(3, shape[0], shape[1])}
		want := run(t, plain, feed)["y"]
		eachDevice(t, func(t *testing.T, d *devices.Device) {
			memory := map[bool]string{true: "dram", false: "l1"}[d.Name == "systolic"]
			for _, how := range []kernels.Staging{{Keep: true}, {Rows: memory, Weights: memory, Reciprocal: true}} {
				got := simulate(t, fused(fusedLinear(how, [5]int{8, 96, 48, 256, 192}), d), d, feed)["y"]
				if c := ref.Compare(got, want); !(c.SQNR >= leastSQNR[npu.F32]) {
					t.Errorf("%v with %+v:\n%v", shape, how, c)
				}
			}
		})
	}
}

func TestNormedLinearIsNoSlowerThanTheCompilers(t *testing.T) {
	type staging = kernels.Staging
	for tokens, ops := range map[int]map[string]*tl.Op{
		1: {
			"ascend-a2":  fusedLinear(staging{Keep: true}, [5]int{1, 48, 48, 256, 1024}),
			"ascend-950": fusedLinear(staging{Keep: true}, [5]int{1, 32, 32, 512, 1024}),
			"systolic":   fusedLinear(staging{Keep: true, Reciprocal: true}, [5]int{1, 1024, 32, 128, 512}),
		},
		128: {
			"ascend-a2":  fusedLinear(staging{Keep: true}, [5]int{22, 256, 32, 512, 352}),
			"ascend-950": fusedLinear(staging{Weights: "l1", Keep: true, Reciprocal: true}, [5]int{16, 256, 64, 256, 1024}),
			"systolic":   fusedLinear(staging{Rows: "dram", Reciprocal: true}, [5]int{128, 1024, 32, 128, 64}),
		},
		512: {
			"ascend-a2":  fusedLinear(staging{Weights: "l1", Keep: true}, [5]int{44, 512, 32, 512, 256}),
			"ascend-950": fusedLinear(staging{Weights: "l1", Keep: true, Reciprocal: true}, [5]int{32, 512, 64, 256, 512}),
			"systolic":   fusedLinear(staging{Rows: "dram", Reciprocal: true}, [5]int{256, 1024, 32, 128, 64}),
		},
		2048: {
			"ascend-a2":  fusedLinear(staging{Rows: "l1"}, [5]int{86, 1024, 96, 256, 128}),
			"ascend-950": fusedLinear(staging{Rows: "l1", Weights: "l1", Keep: true, Reciprocal: true}, [5]int{64, 1024, 64, 256, 256}),
			"systolic":   fusedLinear(staging{Rows: "dram", Reciprocal: true}, [5]int{256, 1024, 64, 128, 64}),
		},
	} {
		plain, fused := normedLinear(tokens, 1024, 1024)
		eachDevice(t, func(t *testing.T, d *devices.Device) {
			cycles := func(g *npu.Graph) int64 { return must(sim.Time(must(compiler.Compile(g, d)))).TotalCycles }
			ours, theirs := cycles(fused(ops[d.Name], d)), cycles(plain)
			if t.Logf("%d tokens: %d cycles, and the compiler's %d", tokens, ours, theirs); ours > theirs {
				t.Error("the kernel is slower")
			}
		})
	}
}
