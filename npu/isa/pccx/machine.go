package pccx

import (
	"context"
	"fmt"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/memory"
	"npulab/internal/progress"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// processor is the state that instructions change. A faulty instruction aborts, and [processor.run] says where.
type processor struct {
	*target
	ddr
	l2Bytes []byte
	holds   []npu.DType // by word: what was last written there, so that garbage is refused
	tables  [2][tableEntries][3]int
	emax    float32

	dmas    []transfer // descriptors that no instruction has taken yet
	streams []stream

	ctx      context.Context
	program  *program.Program // nil for a hand-written listing
	schedule *schedule
	// hostDid, if set, is told of each operation that the host has run.
	hostDid func(op *tile.Op, operand func(tile.Ref) view)
}

func newProcessor(d *devices.Device) *processor {
	t := newTarget(d)
	return &processor{
		target: t, ddr: ddr{capacity: int(t.Global.Size), arrays: map[string]*array{}},
		l2Bytes: make([]byte, t.words*wordBytes), holds: make([]npu.DType, t.words),
	}
}

// run executes a listing for its values, and then times it.
func (p *processor) run(ctx context.Context, l *Listing) (_ *Result, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error in the pccx machine: %v", fault)
		}
	}()
	defer memory.BeginGuard().End(&err)
	p.ctx, p.schedule, p.dmas, p.streams = ctx, newSchedule(p.target, p.program), nil, nil
	task := progress.Start(ctx, "run instructions", len(l.steps))
	defer task.Done()
	result := &Result{}
	for i := range l.steps {
		err := abort.Try(func() { p.step(&l.steps[i], result) })
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			return nil, l.fault(i, err)
		}
		task.Add(1)
	}
	if len(p.dmas)+len(p.streams) > 0 {
		return nil, fmt.Errorf("the listing ends with %d .dma and %d .weights descriptors that no instruction took", len(p.dmas), len(p.streams))
	}
	return result, p.schedule.time(ctx, result)
}

func (p *processor) step(s *step, result *Result) {
	switch {
	case s.array != nil:
		p.declare(*s.array)
	case s.dma != nil:
		p.queueTransfer(s.dma)
	case s.weights != nil:
		p.queueStream(s.weights)
	case s.host != nil:
		result.HostCalls++
		p.host(s.host.index)
	default:
		result.Instructions++
		p.execute(abort.Must(decode(s.word)))
	}
}

func (p *processor) execute(in instruction) {
	switch in.op {
	case opMEMSET:
		if bank := in.f[fBank]; bank < len(p.tables) {
			p.tables[bank][in.f[fIndex]] = [3]int{in.f[fA], in.f[fB], in.f[fC]}
		}
	case opMEMCPY:
		p.memcpy(in)
	case opCVO:
		p.cvo(in)
	default:
		p.product(in)
	}
	if (in.op == opMEMCPY || in.op == opCVO) && !in.has(fAsync) {
		p.schedule.await()
	}
}

// entry returns an entry of a shape table that an instruction needs.
func (p *processor) entry(bank, index int) [3]int {
	e := p.tables[bank][index]
	if e[0]*e[1]*e[2] == 0 {
		abort.Withf("entry %d of bank %d is %v; set all three with `MEMSET bank=%d index=%d a=.. b=.. c=..`", index, bank, e, bank, index)
	}
	return e
}

// rows are equal runs of words in the L2.
type rows struct{ start, count, words, pitch int }

func run(start, words int) rows { return rows{start, 1, words, words} }

// each visits the first word of each row.
func (r rows) each(visit func(first int)) {
	for i := range r.count {
		visit(r.start + i*r.pitch)
	}
}

func (p *processor) inside(r rows) {
	if end := r.start + (r.count-1)*r.pitch + r.words; end > p.words {
		abort.Withf("it reaches word %d, and the L2 ends at word %d", end-1, p.words-1)
	}
}

// readable checks that words were written, and with the given type unless that is zero.
func (p *processor) readable(r rows, dtype npu.DType) {
	p.inside(r)
	r.each(func(first int) {
		for j, held := range p.holds[first:][:r.words] {
			switch {
			case held == 0:
				abort.Withf("it reads word %d of the L2, which nothing has written", first+j)
			case dtype != 0 && held != dtype:
				abort.Withf("it reads word %d of the L2 as %v, but that holds %v; cast the array first", first+j, dtype, held)
			}
		}
	})
}

func (p *processor) mark(r rows, dtype npu.DType) {
	r.each(func(word int) {
		for i := range r.words {
			p.holds[word+i] = dtype
		}
	})
}

// floats reads BF16 values, from an element of the L2 on.
func (p *processor) floats(first, n int) []float32 {
	values := make([]float32, n)
	npu.BF16.LoadFloat32s(values, p.l2Bytes, first)
	return values
}

func (p *processor) setFloats(first int, values []float32) {
	npu.BF16.StoreFloat32s(p.l2Bytes, first, values)
}

// operators are the SFU's functions, by code, in the registry.
var operators = []string{Exp: "Exp", Sqrt: "Sqrt", GELU: "Gelu", Sin: "Sin", Cos: "Cos", ReduceSum: "ReduceSum", Scale: "Mul", Recip: "Reciprocal"}

// results returns how many elements the function makes of so many.
func (f Func) results(length int) int {
	switch f {
	case ReduceSum:
		return 1
	case Scale:
		return length - 1
	}
	return length
}

func (p *processor) cvo(in instruction) {
	f, length := Func(in.f[fFunc]), in.f[fLength]
	op, results := npu.LookupOp(operators[f]), f.results(length)
	if f == Scale && in.has(fRecipScale) {
		op = npu.LookupOp("Div")
	}
	switch {
	case p.sfu == nil || !p.sfu.Computes(op, npu.BF16):
		abort.Withf("device %q has no unit for %s on bf16", p.Name, op.Name)
	case length < 1 || results < 1:
		abort.Withf("its length leaves nothing to work on")
	case length > p.longestCVO():
		abort.Withf("the SFU takes at most %d elements for one instruction; split it", p.longestCVO())
	}
	src, dst := run(in.f[fSrc], wordsOf(npu.BF16, length)), run(in.f[fDest], wordsOf(npu.BF16, results))
	p.operands(src, dst, in.has(fAccm))
	y := evaluate(op, p.floats(src.start*wordElements, length), in.has(fSubEMax), p.emax)
	if in.has(fAccm) {
		for i, old := range p.floats(dst.start*wordElements, results) {
			y[i] += old
		}
	}
	p.setFloats(dst.start*wordElements, y)
	p.mark(dst, npu.BF16)
	p.schedule.vector(op, length, src, dst, in.has(fSubEMax))
}

func (p *processor) operands(src, dst rows, adds bool) {
	p.readable(src, npu.BF16)
	if adds {
		p.readable(dst, npu.BF16)
	}
	p.inside(dst)
}

// evaluate is the SFU's float32 arithmetic. An operator of two operands finds its scalar before the vector.
func evaluate(op *npu.Op, x []float32, subtracts bool, emax float32) []float32 {
	elements := func(x []float32) npu.Elements { return npu.Elements{DType: npu.F32, Data: simd.Bytes(x)} }
	var scalar []npu.Elements
	if op.Kind == npu.KindElementwise && op.Arity() == 2 {
		scalar, x = append(scalar, elements(slices.Repeat(x[:1], len(x)-1))), x[1:]
	}
	for i := 0; subtracts && i < len(x); i++ {
		x[i] -= emax
	}
	y := make([]float32, len(x))
	if op.Kind == npu.KindReduce {
		op.Reduce(elements(y[:1]), elements(x), true)
		return y[:1]
	}
	op.Apply(elements(y), slices.Insert(scalar, 0, elements(x))...)
	return y
}
