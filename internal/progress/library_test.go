package progress_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"npulab/internal/progress"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
)

// slow makes any task long: inside one, a check for cancellation waits for its first report.
type slow struct {
	context.Context
	shown *atomic.Bool
}

func (s slow) Err() error {
	if outside := progress.Start(s.Context, "", 0); outside != nil {
		outside.Done()
		return nil
	}
	for deadline := time.Now().Add(10 * time.Second); !s.shown.Load() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	return nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestTheLibrariesReportTheirLongLoops(t *testing.T) {
	var finished []string
	ctx := slow{shown: new(atomic.Bool)}
	ctx.Context = progress.With(t.Context(), func(u progress.Update) {
		if ctx.shown.Store(!u.Last); u.Last && u.Done > 0 && (u.Done == u.Total || u.Total == 0) {
			finished = append(finished, u.Label)
		}
	})
	g := npu.NewGraph("mlp")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 2, 8), g.Const("w", ref.Randn(1, 8, 4))))
	feed := npu.Feed{"x": ref.Randn(2, 2, 8)}

	must(ref.Run(g, feed, ref.WithContext(ctx)))
	q := must(quant.Quantize(g, quant.W8A8, quant.Calibrate(feed), quant.WithContext(ctx)))
	p := must(compiler.Compile(q, must(devices.Get("xc7z020")), compiler.WithContext(ctx)))
	must(sim.Run(p, feed, sim.WithContext(ctx)))

	slices.Sort(finished)
	if want := []string{"compile", "count cycles", "evaluate", "quantize", "simulate"}; !slices.Equal(finished, want) {
		t.Errorf("these ran to their ends: %q, want %q", finished, want)
	}
}
