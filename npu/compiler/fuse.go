package compiler

import (
	"slices"

	"npulab/internal/machine"
	"npulab/npu"
)

// Limits on a fused expression, so that its operands' tiles stay large.
const (
	maxFusedInputs = 6
	maxFusedSteps  = 32
)

// fusion says which nodes share a kernel with the node that uses them.
type fusion struct {
	target   *machine.Machine
	constant map[*npu.Value]bool
	users    map[*npu.Value][]*npu.Value
	// inlined nodes are computed in their user's kernel, and never stored.
	inlined map[*npu.Value]bool
	size    map[*npu.Value]expressionSize
}

type expressionSize struct{ inputs, steps, products int }

// fuse joins chains of element-wise operators on one unit, and lets such a
// chain finish a product's tiles before they leave the chip.
func fuse(m *machine.Machine, g *npu.Graph) *fusion {
	f := &fusion{m, constants(g), usersOf(g), map[*npu.Value]bool{}, map[*npu.Value]expressionSize{}}
	for _, v := range g.Nodes() {
		switch {
		case f.constant[v] || v.Op().Kind != npu.KindElementwise:
		case f.product(v) != nil:
			f.inlined[f.product(v)] = true
		default:
			f.absorb(v)
		}
	}
	return f
}

// usersOf lists the distinct nodes that read each node. A graph output counts as a nil one.
func usersOf(g *npu.Graph) map[*npu.Value][]*npu.Value {
	users := map[*npu.Value][]*npu.Value{}
	for _, v := range g.Nodes() {
		for _, in := range distinct(v.Inputs()) {
			users[in] = append(users[in], v)
		}
	}
	for _, o := range g.Outputs() {
		users[o.Value] = append(users[o.Value], nil)
	}
	return users
}

func distinct[T comparable](items []T) []T {
	var unique []T
	for _, item := range items {
		if !slices.Contains(unique, item) {
			unique = append(unique, item)
		}
	}
	return unique
}

// product returns the Dot whose result v is as it leaves a matrix unit or the
// host, or nil. That is v itself, or the operand of the unit's own rounding.
func (f *fusion) product(v *npu.Value) *npu.Value {
	switch in := v.Inputs(); {
	case f.constant[v]:
	case v.Op().Kind == npu.KindDot:
		return v
	case v.Op().Name == "Cast" && in[0].Op().Kind == npu.KindDot:
		types := typesOf(in[0])
		if _, result := matrixUnits(f.target, types[0], types[1]); result == v.DType() && result != in[0].DType() {
			return in[0]
		}
	}
	return nil
}

func (f *fusion) unit(v *npu.Value) *machine.Unit {
	return vectorUnit(f.target, v.Op(), typesOf(v)...)
}

// absorb inlines those operands of an element-wise node that only it uses.
func (f *fusion) absorb(v *npu.Value) {
	operands := distinct(v.Inputs())
	size := expressionSize{inputs: len(operands), steps: 1}
	for _, in := range operands {
		if f.constant[in] || len(f.users[in]) != 1 || !slices.Equal(in.Shape(), v.Shape()) {
			continue
		}
		part, ok := f.size[in], in.Op().Kind == npu.KindElementwise && f.unit(in) == f.unit(v)
		if dot := f.product(in); dot != nil {
			part, ok = expressionSize{inputs: 1, products: 1}, f.reaches(dot, in, f.unit(v))
		}
		joined := expressionSize{size.inputs - 1 + part.inputs, size.steps + part.steps, size.products + part.products}
		if ok && joined.inputs <= maxFusedInputs && joined.steps <= maxFusedSteps && joined.products <= 1 {
			f.inlined[in], size = true, joined
		}
	}
	f.size[v] = size
}

// reaches reports whether a product's tiles can get to a vector unit on chip, whichever unit multiplies.
func (f *fusion) reaches(dot, result *npu.Value, vector *machine.Unit) bool {
	m, types := f.target, typesOf(dot)
	units, _ := matrixUnits(m, types[0], types[1])
	return vector.Vector != nil && len(units) > 0 && !slices.ContainsFunc(units, func(u *machine.Unit) bool {
		memory := m.Memory(vector.Vector.Memory)
		_, forward := m.Path(m.Memory(u.Matrix.Acc), memory, u.Group, dot != result)
		_, in := m.Path(m.Global, memory, u.Group, false)
		_, out := m.Path(memory, m.Global, u.Group, false)
		return !forward || !in || !out || !u.Group.Sees(vector.Group)
	})
}
