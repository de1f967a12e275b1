package tl_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/npu/tile"
	"npulab/npu/tl"
	"npulab/sim"
)

type element = func(i, j int) float64

func init() { features = append(features, partFeatures...) }

var partFeatures = []feature{
	{"a product with the transpose of a computed tile", func(_ *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		v := x.Load(i, tl.All)
		y.Store(tl.Dot(tl.Dot(v, x.Load().Abs().T()), x.Load()), i, tl.All)
	}, func(x element, i, j int) (sum float64) {
		for r := range rows {
			sum += sumOf(func(c int) float64 { return x(i, c) * math.Abs(x(r, c)) }) * x(r, j)
		}
		return sum
	}},
	{"a square tile that is transposed on each iteration", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		square := k.Zeros(npu.F32, 6, 6)
		for range k.Loop(3, 1) {
			square = square.T().Mul(2).Add(x.Load(tl.Span(0, 6), tl.Span(0, 6)))
		}
		y.Store(square.Slice(1, 4), i, tl.All)
	}, func(x element, _, _ int) float64 { return 5*x(1, 4) + 2*x(4, 1) }},
	{"the transpose of a load whose loop has ended", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		var column *tl.Tile
		for j := range k.Loop(4, 1) {
			column = x.Load(i, j)
		}
		y.Store(column.T().Neg().T(), i, tl.All)
	}, func(x element, i, _ int) float64 { return -x(i, 3) }},
	{"the head of a product", func(_ *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		padded := x.LoadOr(0, tl.Span(0, 4).Shift(i.Start()), tl.Span(0, 16))
		y.Store(tl.Dot(padded.Abs().Head(2, 1).Head(1, 1), padded.Head(1, tl.All)).Head(cols).Add(padded.Neg().Head(i, cols)), i, tl.All)
	}, func(x element, i, j int) float64 { return math.Abs(x(i/3*3, 0))*x(i/3*3, j) - x(i, j) }},
	{"a carried tile that is rotated", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		v := x.Load(i, tl.All).Neg()
		for range k.Loop(3, 1) {
			v = tl.Concat(v.Slice(tl.Span(1, cols-1)).Mul(1), v.Slice(0))
		}
		y.Store(v, i, tl.All)
	}, func(x element, i, j int) float64 { return -x(i, (j+3)%cols) }},
	{"slices of a carried tile that outlive its update", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		v, lagging := x.Load(i, tl.All).Neg(), k.Zeros(npu.F32, i, 1)
		var sum, kept *tl.Tile
		for range k.Loop(3, 1) {
			kept = v.Slice(tl.Span(2, 5)).Slice(1)
			v, sum, lagging = v.Add(v.Slice(0)), lagging.Mul(10), v.Last()
		}
		y.Store(sum.Add(kept), i, tl.All)
	}, func(x element, i, _ int) float64 { return -10*(x(i, cols-1)+x(i, 0)) - x(i, 3) - 3*x(i, 0) }},
	{"slices that move with a loop, and the last column of a ragged one", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		v := x.Load(i, tl.All).Neg()
		for j := range k.Loop(cols, 4) {
			y.Store(v.Slice(j).Sub(v.Slice(j).Last()), i, j)
		}
	}, func(x element, i, j int) float64 { return x(i, min(j|3, cols-1)) - x(i, j) }},
	{"blocks that are joined", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		var whole *tl.Tile
		for j := range k.Loop(cols, 4) {
			whole = x.Load(i, j).Sub(x.Load(i, j).Last()).Joined(j)
		}
		y.Store(whole.Add(whole.Slice(0)), i, tl.All)
	}, func(x element, i, j int) float64 { return x(i, j) - x(i, min(j|3, cols-1)) + x(i, 0) - x(i, 3) }},
	{"a sum of products that starts from a tile", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		acc := x.Load(i, tl.All)
		for p := range k.Loop(rows, 2) {
			acc = acc.Add(tl.Dot(x.Load(i, p), x.Load(p, tl.All)))
		}
		y.Store(acc, i, tl.All)
	}, func(x element, i, j int) float64 {
		sum := x(i, j)
		for p := range rows {
			sum += x(i, p) * x(p, j)
		}
		return sum
	}},
	{"a scan of ragged blocks with a function of two tiles", func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		for j := range k.Loop(cols, 7) {
			// A sum that starts again at each negative element.
			v := x.Load(i, j)
			y.Store(tl.Scan(func(earlier, later []*tl.Tile) []*tl.Tile {
				return []*tl.Tile{tl.Where(later[1], later[0], earlier[0].Add(later[0])), earlier[1].Or(later[1])}
			}, v, v.Less(0))[0], i, j)
		}
	}, func(x element, i, j int) float64 {
		sum := x(i, j)
		for ; j%7 > 0 && x(i, j) >= 0; j-- {
			sum += x(i, j-1)
		}
		return sum
	}},
}

func countOps(k *tile.Kernel, kind tile.OpKind) (n int) {
	for op := range tile.Ops(k.Body) {
		if op.Kind == kind {
			n++
		}
	}
	return n
}

func TestWhatIsFree(t *testing.T) {
	g := npu.NewGraph("g")
	ir := must(tl.Define("free", rowKernel(func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		v := x.Load()
		for j := range k.Loop(cols, 4) {
			y.Store(v.T().T().Head(i, j).Add(k.Arange(i).T()).Add(k.Zeros(npu.F32, 8, 8).T().Head(i, j)), i, j)
		}
	})).Trace(g.Input("x", npu.F32, rows, cols)))
	if countOps(ir, tile.Transpose) != 0 || countOps(ir, tile.Copy) != 2 || countOps(ir, tile.Map) != 2 {
		t.Errorf("want a load, the indices as floats, a formula and a store:\n%v", ir)
	}
}

func TestATransposeHasTheValuesFromBeforeAStore(t *testing.T) {
	g, feed := graphOf(func(in ...*npu.Value) *npu.Value {
		in[0].Graph().Output("want", npu.Transpose(in[0], 1, 0))
		return tl.Define("in_place", func(k *tl.Kernel) {
			x := k.Update("x")
			old := x.Load()
			x.Store(0)
			x.Store(old.T())
		}).Apply(in[0])
	}, npu.F32, []int{6, 6})
	out := simulate(t, g, must(devices.Get("systolic")), feed)
	sameBits(t, out["y"], out["want"])
}

func transposing(shape ...int) (*npu.Graph, npu.Feed) {
	return graphOf(tl.Define("transposing", func(k *tl.Kernel) {
		x := k.Input("x")
		k.Output("y", x.DType(), shape[0], shape[2], shape[1]).Store(x.Load().Neg().T())
	}).Apply, npu.F32, shape)
}

func TestATransposeTakesARoundForEachHalving(t *testing.T) {
	d := must(devices.Get("systolic")) // 32 lanes, a cycle for a move, and 4 to start
	for _, c := range []struct{ rows, cols, rounds int }{{1, 2048, 1}, {4, 512, 2}, {256, 8, 3}, {32, 64, 5}} {
		g, _ := transposing(1, c.rows, c.cols)
		for _, u := range must(sim.Time(compile(t, g, d))).Units {
			if want := int64(2*4 + 2048/32*(1+c.rounds)); u.Name == "vector" && u.BusyCycles != want {
				t.Errorf("%+v keeps the vector unit busy for %d cycles, not %d", c, u.BusyCycles, want)
			}
		}
	}
}

func TestATransposeInText(t *testing.T) {
	g, feed := transposing(2, 5, 9)
	want := run(t, must(g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if old.Op().Kernel == nil {
			return nil
		}
		return npu.Transpose(npu.Neg(in[0]), 0, 2, 1)
	})), feed)["y"]
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		p := compile(t, g, d)
		for _, text := range []string{p.Tiles.String(), p.String()} {
			sameBits(t, must(sim.Run(must(compiler.CompileText(text, d)), feed)).Outputs["y"], want)
			_, err := compiler.CompileText(strings.Replace(text, "transpose(neg[:2, :5, :9]", "transpose(neg[:2, :5, :5]", 1), d)
			wantError(t, err, "extents disagree")
			_, err = compiler.CompileText(strings.Replace(text, "transpose(", "transpose(axis=[1], ", 1), d)
			wantError(t, err, "has no settings")
		}
	})
	fixed := must(devices.Get("systolic"))
	fixed.Units["vector"].Vector.Programmable = false
	_, err := compiler.Compile(g, fixed)
	wantError(t, err, "no vector unit of systolic has a transpose of f32", "parts_test.go")
}

func TestASumOfProductsFromATileCostsOneAddition(t *testing.T) {
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		cycles := func(first bool) int64 {
			g, _ := graphOf(tl.Define("gemm", func(k *tl.Kernel) {
				a, b, c := k.Input("a"), k.Input("b"), k.Input("c")
				y, i := k.OutputLike("y", c), k.Program(128, 64)
				start := c.Load(i, tl.All)
				acc := start
				if !first {
					acc = k.Zeros(npu.F32, i, 64)
				}
				for p := range k.Loop(1024, 64) {
					acc = acc.Add(tl.Dot(a.Load(i, p), b.Load(p, tl.All)))
				}
				if !first {
					acc = start.Add(acc)
				}
				y.Store(acc, i, tl.All)
			}).Apply, npu.F32, []int{128, 1024}, []int{1024, 64}, []int{128, 64})
			return must(sim.Time(compile(t, g, d))).TotalCycles
		}
		if first, last := cycles(true), cycles(false); first != last {
			t.Errorf("it takes %d cycles, and %d if the tile is added last", first, last)
		}
	})
}

func TestAJoinedTileCannotBeReadInItsLoop(t *testing.T) {
	_, err := tl.Define("early", rowKernel(func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		for j := range k.Loop(cols, 4) {
			y.Store(x.Load(i, j).Joined(j), i, tl.All)
		}
	})).Trace(npu.NewGraph("g").Input("x", npu.F32, rows, cols))
	wantError(t, err, line(-3), "not whole until its loop has ended")
}

func TestMistakesWithParts(t *testing.T) {
	type (
		K = *tl.Kernel
		T = *tl.Tile
	)
	scales := func(k K, sizes ...any) T { return k.Zeros(npu.F32, sizes...) }
	for _, c := range []struct {
		line, want string
		kernel     func(k K, v T)
	}{
		{line(0), "may have only 1", func(_ K, v T) { v.Head(2, cols) }},
		{line(0), "covers indices 8 to 10", func(_ K, v T) { v.Slice(tl.Span(8, 3)) }},
		{line(0), "at least one index", func(_ K, v T) { v.Head(0) }},
		{line(0), "at most 3 axes", func(_ K, v T) { v.Slice(0, 0, 0, 0) }},
		{line(0), "a last axis of a fixed size", func(_ K, v T) { tl.Concat(v.T(), v.T()) }},
		{line(0), "the range of the innermost k.Loop", func(_ K, v T) { v.Joined(tl.Span(0, cols)) }},
		{line(0), "from 1 to the 10 elements", func(_ K, v T) { v.TopK(11) }},
		{line(0), "from 1 to the 1 elements", func(_ K, v T) { v.T().TopK(2) }},
		{line(0), "its function gives 0", func(_ K, v T) { tl.Scan(func(_, _ []T) []T { return nil }, v) }},
		{line(0), "makes bool of f32", func(_ K, v T) { tl.Scan(func(a, b []T) []T { return []T{a[0].Less(b[0])} }, v) }},
		{line(0), "needs scales of [3, 5], not [2, 5]", func(k K, v T) { tl.DotScaled(v, nil, scales(k, cols, 5), scales(k, 2, 5), 4) }},
		{line(0), "only if both sides", func(k K, v T) { tl.DotScaled(v.Head(1, 4), scales(k, 1), scales(k, 4, 5), scales(k, 5), 4) }},
		{line(0), "a positive group", func(k K, v T) { tl.DotScaled(v, nil, scales(k, cols, 5), nil, 4) }},
	} {
		g, feed := graphOf(tl.Define("wrong", rowKernel(func(k K, x, _ *tl.Tensor, i tl.Range) { c.kernel(k, x.Load(i, tl.All)) })).Apply, npu.F32, []int{rows, cols})
		_, err := ref.Run(g, feed)
		wantError(t, err, c.line, c.want)
	}
}

// Two square tiles are carried through random steps, which are also written in the graph's operators.
func TestRandomPartsMatchTheGraphs(t *testing.T) {
	type (
		T = *tl.Tile
		V = *npu.Value
	)
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 1))
		n := 2 + r.IntN(19)
		at := 1 + r.IntN(n-1)
		steps := []struct {
			tiles  func(a, b T) T
			values func(a, b V) V
		}{
			{func(a, _ T) T { return a.T() }, func(a, _ V) V { return npu.Transpose(a, 1, 0) }},
			{func(a, b T) T { return a.Sub(b.T()) }, func(a, b V) V { return npu.Sub(a, npu.Transpose(b, 1, 0)) }},
			{func(a, b T) T { return a.Add(b.Last()) }, func(a, b V) V { return npu.Add(a, npu.Slice(b, 1, n-1, 1, 1)) }},
			{func(a, b T) T { return a.Sub(b.Slice(at, tl.All)) }, func(a, b V) V { return npu.Sub(a, npu.Slice(b, 0, at, 1, 1)) }},
			{func(a, _ T) T { return a.CumSum() }, func(a, _ V) V { return a.Graph().Apply("CumSum", npu.Attrs{"axis": 1}, a) }},
			{
				func(a, b T) T { return tl.Concat(a.Slice(tl.Span(at, n-at)).Neg(), b.Head(at)) },
				func(a, b V) V { return npu.Concat(1, npu.Neg(npu.Slice(a, 1, at, n-at, 1)), npu.Slice(b, 1, 0, at, 1)) },
			},
			{
				func(a, b T) T { return a.Add(tl.Dot(b.Head(at), b.Slice(tl.Span(n-at, at), tl.All)).ArgMax()) },
				func(a, b V) V {
					return npu.Add(a, npu.Cast(npu.ArgMax(npu.MatMul(npu.Slice(b, 1, 0, at, 1), npu.Slice(b, 0, n-at, at, 1)), 1), npu.F32))
				},
			},
		}
		plan := [][4]int{{r.IntN(len(steps)), 0, r.IntN(2), r.IntN(2)}, {r.IntN(len(steps)), 1, r.IntN(2), r.IntN(2)}, {r.IntN(len(steps)), r.IntN(2), r.IntN(2), r.IntN(2)}}
		g, feed := npu.NewGraph("random"), npu.Feed{"x": must(ref.RandInt(int(seed), -3, 4, n, n).Cast(npu.F32))}
		x := g.Input("x", npu.F32, n, n)
		g.Output("y", tl.Define("random", func(k *tl.Kernel) {
			x := k.Input("x")
			v := [2]T{x.Load(), x.Load().Abs()}
			for range k.Loop(2, 1) {
				for _, p := range plan {
					v[p[1]] = steps[p[0]].tiles(v[p[2]], v[p[3]])
				}
			}
			k.OutputLike("y", x).Store(v[0].Sub(v[1].Mul(2)))
		}).Apply(x))
		plain := npu.NewGraph("plain")
		x = plain.Input("x", npu.F32, n, n)
		v := [2]V{x, npu.Abs(x)}
		for _, p := range slices.Concat(plan, plan) {
			v[p[1]] = steps[p[0]].values(v[p[2]], v[p[3]])
		}
		plain.Output("y", npu.Sub(v[0], npu.Add(v[1], v[1])))
		d := must(devices.Get([]string{"ascend-a2", "ascend-950", "systolic"}[seed%3]))
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if got, want := simulate(t, g, d, feed)["y"], run(t, plain, feed)["y"]; !sameValues(got, want) {
				t.Errorf("the steps %v give\n%v\nnot\n%v", plan, got, want)
			}
		})
	}
}

func TestPartsInAManualKernel(t *testing.T) {
	g, feed := graphOf(func(in ...*npu.Value) *npu.Value {
		in[0].Graph().Output("want", npu.Transpose(npu.Slice(in[0], 1, 2, 3, 1), 1, 0))
		return tl.Manual("by_hand", func(k *tl.Kernel) {
			x, y := k.Input("x"), k.Output("y", npu.F32, 3, 5)
			in, out := k.Buffer("in", "ofmap", 1, npu.F32, 5, 6), k.Buffer("out", "ofmap", 1, npu.F32, 3, 5)
			loaded, done := k.Token("loaded", "load_ifmap", "vector", 0), k.Token("done", "vector", "store_ofmap", 0)
			in.Store(x.Load().Head(6)).On("load_ifmap")
			loaded.Set()
			loaded.Wait()
			out.Store(in.Load().Slice(tl.Span(2, 3)).T()).On("vector")
			done.Set()
			done.Wait()
			y.Store(out.Load()).On("store_ofmap")
		}).Apply(in[0])
	}, npu.F32, []int{5, 9})
	out := simulate(t, g, must(devices.Get("systolic")), feed)
	sameBits(t, out["y"], out["want"])
}

func TestABlockIsComputedInItsJoinedTile(t *testing.T) {
	op := tl.Define("centred", func(k *tl.Kernel) {
		x := k.Input("x")
		i := k.Program(x.Dim(0), 4)
		var doubled *tl.Tile
		most := k.Full(-1000, npu.F32, i, 1)
		for p := range k.Loop(x.Dim(1), 16) {
			v := x.Load(i, p).Mul(2)
			doubled, most = v.Joined(p), most.Maximum(v.Max())
		}
		k.OutputLike("y", x).Store(doubled.Sub(most), i, tl.All)
	})
	g, feed := graphOf(op.Apply, npu.F32, []int{7, 41})
	plain, _ := graphOf(func(in ...*npu.Value) *npu.Value {
		doubled := npu.Add(in[0], in[0])
		return npu.Sub(doubled, npu.Reshape(npu.ReduceMax(doubled, -1), 7, 1))
	}, npu.F32, []int{7, 41})
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		sameBits(t, simulate(t, g, d, feed)["y"], run(t, plain, feed)["y"])
		if text := compile(t, g, d).Tiles.String(); strings.Contains(text, "Cast") {
			t.Errorf("a block is copied:\n%s", text)
		}
	})
}
