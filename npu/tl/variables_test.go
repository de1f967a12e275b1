package tl_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/npu/tl"
)

// assignments is a random program over three variables, for tiles and for plain numbers alike.
type assignments[T any] struct {
	vars [3]T
	add  func(a, b T) T
	set  func(old, next T) T
	// loop runs a body for program - after times, or not at all.
	loop func(after int, body func())
}

func (a *assignments[T]) block(seed uint64, depth int) {
	r := rand.New(rand.NewPCG(seed, 2))
	for range 1 + r.IntN(3) {
		to, from := &a.vars[r.IntN(3)], &a.vars[r.IntN(3)]
		switch choice, inner := r.IntN(6), r.Uint64(); {
		case depth == 0 || depth == 1 && choice == 0:
			a.loop(r.IntN(3), func() { a.block(inner, depth+1) })
		case choice < 4:
			*to = a.set(*to, a.add(*to, *from))
		default:
			*to = a.set(*to, *from)
		}
	}
}

func TestVariablesAfterEmptyLoopsAreRightOrRefused(t *testing.T) {
	const programs = 4
	x, taken := must(ref.RandInt(1, -99, 99, programs, 3).Cast(npu.F32)), 0
	for seed := range 4 * *seeds {
		var want []float64
		for program, row := range slices.Collect(slices.Chunk(x.Float64s(), 3)) {
			a := assignments[float32]{add: func(a, b float32) float32 { return a + b }, set: func(_, next float32) float32 { return next }}
			a.vars = [3]float32{float32(row[0]), float32(row[1]), float32(row[2*(seed%2)])}
			a.loop = func(after int, body func()) {
				for range program - after {
					body()
				}
			}
			a.block(uint64(seed), 0)
			want = append(want, float64(a.vars[0]), float64(a.vars[1]), float64(a.vars[2]))
		}
		for _, says := range []bool{false, true} {
			g, _ := graphOf(tl.Define("variables", func(k *tl.Kernel) {
				x, i := k.Input("x"), k.Program(programs, 1)
				y := k.OutputLike("y", x)
				a := assignments[*tl.Tile]{add: func(a, b *tl.Tile) *tl.Tile { return a.Add(b) }, set: (*tl.Tile).Becomes}
				if a.vars = [3]*tl.Tile{x.Load(i, 0), x.Load(i, 1), x.Load(i, 2)}; seed%2 == 0 {
					a.vars[2] = a.vars[0]
				}
				if !says {
					a.set = func(_, next *tl.Tile) *tl.Tile { return next }
				}
				a.loop = func(after int, body func()) {
					for range k.Loop(i.Start().Minus(after), 1) {
						body()
					}
				}
				a.block(uint64(seed), 0)
				for column, v := range a.vars {
					y.Store(v, i, column)
				}
			}).Apply, npu.F32, x.Shape())
			if err := g.Err(); err != nil {
				if says {
					t.Errorf("seed %d: %v", seed, err)
				}
				continue
			}
			feed := npu.Feed{"x0": x}
			if taken++; !slices.Equal(run(t, g, feed)["y"].Float64s(), want) {
				t.Fatalf("seed %d, with Becomes %v: got %v, want %v", seed, says, run(t, g, feed)["y"].Float64s(), want)
			}
			if seed%8 == 0 {
				simulate(t, g, must(devices.Get("ascend-a2")), feed)
			}
		}
	}
	if taken == 4**seeds {
		t.Error("every kernel without Becomes is refused")
	}
}

func TestWhatElseAnEmptyLoopAssignsIsRefused(t *testing.T) {
	for name, assign := range map[string]func(sum *tl.Tile, other **tl.Tile, number *int){
		"a second variable": func(sum *tl.Tile, other **tl.Tile, _ *int) { *other = sum },
		"a number":          func(_ *tl.Tile, _ **tl.Tile, number *int) { *number = 2 },
	} {
		t.Run(name, func(t *testing.T) {
			g, _ := graphOf(tl.Define("assigns", rowKernel(func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
				sum, other, number := x.Load(i, tl.All), k.Zeros(npu.F32, i, cols), 1
				for range k.Loop(i.Iteration(), 1) {
					sum = sum.Add(1)
					assign(sum, &other, &number)
				}
				y.Store(sum.Add(other).Mul(number), i, tl.All)
			})).Apply, npu.F32, []int{64, cols})
			wantError(t, g.Err(), line(-2), line(-6), "may have no iterations")
		})
	}
}

func TestACountOfIterationsInGoIsRefused(t *testing.T) {
	g, _ := graphOf(tl.Define("mean", rowKernel(func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		sum, count := k.Zeros(npu.F32, i, 1), 0
		for j := range k.Loop(cols, 1) {
			sum, count = sum.Add(x.Load(i, j)), count+1
		}
		y.Store(sum.Div(count), i, tl.All)
	})).Apply, npu.F32, []int{64, cols})
	wantError(t, g.Err(), line(-2), "how often a loop's body has run")
}
