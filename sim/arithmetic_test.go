package sim_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/synth"
)

// departFromExactSums gives each matrix unit of a group some arithmetic of its own.
func departFromExactSums(r *rand.Rand, units map[string]*devices.Unit, groups map[string]*devices.Group) {
	for _, g := range groups { // synth nests them one in another, so the order is fixed
		departFromExactSums(r, g.Units, g.Groups)
	}
	if u := units["vector"]; u != nil && r.IntN(3) > 0 {
		u.Vector.Converts = []npu.DType{npu.I4, npu.I8}
	}
	if units["array"] == nil {
		return
	}
	m := units["array"].Matrix
	m.AccumulatorBits, m.Saturates = []int{0, 10, 14, 18}[r.IntN(4)], r.IntN(2) == 0
	if r.IntN(2) == 0 {
		m.Types = append(m.Types, devices.MatrixType{A: npu.F16, B: npu.I4, Result: m.Types[0].Result})
	}
	stepwise, input := m.Types[0].Result != 0 && r.IntN(2) == 0, []npu.DType{0, 0, npu.BF16}[r.IntN(3)]
	for i := range m.Types {
		t := &m.Types[i]
		if t.Stepwise = stepwise && !t.B.IsFloat(); t.A == npu.I8 {
			t.Input = input
		}
	}
	if stepwise || input != 0 {
		m.MaxGroup = 16
	}
	if m.Types[0].Result != 0 {
		m.Rounding = []string{"nearest_even", "nearest_away", "toward_zero"}[r.IntN(3)]
	}
}

func TestRandomArithmeticKeepsTheGraphsBits(t *testing.T) {
	for seed := range *seeds / 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := synth.Rand(seed)
			d := synth.Device(r)
			departFromExactSums(r, d.Units, d.Groups)
			g, feed := synth.Graph(r)
			if q, err := quant.Quantize(g, []quant.Scheme{quant.W8A8, quant.W4A8, quant.W4A16}[seed%3], quant.GroupSize(8*r.IntN(3))); err == nil {
				g = q
			}
			p, err := compiler.Compile(g, d, compiler.AllowOverflow())
			if err != nil {
				t.Fatalf("%v\n%v", err, d)
			}
			if p.CheckFit() != nil {
				t.Skip("its smallest tiles do not fit")
			}
			agree(t, p, feed)
		})
	}
}

func TestOverflowsAreCountedByLayer(t *testing.T) {
	const rows, depth, columns = 70, 300, 40
	g := npu.NewGraph("sums")
	for name, weight := range map[string]float64{"loud": 100, "quiet": 1} {
		w := must(npu.FromValues(npu.I8, slices.Repeat([]float64{weight}, depth*columns), depth, columns))
		g.Output(name, g.ApplyNamed(name, "MatMul", nil, g.Input("x_"+name, npu.I8, rows, depth), g.Const("w_"+name, w)))
	}
	x := must(npu.FromValues(npu.I8, slices.Repeat([]float64{10}, rows*depth), rows, depth))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	defer sim.ShareAllLoops()()
	// The sums would come to 300,000. In 16 bits they wrap five times, or stick from the 33rd product on.
	for saturates, want := range map[bool][2]int64{false: {300000 - 5*65536, 5}, true: {32767, depth - 32}} {
		d := must(devices.Get("systolic"))
		d.Memories["ofmap"].Size, d.Memories["filter"].Size = 8<<10, 4<<10
		d.Units["array"].Matrix.AccumulatorBits, d.Units["array"].Matrix.Saturates = 16, saturates
		r := agree(t, must(compiler.Compile(g, d)), npu.Feed{"x_loud": x, "x_quiet": x})
		if got := r.Outputs["loud"].Float64s()[0]; got != float64(want[0]) || r.Outputs["quiet"].Float64s()[0] != 3000 {
			t.Errorf("saturates %v: the sum is %v, want %d", saturates, got, want[0])
		}
		if !slices.Equal(r.Overflows, []sim.Overflow{{Name: "loud", Type: "MatMul", Count: want[1] * rows * columns}}) || !strings.Contains(r.String(), "Accumulator overflows") {
			t.Errorf("saturates %v: %+v", saturates, r.Overflows)
		}
	}
}

func TestAWideAccumulatorLeavesTheGraphAlone(t *testing.T) {
	g := npu.NewGraph("layer")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 4, 511), g.Const("w", ref.Randn(1, 511, 8))))
	for bits, shown := range map[int]bool{23: true, 24: false, 48: false} {
		d := must(devices.Get("systolic"))
		d.Units["array"].Matrix.AccumulatorBits = bits
		if text := must(compiler.Compile(must(quant.Quantize(g, quant.W8A8)), d)).Graph.String(); strings.Contains(text, "accumulator_bits") != shown {
			t.Errorf("%d bits:\n%s", bits, text)
		}
	}
}

func TestW4A16OnEachKindOfDevice(t *testing.T) {
	const k, n = 256, 96
	g, feed := npu.NewGraph("layer"), npu.Feed{"x": ref.Randn(2, 5, k)}
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 5, k), g.Const("w", ref.Randn(1, k, n))))
	q := must(quant.Quantize(g, quant.W4A16))
	unable := must(devices.Get("systolic"))
	unable.Units["vector"].Vector.Converts = nil
	for _, c := range []struct {
		device *devices.Device
		stored npu.DType
		says   string
	}{{must(devices.Get("pccx-v001")), npu.I4, ""}, {must(devices.Get("systolic")), npu.I4, ""}, {unable, npu.F16, "stores them as f16"}} {
		p := must(compiler.Compile(q, c.device))
		r := agree(t, p, feed)
		if cmp := ref.Compare(r.Outputs["y"], must(ref.Run(q, feed))["y"]); cmp.SQNR < 40 || !strings.Contains(r.String(), c.says) {
			t.Errorf("%s:\n%v\n%v", c.device.Name, cmp, r)
		}
		for _, tensor := range p.Tensors {
			if tensor.Len == k*n && tensor.DType != c.stored {
				t.Errorf("%s stores its weights as %v", c.device.Name, tensor.DType)
			}
		}
	}
}
