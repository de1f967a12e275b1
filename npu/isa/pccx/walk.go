package pccx

import (
	"strings"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// Fits reports whether a device has the parts that pccx's instructions drive.
func Fits(d *devices.Device) bool { return abort.Try(func() { newTarget(d) }) == nil }

// Walk emits the calls from first up to end, runs their words, and visits each once it has run. So it does each
// operation of the host's. DDR starts with the bytes of those tensors that are not nil, and the shape tables start empty.
func Walk(p *program.Program, first, end int, tensors [][]byte, visit func(*program.Step) error, opts ...Option) (_ *Listing, err error) {
	defer abort.Catch(&err)
	defer memory.BeginGuard().End(&err)
	s := newSettings(opts)
	l, starts := emit(s.ctx, p, first, end)
	m := newProcessor(p.Device)
	m.ctx, m.program, m.schedule = s.ctx, p, newSchedule(m.target, p)
	m.reserve(min(programEnd(p), m.capacity))
	for id, data := range tensors {
		if data != nil {
			copy(m.data[p.Tensors[id].Addr:], data)
		}
	}
	for call := first; call < end; call++ {
		env := &tile.Env{Sizes: p.Calls[call].Sizes}
		abort.Check(visit(&program.Step{Kind: "call", Call: call, Env: env}))
		m.hostDid = func(op *tile.Op, operand func(tile.Ref) view) {
			inDDR := func(r tile.Ref) program.Operand {
				v := operand(r)
				v.name = p.Tensors[p.Calls[call].Args[r.ID].Tensor].Name
				return m.inDDR(v)
			}
			abort.Check(visit(&program.Step{
				Kind: string(op.Kind), Call: call, Stmt: &tile.Stmt{Kind: tile.Do, Op: op}, Unit: op.Unit, Env: env,
				Out: []program.Operand{inDDR(op.Out)}, In: lists.Map(op.In, inDDR),
			}))
		}
		for i := starts[call-first]; i < starts[call-first+1]; i++ {
			line, dmas, streams := &l.steps[i], m.dmas, m.streams
			m.step(line, new(Result))
			if abort.Check(s.ctx.Err()); line.isInstruction() {
				step := m.describe(abort.Must(decode(line.word)), dmas, streams)
				step.Call, step.Word, step.Env = call, line.word, env
				abort.Check(visit(&step))
			}
		}
	}
	return l, nil
}

// describe gives the operands of an instruction that has just run, given the descriptors that were queued before it.
func (p *processor) describe(in instruction, dmas []transfer, streams []stream) program.Step {
	step := program.Step{Kind: strings.ToLower(mnemonics[in.op]), Text: in.String(), Adds: in.has(fAccm)}
	switch in.op {
	case opMEMSET:
	case opMEMCPY: // Emit writes no move within the L2
		t, columns := dmas[0], 0
		word, parts := 8*wordBytes/t.dtype.Bits(), lists.Map(t.views, p.inDDR)
		for _, v := range t.views {
			columns += v.len() / t.rows.count
		}
		if step.Unit, step.Out = p.store.Name, parts; in.has(fTo) {
			step.In = append(step.In, p.inL2(in.f[fSrc], t.dtype, t.rows.count, columns, t.rows.pitch*word))
		} else { // a load fills whole words
			step.Unit, step.In = p.load.Name, parts
			step.Out = []program.Operand{p.inL2(in.f[fDest], t.dtype, t.rows.count, t.rows.words*word, t.rows.pitch*word)}
		}
	case opCVO:
		length := in.f[fLength]
		results := Func(in.f[fFunc]).results(length)
		step.Unit = p.sfu.Name
		step.Out = append(step.Out, p.inL2(in.f[fDest], npu.BF16, 1, results, results))
		step.In = append(step.In, p.inL2(in.f[fSrc], npu.BF16, 1, length, length))
	default:
		p.streams = streams // which it takes from again
		x := p.decodeProduct(in)
		step.Unit = x.Name
		step.Out = append(step.Out, p.inL2(x.dest.start, npu.BF16, x.m, x.n, x.destPitch))
		step.In = append(step.In, p.inL2(x.src.start, npu.BF16, x.m, x.k, x.srcPitch), p.inDDR(x.values))
		if x.scales != nil {
			step.In = append(step.In, p.inDDR(*x.scales))
		}
	}
	return step
}

func (p *processor) inL2(word int, dtype npu.DType, rows, columns, pitch int) program.Operand {
	r := layout.Whole(p.l2Bytes[word*wordBytes:], dtype, layout.Dense(rows, pitch))
	r.Extent[2] = columns
	return program.Operand{Region: r, Memory: p.l2.Name, Addr: word * wordBytes, Copies: 1, Tensor: -1}
}

func (p *processor) inDDR(v view) program.Operand {
	x := program.Operand{Region: p.region(v), Copies: 1, Tensor: -1}
	if v.array != nil {
		x.Name, x.Memory, x.Addr = v.name, p.Global.Name, v.addr
	}
	return x
}
