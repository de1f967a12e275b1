package timing_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

// bench is a device whose figures are easy to add up by hand.
const bench = `
format_version: 1
name: bench
clock_mhz: 100
global_memory: dram
memories:
  dram: {size: 1GiB, bandwidth: 32B/cycle, latency: 100, burst: 64}
units:
  host: {host: {rate: 1B/cycle, macs_per_cycle: 1, ops_per_cycle: 1, cycles: {simple: 1, division: 1, transcendental: 1}}}
groups:
  core:
    count: 4
    memories: {sram: {size: 1MiB}}
    units:
      dma: {startup: 5, copy: [{from: dram, to: sram, rate: 16B/cycle, row_cycles: 2}]}
`

// loads returns the timing of a loop that loads rows×cols bytes of a 1024×1024 matrix on each iteration.
func loads(ctx context.Context, t *testing.T, rows, cols int, loop tile.Loop) (timing.Cycles, error) {
	t.Helper()
	d, err := devices.Parse("bench", []byte(bench))
	if err != nil {
		t.Fatal(err)
	}
	timer, err := timing.NewTimer(d)
	if err != nil {
		t.Fatal(err)
	}
	box := tile.Ref{Origin: make([]tile.Expr, 2), Extent: []tile.Expr{{Const: rows}, {Const: cols}}}
	global := box
	global.Global = true
	r := &program.Routine{
		Signature: tile.Signature{Params: []tile.Param{{Name: "x", DType: npu.I8}}},
		Buffers:   []program.Buffer{{Tile: tile.Tile{DType: npu.I8, Layout: layout.Dense(rows, cols), Memory: "sram"}}},
		Body: []tile.Stmt{{Kind: tile.For, Loop: &loop, Body: []tile.Stmt{
			{Kind: tile.Do, Op: &tile.Op{Kind: tile.Copy, Unit: "dma", Out: box, In: []tile.Ref{global}}},
		}}},
	}
	return timer.Call(ctx, r, &tile.Call{Args: []tile.Arg{{Layout: layout.Dense(1024, 1024)}}})
}

func times(n int, across string) tile.Loop {
	return tile.Loop{Bound: tile.Expr{Const: n}, Step: 1, Across: across}
}

func TestTransfersPayForLatencyBurstsAndRows(t *testing.T) {
	for name, c := range map[string]struct {
		rows, cols int
		loop       tile.Loop
		want       timing.Cycles
	}{
		"a row":                     {1, 1024, times(1, ""), 5 + 1024/16 + 2 + 100},
		"a column":                  {1024, 1, times(1, ""), 5 + 1024*64/16 + 1024*2 + 100},
		"whole rows are one run":    {4, 1024, times(1, ""), 5 + 4096/16 + 2 + 100},
		"part rows round up":        {4, 100, times(1, ""), 5 + 4*128/16 + 4*2 + 100},
		"latency is paid once":      {1, 1024, times(1e12, ""), 1e12*(5+1024/16+2) + 100},
		"two cores have room":       {1, 1024, times(2, "core"), 5 + 1024/16 + 2 + 100},
		"four cores share the link": {1, 1024, times(4, "core"), 4*1024/32 + 100},
		"a short last wave":         {1, 1024, times(9, "core"), 2*4*1024/32 + 5 + 1024/16 + 2 + 100},
	} {
		if got, err := loads(t.Context(), t, c.rows, c.cols, c.loop); got != c.want || err != nil {
			t.Errorf("%s: %d cycles (%v), want %d", name, got, err, c.want)
		}
	}
}

func TestLimits(t *testing.T) {
	if got, err := loads(t.Context(), t, 1024, 1, times(1<<55, "")); err == nil {
		t.Errorf("a run past the limit took %d cycles", got)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := loads(ctx, t, 1, 1, times(1, "")); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled run gave %v", err)
	}
}

func TestRepeatsExpand(t *testing.T) {
	timeline := timing.Timeline{Entries: []timing.Entry{
		{Span: timing.Span{Start: 0, End: 1}},
		{Repeat: &timing.Repeat{First: 0, End: 1, Times: 2, Period: 2}},
		{Repeat: &timing.Repeat{First: 0, End: 2, Times: 1, Period: 10}},
	}}
	var starts []timing.Cycles
	for s := range timeline.Spans() {
		starts = append(starts, s.Start)
	}
	if want := []timing.Cycles{0, 2, 4, 10, 12, 14}; !slices.Equal(starts, want) {
		t.Errorf("starts = %v, want %v", starts, want)
	}
}
