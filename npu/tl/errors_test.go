package tl_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"npulab/npu"
	"npulab/npu/ref"
	"npulab/npu/tl"
)

// line returns the place of its caller, moved down by so many lines.
func line(down int) string {
	_, file, n, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", filepath.Base(file), n+down)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v\nwant one with %q", err, part)
		}
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	type (
		K = *tl.Kernel
		T = *tl.Tensor
		R = tl.Range
	)
	for _, c := range []struct {
		line, want string
		kernel     func(k K, x, y T, i R)
	}{
		{line(0), "cannot broadcast [|i|≤3, 10] with [7, 10]", func(_ K, x, _ T, i R) { x.Load(i, tl.All).Add(x.Load()) }},
		{line(0), "Dot cannot multiply", func(_ K, x, _ T, _ R) { tl.Dot(x.Load(), x.Load()) }},
		{line(0), "cannot multiply f16 by f32", func(_ K, x, _ T, _ R) { tl.Dot(x.Load().Cast(npu.F16), x.T().Load()) }},
		{line(0), "Exp: it takes floats", func(k K, _, _ T, i R) { k.Arange(i).Exp() }},
		{line(0), "must be bool", func(_ K, x, _ T, _ R) { tl.Where(x.Load(), 1, 2) }},
		{line(0), `did you mean "Silu"`, func(_ K, x, _ T, _ R) { x.Load().Apply("SiLU") }},
		{line(0), "Load it first", func(_ K, x, _ T, _ R) { x.Load().Add(x) }},
		{line(0), "x has 2 axes here, but 1", func(_ K, x, _ T, i R) { x.Load(i) }},
		{line(0), "covers indices 1 to 7 of an axis of 7", func(_ K, x, _ T, i R) { x.Load(i.Shift(1), 0) }},
		{line(0), "x is an input", func(_ K, x, _ T, i R) { x.Store(0, i, 0) }},
		{line(0), "cannot be loaded", func(_ K, _, y T, _ R) { y.Load() }},
		{line(0), "race: each program", func(_ K, _, y T, _ R) { y.Store(0) }},
		{line(0), "cannot be stored", func(_ K, x, y T, i R) { y.Store(x.Load(), i, tl.All) }},
		{line(0), "the tile is nil", func(_ K, x, _ T, _ R) { (*tl.Tile)(nil).Add(x.Load()) }},
		{line(0), "as input 2, but is applied to 1", func(k K, _, _ T, _ R) { k.Input("w") }},
		{line(0), "belongs in a kernel of tl.Manual", func(k K, _, _ T, _ R) { k.Token("t", "a", "b", 0) }},
		{line(0), "a positive size and block", func(k K, _, _ T, _ R) { k.Program(4, 0) }},
		{line(0), "panicked after", func(_ K, x, _ T, _ R) { _ = x.Shape()[len(x.Load().String())] }},
		{line(2), "so use k.Loop", func(_ K, x, _ T, _ R) {
			for {
				x.Load()
			}
		}},
		{line(1), "cannot be left", func(k K, _, _ T, _ R) {
			for range k.Loop(4, 1) {
				break
			}
		}},
		{line(4), "the f32 number 1 on one iteration, and the f32 number 2", func(k K, x, _ T, _ R) {
			n := 0
			for range k.Loop(4, 1) {
				n++
				x.Load().Mul(n)
			}
		}},
		{line(3), "enters the loop as f32[1, 1]", func(k K, x, _ T, _ R) {
			sum := k.Zeros(npu.F32)
			for range k.Loop(4, 1) {
				sum = sum.Add(x.Load())
			}
		}},
		{line(4), "what the iteration before computed", func(k K, x, _ T, _ R) {
			older := x.Load()
			old := older
			for range k.Loop(4, 1) {
				older, old = old, older.Add(1)
			}
		}},
		{line(5), "from an iteration before its loop's last", func(k K, x, _ T, _ R) {
			before, now := x.Load(), x.Load()
			for range k.Loop(4, 1) {
				before, now = now, now.Add(1)
			}
			before.Exp()
		}},
		{line(5), "which has ended", func(k K, x, _ T, _ R) {
			var last *tl.Tile
			for j := range k.Loop(cols, 4) {
				last = x.Load(0, j)
			}
			last.Exp()
		}},
	} {
		g, _ := graphOf(tl.Define("faulty", rowKernel(c.kernel)).Apply, npu.F32, []int{rows, cols})
		wantError(t, g.Err(), "(faulty)", c.line+": ", c.want)
	}
}

func TestFaultsOfAWholeKernel(t *testing.T) {
	firstColumn := rowKernel(func(_ *tl.Kernel, _, y *tl.Tensor, i tl.Range) { y.Store(1, i, 0) })
	for want, op := range map[string]*tl.Op{
		"nothing stores to its output y":     tl.Define("idle", rowKernel(func(*tl.Kernel, *tl.Tensor, *tl.Tensor, tl.Range) {})),
		"declares 0 inputs":                  tl.Define("empty", func(*tl.Kernel) {}),
		`"my kernel" lacks one`:              tl.Define("my kernel", firstColumn),
		`no k.Block named "BN"; `:            tl.Define("part", firstColumn).With("BN", 4),
		"BM must be a positive int":          tl.Define("part", firstColumn).With("BM", 0),
		"y: nothing stores to element [0 1]": tl.Define("part", firstColumn),
	} {
		g, feed := graphOf(op.Apply, npu.F32, []int{rows, cols})
		_, err := ref.Run(g, feed)
		wantError(t, err, want)
	}
}

func TestAnInterruptEndsALongKernel(t *testing.T) {
	g, feed := graphOf(tl.Define("long", rowKernel(func(k *tl.Kernel, x, y *tl.Tensor, i tl.Range) {
		v := x.Load(i, tl.All)
		for range k.Loop(1<<50, 1) {
			v = v.Sin()
		}
		y.Store(v, i, tl.All)
	})).Apply, npu.F32, []int{rows, cols})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := ref.Run(g, feed, ref.WithContext(ctx)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got the error %v", err)
	}
}
