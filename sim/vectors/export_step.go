package vectors

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// visit writes an instruction that has just run.
func (e *exporter) visit(s *program.Step) error {
	if e.Instructions == e.instructions {
		return errEnough
	}
	return abort.Try(func() {
		if !slices.Contains(kinds, s.Kind) {
			abort.Withf("vectors have no form for a %s", s.Kind)
		}
		in := &Instruction{Number: e.Instructions, Kind: s.Kind, Call: s.Call, Unit: s.Unit, Core: s.Core, Host: s.Unit == e.machine.Host.Name, Adds: s.Adds}
		argument, tail := e.particulars(in, s)
		in.Out, in.In = lists.Map(s.Out, e.describe), lists.Map(s.In, e.describe)
		if e.inspect != nil {
			e.inspect(in, s)
		}
		in.FirstWrite = e.Writes
		e.putWrites(in, s)
		in.Writes = e.Writes - in.FirstWrite
		e.script.put(append(abort.Must(json.Marshal(in)), '\n'))
		e.putInstruction(in, argument, tail)
		e.Instructions++
	})
}

func (e *exporter) putInstruction(in *Instruction, argument int, tail []int) {
	words := e.encode(nil, in, argument, tail)
	e.streamWords, e.text = e.streamWords+len(words), appendWords(e.text[:0], words)
	e.stream.put(e.text)
}

// particulars fills in what depends on an instruction's kind, and returns the same as instructions.hex has it.
func (e *exporter) particulars(in *Instruction, s *program.Step) (argument int, tail []int) {
	switch {
	case s.Text != "":
		in.Word, in.WordIndex, in.Text = fmt.Sprintf("%016X", s.Word), new(e.words), s.Text
		e.wordsHex.put([]byte(in.Word + "\n"))
		e.words++
		return int(s.Word), nil
	case s.Stmt == nil:
		call := e.addCall(s.Call)
		in.Host = call.Host
		return s.Call, lists.Map(call.Tokens, func(t tile.Token) int { return t.Initial })
	case s.Stmt.Op == nil:
		in.Token = new(s.Stmt.ID)
		return s.Stmt.ID, nil
	}
	op := s.Stmt.Op
	if _, ok := e.operationNumbers[op]; !ok {
		e.operationNumbers[op], e.Operations = len(e.Operations), append(e.Operations, Operation{e.texts[op], s.Stmt.Line, op})
	}
	in.Operation = new(e.operationNumbers[op])
	for _, step := range op.Steps {
		if step.Position != nil {
			in.Positions = append(in.Positions, s.Env.Eval(step.Position.Origin))
		}
	}
	if op.Kind == tile.MatMul {
		return op.Group, nil
	}
	if op.Pick != nil { // each of its pieces comes as a plain copy
		in.Atomic = op.Pick.Combine
		return e.operator(in.Atomic), nil
	}
	return e.operator(op.Operator), e.encodeSteps(op, in.Positions)
}

func (e *exporter) addCall(number int) Call {
	source, r := e.program.Calls[number].Sources[0], e.program.Routines[e.program.Calls[number].Callee]
	call := Call{Number: number, Operator: source.Name, Type: source.Type, Host: true, FirstInstruction: e.Instructions}
	for op := range r.Ops() {
		call.Host = call.Host && op.Unit == e.machine.Host.Name
	}
	if !e.pccx { // which has interlocks in their place
		call.Tokens = r.Tokens
	}
	e.Calls, e.mostTokens = append(e.Calls, call), max(e.mostTokens, len(call.Tokens))
	return call
}

// describe gives an operand its descriptor: with plain strides if it can, and then the address of its first element.
func (e *exporter) describe(x program.Operand) Operand {
	if x.Split { // the program leaves the order of a share open
		shape := x.Layout.Shape()
		x.Layout = new(layout.Dense(shape[0], layout.CeilDiv(shape[1], x.Copies), shape[2]))
		if x.Extent[1] == 1 { // a gather takes rows one by one; all else starts at the first
			x.Copy, x.Origin[1], x.Copies, x.Split = x.Copy+x.Origin[1]%x.Copies, x.Origin[1]/x.Copies, 1, false
		}
	}
	d := Operand{Name: x.Name, Type: x.DType, Address: x.Addr, Extent: x.Extent, Ring: x.Ring, Split: x.Split}
	if x.Memory == "" {
		d.Address = bitsOf(x.Data, x.DType)
		return d
	}
	d.Memory = e.Memories[e.firstCopy[x.Memory]+x.Copy].Name
	if x.Tensor >= 0 && e.program.Tensors[x.Tensor].StoredBits != 0 {
		d.Memory, d.Address = e.Memories[e.homes[x.Tensor].memory].Name, e.homes[x.Tensor].address
	}
	if x.Copies > 1 {
		d.Copies = x.Copies
	}
	start, strides, plain := x.Strides()
	if !plain {
		d.Start, d.Layout, d.Origin = x.Layout.Offset-x.Skip, new(e.layoutNumber(&x.Region)), x.Origin
		return d
	}
	if d.Start, d.Strides = start-x.Skip, strides; d.Ring == 0 {
		bytes := d.Start * d.Type.Bits() / 8
		d.Address, d.Start = d.Address+bytes, d.Start-8*bytes/d.Type.Bits()
	}
	return d
}

func (e *exporter) layoutNumber(r *layout.Region) int {
	l := *r.Layout
	l.Offset = 0
	key := string(l.AppendKey([]byte{byte(r.DType)}))
	if _, ok := e.layoutNumbers[key]; !ok {
		e.layoutNumbers[key], e.Layouts = len(e.Layouts), append(e.Layouts, l)
		e.layoutStarts = append(e.layoutStarts, e.addEntry(encodeLayout(&l, r.DType)))
	}
	return e.layoutNumbers[key]
}

// putWrites takes the values of the results from the simulator, and their addresses from the descriptors.
func (e *exporter) putWrites(in *Instruction, s *program.Step) {
	e.pieces = e.pieces[:0]
	for i := range in.Out {
		x, from := &in.Out[i], &s.Out[i].Region
		e.dense = memory.Resize(e.dense, layout.RoundUp(x.Type.Bytes(from.Len()), 8))
		dense := layout.Whole(e.dense, x.Type, layout.Dense(from.Extent[:]...))
		e.copier.Copy(&dense, from)
		first, width := e.memories[x.Memory], x.Type.Bits()/4
		x.eachRun(e.Layouts, func(at element, count int) {
			for done := 0; done < count*width; {
				l, place := lineOf(first+at.copy, at.nibble+done)
				if len(e.pieces) == 0 || e.pieces[len(e.pieces)-1].line != l {
					e.pieces = append(e.pieces, write{instruction: in.Number, line: l})
				}
				n := min(count*width-done, 2*lineBytes-place)
				e.pieces[len(e.pieces)-1].setNibbles(place, n, e.dense, at.number*width+done)
				done += n
			}
		})
	}
	for w := range e.joinPieces() {
		e.use(w.memory, w.address+lineBytes)
		e.keep(w)
		e.text = w.appendText(e.text[:0])
		e.writesHex.put(e.text)
		e.Writes++
	}
}

// joinPieces yields one write for each line, by memory and address. Where pieces overlap, the later holds.
func (e *exporter) joinPieces() iter.Seq[*write] {
	e.order = e.order[:0]
	for i := range e.pieces {
		e.order = append(e.order, i)
	}
	slices.SortFunc(e.order, func(a, b int) int { return cmp.Or(e.pieces[a].compare(e.pieces[b].line), a-b) })
	return func(yield func(*write) bool) {
		for rest := e.order; len(rest) > 0; {
			w := &e.pieces[rest[0]]
			for rest = rest[1:]; len(rest) > 0 && e.pieces[rest[0]].line == w.line; rest = rest[1:] {
				w.copyFrom(&e.pieces[rest[0]].content, wholeLine)
			}
			if !yield(w) {
				return
			}
		}
	}
}
