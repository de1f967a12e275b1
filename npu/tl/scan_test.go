package tl_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/test/kernels"
	"npulab/test/testenv"
)

// awkward returns rows with many ties. Floats also get rows of -Inf, and some infinities and NaN.
// The rest are small powers of two, whose sums and products are exact in any order.
func awkward(seed uint64, dtype npu.DType, m, n int) *npu.Tensor {
	r, values := rand.New(rand.NewPCG(seed, 0)), make([]float64, m*n)
	for at := range values {
		values[at] = []float64{-2, -1, 1, 1, 2}[r.IntN(5)]
		switch row := at / n % 4; {
		case row == 0:
		case !dtype.IsFloat():
			values[at] = []float64{values[at], math.MinInt32, math.MaxInt32}[r.IntN(row)]
		case row == 1 && r.IntN(n) > 0:
			values[at] = math.Inf(-1)
		case row > 1 && r.IntN(n) < 2:
			values[at] = []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0}[r.IntN(4)]
		}
	}
	return must(npu.FromValues(dtype, values, m, n))
}

// Each works on blocks of the columns, of which the last is ragged.
const block, top = 13, 3

var alongRows = map[string]func(*tl.Tile) *tl.Tile{
	"cumsum": (*tl.Tile).CumSum, "cumprod": (*tl.Tile).CumProd, "cummax": (*tl.Tile).CumMax, "cummin": (*tl.Tile).CumMin,
	"argmax": (*tl.Tile).ArgMax, "argmin": (*tl.Tile).ArgMin, "prod": (*tl.Tile).Prod,
	"values":  func(v *tl.Tile) *tl.Tile { values, _ := v.TopK(top); return values.Last() },
	"indices": func(v *tl.Tile) *tl.Tile { _, indices := v.TopK(top); return indices.Last() },
	"linear":  func(v *tl.Tile) *tl.Tile { return tl.LinearScan(tl.Where(v.Less(0), v.Less(0).Cast(v.DType()), 2), v) },
}

const numPyAlongRows = `
import sys, numpy as np
def order(v):
    wide = v.astype(np.float64)
    return np.lexsort((-np.nan_to_num(wide, posinf=np.inf, neginf=-np.inf), ~np.isnan(wide)), axis=1)[:, 2:3]
def linear(v):
    h = v.copy()
    for t in range(1, v.shape[1]):
        h[:, t] += np.where(v[:, t] < 0, 1, 2).astype(v.dtype) * h[:, t - 1]
    return h
functions = dict(
    cumsum=lambda v: np.cumsum(v, 1, v.dtype), cumprod=lambda v: np.cumprod(v, 1, v.dtype),
    cummax=lambda v: np.maximum.accumulate(v, 1), cummin=lambda v: np.minimum.accumulate(v, 1),
    argmax=lambda v: v.argmax(1, keepdims=True), argmin=lambda v: v.argmin(1, keepdims=True), prod=lambda v: v.prod(1, v.dtype, keepdims=True),
    values=lambda v: np.take_along_axis(v, order(v), 1), indices=order, linear=linear)
out = {}
for type, x in np.load(sys.argv[1]).items():
    for name, f in functions.items():
        out[name + type] = np.hstack([np.broadcast_to(f(v), v.shape) for v in np.split(x, range(13, x.shape[1], 13), 1)])
np.savez(sys.argv[2], **out)`

func sameValues(got, want *npu.Tensor) bool {
	return slices.EqualFunc(got.Float64s(), want.Float64s(), func(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) })
}

func TestScansAndSelectionsMatchNumPy(t *testing.T) {
	python, in, out := testenv.Python(t, "numpy"), filepath.Join(t.TempDir(), "in.npz"), filepath.Join(t.TempDir(), "out.npz")
	g, feed := npu.NewGraph("rows"), npu.Feed{}
	for _, dtype := range []npu.DType{npu.F32, npu.I32} {
		feed[dtype.String()] = awkward(1, dtype, 67, 2*block+4)
		x := g.Input(dtype.String(), dtype, 67, 2*block+4)
		for name, f := range alongRows {
			g.Output(name+dtype.String(), tl.Define(name, func(k *tl.Kernel) {
				x := k.Input("x")
				y, i, j := k.OutputLike("y", x), k.Program(x.Dim(0), 8), k.Program(x.Dim(1), block)
				y.Store(f(x.Load(i, j)), i, j)
			}).Apply(x))
		}
	}
	if err := models.WriteArrays(in, feed); err != nil {
		t.Fatal(err)
	}
	if text, err := exec.Command(python, "-c", numPyAlongRows, in, out).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	want := must(models.ReadArrays(out))
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		for name, got := range simulate(t, g, d, feed) {
			if !sameValues(got, want[name]) {
				t.Errorf("%s is\n%v\nand NumPy's\n%v", name, got.Float64s(), want[name].Float64s())
			}
		}
	})
}

func TestTopKMatchesTheGraphs(t *testing.T) {
	for seed := range uint64(20) {
		n, dtype := 1+int(seed), []npu.DType{npu.F32, npu.F16, npu.I32}[seed%3]
		g, feed, chosen := npu.NewGraph("g"), npu.Feed{"x": awkward(seed, dtype, 9, n)}, 1+int(seed*7)%n
		x := g.Input("x", dtype, 9, n)
		g.Output("want", g.Apply("TopK", npu.Attrs{"axis": 1, "k": chosen, "largest": 1}, x))
		g.Output("got", tl.Define("top", func(k *tl.Kernel) {
			_, indices := k.Input("x").Load().TopK(chosen)
			k.Output("y", npu.I32, 9, chosen).Store(indices)
		}).Apply(x))
		if out := run(t, g, feed); !sameValues(out["got"], out["want"]) {
			t.Errorf("the best %d of\n%v\nare\n%v\nnot\n%v", chosen, feed["x"], out["want"], out["got"])
		}
	}
}

func TestTopKGating(t *testing.T) {
	for _, c := range []struct{ tokens, experts, chosen int }{{32, 64, 8}, {37, 60, 4}, {1, 5, 1}} {
		shape := []int{c.tokens, c.experts}
		g, feed := graphOf(func(in ...*npu.Value) *npu.Value {
			out := tl.Define("gating", kernels.TopKGating(c.chosen)).ApplyAll(in[0])
			in[0].Graph().Output("experts", out[1])
			return out[0]
		}, npu.F32, shape)
		plain, _ := graphOf(func(in ...*npu.Value) *npu.Value {
			g, p := in[0].Graph(), npu.Softmax(in[0], -1)
			experts := g.Apply("TopK", npu.Attrs{"axis": 1, "k": c.chosen, "largest": 1}, p)
			g.Output("experts", experts)
			starts := make([]float64, c.tokens)
			for i := range starts {
				starts[i] = float64(i * c.experts)
			}
			best := npu.Gather(npu.Reshape(p, -1), npu.Add(experts, g.Const("starts", must(npu.FromValues(npu.I64, starts, c.tokens, 1)))), 0)
			return npu.Div(best, npu.ReduceSum(best, -1))
		}, npu.F32, shape)
		want := run(t, plain, feed)
		eachDevice(t, func(t *testing.T, d *devices.Device) {
			got := simulate(t, g, d, feed)
			if sameBits(t, got["y"], want["y"]); !sameValues(got["experts"], want["experts"]) {
				t.Errorf("%+v: the experts are\n%v\nnot\n%v", c, got["experts"], want["experts"])
			}
		})
	}
}

// plainScan is the recurrence, a token at a time.
func plainScan(in ...*npu.Value) *npu.Value {
	u, dt, a, b, c := in[0], in[1], in[2], in[3], in[4]
	h := u.Graph().Scalar(npu.F32, 0)
	var y []*npu.Value
	for t := range u.Shape()[1] {
		column := func(x *npu.Value) *npu.Value { return npu.Slice(x, 1, t, 1, 1) }
		h = npu.Add(npu.Mul(npu.Exp(npu.Mul(column(dt), a)), h), npu.MatMul(npu.Mul(column(dt), column(u)), npu.Transpose(column(b), 1, 0)))
		y = append(y, npu.MatMul(h, column(c)))
	}
	return npu.Concat(1, y...)
}

func TestSelectiveScan(t *testing.T) {
	for _, c := range []struct{ channels, states, tokens int }{{4, 16, 128}, {5, 7, 150}, {3, 4, 1}} {
		shapes := [][]int{{c.channels, c.tokens}, {c.channels, c.tokens}, {c.channels, c.states}, {c.states, c.tokens}, {c.states, c.tokens}}
		build := func(scan func(...*npu.Value) *npu.Value) (*npu.Graph, npu.Feed) {
			return graphOf(func(in ...*npu.Value) *npu.Value { // a state decays, but outlasts a block
				in[1], in[2] = npu.Abs(in[1]), npu.Mul(npu.Abs(in[2]), in[0].Graph().Scalar(npu.F32, -0.125))
				return scan(in...)
			}, npu.F32, shapes...)
		}
		plain, feed := build(plainScan)
		g, _ := build(tl.Define("selective_scan", kernels.SelectiveScan).Apply)
		want := run(t, plain, feed)["y"]
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			eachDevice(t, func(t *testing.T, d *devices.Device) {
				if c := ref.Compare(simulate(t, g, d, feed)["y"], want); !(c.SQNR >= leastSQNR[npu.F32]) {
					t.Errorf("against the plain operators:\n%v", c)
				}
			})
		})
	}
}
