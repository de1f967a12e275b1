package pccx

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/npu/tile"
)

// Option changes how [Emit], [Run] and [Driver.Sync] work.
type Option func(*settings)

type settings struct {
	ctx       context.Context
	unchecked bool
}

// WithContext stops the work when ctx ends.
func WithContext(ctx context.Context) Option { return func(s *settings) { s.ctx = ctx } }

// AllowOverflow has [Run] give its outputs even where sim.Run would refuse to, so that the damage can be studied.
func AllowOverflow() Option { return func(s *settings) { s.unchecked = true } }

func newSettings(opts []Option) settings {
	return *lists.Configure(&settings{ctx: context.Background()}, opts)
}

// Result is what running a listing gives. Its times are simulated.
type Result struct {
	// Outputs are the program's, after [Run].
	Outputs npu.Feed
	// Instructions counts the words, and HostCalls the steps that no word can express.
	Instructions, HostCalls int
	// Cycles includes the launch.
	Cycles    int64
	LatencyMS float64
	// BusyCycles is by the name of the unit.
	BusyCycles map[string]int64
}

func (r *Result) table() table.Table {
	t := table.New(fmt.Sprintf("%s and %s in %s simulated cycles (%s)", readable.Plural(int64(r.Instructions), "instruction"),
		readable.Plural(int64(r.HostCalls), "host call"), readable.Count(r.Cycles), readable.SI(r.LatencyMS/1e3, "s")),
		"unit", ">busy cycles", ">share")
	for _, name := range slices.Sorted(maps.Keys(r.BusyCycles)) {
		t.Add(name, readable.Count(r.BusyCycles[name]), readable.Percent(float64(r.BusyCycles[name]), float64(r.Cycles)))
	}
	return t
}

// String shows the time, and how busy each unit was.
func (r *Result) String() string {
	if r == nil {
		return "<no result>"
	}
	return table.Text(r.table())
}

// MIMEBundle shows the same in a notebook.
func (r *Result) MIMEBundle() (map[string][]byte, error) {
	if r == nil {
		return nil, errors.New("there is no result")
	}
	return table.Bundle(r.table()), nil
}

// Run executes a listing that [Emit] made of p, edited or not. The program
// supplies the device, the weights in DDR, and the code of the host's steps.
// An unedited listing gives the same bits as sim.Run.
func Run(l *Listing, p *program.Program, feed npu.Feed, opts ...Option) (_ *Result, err error) {
	defer abort.Catch(&err)
	if l == nil {
		return nil, errors.New("the listing is nil")
	}
	checkRunnable(p)
	m, s := newProcessor(p.Device), newSettings(opts)
	m.program = p
	m.loadProgram(s.ctx, abort.Must(p.Bind(feed)))
	if p.Graph != nil && !s.unchecked { // it fails if the board's arithmetic cannot hold this input
		abort.Must(ref.Run(p.Graph, feed, ref.WithContext(s.ctx)))
	}
	result := abort.Must(m.run(s.ctx, l))
	result.Outputs = npu.Feed{}
	for _, port := range p.Outputs {
		v := portView(p, port)
		result.Outputs[port.Name] = abort.Must(npu.FromBytes(v.dtype, m.gather(v, v.dtype), port.Shape...))
	}
	return result, nil
}

func checkRunnable(p *program.Program) {
	abort.Check(p.Check())
	abort.Check(p.CheckFit())
	for _, t := range p.Tensors {
		if t.StoredBits != 0 {
			abort.Withf("the weights %s are compressed, and no pccx instruction expands them; compile for a device without `sparsity` and `decompresses`", t.Name)
		}
	}
}

func portView(p *program.Program, port tile.Port) view {
	t, n := p.Tensors[port.Tensor], port.Shape.Len()
	return view{array: &array{dtype: t.DType, layout: layout.Dense(n), addr: t.Addr}, extent: [3]int{1, 1, n}}
}

// programEnd returns the first address of global memory that a program leaves free.
func programEnd(p *program.Program) (end int) {
	for _, t := range p.Tensors {
		end = max(end, t.Addr+t.Bytes())
	}
	return layout.RoundUp(end, arrayAlign)
}

func (p *processor) loadProgram(ctx context.Context, feed npu.Feed) {
	p.reserve(min(programEnd(p.program), p.capacity))
	for _, t := range p.program.Tensors {
		if t.Constant != nil {
			copy(p.data[t.Addr:], abort.Must(t.Constant.Bytes(ctx)))
		}
	}
	for _, port := range p.program.Inputs {
		copy(p.data[p.program.Tensors[port.Tensor].Addr:], feed[port.Name].Bytes())
	}
}
