package sim_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/synth"
	"npulab/test/testenv"
)

var elementTypes = []npu.DType{npu.E4M3, npu.E5M2, npu.E2M1}

// codesOf returns the bits of each element of a minifloat.
func codesOf(t *npu.Tensor) []byte {
	if t.DType().Bits() == 8 {
		return t.Bytes()
	}
	codes := make([]byte, t.Len())
	for i := range codes {
		codes[i] = t.Bytes()[i/2] >> (i % 2 * 4) & 0xf
	}
	return codes
}

// awkwardFloats has every BF16 value, every code of each type, the neighbours in float32 of all ties, and MX blocks of every size.
func awkwardFloats() npu.Feed {
	r, halves, near := synth.Rand(1), make([]uint16, 1<<16), []uint32{}
	for i := range halves {
		if halves[i] = uint16(i); i%8 == 0 {
			near = append(near, uint32(i)<<16-1, uint32(i)<<16+1, r.Uint32())
		}
	}
	blocks := make([]float32, 600*npu.MXBlock)
	for i := range blocks[npu.MXBlock:] { // the last block is all zeros
		size := math.Ldexp(1, i/npu.MXBlock%270-145)
		if blocks[i] = float32(r.NormFloat64() * size); i/npu.MXBlock%2 == 0 {
			blocks[i] = float32(float64(r.IntN(129)-64) / 16 * size) // many are ties
		}
	}
	feed := npu.Feed{
		"bf16": must(npu.FromBytes(npu.BF16, must(binary.Append(nil, binary.LittleEndian, halves)), len(halves))), "f32": must(npu.FromBytes(npu.F32, must(binary.Append(nil, binary.LittleEndian, near)), len(near))),
		"blocks": must(npu.FromFloat32s(blocks, 600, npu.MXBlock)),
		"e2m1":   must(npu.FromBytes(npu.E2M1, []byte{0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe}, 16)),
	}
	codes := make([]byte, 256)
	for i := range codes {
		codes[i] = byte(i)
	}
	for _, dtype := range []npu.DType{npu.E4M3, npu.E5M2, npu.E8M0} {
		feed[dtype.String()] = must(npu.FromBytes(dtype, codes, 256))
	}
	return feed
}

func TestMinifloatsAgreeWithMLDTypesAndGFloat(t *testing.T) {
	t.Parallel()
	python, dir, feed := testenv.Python(t, "ml_dtypes", "gfloat"), t.TempDir(), awkwardFloats()
	must(0, models.WriteArrays(filepath.Join(dir, "in.npz"), feed))
	if out, err := exec.Command(python, "testdata/minifloats.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	g, in := npu.NewGraph("casts"), map[string]*npu.Value{}
	for name, x := range feed {
		in[name] = g.Input(name, x.DType(), x.Shape()...)
	}
	for _, to := range append(elementTypes, npu.E8M0) {
		g.Output(fmt.Sprint("bf16 ", to), npu.Cast(in["bf16"], to))
		g.Output(fmt.Sprint("f32 ", to), npu.Cast(in["f32"], to))
		g.Output(fmt.Sprint("values ", to), npu.Cast(in[to.String()], npu.F32))
	}
	for _, to := range elementTypes {
		elements, scales := npu.Microscale(in["blocks"], to, npu.MXBlock)
		g.Output(fmt.Sprint("scales ", to), npu.Cast(scales, npu.F64))
		g.Output(fmt.Sprint("blocks ", to), npu.Mul(npu.Cast(elements, npu.F64), npu.Cast(scales, npu.F64)))
	}
	backEnds := map[string]npu.Feed{
		"cpu_ref": must(ref.Run(g, feed)), "npu_sim": must(sim.Run(must(compiler.Compile(g, must(devices.Get("ascend-950")))), feed)).Outputs,
	}
	for name, want := range must(models.ReadArrays(filepath.Join(dir, "out.npz"))) {
		for backEnd, outputs := range backEnds {
			got, wants := outputs[name], want.Float64s()
			if got.DType().IsMinifloat() {
				got = must(npu.FromBytes(npu.U8, codesOf(got), got.Len()))
			}
			for i, v := range got.Float64s() {
				if v != wants[i] && !(math.IsNaN(v) && math.IsNaN(wants[i])) {
					t.Errorf("%s, %s: element %d is %v, want %v", backEnd, name, i, v, wants[i])
					break
				}
			}
		}
	}
}

// dequantized is the definition of an MX operand, whose blocks lie along its last axis.
func dequantized(elements, scales *npu.Value, block int) *npu.Value {
	shape := elements.Shape()
	places := make([]int, shape[len(shape)-1])
	for i := range places {
		places[i] = i / block
	}
	return npu.Mul(npu.Cast(elements, npu.F32), npu.Gather(npu.Cast(scales, npu.F32), elements.Graph().Const("", ref.Array(places)), -1))
}

func TestProductsOfMinifloatsOnEachKindOfDevice(t *testing.T) {
	t.Parallel()
	for seed, size := range [][3]int{{1, 1, 1}, {70, 1300, 37}, {3, 64, 130}, {5, 33, 9}, {17, 96, 16}, {2, 200, 3}} {
		m, k, n, dtype, block := size[0], size[1], size[2], elementTypes[seed%3], []int{32, 32, 32, 32, 16, 32}[seed]
		g, feed := npu.NewGraph("products"), npu.Feed{"x": ref.Mul(ref.Randn(seed, 2, m, k), ref.Exp(ref.Randn(1, k)))}
		input := g.Input("x", npu.F32, 2, m, k)
		x, xScales := npu.Microscale(input, dtype, block)
		w, wScales := npu.Microscale(g.Const("w", ref.Randn(seed+9, 1, n, k)), dtype, block)
		turned := func(v *npu.Value) *npu.Value { return npu.Transpose(v, 0, 2, 1) }
		weights := turned(dequantized(w, wScales, block))
		for name, pair := range map[string][2]*npu.Value{
			"mx":      {npu.QMatMul(x, xScales, turned(w), turned(wScales), block), npu.MatMul(dequantized(x, xScales, block), weights)},
			"weights": {npu.QMatMul(input, nil, turned(w), turned(wScales), block), npu.MatMul(input, weights)},
			"plain":   {npu.Dot(x, turned(w), nil, 0), npu.MatMul(npu.Cast(x, npu.F32), npu.Cast(turned(w), npu.F32))},
		} {
			g.Output(name, pair[0])
			g.Output(name+" in floats", pair[1])
		}
		exact := must(ref.Run(g, feed))
		for _, name := range []string{"mx", "weights", "plain"} {
			if c := ref.Compare(exact[name], exact[name+" in floats"]); c.MaxAbs != 0 {
				t.Errorf("%s %v in %v is not the product of the numbers that it stands for:\n%v", name, size, dtype, c)
			}
		}
		for _, name := range []string{"ascend-950", "ascend-a2", "systolic"} {
			p := must(compiler.Compile(g, must(devices.Get(name))))
			for output, got := range agree(t, p, feed).Outputs {
				if c := ref.Compare(got, exact[output]); c.SQNR < 120 && (c.SQNR < 50 || !strings.HasPrefix(output, "weights") && !strings.HasSuffix(output, "floats")) {
					t.Errorf("%s %v in %v on %s:\n%v", output, size, dtype, name, c)
				}
			}
			scaled := slices.ContainsFunc(p.Graph.Nodes(), func(v *npu.Value) bool { return v.Product().A.Scale == npu.E8M0 })
			if scaled != (name == "ascend-950" && block == 32) {
				t.Errorf("%s applies scales for blocks of %d: %v", name, block, scaled)
			}
		}
	}
}

func TestTheAscend950MultipliesMXAtItsRates(t *testing.T) {
	const size = 4096
	for dtype, macs := range map[npu.DType]int{npu.E4M3: 16 * 32 * 16, npu.E2M1: 16 * 64 * 16} {
		g := npu.NewGraph("mx")
		y := npu.Product{Group: 32}.Dot(
			g.Input("x", dtype, size, size), g.ShapeOnly("w", dtype, size, size), g.ShapeOnly("ws", npu.E8M0, size/32, size), g.Input("xs", npu.E8M0, size, size/32))
		g.Output("y", npu.Cast(y, npu.BF16))
		profile := must(sim.Time(must(compiler.Compile(g, must(devices.Get("ascend-950"))))))
		if ideal := size * size * size / macs / 32; int(profile.TotalCycles) < ideal || int(profile.TotalCycles) > 3*ideal/2 {
			t.Errorf("%v takes %d cycles, and the cubes need %d", dtype, profile.TotalCycles, ideal)
		}
	}
}

func TestMXProgramsSurviveEachKindOfFile(t *testing.T) {
	d, dir, feed := must(devices.Get("ascend-950")), t.TempDir(), npu.Feed{"x": ref.Randn(1, 5, 70)}
	for _, dtype := range elementTypes {
		g := npu.NewGraph("mx")
		x, xScales := npu.Microscale(g.Input("x", npu.F32, 5, 70), dtype, npu.MXBlock)
		w, wScales := g.Const("w", ref.AsType(ref.Randn(2, 70, 9), dtype)), g.Const("ws", ref.AsType(ref.Exp(ref.Randn(3, 3, 9)), npu.E8M0))
		g.Output("y", npu.Mul(npu.QMatMul(x, xScales, w, wScales, npu.MXBlock), npu.Cast(g.Scalar(dtype, 1.5), npu.F32)))
		p, path := must(compiler.Compile(g, d)), filepath.Join(dir, "mx.npu")
		must(0, p.Save(path))
		want := agree(t, p, feed)
		for form, again := range map[string]*program.Program{
			"artifact":     must(program.Load(path)),
			"graph text":   must(compiler.CompileText(g.String(), d, compiler.Weights(g))),
			"program text": must(compiler.CompileText(p.String(), d, compiler.Weights(p))),
		} {
			got := must(sim.Run(again, feed))
			if c := ref.Compare(got.Outputs["y"], want.Outputs["y"]); !c.Identical || got.Profile.TotalCycles != want.Profile.TotalCycles {
				t.Errorf("%v from its %s takes %d cycles, not %d:\n%v", dtype, form, got.Profile.TotalCycles, want.Profile.TotalCycles, c)
			}
		}
	}
}

func TestFixedFP8ScalesHaveRoomAndAreWatched(t *testing.T) {
	g, data := npu.NewGraph("layer"), ref.Randn(1, 16, 64)
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 16, 64), g.Const("w", ref.Randn(2, 64, 8))))
	q := must(quant.Quantize(g, quant.FP8, quant.Calibrate(npu.Feed{"x": data})))
	if strings.Contains(q.String(), "Reduce") {
		t.Errorf("with data, the scale is still found at run time:\n%v", q)
	}
	q = must(quant.Quantize(g, quant.FP8, quant.Calibrate(npu.Feed{"x": data}), quant.MinMax(), quant.Round())) // a corrected bias would not scale
	p := must(compiler.Compile(q, must(devices.Get("ascend-950"))))
	for _, factor := range []float64{0.01, 1, 1.9, 20} {
		feed := npu.Feed{"x": ref.Mul(data, factor)}
		got, refErr := ref.Run(q, feed)
		_, simErr := sim.Run(p, feed)
		for _, err := range []error{refErr, simErr} {
			if saturates := err != nil && strings.Contains(err.Error(), "values saturate"); saturates != (factor > 2) {
				t.Errorf("%v times the calibrated input gives %v", factor, err)
			}
		}
		if refErr == nil && ref.Compare(got["y"], must(ref.Run(g, feed))["y"]).SQNR < 24 {
			t.Errorf("%v times the calibrated input loses digits", factor)
		}
	}
}
