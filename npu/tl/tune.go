package tl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"npulab/internal/lists"
	"npulab/internal/progress"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/timing"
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
	if err := d.Validate(); err != nil {
		return nil, err
	}
	result := &Tuning{Device: d.Name, Blocks: t.names}
	task := progress.Start(t.ctx, "tune", len(grid))
	defer task.Done()
	for _, sizes := range grid {
		cycles, err := t.time(t.with(op, sizes), d, in)
		if t.ctx.Err() != nil {
			return nil, t.ctx.Err()
		}
		result.Candidates = append(result.Candidates, Candidate{sizes, cycles, err})
		task.Add(1)
	}
	// A refused candidate has 0 cycles, which wraps round to the most.
	slices.SortStableFunc(result.Candidates, func(a, b Candidate) int { return cmp.Compare(uint64(a.Cycles-1), uint64(b.Cycles-1)) })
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

func (t *tuner) time(op *Op, d *devices.Device, like []*npu.Value) (int64, error) {
	if _, err := op.trace(like, op.blocks); err != nil {
		return 0, err
	}
	g := npu.NewGraph(op.name)
	var in []*npu.Value
	for i, v := range like {
		in = append(in, g.Input(fmt.Sprint("x", i), v.DType(), v.Shape()...))
	}
	for i, v := range op.ApplyAll(in...) {
		g.Output(fmt.Sprint("y", i), v)
	}
	p, err := compiler.Compile(g, d, compiler.WithContext(t.ctx))
	if err != nil {
		return 0, err
	}
	timed, err := timing.Time(t.ctx, p)
	if err != nil {
		return 0, err
	}
	return int64(timed.Total), nil
}

func (t *Tuning) table() table.Table {
	result := table.Table{Title: fmt.Sprintf("Best on %s: %v (simulated)", t.Device, t.Best)}
	result.Columns = lists.Map(t.Blocks, func(name string) string { return ">" + name })
	result.Columns = append(result.Columns, ">cycles", ">against the best", "refused")
	for _, c := range t.Candidates {
		row := lists.Map(c.Sizes, strconv.Itoa)
		if c.Err != nil {
			result.Add(append(row, "", "", c.Err.Error())...)
		} else {
			result.Add(append(row, readable.Count(c.Cycles), fmt.Sprintf("%.2f×", float64(c.Cycles)/float64(t.Candidates[0].Cycles)), "")...)
		}
	}
	result.Shorten("slower candidates", "Candidates")
	return result
}

// String gives a row for each candidate.
func (t *Tuning) String() string { return table.Text(t.table()) }

// MIMEBundle gives the table as HTML.
func (t *Tuning) MIMEBundle() (map[string][]byte, error) { return table.Bundle(t.table()), nil }
