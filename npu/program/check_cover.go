package program

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu/tile"
)

// touched is what a call reads or writes of one view.
type touched struct {
	routine *Routine
	view    *tile.Layout
	stmt    *tile.Stmt // the first that does
	cover
}

func touchedBy(r *Routine, call *tile.Call, param int, writes bool) touched {
	t := touched{routine: r, view: &call.Args[param].Layout}
	tile.Walk(r.Body, func(s *tile.Stmt, loops []*tile.Loop) {
		for ref := range s.Op.Refs() {
			if ref.Global && ref.ID == param && (ref == &s.Op.Out) == writes {
				t.stmt, t.cover = cmp.Or(t.stmt, s), t.sweep(tile.Env{Sizes: call.Sizes}, loops, 0, ref)
			}
		}
	})
	return t
}

func (t touched) len() int {
	n := wholeOf(t.view).len()
	for _, hole := range t.holes(wholeOf(t.view)) {
		n -= hole.len()
	}
	return n
}

// partial is what has been written so far of a tensor that is not yet whole.
type partial struct {
	parts  []touched
	byView map[string]int
	len    int
}

func (p *partial) add(part touched) {
	key := string(part.view.AppendKey(nil))
	i, known := p.byView[key]
	if !known {
		i, p.byView[key], p.parts = len(p.parts), len(p.parts), append(p.parts, part)
	} else {
		p.len -= p.parts[i].len()
		p.parts[i].cover = append(p.parts[i].cover, part.cover...)
	}
	p.len += p.parts[i].len()
}

func (p *partial) lacks(read touched) bool {
	if len(p.parts) == 1 && p.parts[0].view.Equal(read.view) {
		return slices.ContainsFunc(read.cover, func(a area) bool { return len(p.parts[0].holes(a)) > 0 })
	}
	return read.view.IsOneToOne() && len(read.cover) <= maxAreas && read.len() > p.len
}

// checkCover finds tensors that are written only in part, and then read or given out. Views that
// differ cannot be laid over each other, so it then goes by how many elements each one touches.
func (p *Program) checkCover() error {
	partials, whole := make([]*partial, len(p.Tensors)), make([]bool, len(p.Tensors))
	writtenParams := lists.Map(p.Routines, (*Routine).WrittenParams)
	lengths := map[string][]int{} // Like calls write as many elements of each view.
	for i := range p.Calls {
		call := &p.Calls[i]
		r, key := p.Routines[call.Callee], call.Key()
		if lengths[key] == nil {
			lengths[key] = make([]int, len(r.Params))
		}
		for param, writes := range writtenParams[call.Callee] {
			id := call.Args[param].Tensor
			switch written := partials[id]; {
			case r.Params[param].Updates != "":
				if written != nil {
					return fmt.Errorf("routine %s, called for %q, updates %s", r.Name, call.Sources[0].Name, p.describeHole(id, written))
				}
			case writes && lengths[key][param] >= p.Tensors[id].Len:
				whole[id], partials[id] = true, nil
			case writes && !whole[id]:
				part := touchedBy(r, call, param, true)
				if lengths[key][param] = part.len(); written == nil {
					written = &partial{byView: map[string]int{}}
					partials[id] = written
				}
				if written.add(part); written.len >= p.Tensors[id].Len {
					whole[id], partials[id] = true, nil
				}
			case !writes && written != nil:
				if read := touchedBy(r, call, param, false); read.stmt != nil && written.lacks(read) {
					return fmt.Errorf("routine %s, called for %q: %s reads %s", r.Name, call.Sources[0].Name, r.quote(read.stmt), p.describeHole(id, written))
				}
			}
		}
	}
	for _, port := range p.Outputs {
		if written := partials[port.Tensor]; written != nil && written.len < port.Shape.Len() {
			return fmt.Errorf("output %q is %s", port.Name, p.describeHole(port.Tensor, written))
		}
	}
	return nil
}

func (p *Program) describeHole(id int, written *partial) string {
	t, parts := &p.Tensors[id], written.parts
	text := fmt.Sprintf("tensor %s, which is written only in part, %d elements of %d", describe(t), written.len, t.Len)
	for _, part := range parts {
		if holes := part.holes(wholeOf(part.view)); len(holes) > 0 {
			first := t.Addr + offset(part.view, holes[0].lo)*t.DType.Bits()/8
			return fmt.Sprintf("%s: %s leaves out %s, from address %#x", text, part.routine.quote(part.stmt), holes[0].in(len(part.view.Axes)), first)
		}
	}
	return text + ", by " + parts[0].routine.quote(parts[0].stmt)
}

// noteWritten adds what an operation writes to its slot's cover.
func (w *races) noteWritten(c *cell, ref *tile.Ref) {
	if c.spoiled != nil {
		c.filled = c.filled[:0]
	}
	if !ref.Global && len(c.filled) <= maxAreas {
		c.filled = c.filled.with(areaOf(&w.env, ref))
	}
}

// fillsBuffer reports whether each iteration of a loop writes its own part of a buffer, so that none can be skipped.
func fillsBuffer(body []tile.Stmt, depth int) bool {
	for op := range tile.Ops(body) {
		if !op.Out.Global && slices.ContainsFunc(op.Out.Origin, func(e tile.Expr) bool { return e.Uses(depth) }) {
			return true
		}
	}
	return false
}

// readsWritten requires a slot's cover to hold what an operation reads.
func (w *races) readsWritten(s *tile.Stmt, ref *tile.Ref) {
	if ref.Global {
		return
	}
	c, b := w.cell(ref), &w.routine.Buffers[ref.ID]
	if holes := c.filled.holes(areaOf(&w.env, ref)); len(holes) > 0 {
		abort.Withf("%s reads %v, which is written only in part: %s leaves out %s, from address %#x", w.routine.quote(s), c,
			w.routine.quote(c.write.stmt), holes[0].in(len(ref.Origin)), c.lo+offset(&b.Layout, holes[0].lo)*b.DType.Bits()/8)
	}
}
