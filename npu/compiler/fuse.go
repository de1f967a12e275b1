package compiler

import (
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
)

// Limits on a fused expression, so that its operands' tiles stay large.
const (
	maxFusedInputs = 6
	maxFusedSteps  = 32
)

// fusion says which nodes share a kernel with the node that uses them.
type fusion struct {
	target *machine.Machine
	graph  *npu.Graph
	// chains and epilogues are the optional kinds of fusion.
	chains, epilogues bool
	constant          map[*npu.Value]bool
	users             map[*npu.Value][]*npu.Value
	// inlined nodes are computed in their user's kernel, and never stored.
	inlined map[*npu.Value]bool
	size    map[*npu.Value]expressionSize
}

type expressionSize struct{ inputs, steps, products int }

func fuseElementwise(c *compilation) error {
	f := c.fused()
	f.chains = true
	f.decide()
	return nil
}

func fuseEpilogues(c *compilation) error {
	f := c.fused()
	f.epilogues = true
	f.decide()
	return nil
}

// fused returns the fusion of the graph that will be tiled, with the kinds that were switched on so far.
func (c *compilation) fused() *fusion {
	if old := c.fusion; old == nil || old.graph != c.sunk {
		c.fusion = &fusion{target: c.machine, graph: c.sunk, constant: c.folded(c.sunk), users: usersOf(c.sunk)}
		if old != nil {
			c.fusion.chains, c.fusion.epilogues = old.chains, old.epilogues
		}
	}
	return c.fusion
}

// decide joins chains of element-wise operators on one unit, and lets such a
// chain finish a product's tiles before they leave the core.
func (f *fusion) decide() {
	f.inlined, f.size = scoringNodes(f.graph, f.constant, f.users), map[*npu.Value]expressionSize{}
	for _, v := range f.graph.Nodes() {
		switch {
		case v.Op().Kind != npu.KindElementwise || f.constant[v] || f.inlined[v]:
		case f.product(v) != nil:
			f.inlined[f.product(v)] = true
		default:
			f.absorb(v)
		}
	}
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

// product returns the Dot or the attention whose result v is as it leaves its unit, or nil.
// That is v itself, or the operand of a rounding that is done on the way out.
func (f *fusion) product(v *npu.Value) *npu.Value {
	switch op := v.Op(); {
	case f.constant[v]:
	case op.Kind == npu.KindDot || op.Name == onlineAttention:
		return v
	case op.Name == "Cast":
		if dot := v.Inputs()[0]; dot.Op().Kind == npu.KindDot && len(f.users[dot]) == 1 && f.leavesAs(dot, v.DType()) {
			return dot
		}
	}
	return nil
}

// leavesAs reports whether a product's sums are, or can be, converted as they leave the accumulator.
func (f *fusion) leavesAs(dot *npu.Value, to npu.DType) bool {
	m, types := f.target, typesOf(dot)
	units, result := matrixUnits(m, types[0], types[1])
	if result != 0 && result != dot.DType() {
		return result == to
	}
	return f.epilogues && len(units) > 0 && dot.DType() == npu.F32 && to.IsFloat() && to.Bits() < 32 &&
		!slices.ContainsFunc(units, func(u *machine.Unit) bool {
			_, converts := m.Path(m.Memory(u.Matrix.Acc), m.Global, u.Group, true)
			return !converts
		})
}

func (f *fusion) unit(v *npu.Value) *machine.Unit {
	return nodeUnit(f.target, v, typesOf(v)...)
}

// absorb inlines those operands of an element-wise node that only it uses.
func (f *fusion) absorb(v *npu.Value) {
	operands := distinct(v.Inputs())
	size := expressionSize{steps: 1}
	for _, in := range operands {
		if in.Shape().Len() > 1 || v.Shape().Len() == 1 { // a lone number, such as a scale, takes no room
			size.inputs++
		}
	}
	for _, in := range operands {
		if f.constant[in] || len(f.users[in]) != 1 || !slices.Equal(in.Shape(), v.Shape()) {
			continue
		}
		part, ok := f.size[in], f.chains && in.Op().Kind == npu.KindElementwise && f.unit(in) == f.unit(v)
		if dot := f.product(in); dot != nil {
			part, ok = expressionSize{inputs: 1, products: 1}, f.epilogues && f.reaches(dot, in, f.unit(v))
		}
		ok = ok && !byRowScalar(f.unit(v), v) && !byRowScalar(f.unit(v), in) && sharesKernel(f.unit(v), in, v)
		joined := expressionSize{size.inputs - 1 + part.inputs, size.steps + part.steps, size.products + part.products}
		if ok && joined.inputs <= maxFusedInputs && joined.steps <= maxFusedSteps && joined.products <= 1 {
			f.inlined[in], size = true, joined
		}
	}
	f.size[v] = size
}

// reaches reports whether a product's tiles can get to a vector unit of the same core, whichever unit multiplies.
func (f *fusion) reaches(dot, result *npu.Value, vector *machine.Unit) bool {
	if dot.Op().Name == onlineAttention {
		return vector == softmaxUnit(f.target)
	}
	m, types := f.target, typesOf(dot)
	units, _ := matrixUnits(m, types[0], types[1])
	return len(units) > 0 && !slices.ContainsFunc(units, func(u *machine.Unit) bool { return !feeds(m, u, vector, dot != result) })
}

// feeds reports whether the core of a matrix unit can take its sums to a vector unit, and that unit's operands in and out.
func feeds(m *machine.Machine, matrix, vector *machine.Unit, convert bool) bool {
	if vector.Vector == nil || !matrix.Group.Sees(vector.Group) {
		return false
	}
	sums, memory := m.Memory(matrix.Matrix.Acc), m.Memory(vector.Vector.Memory)
	_, forward := m.Detour(sums, memory, matrix.Group, convert)
	_, in := m.Path(m.Global, memory, matrix.Group, false)
	_, out := m.Path(memory, m.Global, matrix.Group, false)
	return (forward || sums == memory && !convert) && in && out
}
