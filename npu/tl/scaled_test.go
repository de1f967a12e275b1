package tl_test

import (
	"fmt"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/npu/tl"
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
