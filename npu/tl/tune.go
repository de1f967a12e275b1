package tl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"npulab/internal/lists"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/internal/contest"
)

// maxCandidates bounds the combinations that [Tune] compiles.
const maxCandidates = 4096

// Option changes how [Tune] works.
type Option func(*tuner)

type tuner struct {
	ctx   context.Context
	tried map[string][]int
	names []string
}

// WithContext stops the tuning when ctx ends.
func WithContext(ctx context.Context) Option { return func(t *tuner) { t.ctx = ctx } }

// Try lists the candidates for a [Kernel.Block].
func Try(block string, sizes ...int) Option {
	return func(t *tuner) {
		if !slices.Contains(t.names, block) {
			t.names = append(t.names, block)
		}
		t.tried[block] = append(t.tried[block], sizes...)
	}
}

// Tuning is what [Tune] found.
type Tuning struct {
	// Best is the operator with the fastest block sizes.
	Best   *Op
	Device string
	// Blocks names the sizes of each candidate.
	Blocks []string
	// Candidates has the fastest first, and those that were refused last.
	Candidates []Candidate
}

// Candidate is one choice of block sizes.
type Candidate struct {
	Sizes []int
	// Cycles is simulated, and includes the launch.
	Cycles int64
	// Err says why the candidate cannot run, if so.
	Err error
}

// Tune compiles and times the kernel on the device, for inputs like those given, with each combination of
// block sizes. With no [Try], each [Kernel.Block] goes from a quarter of its size to four times it.
func Tune(op *Op, d *devices.Device, in []*npu.Value, opts ...Option) (*Tuning, error) {
	if op == nil {
		return nil, errors.New("the kernel to tune is nil")
	}
	t := &tuner{ctx: context.Background(), tried: map[string][]int{}}
	lists.Configure(t, opts)
	grid, err := t.grid(op, in)
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", op.name, err)
	}
	results, err := contest.Run(t.ctx, d, grid, func(sizes []int) (*npu.Graph, error) { return t.with(op, sizes).graph(in) })
	if err != nil {
		return nil, err
	}
	result := &Tuning{Device: d.Name, Blocks: t.names}
	result.Candidates = lists.Map(results, func(r contest.Result[[]int]) Candidate { return Candidate{r.Form, r.Cycles, r.Err} })
	best := result.Candidates[0]
	if result.Best = t.with(op, best.Sizes); best.Err != nil {
		return nil, fmt.Errorf("no candidate runs on %s; for %v: %w", d.Name, result.Best, best.Err)
	}
	return result, nil
}

func (t *tuner) grid(op *Op, in []*npu.Value) ([][]int, error) {
	if len(t.names) == 0 {
		trace, err := op.trace(in, op.blocks)
		if err != nil {
			return nil, err
		}
		for name, size := range trace.Blocks {
			Try(name, size/4, size/2, size, 2*size, 4*size)(t)
			t.tried[name] = slices.DeleteFunc(t.tried[name], func(size int) bool { return size < 1 })
		}
		if slices.Sort(t.names); len(t.names) == 0 {
			return nil, errors.New("it has no size to tune; take one from k.Block")
		}
	}
	grid := [][]int{nil}
	for _, name := range t.names {
		sizes := slices.Compact(slices.Sorted(slices.Values(t.tried[name])))
		if len(sizes) == 0 || len(grid)*len(sizes) > maxCandidates {
			return nil, fmt.Errorf("each block needs a candidate, and there may be %d combinations at most; list them with tl.Try", maxCandidates)
		}
		var longer [][]int
		for _, prefix := range grid {
			for _, size := range sizes {
				longer = append(longer, append(slices.Clip(prefix), size))
			}
		}
		grid = longer
	}
	return grid, nil
}

func (t *tuner) with(op *Op, sizes []int) *Op {
	for i, size := range sizes {
		op = op.With(t.names[i], size)
	}
	return op
}

// graph has the operator alone, on inputs like those given.
func (op *Op) graph(like []*npu.Value) (*npu.Graph, error) {
	if _, err := op.trace(like, op.blocks); err != nil {
		return nil, err
	}
	g := npu.NewGraph(op.name)
	var in []*npu.Value
	for i, v := range like {
		in = append(in, g.Input(fmt.Sprint("x", i), v.DType(), v.Shape()...))
	}
	for i, v := range op.ApplyAll(in...) {
		g.Output(fmt.Sprint("y", i), v)
	}
	return g, nil
}

func (t *Tuning) table() table.Table {
	columns := lists.Map(t.Blocks, func(name string) string { return ">" + name })
	return contest.Table(t.Device, t.Best, columns, lists.Map(t.Candidates, func(c Candidate) contest.Result[[]string] {
		return contest.Result[[]string]{Form: lists.Map(c.Sizes, strconv.Itoa), Cycles: c.Cycles, Err: c.Err}
	}))
}

// String gives a row for each candidate.
func (t *Tuning) String() string { return table.Text(t.table()) }

// MIMEBundle gives the table as HTML.
func (t *Tuning) MIMEBundle() (map[string][]byte, error) { return table.Bundle(t.table()), nil }
