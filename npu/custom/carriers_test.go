package custom_test

import (
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/custom"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/npu/tile"
	"npulab/sim"
	"npulab/test/testenv"
)

func npu3720() *devices.Device { return must(devices.Get("npu3720")) }

const numPyGELU = `
import sys, numpy as np
x = np.linspace(-4, 4, 2048, dtype=np.float32).reshape(1, 2048)
u = x.astype(np.float64)
np.savez(sys.argv[1], x=x, y=0.5 * u * (1 + np.tanh(np.sqrt(2 / np.pi) * (u + 0.044715 * u**3))))`

func TestTheFP32GELUExperiment(t *testing.T) {
	needC(t)
	path := filepath.Join(t.TempDir(), "gelu.npz")
	if out, err := exec.Command(testenv.Python(t, "numpy"), "-c", numPyGELU, path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	numpy, stock := must(models.ReadArrays(path)), npu.NewGraph("stock")
	stock.Output("y", stock.Apply("GeluTanh", nil, stock.Input("x", npu.F32, 1, 2048)))
	for _, c := range []struct {
		g           *npu.Graph
		kernels     []string
		least, most float64
	}{
		{stock, []string{"Convert", "GeluTanh", "Convert"}, 1e-3, 3e-3},
		{unaryGraph("gelu_tanh", 1, 2048), []string{"gelu_tanh"}, 0, 1e-6},
		{unaryGraph(goKernel("geluTanh").Name, 1, 2048), []string{"geluTanh"}, 0, 1e-6},
	} {
		r := simulate(t, c.g, npu3720(), npu.Feed{"x": numpy["x"]})
		var kernels []string
		for _, op := range r.Profile.Ops[1:] { // after the launch
			if kernels = append(kernels, op.Type); !slices.Equal(op.Units, []string{"shave"}) {
				t.Errorf("%s runs on %v", op.Type, op.Units)
			}
		}
		worst, calls := ref.Compare(r.Outputs["y"], numpy["y"]).MaxAbs, len(must(compiler.Compile(c.g, npu3720())).Calls)
		t.Logf("%v: error %.3g, %d cycles", kernels, worst, r.Profile.TotalCycles)
		if !slices.Equal(kernels, c.kernels) || calls != len(kernels) || !(worst >= c.least && worst < c.most) {
			t.Errorf("got %v in %d calls with an error of %g, want %v and from %g to %g", kernels, calls, worst, c.kernels, c.least, c.most)
		}
	}
}

// withoutArithmetic returns a program's only routine, with all but its Maps' steps.
func withoutArithmetic(p *program.Program) (*program.Routine, []tile.Call) {
	for op := range p.Routines[0].Ops() {
		op.Steps = nil
	}
	p.Calls[0].Sources = nil
	return p.Routines[0], p.Calls
}

func TestAKernelHasItsCarriersChunksAndWaits(t *testing.T) {
	// So dear that its own best chunks are not its carrier's.
	kernel := func(signature string, fn any) func(...*npu.Value) *npu.Value {
		return must(custom.Register("dear", fn, custom.Signature(signature), custom.Cost(5000))).Apply
	}
	unary, binary := func(x float32) float32 { return x }, func(x, y float32) float32 { return x + y }
	abs := func(in ...*npu.Value) *npu.Value { return npu.Abs(in[0]) }
	keepsPrecision, unbound, differed := npu3720(), npu3720(), false
	keepsPrecision.StockType = 0
	unbound.Groups["tile"].Groups["act"].Units["shave"].Vector.Prebuilt = false
	for _, c := range []struct {
		name            string
		dtype           npu.DType
		kernel, carrier func(...*npu.Value) *npu.Value
	}{
		{"Abs(f16 -> f16)", npu.F16, kernel("f16 -> f16", unary), abs},
		{"Abs(f32 -> f32)", npu.F32, kernel("f32 -> f32", unary), abs},
		{"Convert(f32 -> f16)", npu.F32, kernel("f32 -> f16", unary), func(in ...*npu.Value) *npu.Value { return npu.Cast(in[0], npu.F16) }},
		{"Maximum(f16, f16 -> f16)", npu.F16, kernel("f16, f16 -> f16", binary), func(in ...*npu.Value) *npu.Value { return npu.Max(in[0], in[1]) }},
	} {
		for _, shape := range [][]int{{4, 8}, {1, 2048}, {3, 701, 1031}} {
			graph := func(apply func(...*npu.Value) *npu.Value) *npu.Graph {
				g := npu.NewGraph("g")
				in := []*npu.Value{g.Input("a", c.dtype, shape...)}
				if c.name[0] == 'M' {
					in = append(in, g.Input("b", c.dtype, shape...))
				}
				g.Output("y", apply(in...))
				return g
			}
			if got := must(custom.Carriers(graph(c.kernel))).Nodes[0].Carrier; got != c.name {
				t.Errorf("the carrier is %q, want %s", got, c.name)
			}
			got, gotCalls := withoutArithmetic(must(compiler.Compile(graph(c.kernel), npu3720())))
			want, wantCalls := withoutArithmetic(must(compiler.Compile(graph(c.carrier), keepsPrecision)))
			if len(got.Tokens) == 0 || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(gotCalls, wantCalls) {
				t.Errorf("%s on %v: the kernel's routine is\n%+v\nand the carrier's\n%+v", c.name, shape, got, want)
			}
			own, _ := withoutArithmetic(must(compiler.Compile(graph(c.kernel), unbound)))
			differed = differed || !reflect.DeepEqual(own, want)
		}
	}
	if !differed {
		t.Error("every kernel would have chosen its carrier's chunks anyway")
	}
}

func TestCarriersOfRowsAndScalars(t *testing.T) {
	for _, c := range []struct {
		dtype       npu.DType
		left, right []int
		want        string
	}{
		{npu.F16, []int{4, 8}, []int{1, 8}, "Maximum(f16, f16 row -> f16)"},
		{npu.F16, []int{3, 70, 257}, []int{257}, "Maximum(f16, f16 row -> f16)"},
		{npu.F16, []int{1, 32}, []int{1, 1}, "Maximum(f16, f16 scalar -> f16)"},
		{npu.F32, []int{1, 32}, []int{32}, "Subtract(f32, f32 -> f32)"},
		{npu.F32, []int{70, 257}, []int{1, 257}, "Subtract(f32, f32 row -> f32)"},
		{npu.F32, []int{70, 257}, nil, "Maximum(f32, f32 scalar -> f32)"},
		{npu.F32, []int{8, 8}, []int{8, 1}, ""},
		{npu.F32, []int{2, 4, 8}, []int{4, 8}, ""},
		{npu.F32, []int{8}, []int{4, 8}, ""},
		{npu.F32, []int{4, 1}, []int{8}, ""},
	} {
		g := npu.NewGraph("g")
		kernel := must(custom.Register("weigh", func(x, y float32) float32 { return x - 2*y }, custom.Cost(2)))
		g.Output("y", kernel.Apply(g.Input("a", c.dtype, c.left...), g.Input("b", c.dtype, c.right...)))
		if got := must(custom.Carriers(g)).Nodes[0].Carrier; got != c.want {
			t.Errorf("%v%v with %v has the carrier %q, want %q", c.dtype, c.left, c.right, got, c.want)
		}
		simulate(t, g, npu3720(), npu.Feed{"a": must(ref.Randn(1, c.left...).Cast(c.dtype)), "b": must(ref.Randn(2, c.right...).Cast(c.dtype))})
		for op := range must(compiler.Compile(g, npu3720())).Routines[0].Ops() {
			if op.Kind != tile.Map || c.want == "" {
				continue
			}
			expanded := slices.EqualFunc(op.In[1].Extent, op.Out.Extent, tile.Expr.Equal)
			if scalar := npu.Shape(c.right).Len() == 1; expanded == scalar {
				t.Errorf("%s gets %v of its second operand for %v of its result", c.want, op.In[1].Extent, op.Out.Extent)
			}
		}
	}
}

func TestKernelsWithNoCarrierSayWhyAndStillRunOnTheSHAVEs(t *testing.T) {
	needC(t)
	g, feed := twins()
	want := map[string]string{
		"square16":    "the kernel's number of inputs is 1",
		"scale_mixed": "the kernel's types are f16, f32 -> f32",
		"rmsnorm":     "the kernel needs whole rows or tiles, which a carrier's chunks may cut",
	}
	broadcasts := 0
	for _, n := range must(custom.Carriers(g)).Nodes {
		reason := n.Refused["Maximum(f16, f16 -> f16)"]
		if w, ok := want[n.Kernel]; ok && reason != w {
			t.Errorf("%s refuses Maximum since %q, want %q", n.Kernel, reason, w)
		}
		if n.Kernel == "add16" && n.Carrier == "" && reason == "input 2 is broadcast from [70x1] to [3x70x257]" {
			broadcasts++
		}
	}
	if broadcasts != 1 {
		t.Errorf("the report is\n%v", must(custom.Carriers(g)))
	}
	for _, op := range simulate(t, g, npu3720(), feed).Profile.Ops {
		if len(op.KernelCosts) > 0 && !slices.Equal(op.Units, []string{"shave"}) {
			t.Errorf("%s runs on %v", op.Name, op.Units)
		}
	}
}

// Sums of integers would overflow FP16 if they were converted before they are scaled.
func TestTheDPUFinishesProductsInWideTypes(t *testing.T) {
	g, feed := npu.NewGraph("g"), npu.Feed{"x": ref.Randn(1, 24, 512)}
	product := npu.MatMul(g.Input("x", npu.F32, 24, 512), g.Const("w", ref.Randn(2, 512, 48)))
	g.Output("y", npu.ReLU(npu.Add(product, g.Const("b", ref.Randn(3, 48)))))
	for scheme, least := range map[quant.Scheme]float64{quant.None: 55, quant.W8A8: 35} {
		r := simulate(t, must(quant.Quantize(g, scheme)), npu3720(), feed)
		last := r.Profile.Ops[len(r.Profile.Ops)-1]
		if c := ref.Compare(r.Outputs["y"], must(ref.Run(g, feed))["y"]); !(c.SQNR > least && c.SQNR < 80) || !slices.Contains(last.Units, "ppe") {
			t.Errorf("%v:\n%v\n%v", scheme, c, r.Profile)
		}
	}
}

func TestACarriersOperandsMayDifferInType(t *testing.T) {
	d, g := npu3720(), npu.NewGraph("g")
	if err := d.Set("units.shave.vector.carriers", "[{name: Multiply, op: Mul, in: [f16, f32], out: f32}]"); err != nil {
		t.Fatal(err)
	}
	scale := must(custom.Register("mixed", func(x, y float32) float32 { return x * y }, custom.Signature("f16, f32 -> f32"), custom.Cost(1)))
	g.Output("y", scale.Apply(g.Input("a", npu.F16, 4, 64), g.Input("b", npu.F32, 4, 64)))
	if got := must(custom.Carriers(g, d)).Nodes[0].Carrier; got != "Multiply(f16, f32 -> f32)" {
		t.Errorf("the carrier is %q", got)
	}
	must(compiler.Compile(g, d))
}

func TestPostProcessingEndsAtTheDevicesLimit(t *testing.T) {
	g := npu.NewGraph("g")
	y := npu.MatMul(g.Input("x", npu.F16, 16, 16), g.Input("w", npu.F16, 16, 16))
	for range 40 {
		y = npu.Max(npu.ReLU(y), y)
	}
	g.Output("y", y)
	for limit, want := range map[string]bool{"8": true, "100": false, "0": false} {
		d := npu3720()
		if err := d.Set("units.ppe.vector.max_post_steps", limit); err != nil {
			t.Fatal(err)
		}
		ops := must(sim.Time(must(compiler.Compile(g, d)))).Ops
		if got := slices.Contains(ops[len(ops)-1].Units, "shave"); got != want {
			t.Errorf("with a limit of %s, the last operator runs on %v", limit, ops[len(ops)-1].Units)
		}
	}
}
