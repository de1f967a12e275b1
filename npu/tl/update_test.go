package tl_test

import (
	"regexp"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/test/kernels"
)

// increment adds one to the first row.
var increment = tl.Define("increment", func(k *tl.Kernel) {
	x := k.Update("x")
	x.Store(x.Load(0, tl.All).Add(1), 0, tl.All)
})

func TestAnUpdateIsInPlaceUnlessTheOldValueIsNeeded(t *testing.T) {
	type V = *npu.Value
	addRow := tl.Define("add_row", func(k *tl.Kernel) {
		x, old := k.Update("x"), k.Input("old")
		for i := range k.Loop(x.Dim(0)-1, 1) {
			x.Store(old.Load(i, tl.All), i.Shift(1), tl.All)
		}
	})
	for _, c := range []struct {
		name   string
		copies int
		build  func(x V) V
	}{
		{"an input", 0, func(x V) V { return increment.Apply(x) }},
		{"twice", 0, func(x V) V { return increment.Apply(increment.Apply(x)) }},
		{"a reshaped result", 0, func(x V) V { return npu.Exp(increment.Apply(npu.Reshape(npu.Exp(x), 8, 6))) }},
		{"read before", 0, func(x V) V { return npu.Concat(0, npu.Exp(x), increment.Apply(x)) }},
		{"read after", 1, func(x V) V { return npu.Add(increment.Apply(x), x) }},
		{"read after, fused", 1, func(x V) V { return npu.Add(npu.Exp(x), increment.Apply(x)) }},
		{"read after, through a view", 1, func(x V) V { return npu.Add(npu.Slice(x, 0, 0, 1, 1), increment.Apply(x)) }},
		{"an output too", 1, func(x V) V { x.Graph().Output("old", x); return increment.Apply(x) }},
		{"another operand too", 1, func(x V) V { return addRow.Apply(x, x) }},
		{"a transpose", 1, func(x V) V { return increment.Apply(npu.Transpose(x, 1, 0)) }},
		{"a part of a concat", 1, func(x V) V { e := npu.Exp(x); return npu.Concat(0, e, increment.Apply(e)) }},
		{"a concat of what is read after", 1, func(x V) V {
			e := npu.Exp(x)
			return npu.Add(npu.Slice(increment.Apply(npu.Concat(0, e, npu.Tanh(x))), 0, 0, 6, 1), e)
		}},
		{"a constant", 1, func(x V) V { return addRow.Apply(x.Graph().Const("w", ref.Randn(5, 6, 8)), x) }},
		{"in a branch", 1, func(x V) V {
			g := x.Graph()
			return npu.If(npu.Less(npu.Reshape(npu.Slice(npu.Slice(x, 0, 0, 1, 1), 1, 0, 1, 1), 1), g.Scalar(npu.F32, 9)), increment.Apply(x), npu.Exp(x))
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			g, feed := graphOf(func(in ...V) V { return c.build(in[0]) }, npu.F32, []int{6, 8})
			d := must(devices.Get("systolic"))
			simulate(t, g, d, feed)
			sameBits(t, feed["x0"], ref.Randn(1, 6, 8))
			text := compile(t, g, d).String()
			if copies := len(regexp.MustCompile(`call copy.*:(increment|add_row)`).FindAllString(text, -1)); copies != c.copies {
				t.Errorf("it makes %d copies for the kernel, not %d:\n%s", copies, c.copies, text)
			}
		})
	}
}

// runningSums adds each row of a program's matrix to the next, through the tensor, which it also sees transposed.
func runningSums(k *tl.Kernel) {
	x := k.Update("x")
	h := k.Program(x.Dim(0), 1)
	for r := range k.Loop(x.Dim(1)-1, 1) {
		x.Store(x.T().Load(h, tl.All, r).T().Add(x.Load(h, r.Shift(1), tl.All)), h, r.Shift(1), tl.All)
	}
	x.T().Store(x.T().Load(h, 0, tl.All).Neg(), h, 0, tl.All)
}

func TestAProgramSeesItsOwnStores(t *testing.T) {
	g, feed := graphOf(tl.Define("running_sums", runningSums).Apply, npu.F32, []int{5, 7, 4})
	want := feed["x0"].Float32s()
	for at := range want {
		if at%28 >= 4 {
			want[at] += want[at-4]
		}
	}
	for at := 0; at < len(want); at += 4 {
		want[at] = -want[at]
	}
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		sameBits(t, simulate(t, g, d, feed)["y"], must(npu.FromFloat32s(want, 5, 7, 4)))
	})
}

func TestTheCheckerSeesALoadOvertakeAStore(t *testing.T) {
	d := must(devices.Get("systolic"))
	g, _ := graphOf(tl.Define("two_views", func(k *tl.Kernel) {
		x := k.Update("x")
		x.Store(1, 0, tl.All)
		x.Store(x.T().Load(0, tl.All).Exp(), 1, tl.All)
	}).Apply, npu.F32, []int{4, 4})
	text := compile(t, g, d).String()
	_, err := compiler.CompileText(regexp.MustCompile(`(?m)^.*(set|wait) x_full.*\n`).ReplaceAllString(text, ""), d)
	wantError(t, err, "race", "reads tensor x", line(-5), line(-4))
}

func TestALoadOfAnotherProgramsStoreIsRefused(t *testing.T) {
	for shift, races := range map[int]bool{1: true, 3: true, 4: false} {
		g, feed := graphOf(tl.Define("shifted", func(k *tl.Kernel) {
			x := k.Update("x")
			i := k.Program(4, 1)
			x.Store(x.Load(i.Shift(shift), tl.All), i, tl.All)
		}).Apply, npu.F32, []int{8, 4})
		_, onCPU := ref.Run(g, feed)
		_, compiling := compiler.Compile(g, must(devices.Get("ascend-a2")))
		for _, err := range []error{onCPU, compiling} {
			if races {
				wantError(t, err, "race", line(-6))
			} else if err != nil {
				t.Error(err)
			}
		}
	}
}

func TestProgramsThatUpdateTheirOwnBlocksOverlap(t *testing.T) {
	cycles := func(inPlace bool) int64 {
		g, _ := graphOf(tl.Define("double", func(k *tl.Kernel) {
			var x, y *tl.Tensor
			if inPlace {
				x = k.Update("x")
				y = x
			} else {
				x = k.Input("x")
				y = k.OutputLike("y", x)
			}
			i := k.Program(x.Dim(0), 8)
			y.Store(x.Load(i, tl.All).Mul(2), i, tl.All)
		}).Apply, npu.F32, []int{512, 64})
		return must(sim.Time(compile(t, g, must(devices.Get("systolic"))))).TotalCycles
	}
	if inPlace, apart := cycles(true), cycles(false); inPlace != apart {
		t.Errorf("in place it takes %d cycles, and %d with an output of its own", inPlace, apart)
	}
}

func TestFaultsThatOnlyDataShow(t *testing.T) {
	type (
		T = *tl.Tensor
		I = *tl.Tile
	)
	for _, c := range []struct {
		line, want string
		ids        []float64
		kernel     func(x T, id I, i tl.Range)
	}{
		{line(0), "index 6 is out of range for an axis of 6 of x", []float64{0, 1, 6, 9}, func(x T, id I, i tl.Range) { x.Store(x.Load(id, 1), i, 0) }},
		{line(0), "index -1 is out of range for an axis of 8", []float64{0, -1, 2, 3}, func(x T, id I, i tl.Range) { x.AtomicAdd(1, i, id) }},
		{line(0), "index 8 is out of range", []float64{0, 1, 2, 3}, func(x T, id I, i tl.Range) { x.StoreWhere(id.Less(2), 1, i, tl.Span(5, 9)) }},
		{line(0), "program 3 stores to element 8 of x, which program 1 stores to", []float64{0, 1, 2, 1}, func(x T, id I, i tl.Range) { x.Store(x.Load(i, 7), id, 0) }},
		{line(0), "", []float64{0, 1, 2, 1}, func(x T, id I, _ tl.Range) { x.Store(id, id, 0) }},
		{line(0), "program 1 stores to element 8 of x, which program 0 loads", []float64{1, 4, 4, 4}, func(x T, id I, i tl.Range) { x.Store(x.Load(id, 0), i, 0) }},
		{line(0), "program 2 loads element 0 of x, which program 0 stores to", []float64{4, 5, 0, 3}, func(x T, id I, i tl.Range) { x.Store(x.Load(id, 0), i, 0) }},
		{line(0), "program 1 loads element 0 of x, which program 0 atomically", []float64{0, 0, 0, 0}, func(x T, id I, _ tl.Range) { x.AtomicAdd(x.Load(0, 0), id, 0) }},
	} {
		g, feed := graphOn(tl.Define("faulty", func(k *tl.Kernel) {
			x, ids := k.Update("x"), k.Input("ids")
			i := k.Program(4, 1)
			c.kernel(x, ids.Load(i), i)
		}).Apply, ref.Randn(1, 6, 8), tensorOf(npu.I32, c.ids, 4))
		_, onCPU := ref.Run(g, feed)
		_, onNPU := sim.Run(compile(t, g, must(devices.Get("ascend-a2"))), feed)
		for _, err := range []error{onCPU, onNPU} {
			if c.want != "" {
				wantError(t, err, c.line, c.want)
			} else if err != nil {
				t.Errorf("%s: %v", c.line, err)
			}
		}
	}
}

func TestMistakesWithIndices(t *testing.T) {
	type (
		K = *tl.Kernel
		T = *tl.Tensor
		I = *tl.Tile
	)
	for _, c := range []struct {
		line, want string
		kernel     func(k K, x T, row I)
	}{
		{line(0), "must hold integers, not f32", func(_ K, x T, _ I) { x.Load(x.Load(0, 0), 0) }},
		{line(0), "T() makes one of a row", func(_ K, x T, row I) { x.Load(row, tl.All) }},
		{line(0), "a mask must be a tile of bool", func(_ K, x T, row I) { x.LoadWhere(row, 0) }},
		{line(0), "does not broadcast to", func(_ K, x T, row I) { x.LoadWhere(row.Less(1), 0) }},
		{line(0), "k.Update or k.ZeroedOutput", func(k K, x T, row I) { k.OutputLike("y", x).Store(0, 0, row) }},
		{line(0), "cannot work in bool", func(k K, _ T, _ I) { k.ZeroedOutput("y", npu.Bool, 1).AtomicAdd(1) }},
		{line(0), "covers indices 8 to 8", func(_ K, x T, row I) { x.Load(row, 8) }},
	} {
		g, _ := graphOf(tl.Define("mistaken", func(k K) { c.kernel(k, k.Update("x"), k.Arange(tl.Span(0, 3))) }).Apply, npu.F32, []int{6, 8})
		wantError(t, g.Err(), c.line, c.want)
	}
}

func TestADeviceThatCannotPickSaysSo(t *testing.T) {
	g, _ := graphOn(tl.Define("histogram", kernels.Histogram(4)).Apply, idsOf(npu.I32, 1, 4, 9))
	for want, edit := range map[string]func(*devices.Route){
		"no `index_cycles`":           func(r *devices.Route) { r.IndexCycles = 0 },
		"no `atomic` types":           func(r *devices.Route) { r.Atomic = nil },
		"cannot store i32 atomically": func(r *devices.Route) { r.Atomic = []npu.DType{npu.F32} },
	} {
		d := must(devices.Get("systolic"))
		p := must(compiler.Compile(g, d))
		edit(&d.Units["store_ofmap"].Copy[0])
		_, err := compiler.Compile(g, d)
		wantError(t, err, "scatter_add.go:", "store_ofmap", want)
		p.Device = d
		wantError(t, p.Check(), want)
	}
}

func TestAscendHasNoAtomicsOf64Bits(t *testing.T) {
	g := npu.NewGraph("g")
	g.Output("y", tl.Define("total", func(k *tl.Kernel) {
		y, x := k.Update("y"), k.Input("x")
		y.AtomicAdd(x.Load(k.Program(4, 1), tl.All), 0, tl.All)
	}).Apply(g.Input("y0", npu.I64, 1, 8), g.Input("x", npu.I64, 4, 8)))
	for _, board := range []string{"ascend-a2", "ascend-950"} {
		_, err := compiler.Compile(g, must(devices.Get(board)))
		wantError(t, err, "update_test.go:", "cannot store i64 atomically", "i32")
	}
}

// Each row of a gather pays for its index and its own bursts, whatever the table's size.
func TestTheCostOfAGather(t *testing.T) {
	profile := func(board string, rows, width, ids int) *sim.Profile {
		g := npu.NewGraph("embedding")
		g.Output("y", tl.Define("embedding", kernels.Embedding).With("BM", ids).Apply(g.Input("table", npu.F32, rows, width), g.Input("ids", npu.I32, ids)))
		return must(sim.Time(compile(t, g, must(devices.Get(board)))))
	}
	// 64 more rows of 4 bytes. A row is an index, half a cycle for the row and half for its burst. The ids and the results are one run each.
	small, large := profile("systolic", 1000, 1, 64), profile("systolic", 1000, 1, 128)
	if got, want := large.TotalCycles-small.TotalCycles, int64(64*2+2*64*4/64); got != want {
		t.Errorf("64 more rows take %d more cycles, not %d", got, want)
	}
	for _, board := range []string{"systolic", "ascend-a2"} {
		p := profile(board, 1<<22, 128, 32)
		if want := int64(32*4 + 2*32*128*4); p.GlobalBytes != want || p.DRAMBytes > want || p.BoundCycles > p.TotalCycles {
			t.Errorf("on %s it moves %d bytes, %d past the cache, in %d cycles of at least %d; want %d bytes", board, p.GlobalBytes, p.DRAMBytes, p.TotalCycles, p.BoundCycles, want)
		}
	}
}

func TestAGatherByHand(t *testing.T) {
	gather := func(waits bool) (*npu.Graph, npu.Feed) {
		return graphOn(tl.Manual("gather", func(k *tl.Kernel) {
			table, ids := k.Input("table"), k.Input("ids")
			y := k.Output("y", npu.F32, 5, 8)
			index, rows := k.Buffer("index", "ofmap", 1, npu.I32, 5, 1), k.Buffer("rows", "ofmap", 1, npu.F32, 5, 8)
			indexed, loaded := k.Token("indexed", "load_ifmap", "load_ifmap", 0), k.Token("loaded", "load_ifmap", "store_ofmap", 0)
			if index.Store(ids.T().Load()).On("load_ifmap"); waits {
				indexed.Set()
				indexed.Wait()
			}
			rows.Store(table.Load(index.Load(), tl.All)).On("load_ifmap")
			loaded.Set()
			loaded.Wait()
			y.Store(rows.Load()).On("store_ofmap")
		}).Apply, ref.Randn(1, 6, 8), idsOf(npu.I32, 2, 6, 5))
	}
	d := must(devices.Get("systolic"))
	g, feed := gather(true)
	sameBits(t, simulate(t, g, d, feed)["y"], evalOn(func(in ...*npu.Value) *npu.Value { return npu.Gather(in[0], in[1], 0) }, feed["x0"], feed["x1"]))
	g, _ = gather(false)
	_, err := compiler.Compile(g, d)
	wantError(t, err, "race", "reads index")
}

func TestIndicesThatALoopKeepsAreMovedOnce(t *testing.T) {
	g, feed := graphOn(tl.Define("gathered_product", func(k *tl.Kernel) {
		x, w, ids := k.Input("x"), k.Input("w"), k.Input("ids")
		rows, acc := ids.Load().T().Add(1).Named("rows"), k.Zeros(npu.F32, 5, 16)
		for p := range k.Loop(64, 16) {
			acc = acc.Add(tl.Dot(x.Load(rows, p), w.Load(p, tl.All)))
		}
		k.Output("y", npu.F32, 5, 16).Store(acc)
	}).Apply, ref.Randn(1, 9, 64), ref.Randn(2, 64, 16), idsOf(npu.I32, 3, 8, 5))
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		simulate(t, g, d, feed)
		text := compile(t, g, d).String()
		if _, loop, found := strings.Cut(text, " in 64 step 16"); !found || strings.Contains(loop, "<- rows") {
			t.Errorf("the loop moves the indices:\n%s", text)
		}
	})
}
