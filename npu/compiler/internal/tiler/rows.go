package tiler

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// lackingKernel says what would have kept a user's kernel from the host.
func lackingKernel(m *machine.Machine, v *npu.Value) string {
	if !slices.ContainsFunc(m.Units, func(u *machine.Unit) bool { return u.Vector != nil && u.Vector.Programmable }) {
		return "a programmable unit, for kernel " + v.Op().Type()
	}
	return fmt.Sprintf("a programmable unit with the types %v and the operations of kernel %s", lists.Distinct(machine.TypesOf(v)), v.Op().Type())
}

// rowsProblem is a user's kernel over views of [rows, elements].
type rowsProblem struct {
	op       tile.Op   // with no operands yet
	operands []operand // the result's first, as in op.Shapes
}

// rows tiles a kernel that needs its operands' last axes whole.
func (t *tiler) rows(v *npu.Value) error {
	k, shape := v.Op().Kernel, v.Shape()
	leading := shape[:len(shape)-len(k.Out[v.Op().Output].Axes)]
	p := rowsProblem{op: tile.Op{Kind: tile.Rows, Operator: v.Op().Name, Shapes: append([]npu.Shape{shape[len(leading):]}, k.Rows(v.Inputs())...)}}
	t.views[v] = t.newTensor(v, nil)
	var tensors []int
	for i, value := range append([]*npu.Value{v}, v.Inputs()...) {
		view, whole := t.view(value), slices.Concat(leading, p.op.Shapes[i])
		l := view.Broadcast(whole).Merge(lists.Indices(whole)[:len(leading)], lists.Indices(whole)[len(leading):])
		if i == 0 {
			p.operands = append(p.operands, operand{"y", v.DType(), l})
		} else {
			p.operands, tensors = append(p.operands, operand{fmt.Sprint("x", i-1), value.DType(), l.Unrepeat()}), append(tensors, view.tensor)
		}
	}
	unit := t.machine.KernelUnit(k, p.op.Shapes[1:], machine.TypesOf(v))
	lacking := t.lacking(unit, v)
	plan, err := t.planRows(p, unit)
	if err == nil && !plan.Fits() && unit.Host == nil {
		lacking = []string{fmt.Sprintf("room in %s for a row of each operand of kernel %s", unit.Vector.Memory, k.Name)}
		plan, err = t.planRows(p, t.machine.Host)
	}
	if err == nil {
		t.call(plan, append(tensors, t.views[v].tensor), lacking, v)
	}
	return err
}

func (t *tiler) planRows(p rowsProblem, unit *machine.Unit) (*search.Plan, error) {
	count := p.operands[0].Axes[0].Size
	cuts := search.TileSizes("m", count, 1, true)
	if p.op.Unit = unit.Name; unit.Host != nil {
		cuts = search.Only("m", count)
	}
	s := search.Space{Unit: unit, Build: func(steps []int, _ string) *search.Plan { return p.build(steps[0], steps[1], unit.Host != nil) }}
	s.Choices = append(s.Choices, cuts, t.distributedLoops(unit.Group))
	return t.start(newKey("kernel").op(&p.op).operands(p.operands...), func() []search.Space { return []search.Space{s} })
}

func (p *rowsProblem) build(step, distributed int, onHost bool) *search.Plan {
	rows := &axis{index: "i", size: "m", n: p.operands[0].Axes[0].Size, step: step}
	axes, spans := []*axis{rows}, make([][]span, len(p.operands))
	for i, o := range p.operands {
		length := p.op.Shapes[i].Len()
		at := slices.IndexFunc(axes[1:], func(a *axis) bool { return a.n == length }) + 1
		if at == 0 {
			at, axes = len(axes), append(axes, &axis{size: fmt.Sprint("n", len(axes)-1), n: length, step: length})
		}
		spans[i] = along(o.Layout, rows, axes[at])
	}
	return newNest(string(tile.Rows), axes, axes, distributed).compute(p.op, p.operands[1:], spans[1:], p.operands[0], spans[0], onHost)
}
