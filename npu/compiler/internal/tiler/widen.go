package tiler

import (
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// widening turns tiles of integer weights into the type that a matrix unit takes.
type widening struct {
	unit *machine.Unit // nil if the copy that loads them does it
	to   npu.DType
}

// storedWeights returns what a product loads as its right operand. Integer weights that
// the cast pass widened stay as they were if a copy or a vector unit can widen them on their way.
func (t *tiler) storedWeights(dot *npu.Value) (_ *npu.Value, w widening, lacking []string) {
	m, a, b := t.machine, dot.Inputs()[0], t.source(dot.Inputs()[1])
	if !t.graph.IsConstant(b) || b.Op().Name != "Cast" {
		return b, w, nil
	}
	integers := b.Inputs()[0]
	from, to := integers.DType(), b.DType()
	units, _ := m.MatrixUnits(a.DType(), to)
	if from.Bits() > 8 || from == npu.Bool || from.Bits() >= to.Bits() || len(units) == 0 {
		return b, w, nil
	}
	vector := m.VectorUnit(b.Op(), from, to)
	switch {
	case !slices.ContainsFunc(units, func(u *machine.Unit) bool { return !loadConverts(m, u) }):
		return integers, widening{to: to}, nil
	case t.graph.Unpacked && to == npu.I8:
		return b, w, nil
	case !slices.ContainsFunc(units, func(u *machine.Unit) bool { return !supplies(m, vector, u) }):
		return integers, widening{vector, to}, nil
	case !to.IsFloat():
		return b, w, nil
	}
	return b, w, []string{fmt.Sprintf("a vector unit to widen %v weights, so the compiler stores them as %v", from, to)}
}

// loadConverts reports whether the copy that takes a matrix unit's weights out of global memory can change their type.
func loadConverts(m *machine.Machine, matrix *machine.Unit) bool {
	_, ok := m.Path(m.Weights, m.Memory(matrix.Matrix.B), matrix.Group, true)
	return ok
}

// supplies reports whether a vector unit can pass weights on to a matrix unit of its core.
func supplies(m *machine.Machine, vector, matrix *machine.Unit) bool {
	if vector.Vector == nil || !matrix.Group.Sees(vector.Group) {
		return false
	}
	memory := m.Memory(vector.Vector.Memory)
	_, in := m.Path(m.Global, memory, matrix.Group, false)
	_, on := m.Detour(memory, m.Memory(matrix.Matrix.B), matrix.Group, false)
	return in && on
}

// apply returns the tile that the matrix unit reads.
func (w widening) apply(n *nest, loaded tile.Ref, covered []span) tile.Ref {
	if w.to == 0 {
		return loaded
	}
	if w.unit == nil {
		n.Kernel.Tiles[loaded.ID].DType = w.to
		return loaded
	}
	wide, depth := n.tile("wide", w.to, covered), n.depthOf(covered)
	op := &tile.Op{Kind: tile.Map, Unit: w.unit.Name, Out: wide, In: []tile.Ref{loaded}, Steps: castTo(w.to)}
	n.before[depth] = append(n.before[depth], tile.Stmt{Kind: tile.Do, Op: op})
	return wide
}

func castTo(dtype npu.DType) []tile.Step {
	return []tile.Step{{Op: "Cast", DType: dtype, Args: []int{0}}}
}
