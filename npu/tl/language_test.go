package tl_test

import (
	"math"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/ref"
	"npulab/npu/tl"
)

// feature is a small kernel of x, f32[rows, cols], with each element of its first output in plain Go.
type feature struct {
	name   string
	kernel func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range)
	want   func(x func(i, j int) float64, i, j int) float64
}

const rows, cols = 7, 10

// sumOf adds f over the columns.
func sumOf(f func(j int) float64) (sum float64) {
	for j := range cols {
		sum += f(j)
	}
	return sum
}

var features = []feature{
	{"a masked load past both edges", func(_ *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		y.Store(x.LoadOr(5, i.Shift(-1), tl.All).Add(x.LoadOr(-1, i, tl.Span(2, cols))), i, tl.All)
	}, func(x func(i, j int) float64, i, j int) float64 {
		above, right := 5.0, -1.0
		if i > 0 {
			above = x(i-1, j)
		}
		if j+2 < cols {
			right = x(i, j+2)
		}
		return above + right
	}},
	{"masks of positions", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		for j := range k.Loop(cols, 4) {
			row, col := k.Arange(i).T(), k.Arange(j)
			y.Store(tl.Where(col.Greater(row).And(col.Less(8)).Or(row.Equal(6)), x.Load(i, j), col.Mul(0.5)), i, j)
		}
	}, func(x func(i, j int) float64, i, j int) float64 {
		if j > i && j < 8 || i == 6 {
			return x(i, j)
		}
		return float64(j) / 2
	}},
	{"the index of a loop of step 1, broadcast", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		acc := k.Zeros(npu.F32, i, cols)
		for j := range k.Loop(3, 1) {
			acc = acc.Add(x.Load(i, tl.All).Mul(k.Arange(j)))
		}
		y.Store(acc, i, tl.All)
	}, func(x func(i, j int) float64, i, j int) float64 { return 3 * x(i, j) }},
	{"two carried values that feed each other", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		a := x.Load(i, tl.All)
		b := a.Mul(2)
		for range k.Loop(4, 1) {
			a, b = b.Sub(a), a.Add(b)
		}
		y.Store(a.Add(b.Mul(10)), i, tl.All)
	}, func(x func(i, j int) float64, i, j int) float64 { return 84 * x(i, j) }},
	{"a value carried through two loops, and its start used after", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		start := x.Load(i, 0).Neg()
		sum := start
		for range k.Loop(2, 1) {
			for j := range k.Loop(cols, 3) {
				sum = sum.Add(x.Load(i, j).Sum())
			}
			sum = sum.Mul(2)
		}
		y.Store(sum.Sub(start), i, tl.All)
	}, func(x func(i, j int) float64, i, _ int) float64 {
		return 6*sumOf(func(j int) float64 { return x(i, j) }) - 3*x(i, 0)
	}},
	{"an old value read after its update", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		sum := k.Zeros(npu.F32, i, 1)
		for j := range k.Loop(cols, 1) {
			before := sum
			sum = sum.Add(x.Load(i, j))
			y.Store(before, i, j)
		}
	}, func(x func(i, j int) float64, i, j int) float64 {
		return sumOf(func(p int) float64 { return x(i, p) * min(max(float64(j-p), 0), 1) })
	}},
	{"a sum of products that does not start from zeros", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		acc := x.Load(i, tl.All)
		for p := range k.Loop(rows, 2) {
			acc = acc.Add(tl.Dot(x.Load(i, p), x.Load(p, tl.All)))
		}
		y.Store(acc, i, tl.All)
	}, func(x func(i, j int) float64, i, j int) float64 {
		sum := x(i, j)
		for p := range rows {
			sum += x(i, p) * x(p, j)
		}
		return sum
	}},
	{"a product of products", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		acc := k.Zeros(npu.F32, i, cols)
		for p := range k.Loop(rows, 4) {
			other := x.Load(p, tl.All)
			acc = tl.Dot(tl.Dot(x.Load(i, tl.All), other.T()), other).Add(acc)
		}
		y.Store(acc, i, tl.All)
	}, func(x func(i, j int) float64, i, j int) (sum float64) {
		for p := range rows {
			sum += sumOf(func(q int) float64 { return x(i, q) * x(p, q) }) * x(p, j)
		}
		return sum
	}},
	{"integer products", func(_ *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		y.Store(tl.Dot(x.Load(i, tl.Span(0, rows)).Cast(npu.I8), x.Load().Cast(npu.I8)), i, tl.All)
	}, func(x func(i, j int) float64, i, j int) (sum float64) {
		for p := range rows {
			sum += x(i, p) * x(p, j)
		}
		return sum
	}},
	{"a transposed store, and a column's least", func(_ *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		y.T().Store(x.T().Load(tl.All, i).Sub(x.Load().T().Min()), tl.All, i)
	}, func(x func(i, j int) float64, i, j int) float64 {
		least := math.Inf(1)
		for p := range rows {
			least = min(least, x(p, j))
		}
		return x(i, j) - least
	}},
	{"a plain copy, and a number", func(_ *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		y.Store(x.Load(i, tl.Span(4, 6)), i, tl.Span(0, 6))
		y.Store(2.5, i, tl.Span(6, 4))
	}, func(x func(i, j int) float64, i, j int) float64 {
		if j < 6 {
			return x(i, j+4)
		}
		return 2.5
	}},
}

// rowKernel gives a function x, a y like it, and blocks of three rows.
func rowKernel(body func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range)) func(*tl.Kernel) {
	return func(k *tl.Kernel) {
		x := k.Input("x")
		body(k, x, k.OutputLike("y", x), k.Program(x.Dim(0), k.Block("BM", 3)))
	}
}

// eachFeature uses small whole numbers, so that every order of arithmetic is exact.
func eachFeature(t *testing.T, test func(t *testing.T, g *npu.Graph, feed npu.Feed) *npu.Tensor) {
	x := must(ref.RandInt(1, -9, 10, rows, cols).Cast(npu.F32))
	values := x.Float64s()
	for _, f := range features {
		t.Run(f.name, func(t *testing.T) {
			g, _ := graphOf(tl.Define("feature", rowKernel(f.kernel)).Apply, npu.F32, x.Shape())
			want := make([]float64, rows*cols)
			for at := range want {
				want[at] = f.want(func(i, j int) float64 { return values[i*cols+j] }, at/cols, at%cols)
			}
			if got := test(t, g, npu.Feed{"x0": x}).Float64s(); !slices.Equal(got, want) {
				t.Errorf("got\n%v, want\n%v", got, want)
			}
		})
	}
}

func TestFeaturesOnCPURef(t *testing.T) {
	eachFeature(t, func(t *testing.T, g *npu.Graph, feed npu.Feed) *npu.Tensor { return run(t, g, feed)["y"] })
}

func TestTheNameTakesBlockSizesAsAttributes(t *testing.T) {
	doubled := func(factor int) {
		tl.Define("scaled", rowKernel(func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
			y.Store(x.Load(i, tl.All).Mul(factor*k.Block("BM", 3)), i, tl.All)
		}))
	}
	g := npu.NewGraph("names")
	x := g.Const("x", must(npu.FromFloat32s([]float32{1}, 1, 1)))
	doubled(2)
	g.Output("old", g.Apply("scaled", nil, x))
	doubled(10)
	g.Output("new", g.Apply("scaled", npu.Attrs{"BM": 5}, x))
	if got := run(t, g, nil); got["old"].Float64s()[0] != 6 || got["new"].Float64s()[0] != 50 {
		t.Errorf("got %v and %v, want 6 from the first definition and 50 from the second", got["old"], got["new"])
	}
}
