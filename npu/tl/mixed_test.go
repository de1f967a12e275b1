package tl_test

import (
	"fmt"
	"math/rand/v2"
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
	"npulab/test/synth"
)

const mixedHeads, mixedRows, mixedColumns = 2, 37, 16

// mixedKernel has all of the language in random loops. Its values are small integers, so that any order of sums gives the same.
type mixedKernel struct {
	k                      *tl.Kernel
	unrolled, adds         bool
	x, w, ids, own, shared *tl.Tensor
	h, i                   counted
	wide, spare, thin      *tl.Tile
}

func small(t *tl.Tile) *tl.Tile { return t.Minimum(9).Maximum(-9) }

func (g *mixedKernel) block(seed uint64, open []counted) {
	r := rand.New(rand.NewPCG(seed, 3))
	h, i, j := g.h.Range, g.i.Range, open[len(open)-1].Range
	index := func() tl.Index {
		l := open[r.IntN(len(open))]
		return []tl.Index{l.Start(), l.End(), l.number.Times(3), tl.Int(mixedRows).Minus(l.End())}[r.IntN(4)].Plus(r.IntN(9) - 5)
	}
	wide := func(t *tl.Tile) { g.wide = g.wide.Becomes(small(t)) }
	thin := func(t *tl.Tile) { g.thin = g.thin.Becomes(small(g.thin.Add(t))) }
	rows := func() *tl.Tile {
		if r.IntN(2) == 0 {
			return g.thin.Abs().Cast(npu.I32)
		}
		return g.ids.Load(i).T()
	}
	loop := func() {
		start, end, inner := tl.Int(r.IntN(3)), index().Min(mixedColumns), r.Uint64()
		if r.IntN(2) == 0 {
			start = index().Minus(6).Max(0)
		}
		eachBlock(g.k, g.unrolled, start, end, 2+r.IntN(5), func(j counted) { g.block(inner, append(open, j)) })
	}
	steps := []func(){
		func() { g.wide = g.wide.Add(tl.Dot(g.x.Load(h, i, j), g.w.Load(j, tl.All))) },
		func() { g.wide = g.wide.Add(tl.Dot(g.own.Load(h, i, j), g.w.Load(g.ids.Load(j).T(), tl.All))) },
		func() { wide(tl.Dot(small(g.wide).Slice(j), g.w.Load(j, tl.All))) },
		func() { wide(tl.Dot(small(g.wide), g.w.Load())) },
		func() {
			q := small(g.wide).Cast(npu.I8)
			wide(tl.DotScaled(q, nil, g.w.Load().Cast(npu.I8), g.w.Load(tl.Span(0, 2), tl.All), 8))
		},
		func() { wide(g.wide.Add(g.w.Load(rows(), tl.All))) },
		func() { wide(g.own.Load(h, i, tl.All).Sub(g.thin)) },
		func() { wide(g.wide.T().Sub(g.x.Load(h, i, tl.All).T()).T()) },
		func() { wide(tl.Concat(g.wide.Slice(tl.Span(3, mixedColumns-3)), g.spare.Head(3))) },
		func() { g.wide, g.spare = g.wide.Becomes(g.spare), g.spare.Becomes(g.wide) },
		func() { g.spare = g.spare.Becomes(g.wide) },
		func() { thin(g.wide.Slice(j).CumSum().Last()) },
		func() { thin(g.own.Load(h, i, j).CumMax().Sum()) },
		func() { thin(g.wide.Slice(j).ArgMax().Cast(npu.F32)) },
		func() { best, at := g.wide.TopK(2); thin(best.Last().Sub(at.Last())) },
		func() { thin(g.x.LoadWhere(g.k.Arange(j).Less(g.thin), 1, h, i, j).Sum()) },
		func() { thin(g.x.LoadOr(2, h, i, j.Shift(index())).Sum().Sub(index())) },
		func() { g.own.Store(small(g.wide.Slice(j)), h, i, j) },
		func() { g.own.StoreWhere(g.thin.Less(0), small(g.spare), h, i, tl.All) },
		func() { g.own.AtomicMax(g.thin, h, i, j) },
		func() {
			if g.adds {
				g.shared.AtomicAdd(small(g.wide.Slice(j)), rows(), j)
			}
		},
	}
	for range 1 + r.IntN(3) {
		if len(open) == 2 || len(open) == 3 && r.IntN(5) == 0 {
			loop()
		} else {
			steps[r.IntN(len(steps))]()
		}
	}
}

func mixedOp(seed int, unrolled bool) *tl.Op {
	return tl.Define("mixed", func(k *tl.Kernel) {
		g := &mixedKernel{k: k, unrolled: unrolled, adds: seed%2 == 0, own: k.Update("own"), shared: k.Update("shared"), x: k.Input("x"), w: k.Input("w"), ids: k.Input("ids")}
		y, step := k.OutputLike("y", g.x), 13+seed%6
		program := func(h, i counted) {
			g.h, g.i, g.thin = h, i, k.Full(1, npu.F32, i.Range, 1)
			g.wide, g.spare = k.Zeros(npu.F32, i.Range, mixedColumns), g.x.Load(h.Range, i.Range, tl.All)
			if seed%4 == 0 {
				g.wide = g.spare
			}
			g.block(uint64(seed), []counted{h, i})
			if !g.adds {
				g.shared.Store(0, h.Shift(i.number.Times(mixedHeads)), 0)
			} else {
				g.shared.AtomicAdd(1, 0, 0)
			}
			y.Store(g.wide.Add(g.thin).Sub(g.spare), h.Range, i.Range, tl.All)
			g.own.Store(g.own.Load(h.Range, i.Range, 0).Neg(), h.Range, i.Range, 0)
		}
		if !unrolled {
			h, i := k.Program(mixedHeads, 1), k.Program(mixedRows, step)
			program(counted{h, h.Iteration()}, counted{i, i.Iteration()})
			return
		}
		eachBlock(k, true, tl.Int(0), tl.Int(mixedHeads), 1, func(h counted) {
			eachBlock(k, true, tl.Int(0), tl.Int(mixedRows), step, func(i counted) { program(h, i) })
		})
	})
}

// pickingDevice is a random device that has the types, the room and the routes for any such kernel.
func pickingDevice(r *rand.Rand) *devices.Device {
	d := synth.KeepingDevice(r)
	hasVectors := false
	var edit func(g *devices.Group)
	edit = func(g *devices.Group) {
		for _, u := range g.Units {
			if v := u.Vector; v != nil {
				hasVectors, v.Programmable, v.Types, v.Cycles = true, true, []npu.DType{npu.F32, npu.I32, npu.I8, npu.Bool}, devices.Costs{"simple": 1}
			}
			if m := u.Matrix; m != nil {
				m.Types = []devices.MatrixType{{A: npu.I8, B: npu.I8}, {A: npu.F32, B: npu.F32}}
			}
			for i := range u.Copy {
				if route := &u.Copy[i]; route.To == "dram" && route.From != "flash" {
					route.IndexCycles, route.Atomic = 1, []npu.DType{npu.F32}
				} else if route.From == "dram" {
					route.IndexCycles = 2
				}
			}
		}
		for _, m := range g.Memories {
			if m.Size = max(m.Size, 64<<10); m.Lifetime == devices.OneInstruction {
				m.Lifetime = devices.OneCall // a FIFO takes no gathers
			}
		}
		for _, inner := range g.Groups {
			edit(inner)
		}
	}
	d.FormatVersion = 5
	if edit(&devices.Group{Memories: d.Memories, Units: d.Units, Groups: d.Groups}); !hasVectors {
		return pickingDevice(r)
	}
	return d
}

func TestTheFeaturesTogether(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			numbers := func(shape ...int) *npu.Tensor {
				return must(ref.RandInt(seed+len(shape), -3, 4, shape...).Cast(npu.F32))
			}
			graph := func(unrolled bool) (*npu.Graph, npu.Feed) {
				return graphOn(func(in ...*npu.Value) *npu.Value {
					out := mixedOp(seed, unrolled).ApplyAll(in...)
					for i := range out {
						out[i] = npu.Reshape(out[i], -1)
					}
					return npu.Concat(0, out...)
				}, numbers(mixedHeads, mixedRows, mixedColumns), numbers(mixedRows, mixedColumns),
					numbers(mixedHeads, mixedRows, mixedColumns), numbers(mixedColumns, mixedColumns), idsOf(npu.I32, seed, mixedColumns, mixedRows))
			}
			g, feed := graph(false)
			want := run(t, g, feed)["y"]
			if unrolled, _ := graph(true); unrolled.Err() == nil || !strings.Contains(unrolled.Err().Error(), "over 5000 operations") {
				if ref.Compare(run(t, unrolled, feed)["y"], want).MaxAbs != 0 {
					t.Fatalf("the traced loops differ:\n%v", must(mixedOp(seed, false).Trace(g.Inputs()...)))
				}
			}
			r := synth.Rand(seed)
			for _, d := range []*devices.Device{must(devices.Get([]string{"ascend-a2", "ascend-950", "systolic"}[r.IntN(3)])), pickingDevice(r)} {
				opts := []compiler.Option{compiler.VerifyEach()}
				if r.IntN(3) == 0 {
					opts = append(opts, compiler.Without(synth.SomePasses(r)...))
				}
				p, err := compiler.Compile(g, d, opts...)
				if err != nil {
					t.Fatal(err)
				}
				timedAsStepped(t, p)
				path := filepath.Join(t.TempDir(), "mixed.npu")
				if err := p.Save(path); err != nil {
					t.Fatal(err)
				}
				for _, p := range []*program.Program{must(program.Load(path)), must(compiler.CompileText(p.String(), d)), must(compiler.CompileText(p.Tiles.String(), d))} {
					session := must(sim.NewSession(p))
					for range 2 {
						sameBits(t, must(session.Run(feed)).Outputs["y"], want)
					}
				}
			}
		})
	}
}

// updatedNetwork is random layers, some of which add one to a tensor's first row: by a kernel, or by the graph's operators.
func updatedNetwork(seed int, byKernel bool) (*npu.Graph, npu.Feed) {
	r, g := synth.Rand(seed), npu.NewGraph("updated")
	const channels = 4
	side := 4 << r.IntN(4)
	shape := []int{1, channels, side, side}
	numbers := func(shape ...int) *npu.Tensor { return must(ref.RandInt(r.IntN(99), -1, 2, shape...).Cast(npu.F32)) }
	firstRow := make([]float32, channels*side*side)
	for i := range side {
		firstRow[i] = 1
	}
	bump := tl.Define("bump", func(k *tl.Kernel) {
		x := k.Update("x").Axes(2)
		j := k.Program(side, 3)
		x.Store(x.Load(0, j).Add(1), 0, j)
	})
	values := []*npu.Value{g.Input("x", npu.F32, shape...)}
	some := func() *npu.Value {
		if r.IntN(12) == 0 {
			return g.Const("c", numbers(shape...))
		}
		return values[len(values)-1-r.IntN(len(values))*r.IntN(2)]
	}
	update := func(x *npu.Value) *npu.Value {
		if byKernel {
			return bump.Apply(x)
		}
		return npu.Add(x, g.Const("row", must(npu.FromFloat32s(firstRow, shape...))))
	}
	convolve := func(x *npu.Value) *npu.Value {
		y := npu.Conv(x, g.Const("w", numbers(channels, x.Shape()[1], 3, 3)), nil, npu.Window{Pads: []int{1, 1, 1, 1}})
		return npu.Min(npu.ReLU(y), g.Scalar(npu.F32, 5))
	}
	for range 3 + r.IntN(6) {
		x := some()
		switch r.IntN(10) {
		case 0, 1:
			x = convolve(x)
		case 2:
			x = npu.Sub(x, some())
		case 3:
			x = convolve(update(npu.Slice(npu.Concat(1, x, some()), 1, 0, channels, 1)))
		case 4:
			x = convolve(npu.Concat(1, some(), update(x)))
		case 5:
			x = npu.Transpose(x, 0, 1, 3, 2)
		case 6:
			x = npu.If(npu.Less(npu.Reshape(npu.ReduceSum(some(), 0, 1, 2, 3), 1), g.Scalar(npu.F32, 0)), update(x), some())
		default:
			x = update(x)
		}
		if values = append(values, x); r.IntN(8) == 0 {
			g.Output(fmt.Sprint("y", len(values)), x)
		}
	}
	g.Output("y", npu.Add(values[len(values)-1], some()))
	return g, npu.Feed{"x": numbers(shape...)}
}

func TestUpdatesAmongLayersChangeNothingElse(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g, feed := updatedNetwork(seed, true)
			plain, untouched := updatedNetwork(seed, false)
			want := run(t, plain, untouched)
			check := func(got npu.Feed) {
				t.Helper()
				for name := range want {
					if ref.Compare(got[name], want[name]).MaxAbs != 0 {
						t.Fatalf("%s differs:\n%v", name, g)
					}
				}
				sameBits(t, feed["x"], untouched["x"])
			}
			check(run(t, g, feed))
			p := compile(t, g, pickingDevice(synth.Rand(seed)))
			session := must(sim.NewSession(p))
			for range 2 {
				check(must(session.Run(feed)).Outputs)
			}
			x := feed["x"].Float32s()
			stack := must(npu.FromFloat32s(slices.Concat(x, x), slices.Concat([]int{2}, feed["x"].Shape())...))
			got, y := must(sim.Run(p, npu.Feed{"x": stack})).Outputs["y"].Float32s(), want["y"].Float32s()
			if !slices.Equal(got, slices.Concat(y, y)) || !slices.Equal(stack.Float32s(), slices.Concat(x, x)) {
				t.Error("a stack of two samples gives other results, or is changed")
			}
		})
	}
}
