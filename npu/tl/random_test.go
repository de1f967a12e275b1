package tl_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/npu/tl"
)

var seeds = flag.Int("seeds", 8, "how many random kernels to try")

// randomKernel assigns to a few variables in nested loops, which are traced or else written out by Go.
type randomKernel struct {
	k          *tl.Kernel
	unrolled   bool
	x, w       *tl.Tensor
	i          tl.Range
	wide, thin [3]*tl.Tile // of [i, columns] and [i, 1]
}

const randomColumns = 20

func clamp(t *tl.Tile) *tl.Tile { return t.Minimum(9).Maximum(-9) }

// block takes a seed, so that each iteration makes the same choices. Its loads cover the columns j.
func (g *randomKernel) block(seed uint64, depth int, j tl.Range) {
	r := rand.New(rand.NewPCG(seed, 0))
	for range 2 + r.IntN(5) {
		to, a, b := r.IntN(3), r.IntN(3), r.IntN(3)
		switch r.IntN(11) {
		case 0:
			g.wide[to] = clamp(g.wide[a].Sub(g.wide[b]))
		case 1:
			g.wide[to] = clamp(g.wide[a].Mul(g.thin[b]))
		case 2:
			g.thin[to] = g.wide[a].Max()
		case 3:
			g.thin[to] = g.thin[a].Add(g.x.Load(g.i, j).Sum())
		case 4:
			g.wide[to] = g.wide[to].Add(tl.Dot(g.x.Load(g.i, j), g.w.Load(j, tl.All)))
		case 5:
			g.wide[to] = tl.Dot(clamp(g.wide[a]), g.w.Load().T())
		case 6:
			g.wide[to] = g.k.Zeros(npu.F32, g.i, randomColumns)
		case 7:
			g.wide[to] = g.x.Load(g.i, tl.All)
		case 8:
			g.thin[to] = tl.Where(g.k.Arange(j).Less(g.k.Arange(g.i).T()), g.thin[a], 1).Min()
		default:
			if inner, step := r.Uint64(), 1+r.IntN(12); depth < 2 {
				g.loop(inner, depth+1, step)
			}
		}
	}
}

func (g *randomKernel) loop(seed uint64, depth, step int) {
	size := min(4*step-1, randomColumns)
	if !g.unrolled {
		for j := range g.k.Loop(size, step) {
			g.block(seed, depth, j)
		}
	}
	for start := 0; g.unrolled && start < size; start += step {
		g.block(seed, depth, tl.Span(start, min(step, size-start)))
	}
}

func randomOp(seed int, unrolled bool) *tl.Op {
	return tl.Define("random", func(k *tl.Kernel) {
		g := &randomKernel{k: k, unrolled: unrolled, x: k.Input("x"), w: k.Input("w")}
		y := k.OutputLike("y", g.x)
		g.i = k.Program(g.x.Dim(0), 1+seed%9)
		zeros, one := k.Zeros(npu.F32, g.i, randomColumns), k.Full(1, npu.F32, g.i, 1)
		g.wide, g.thin = [3]*tl.Tile{zeros, zeros, g.x.Load(g.i, tl.All)}, [3]*tl.Tile{one, one, g.x.Load(g.i, 0)}
		g.loop(uint64(seed), 0, 6)
		y.Store(g.wide[0].Add(g.wide[1]).Sub(g.wide[2]).Add(g.thin[0].Sub(g.thin[1]).Add(g.thin[2])), g.i, tl.All)
	})
}

// The numbers are small and whole, so that no order of arithmetic rounds.
func TestRandomLoopsEqualTheirIterationsWrittenOut(t *testing.T) {
	shapes := [][]int{{19, randomColumns}, {randomColumns, randomColumns}}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g, feed := graphOf(randomOp(seed, false).Apply, npu.F32, shapes...)
			unrolled, _ := graphOf(randomOp(seed, true).Apply, npu.F32, shapes...)
			for name, x := range feed {
				feed[name] = must(ref.RandInt(seed, -3, 4, x.Shape()...).Cast(npu.F32))
			}
			if got, want := run(t, g, feed)["y"], run(t, unrolled, feed)["y"]; ref.Compare(got, want).MaxAbs != 0 {
				t.Fatalf("the traced loops differ:\n%v", must(randomOp(seed, false).Trace(g.Inputs()...)))
			}
			eachDevice(t, func(t *testing.T, d *devices.Device) { simulate(t, g, d, feed) })
		})
	}
}
