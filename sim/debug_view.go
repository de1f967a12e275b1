package sim

import (
	"errors"
	"fmt"
	"slices"

	"npulab/internal/spell"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// written is an operation that has run, with the box that it wrote.
type written struct {
	stmt *tile.Stmt
	call int
	box  layout.Region
}

// Result returns what the last operation wrote, and no more: a tile at a tensor's edge is smaller than its buffer.
func (d *Debugger) Result() (*npu.Tensor, error) {
	if d.last.stmt == nil {
		return nil, errors.New("no operation has run yet; Step runs one")
	}
	return tensorOf(d.last.box)
}

// Buffer returns a copy of one of the routine's buffers or parameters, in row-major order whatever its layout.
// A buffer's slot is the one under its cursor, unless one is given. What nothing has written holds older bytes.
func (d *Debugger) Buffer(name string, slot ...int) (*npu.Tensor, error) {
	if d.routine == nil {
		return nil, errors.New("the program calls no routine, so it has no buffers")
	}
	names := d.names()
	params := make([]string, len(names.Params))
	for i, p := range names.Params {
		if params[i] = p.Name; p.Name == name {
			return tensorOf(d.param(i))
		}
	}
	id := slices.Index(names.Tiles, name)
	if id < 0 {
		return nil, fmt.Errorf("routine %s has no buffer %q%s", d.routine.Name, name, spell.HintOrList(name, slices.Concat(names.Tiles, params)))
	}
	if slots := d.routine.Buffers[id].Slots; len(slot) > 1 || len(slot) == 1 && (slot[0] < 0 || slot[0] >= slots) {
		return nil, fmt.Errorf("buffer %s has slots 0 to %d, not %v", name, slots-1, slot)
	}
	var whole layout.Region
	d.worker.locateSlot(&whole, id, append(slot, d.worker.cursors[id])[0])
	return tensorOf(whole)
}

// Outputs returns the program's outputs, once it has ended.
func (d *Debugger) Outputs() (npu.Feed, error) {
	if d.err != nil {
		return nil, d.err
	}
	if !d.Done() {
		return nil, errors.New("the run has not ended; call Finish, or look at a parameter with Buffer")
	}
	return outputsOf(d.program, d.tensors)
}

func (d *Debugger) names() tile.Names {
	return d.program.Module().Kernels[d.program.Calls[d.call].Callee].Names()
}

// tensorOf copies a box, as a matrix if it is only one.
func tensorOf(box layout.Region) (*npu.Tensor, error) {
	shape := box.Extent[:]
	if shape[0] == 1 {
		shape = shape[1:]
	}
	t, err := npu.Zeros(box.DType, shape...)
	if err == nil {
		dense := layout.Whole(t.Bytes(), box.DType, layout.Dense(shape...))
		new(layout.Copier).Copy(&dense, &box)
	}
	return t, err
}

// String says where the run has stopped, and lists the buffers.
func (d *Debugger) String() string { return table.Text(d.tables()...) }

// MIMEBundle gives the tables of [Debugger.String] as HTML, for notebooks.
func (d *Debugger) MIMEBundle() (map[string][]byte, error) { return table.Bundle(d.tables()...), nil }

func (d *Debugger) tables() []table.Table {
	switch {
	case d == nil:
		return []table.Table{{Title: "no debugger; sim.Debug starts one"}}
	case d.err != nil:
		return []table.Table{{Title: "The run has failed: " + d.err.Error()}}
	case d.Done():
		return []table.Table{{Title: "The run has ended. Outputs gives its results."}}
	}
	at := d.here()
	where := table.Table{Title: fmt.Sprintf("Stopped before %s, in %s for %q", at.line(), d.routine.Name, d.program.Calls[d.call].Sources[0].Name)}
	if d.last.stmt != nil {
		where.Add("last", d.listing[d.program.Calls[d.last.call].Callee][d.last.stmt].text)
	}
	where.Add("next", at.text)
	where.Add("at", at.textLine())
	for _, t := range d.iterations() {
		where.Add("loop "+t.loop.Name, fmt.Sprintf("iteration %d of 0 to %d: indices %d to %d", t.number, t.of-1, t.first, t.first+t.count-1))
	}
	buffers := table.New("Buffers", "name", "type", "memory", ">address", "slot")
	names := d.names()
	for id, b := range d.routine.Buffers {
		buffers.Add(names.Tiles[id], fmt.Sprintf("%v%v", b.DType, npu.Shape(b.Layout.Shape())), b.Memory,
			fmt.Sprintf("%#x", b.At(d.worker.cursors[id], d.worker.core)), fmt.Sprintf("%d of 0 to %d", d.worker.cursors[id], b.Slots-1))
	}
	return []table.Table{where, buffers}
}
