package affine_test

import (
	"testing"

	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/ref"
)

// layers pairs each layer in fixed point with the same on real numbers.
var layers = map[string]struct {
	fixed func(a, b affine.Fixed, to affine.Format) affine.Fixed
	real  func(a, b *npu.Value) *npu.Value
	bound float64 // of the results
}{
	"Add": {affine.Add, npu.Add, 12},
	"Sub": {affine.Sub, npu.Sub, 12},
	"Mul": {affine.Mul, npu.Mul, 30},
	"Rescale": {
		func(a, _ affine.Fixed, to affine.Format) affine.Fixed { return affine.Rescale(a, to) },
		func(a, _ *npu.Value) *npu.Value { return a }, 5,
	},
	"Mean": {
		func(a, _ affine.Fixed, to affine.Format) affine.Fixed { return affine.Mean(a, to, 2, 3) },
		func(a, _ *npu.Value) *npu.Value { return npu.ReduceMean(a, 2, 3) }, 2,
	},
	"Sum": {
		func(a, _ affine.Fixed, to affine.Format) affine.Fixed { return affine.Sum(a, to, 3) },
		func(a, _ *npu.Value) *npu.Value { return npu.ReduceSum(a, 3) }, 40,
	},
	"AveragePool": {
		func(a, _ affine.Fixed, to affine.Format) affine.Fixed {
			return affine.AveragePool(a, to, kernel, window)
		},
		func(a, _ *npu.Value) *npu.Value { return npu.AveragePool(a, kernel, window) }, 5,
	},
	"AveragePool in one scale": {
		func(a, _ affine.Fixed, _ affine.Format) affine.Fixed {
			return affine.AveragePool(a, a.Format, kernel, window)
		},
		func(a, _ *npu.Value) *npu.Value { return npu.AveragePool(a, kernel, window) }, 5,
	},
	"Logistic": {
		func(a, _ affine.Fixed, to affine.Format) affine.Fixed { return affine.Logistic(a, to) },
		func(a, _ *npu.Value) *npu.Value { return npu.Sigmoid(a) }, 8,
	},
	"Tanh": {
		func(a, _ affine.Fixed, to affine.Format) affine.Fixed { return affine.Tanh(a, to) },
		func(a, _ *npu.Value) *npu.Value { return npu.Tanh(a) }, 8,
	},
	"Softmax": {
		func(a, _ affine.Fixed, to affine.Format) affine.Fixed { return affine.Softmax(a, to, 3, 1) },
		func(a, _ *npu.Value) *npu.Value { return npu.Softmax(a, 3) }, 1.05,
	},
}

var (
	kernel = []int{3, 2}
	window = npu.Window{Strides: []int{2, 1}, Pads: []int{1, 0, 1, 1}}
)

func reals(x affine.Fixed) *npu.Value {
	return npu.Mul(npu.Cast(x.Centred(), npu.F32), x.Values.Graph().Scalar(npu.F32, x.Scale))
}

func TestLayersAreWithinAStepOfRealArithmetic(t *testing.T) {
	for name, layer := range layers {
		for _, dtype := range []npu.DType{npu.I8, npu.I16} {
			for _, rounding := range []npu.Requantization{npu.DoubleRounding, npu.SingleRounding} {
				g, half := npu.NewGraph(name), 1<<(dtype.Bits()-1)
				operand := func(seed int, bound float64, zero int) affine.Fixed {
					values := ref.AsType(ref.RandInt(seed, -half, half, 2, 3, 7, 9), dtype)
					return affine.Fixed{Values: g.Const("", values), Format: affine.NewFormat(dtype, bound/float64(half), zero)}
				}
				a, b := operand(1, 4.3, 11), operand(2, 5.9, -7)
				to := affine.NewFormat(dtype, layer.bound/float64(half), 3)
				to.Rounding = rounding
				y := layer.fixed(a, b, to)
				worst, err := ref.Eval(npu.ReduceAbsMax(npu.Sub(reals(y), layer.real(reals(a), reals(b))), 0, 1, 2, 3))
				if err != nil {
					t.Fatal(name, err)
				}
				limit := 1.0
				if name == "Softmax" && dtype == npu.I16 {
					limit = 16 // Its two tables are interpolated, and it leaves out all below e^-10.
				}
				if steps := ref.Item(worst) / y.Scale; !(steps <= limit) {
					t.Errorf("%s on %v with %s rounding is off by %.2f steps", name, dtype, rounding, steps)
				}
			}
		}
	}
}

func TestInt8LayersNeedNoFloatsAndNoDivider(t *testing.T) {
	for name, layer := range layers {
		g := npu.NewGraph(name)
		operand := func(name string, scale float64) affine.Fixed {
			return affine.Fixed{Values: g.Input(name, npu.I8, 2, 3, 7, 9), Format: affine.NewFormat(npu.I8, scale, 5)}
		}
		g.Output("y", layer.fixed(operand("a", 0.03), operand("b", 0.05), affine.NewFormat(npu.I8, 0.07, -9)).Values)
		g, err := g.Primitives()
		if err != nil {
			t.Fatal(name, err)
		}
		for _, v := range g.Nodes() {
			if v.DType() != npu.I8 && v.DType() != npu.I32 || v.Op().Kind == npu.KindElementwise && v.Op().Class != npu.Simple {
				t.Errorf("%s uses %s of %v", name, v.Op().Name, v.DType())
			}
		}
	}
}
