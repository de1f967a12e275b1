package tl_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/test/kernels"
)

func eachDevice(t *testing.T, test func(t *testing.T, d *devices.Device)) {
	for _, name := range []string{"ascend-a2", "ascend-950", "systolic"} {
		t.Run(name, func(t *testing.T) { test(t, must(devices.Get(name))) })
	}
}

func compile(t *testing.T, g *npu.Graph, d *devices.Device) *program.Program {
	t.Helper()
	p, err := compiler.Compile(g, d, compiler.VerifyEach())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// simulate requires the simulator to give the interpreter's bits.
func simulate(t *testing.T, g *npu.Graph, d *devices.Device, feed npu.Feed) npu.Feed {
	t.Helper()
	p := compile(t, g, d)
	r, err := sim.Run(p, feed)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range run(t, p.Graph, feed) {
		sameBits(t, r.Outputs[name], want)
	}
	return r.Outputs
}

func TestExamplesOnDevices(t *testing.T) {
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		eachExample(t, func(t *testing.T, g *npu.Graph, feed npu.Feed, check func(*npu.Tensor)) {
			check(simulate(t, g, d, feed)["y"])
		})
	})
}

func TestFeaturesOnDevices(t *testing.T) {
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		eachFeature(t, func(t *testing.T, g *npu.Graph, feed npu.Feed) *npu.Tensor { return simulate(t, g, d, feed)["y"] })
	})
}

// A kernel's operands may be views that other operators made, and its outputs feed others.
func TestAKernelAmongOtherOperators(t *testing.T) {
	op := tl.Define("split", func(k *tl.Kernel) {
		x, w := k.Input("x").Axes(2), k.Input("w")
		sums, unused, shifted := k.Output("sums", npu.F32, x.Dim(0), 1), k.OutputLike("unused", x), k.OutputLike("shifted", x)
		i := k.Program(x.Dim(0), 4)
		sums.Store(x.Load(i, tl.All).Mul(w.Load()).Sum(), i, 0)
		unused.Store(0, i, tl.All)
		shifted.Store(x.LoadOr(0, i.Shift(1), tl.All), i, tl.All)
	})
	build := func(in ...*npu.Value) *npu.Value {
		g := in[0].Graph()
		out := op.ApplyAll(npu.Transpose(npu.ReLU(in[0]), 1, 0, 2), g.Const("w", ref.Randn(9, 6)))
		return npu.Add(npu.Reshape(out[2], 15, 6), out[0])
	}
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		g, feed := graphOf(build, npu.F32, []int{3, 5, 6})
		simulate(t, g, d, feed)
		if calls := strings.Count(compile(t, g, d).String(), "call split"); calls != 1 {
			t.Errorf("the kernel is called %d times for its two outputs, not once", calls)
		}
	})
}

func TestAnArtifactCarriesItsKernel(t *testing.T) {
	g, feed := graphOf(tl.Define("softmax", kernels.Softmax).Apply, npu.F32, []int{9, 300})
	path := filepath.Join(t.TempDir(), "softmax.npu")
	if err := compile(t, g, must(devices.Get("systolic"))).Save(path); err != nil {
		t.Fatal(err)
	}
	p := must(program.Load(path))
	sameBits(t, must(sim.Run(p, feed)).Outputs["y"], run(t, g, feed)["y"])
	sameBits(t, run(t, p.Graph, feed)["y"], run(t, g, feed)["y"])
}

func TestPins(t *testing.T) {
	pinned := func(memory, unit string) (*program.Program, error) {
		g, _ := graphOf(tl.Define("pinned", rowKernel(func(_ *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
			y.Store(x.Load(i, tl.All).Named("rows").In(memory).Slots(3).Exp().On(unit), i, tl.All)
		})).Apply, npu.F32, []int{64, cols})
		return compiler.Compile(g, must(devices.Get("systolic")))
	}
	p := must(pinned("ofmap", "vector"))
	if !slices.ContainsFunc(p.Routines[0].Buffers, func(b program.Buffer) bool { return b.Name == "rows" && b.Memory == "ofmap" && b.Slots == 3 }) {
		t.Errorf("no buffer follows the pins:\n%v", p)
	}
	_, err := pinned("ofmpa", "vector")
	wantError(t, err, `"ofmpa"`, `did you mean "ofmap"`, line(-9))
	_, err = pinned("ofmap", "vectro")
	wantError(t, err, `"vectro"`, `did you mean "vector"`, line(-11))
	_, err = pinned("ofmap", "array")
	wantError(t, err, "array", line(-13))
}

func TestTuneFindsTheFastest(t *testing.T) {
	d, op := must(devices.Get("systolic")), tl.Define("matmul_gelu", kernels.MatMulGELU)
	shapes := [][]int{{512, 256}, {256, 512}, {512}}
	g, _ := graphOf(op.Apply, npu.F32, shapes...)
	tuning := must(tl.Tune(op, d, g.Inputs(), tl.Try("BM", 16, 128, 512), tl.Try("BN", 16, 64)))
	cycles := func(op *tl.Op) int64 {
		g, _ := graphOf(op.Apply, npu.F32, shapes...)
		return must(sim.Time(compile(t, g, d))).TotalCycles
	}
	best, refused := cycles(tuning.Best), 0
	for _, c := range tuning.Candidates {
		if c.Err != nil {
			refused++
		} else if alone := cycles(op.With("BM", c.Sizes[0]).With("BN", c.Sizes[1])); c.Cycles != alone || alone < best {
			t.Errorf("%v takes %d cycles in the table and %d alone, and the best %d", c.Sizes, c.Cycles, alone, best)
		}
	}
	if len(tuning.Candidates) != 6 || refused != 2 {
		t.Errorf("want six candidates, of which those of 512 rows do not fit:\n%v", tuning)
	}
	_, err := tl.Tune(op, d, g.Inputs(), tl.Try("BQ", 16))
	wantError(t, err, `no k.Block named "BQ"`)
}
