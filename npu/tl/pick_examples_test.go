package tl_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/test/kernels"
)

func tensorOf(dtype npu.DType, values []float64, shape ...int) *npu.Tensor {
	return must(npu.FromValues(dtype, values, shape...))
}

func randomOf(dtype npu.DType, seed int, shape ...int) *npu.Tensor {
	return must(ref.Randn(seed, shape...).Cast(dtype))
}

func idsOf(dtype npu.DType, seed, below, n int) *npu.Tensor {
	return must(ref.RandInt(seed, 0, below, n).Cast(dtype))
}

// graphOn applies a function to inputs like the given tensors.
func graphOn(apply func(...*npu.Value) *npu.Value, tensors ...*npu.Tensor) (*npu.Graph, npu.Feed) {
	g, feed := npu.NewGraph("test"), npu.Feed{}
	var in []*npu.Value
	for i, tensor := range tensors {
		name := fmt.Sprint("x", i)
		in, feed[name] = append(in, g.Input(name, tensor.DType(), tensor.Shape()...)), tensor
	}
	g.Output("y", apply(in...))
	return g, feed
}

func evalOn(apply func(...*npu.Value) *npu.Value, tensors ...*npu.Tensor) *npu.Tensor {
	return must(ref.Run(graphOn(apply, tensors...)))["y"]
}

// indexedExample is a kernel with its inputs, and what the graph's own operators give.
type indexedExample struct {
	name   string
	kernel func(*tl.Kernel)
	in     []*npu.Tensor
	want   *npu.Tensor
	exact  bool
}

func scatterRows(combine int) func(...*npu.Value) *npu.Value {
	return func(in ...*npu.Value) *npu.Value {
		return in[0].Graph().Apply("ScatterND", npu.Attrs{"combine": combine}, in[0], npu.Reshape(in[1], in[1].Shape()[0], 1), in[2])
	}
}

func pagedExample(dtype npu.DType) indexedExample {
	const sequences, heads, group, width, pages, tokens, longest = 3, 2, 4, 32, 9, 16, 3
	q, keys, values := randomOf(dtype, 1, sequences, heads*group, width), randomOf(dtype, 2, pages, tokens, heads*width), randomOf(dtype, 3, pages, tokens, heads*width)
	table, lengths := []float64{7, 2, 5, 0, 1, 1, 8, 3, 1}, tensorOf(npu.I32, []float64{41, 1, 32}, sequences)
	want := evalOn(func(in ...*npu.Value) *npu.Value {
		g := in[0].Graph()
		gathered := func(cache *npu.Value) *npu.Value {
			return npu.Transpose(npu.Reshape(npu.Gather(npu.Cast(cache, npu.F32), in[3], 0), sequences, longest*tokens, heads, width), 0, 2, 1, 3)
		}
		queries := npu.Reshape(npu.Cast(in[0], npu.F32), sequences, heads, group, width)
		scores := npu.Mul(npu.MatMul(queries, npu.Transpose(gathered(in[1]), 0, 1, 3, 2)), g.Scalar(npu.F32, 1/math.Sqrt(width)))
		shown := npu.Less(g.Const("token", must(ref.Arange(longest*tokens).Cast(npu.I32))), npu.Reshape(in[4], sequences, 1, 1, 1))
		return npu.Reshape(npu.MatMul(npu.Softmax(npu.Where(shown, scores, g.Scalar(npu.F32, math.Inf(-1))), -1), gathered(in[2])), q.Shape()...)
	}, q, keys, values, tensorOf(npu.I32, table, sequences, longest), lengths)
	// What lies past a length must not be touched, or must not matter.
	table[4], table[5], table[8] = -1, 1e6, pages
	spoil := func(cache *npu.Tensor) *npu.Tensor {
		spoilt := cache.Float64s()
		spoilt[(5*tokens+9)*heads*width] = math.NaN()
		return tensorOf(dtype, spoilt, cache.Shape()...)
	}
	return indexedExample{"paged", kernels.PagedAttention, []*npu.Tensor{q, spoil(keys), spoil(values), tensorOf(npu.I32, table, sequences, longest), lengths}, want, false}
}

func indexedExamples(dtype npu.DType) []indexedExample {
	table, ids, rows := randomOf(dtype, 1, 50, 600), idsOf(npu.I64, 2, 50, 37), randomOf(dtype, 3, 37, 600)
	slots := make([]float64, 37) // the last two are padding
	for i := range slots {
		slots[i] = float64(i * 7 % 50)
	}
	slots[35], slots[36] = -1, -1
	first35 := func(x *npu.Value) *npu.Value { return npu.Slice(x, 0, 0, 35, 1) }
	written := evalOn(func(in ...*npu.Value) *npu.Value { return scatterRows(0)(in[0], first35(in[1]), first35(in[2])) }, table, tensorOf(npu.I32, slots, 37), rows)
	samples := idsOf(npu.I32, 4, 20, 700)
	counts := evalOn(scatterRows(1), must(npu.Zeros(npu.I32, 20)), samples, tensorOf(npu.I32, slices.Repeat([]float64{1}, 700), 700))
	return []indexedExample{
		{"embedding", kernels.Embedding, []*npu.Tensor{table, ids}, evalOn(func(in ...*npu.Value) *npu.Value { return npu.Gather(in[0], in[1], 0) }, table, ids), true},
		{"cache_write", kernels.CacheWrite, []*npu.Tensor{table, rows, tensorOf(npu.I32, slots, 37)}, written, true},
		{"scatter_add", kernels.ScatterAdd, []*npu.Tensor{table, ids, rows}, evalOn(scatterRows(1), table, ids, rows), true},
		{"histogram", kernels.Histogram(20), []*npu.Tensor{samples}, counts, true},
		pagedExample(dtype),
	}
}

func TestIndexedExamples(t *testing.T) {
	for _, dtype := range []npu.DType{npu.F32, npu.F16} {
		for _, e := range indexedExamples(dtype) {
			t.Run(fmt.Sprint(e.name, "/", dtype), func(t *testing.T) {
				g, feed := graphOn(tl.Define(e.name, e.kernel).Apply, e.in...)
				given := slices.Clone(e.in[0].Bytes())
				eachDevice(t, func(t *testing.T, d *devices.Device) {
					if got := simulate(t, g, d, feed)["y"]; e.exact {
						sameBits(t, got, e.want)
					} else if c := ref.Compare(got, e.want); !(c.SQNR >= leastSQNR[dtype]) {
						t.Errorf("against the plain operators:\n%v", c)
					}
				})
				if !slices.Equal(e.in[0].Bytes(), given) {
					t.Error("a run changed the caller's array")
				}
			})
		}
	}
}

func TestIndexedKernelsPassThroughTextsAndArtifacts(t *testing.T) {
	d := must(devices.Get("ascend-a2"))
	for _, e := range indexedExamples(npu.F16) {
		g, feed := graphOn(tl.Define(e.name, e.kernel).Apply, e.in...)
		p, path := compile(t, g, d), filepath.Join(t.TempDir(), "kernel.npu")
		if err := p.Save(path); err != nil {
			t.Fatal(err)
		}
		loaded, want := must(program.Load(path)), must(sim.Run(p, feed))
		sameBits(t, run(t, loaded.Graph, feed)["y"], want.Outputs["y"])
		for _, again := range []*program.Program{
			loaded, must(compiler.CompileText(p.Tiles.String(), d, compiler.Weights(p))), must(compiler.CompileText(p.String(), d, compiler.Weights(p))),
		} {
			got := must(sim.Run(again, feed))
			if sameBits(t, got.Outputs["y"], want.Outputs["y"]); got.Profile.TotalCycles != want.Profile.TotalCycles {
				t.Errorf("%s takes %d cycles when read back, not %d", e.name, got.Profile.TotalCycles, want.Profile.TotalCycles)
			}
		}
	}
}

// Each kernel has a table of 40 x 32, weights of 32 x 32, a permutation of the table's rows, and a result like the table to update.
func TestPicksAroundProducts(t *testing.T) {
	type (
		K = *tl.Kernel
		T = *tl.Tensor
	)
	order := make([]float64, 40)
	for i := range order {
		order[i] = float64(i * 7 % 40)
	}
	for name, kernel := range map[string]func(k K, x, w, ids, y T){
		"rows to a product and back": func(k K, x, w, ids, y T) {
			rows := ids.Load(k.Program(40, 16)).T()
			y.Store(tl.Dot(x.Load(rows, tl.All), w.Load()), rows, tl.All)
		},
		"transposed rows on the right": func(k K, x, w, ids, y T) {
			i := k.Program(40, 16)
			y.T().Store(tl.Dot(w.Load(), x.Load(ids.Load(i).T(), tl.All).T()).Exp(), tl.All, i)
		},
		"a sum split among programs": func(k K, x, w, _, y T) {
			i, p := k.Program(40, 16), k.Program(32, 8)
			y.AtomicAdd(tl.Dot(x.Load(i, p), w.Load(p, tl.All)), i, tl.All)
		},
		"a product added in place": func(k K, x, w, _, y T) {
			i := k.Program(40, 16)
			for p := range k.Loop(32, 8) {
				y.Store(y.Load(i, tl.All).Add(tl.Dot(x.Load(i, p), w.Load(p, tl.All))), i, tl.All)
			}
		},
		"a chain of products through the tensor": func(k K, _, w, _, y T) {
			i := k.Program(40, 16)
			for range k.Loop(4, 1) {
				y.Store(tl.Dot(tl.Dot(y.Load(i, tl.All), w.Load()).Tanh(), w.Load()).Tanh(), i, tl.All)
			}
		},
		"indices that follow each other": func(k K, x, w, ids, y T) {
			i := k.Program(40, 16)
			rows := k.Arange(i).T()
			for range k.Loop(3, 1) {
				rows = ids.Load(ids.Load(rows))
				y.AtomicMaxWhere(rows.Less(30), tl.Dot(x.LoadOr(1, rows.Add(2), tl.All), w.Load()), rows, tl.All)
			}
		},
		"a mask with a tile for the rest": func(k K, x, _, ids, y T) {
			i := k.Program(40, 16)
			rows := ids.Load(i).T().Sub(5)
			y.Store(x.LoadWhere(rows.GreaterEq(0), y.LoadOr(0, i, tl.Span(16, 32)), rows, tl.All), i, tl.All)
		},
	} {
		t.Run(name, func(t *testing.T) {
			op := tl.Define("picks", func(k K) { kernel(k, k.Input("x"), k.Input("w"), k.Input("ids"), k.Update("y")) })
			g, feed := graphOn(op.Apply, ref.Randn(1, 40, 32), ref.Randn(2, 32, 32), tensorOf(npu.I32, order, 40), ref.Randn(3, 40, 32))
			eachDevice(t, func(t *testing.T, d *devices.Device) { simulate(t, g, d, feed) })
		})
	}
}

// A front end turns pointers into indices on axis 0 of a view whose elements overlap.
func TestPicksThroughAnOverlappingView(t *testing.T) {
	const n, rows, cols = 60, 3, 4
	axis := func(size, stride int) layout.Axis {
		return layout.Axis{Size: size, Digits: []layout.Digit{{Size: size, Stride: stride}}}
	}
	view := layout.Layout{Axes: []layout.Axis{axis(n-(rows-1)*2-(cols-1), 1), axis(rows, 2), axis(cols, 1)}}
	op := tl.Define("pointers", func(k *tl.Kernel) {
		y, x, offsets := k.Update("y").Strided(view), k.Input("x").Strided(view), k.Input("offsets").Load()
		y.Store(x.Load(offsets, tl.All, tl.All), offsets, tl.All, tl.All)
		y.AtomicAdd(x.Load(7, tl.All, tl.All), offsets, tl.All, tl.All)
	})
	for _, shape := range [][]int{{1, 1}, {rows, 1}, {1, cols}, {rows, cols}} {
		offsets := must(ref.RandInt(1, 0, 9, shape...).Cast(npu.I64))
		g, feed := graphOn(op.Apply, ref.Randn(2, n), ref.Randn(3, n), offsets)
		want, x := feed["x0"].Float32s(), feed["x1"].Float32s()
		for step := range 2 * rows * cols {
			r, c := step/cols%rows, step%cols
			if place := int(offsets.Float64s()[r%shape[0]*shape[1]+c%shape[1]]) + 2*r + c; step < rows*cols {
				want[place] = x[place]
			} else {
				want[place] += x[7+2*r+c]
			}
		}
		eachDevice(t, func(t *testing.T, d *devices.Device) {
			sameBits(t, simulate(t, g, d, feed)["y"], must(npu.FromFloat32s(want, n)))
		})
	}
}
