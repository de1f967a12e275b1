package tl_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/tl"
)

func TestMixedRadixSumsOfIterationsAreIndices(t *testing.T) {
	const groups, programs, turns, length = 2, 3, 4, 10
	op := tl.Define("radix", func(k *tl.Kernel) {
		x := k.Input("x")
		y := k.Output("y", npu.F32, groups*programs*turns*length)
		j, p, h := k.Program(length, 4), k.Program(programs*5, 5), k.Program(groups, 1)
		for turn := range k.Loop(turns*7, 7) {
			row := h.Iteration().Times(turns).Plus(turn.Iteration()).Times(programs).Plus(p.Iteration())
			backwards := tl.Int(groups*programs*turns - 2).Minus(row)
			y.Store(x.LoadOr(-1, backwards, j).Add(row.Times(1000)).Add(k.Arange(j.End())), j.Shift(row.Times(length)))
		}
	})
	const rows = groups * programs * turns
	g, feed := graphOf(op.Apply, npu.F32, []int{rows, length})
	values, want := make([]float64, rows*length), make([]float64, rows*length)
	for at := range want {
		row, column := at/length, at%length
		values[at], want[at] = float64(at), float64(max((rows-2-row)*length+column, -1)+1000*row+min(column/4*4+4, length))
	}
	feed["x0"] = must(npu.FromValues(npu.F32, values, rows, length))
	eachDevice(t, func(t *testing.T, d *devices.Device) {
		if got := simulate(t, g, d, feed)["y"].Float64s(); !slices.Equal(got, want) {
			t.Errorf("got\n%v, want\n%v", got, want)
		}
	})
}

// The kernels have two programs and a loop, and store one or two random boxes. Counting elements says whether two programs meet.
func TestStoresAreRefusedJustWhereProgramsMeet(t *testing.T) {
	const size = 200
	d, refused, total := must(devices.Get("systolic")), 0, 50**seeds
	for seed := range total {
		r := rand.New(rand.NewPCG(uint64(seed), 2))
		trips := [3]int{2 + r.IntN(2), 2 + r.IntN(2), 1 + r.IntN(3)}
		type axis struct {
			times     [3]int
			start, of int
		}
		boxes := make([][2]axis, 1+r.IntN(2))
		for b := range boxes {
			for a := range boxes[b] {
				boxes[b][a] = axis{boxes[0][a].times, size/2 + r.IntN(3), 1 + r.IntN(2)}
				for l := 0; l < 3 && (b == 0 || r.IntN(4) == 0); l++ {
					boxes[b][a].times[l] = []int{0, 0, 0, 1, 2, 3, 4, 6, 12, -2, -6}[r.IntN(11)]
				}
			}
		}
		owners, meet := map[[2]int]int{}, false
		for n := range trips[0] * trips[1] * trips[2] {
			at, program := [3]int{n / trips[2] / trips[1], n / trips[2] % trips[1], n % trips[2]}, n/trips[2]
			for _, box := range boxes {
				for e := range box[0].of * box[1].of {
					element := [2]int{e / box[1].of, e % box[1].of}
					for a, x := range box {
						element[a] += x.start + x.times[0]*at[0] + x.times[1]*at[1] + x.times[2]*at[2]
					}
					owner, taken := owners[element]
					meet, owners[element] = meet || taken && owner != program, program
				}
			}
		}
		op := tl.Unlisted("boxes", func(k *tl.Kernel) {
			k.Input("x")
			y, i, j := k.Output("y", npu.F32, size, size), k.Program(trips[0], 1), k.Program(trips[1]*3, 3)
			for p := range k.Loop(trips[2]*2, 2) {
				span := func(x axis) tl.Range {
					return tl.Span(x.start, x.of).Shift(i.Iteration().Times(x.times[0]).Plus(j.Iteration().Times(x.times[1])).Plus(p.Iteration().Times(x.times[2])))
				}
				for _, box := range boxes {
					y.Store(1, span(box[0]), span(box[1]))
				}
			}
		})
		_, err := op.Trace(npu.NewGraph("").Input("x", npu.F32, 1))
		if (err != nil) != meet || meet && !strings.Contains(err.Error(), "race") {
			t.Fatalf("seed %d: %v of %v meet: %v, but tracing gives %v", seed, boxes, trips, meet, err)
		}
		if meet {
			refused++
		}
		if seed%10 != 0 {
			continue
		}
		// The checker must agree. It goes on to find that most of y is unwritten.
		text := fmt.Sprintf("module boxes\ntensor y: f32[%d]\noutput y = y[%dx%[2]d]\nkernel boxes(y: f32)\n  tile one: f32[2, 2]\n"+
			"  for i in %d independent\n    for j in %d step 3 independent\n      for p in %d step 2\n        one[:2, :2] = f32(1)\n", size*size, size, trips[0], trips[1]*3, trips[2]*2)
		for _, box := range boxes {
			span := func(x axis) string {
				return fmt.Sprintf("%d%+d*iteration(i)%+d*iteration(j)%+d*iteration(p)+:%d", x.start, x.times[0], x.times[1], x.times[2], x.of)
			}
			text += fmt.Sprintf("        y[%s, %s] <- one[:%d, :%d]\n", span(box[0]), span(box[1]), box[0].of, box[1].of)
		}
		_, err = compiler.CompileText(text+fmt.Sprintf("call boxes\n  y = y[%d, %[1]d]\n", size), d)
		if want := map[bool]string{true: "race", false: "written only in part"}[meet]; err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("seed %d: the checker gives %v, not %q, for\n%s", seed, err, want, text)
		}
	}
	if refused < total/5 || refused > total*4/5 {
		t.Errorf("%d of %d kernels race, so the test shows little", refused, total)
	}
}

func TestAProgramMayStoreItsBlockInPieces(t *testing.T) {
	g, feed := graphOf(tl.Unlisted("pieces", rowKernel(func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		for piece := range k.LoopFrom(i.Start(), tl.Int(rows).Min(i.End()), 2) {
			y.Store(x.Load(piece, tl.All), piece, tl.All)
		}
	})).Apply, npu.F32, []int{rows, cols})
	eachDevice(t, func(t *testing.T, d *devices.Device) { sameBits(t, simulate(t, g, d, feed)["y"], feed["x0"]) })
}

func TestFaultsOfIndicesAndBounds(t *testing.T) {
	for want, body := range map[string]func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range){
		"covers indices 0 to 10 of an axis of 10": func(k *tl.Kernel, x, _ *tl.Tensor, i tl.Range) {
			for j := range k.Loop(i.End().Plus(4), 4) {
				x.Load(i, j)
			}
		},
		"covers indices -1 to 1 of an axis of 7": func(_ *tl.Kernel, x, _ *tl.Tensor, i tl.Range) { x.Load(tl.Int(1).Minus(i.Iteration()), 0) },
		"min(i, 2) cannot index a tensor":        func(_ *tl.Kernel, x, _ *tl.Tensor, i tl.Range) { x.Load(i.Named("i").Start().Min(2), 0) },
		"cannot mix Min and Max":                 func(_ *tl.Kernel, _, _ *tl.Tensor, i tl.Range) { i.Start().Min(2).Max(1) },
		"use its Start, End or Iteration":        func(k *tl.Kernel, _, _ *tl.Tensor, i tl.Range) { k.Loop(i, 2) },
		"can start from a Max and end at a Min": func(k *tl.Kernel, _, _ *tl.Tensor, i tl.Range) {
			for range k.Loop(i.Start().Max(1), 2) {
			}
		},
		"may have no iterations": func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
			var last *tl.Tile
			for j := range k.Loop(i.Start(), 1) {
				last = x.Load(i, j)
			}
			y.Store(last, i, tl.All)
		},
		"which has ended": func(k *tl.Kernel, x, _ *tl.Tensor, i tl.Range) {
			var at tl.Index
			for j := range k.Loop(4, 1) {
				at = j.Iteration()
			}
			x.Load(i, at)
		},
		"use larger blocks": func(k *tl.Kernel, _, _ *tl.Tensor, _ tl.Range) {
			for j := range k.Loop(1<<40, 1) {
				for range k.Loop(j.End(), 1) {
				}
			}
		},
	} {
		g, _ := graphOf(tl.Unlisted("faulty", rowKernel(body)).Apply, npu.F32, []int{rows, cols})
		if err := g.Err(); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "index_test.go:") {
			t.Errorf("got %v, want %q with its line", err, want)
		}
	}
}
