package sim_test

import (
	"bytes"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/npu/timing"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/test/kernels"
)

// collidingSums adds many rows to a few, so that any other order rounds differently.
func collidingSums(board string, rows, width int) (*program.Program, npu.Feed) {
	g := npu.NewGraph("sums")
	feed := npu.Feed{"table": ref.Randn(1, 3, width), "ids": must(ref.RandInt(2, 0, 3, rows).Cast(npu.I32)), "rows": ref.Randn(3, rows, width)}
	g.Output("y", tl.Define("scatter_add", kernels.ScatterAdd).Apply(g.Input("table", npu.F32, 3, width), g.Input("ids", npu.I32, rows), g.Input("rows", npu.F32, rows, width)))
	return must(compiler.Compile(g, must(devices.Get(board)))), feed
}

func TestAtomicsKeepTheirOrderInEveryKindOfRun(t *testing.T) {
	p, feed := collidingSums("ascend-a2", 1600, 128)
	want, terms := feed["table"].Float32s(), feed["rows"].Float32s()
	for row, id := range feed["ids"].Float64s() {
		for j := range 128 {
			want[int(id)*128+j] += terms[row*128+j]
		}
	}
	var rowsAdded []float64
	walked := must(sim.Walk{End: len(p.Calls), Visit: func(s *program.Step) error {
		if s.Adds {
			rowsAdded = append(rowsAdded, float64(s.Out[0].Origin[1]))
		}
		return nil
	}}.Run(p, feed))
	if !slices.Equal(rowsAdded, feed["ids"].Float64s()) {
		t.Errorf("a walk shows %d copies that add, and not one to each id's row in turn", len(rowsAdded))
	}
	d := must(sim.Debug(p, feed))
	must(must(must(d.RunTo("picked")).Step()).Result())
	for name, got := range map[string]npu.Feed{"run": must(sim.Run(p, feed)).Outputs, "walk": walked, "debugger": must(must(d.Finish()).Outputs())} {
		if !bytes.Equal(got["y"].Bytes(), must(npu.FromFloat32s(want, 3, 128)).Bytes()) {
			t.Errorf("the sums of the %s are not those of program order", name)
		}
	}
}

func TestPicksAreSkippedExactly(t *testing.T) {
	for _, board := range []string{"ascend-a2", "systolic"} {
		p, _ := collidingSums(board, 16*48*20+5, 8)
		timer := must(timing.NewTimer(p.Device))
		skipped := must(timer.Program(t.Context(), p))
		timer = must(timing.NewTimer(p.Device))
		timer.Stepped = true
		if stepped := must(timer.Program(t.Context(), p)); stepped.Total != skipped.Total || len(skipped.Timeline.Entries) >= len(stepped.Timeline.Entries) {
			t.Errorf("on %s, skipping gives %d cycles in %d entries, and stepping %d in %d", board, skipped.Total, len(skipped.Timeline.Entries), stepped.Total, len(stepped.Timeline.Entries))
		}
	}
}

// Ids may name any row, so a cache that holds a quarter of the table serves a quarter of them, however many there are.
func TestACacheHoldsItsShareOfAGathersTable(t *testing.T) {
	d, g := must(devices.Get("ascend-a2")), npu.NewGraph("embedding")
	const width = 256
	rows := 4 * int(d.Memories["hbm"].Cache.Size) / (4 * width)
	g.Output("y", tl.Define("embedding", kernels.Embedding).Apply(g.Input("table", npu.F32, rows, width), g.Input("ids", npu.I32, 8*rows)))
	gathered := int64(8 * rows * width * 4)
	if got, want := must(sim.Time(must(compiler.Compile(g, d)))).DRAMBytes, gathered*3/4+gathered+int64(8*rows*4); got != want {
		t.Errorf("%d bytes pass the cache, not %d", got, want)
	}
}
