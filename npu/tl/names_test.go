package tl_test

import (
	"slices"
	"strings"
	"testing"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/tile"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/test/kernels"
)

func TestLoopsAndTilesHaveTheirVariablesNames(t *testing.T) {
	op := tl.Define("causal", kernels.CausalAttention(kernels.Skipping{TwoLoops: true}))
	shape := []int{2, 200, 8}
	g, feed := graphOf(op.Apply, npu.F32, shape, shape, shape)
	names := lists.Map(must(op.Trace(g.Inputs()...)).Tiles, func(t tile.Tile) string { return t.Name })
	for _, want := range []string{"queries", "most", "sum", "acc", "s", "p", "fade", "p2", "k_tile"} {
		if !slices.Contains(names, want) {
			t.Errorf("no tile is named %s among %v", want, names)
		}
	}
	p := compile(t, g, must(devices.Get("systolic")))
	var stops []string
	for _, place := range []string{"matmul( when head=1 rows=5 keys=2", "matmul( when i=1 j=5 p=2"} {
		d := must(must(sim.Debug(p, feed)).RunTo(place))
		if stops = append(stops, d.String()); !strings.Contains(d.String(), "iteration 2 of 0 to 2: indices 128 to 159") || must(d.Buffer("most")).Len() != 32 {
			t.Errorf("%s stops at\n%v", place, d)
		}
	}
	if stops[0] != stops[1] {
		t.Errorf("the loops' names and their letters stop at different places:\n%s", strings.Join(stops, "\n"))
	}
	if _, err := must(sim.Debug(p, feed)).RunTo("matmul( when keys=3"); err == nil || !strings.Contains(err.Error(), "loop keys has iterations 0 to 2") {
		t.Errorf("an iteration that no program has gives %v", err)
	}
}

func TestNamesThatRepeatAreNumbered(t *testing.T) {
	op := tl.Define("names", func(k *tl.Kernel) {
		x := k.Input("x")
		y := k.OutputLike("y", x)
		row := k.Program(x.Dim(0), 2).Named("p")
		first, second := x.Load(row, tl.All).Cast(npu.F32), x.Load(row, tl.All).Exp().Exp()
		total := first
		for p := range k.Loop(4, 1) {
			for range k.Loop(2, 1) {
				total = total.Add(second).Add(p.Iteration())
			}
		}
		y.Store(total.Sub(first).Named("second"), row, tl.All)
	})
	g, _ := graphOf(op.Apply, npu.F32, []int{4, 4})
	text := must(op.Trace(g.Inputs()...)).String()
	for _, want := range []string{"for p in 4 step 2", "for p2 in 4 step 1", "for p3 in 2", "first[:1, :|p|, :4] <- x", "second2[:1, :|p|, :4] = Exp", "second[:1, :|p|, :4] = Sub.f32(total["} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in\n%s", want, text)
		}
	}
}
