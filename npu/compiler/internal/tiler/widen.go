package tiler

import (
	"fmt"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// widening turns tiles of integer weights into the floats that a matrix unit takes.
type widening struct {
	unit *machine.Unit
	to   npu.DType
}

// storedWeights returns what a product loads as its right operand. Integer weights that
// the cast pass made floats stay integers if a vector unit can widen them on their way.
func (t *tiler) storedWeights(dot *npu.Value) (_ *npu.Value, w widening, lacking []string) {
	m, a, b := t.machine, dot.Inputs()[0], dot.Inputs()[1]
	if !t.graph.IsConstant(b) || b.Op().Name != "Cast" || !b.DType().IsFloat() {
		return b, w, nil
	}
	integers := b.Inputs()[0]
	units, _ := m.MatrixUnits(a.DType(), b.DType())
	if integers.DType() != npu.I4 && integers.DType() != npu.I8 || len(units) == 0 {
		return b, w, nil
	}
	vector := m.VectorUnit(b.Op(), integers.DType(), b.DType())
	for _, u := range units {
		if !supplies(m, vector, u) {
			return b, w, []string{fmt.Sprintf("a vector unit to widen %v weights, so the compiler stores them as %v", integers.DType(), b.DType())}
		}
	}
	return integers, widening{vector, b.DType()}, nil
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
	if w.unit == nil {
		return loaded
	}
	wide, depth := n.tile("wide", w.to, covered), n.depthOf(covered)
	op := &tile.Op{Kind: tile.Map, Unit: w.unit.Name, Out: wide, In: []tile.Ref{loaded}, Steps: []tile.Step{{Op: "Cast", DType: w.to, Args: []int{0}}}}
	n.before[depth] = append(n.before[depth], tile.Stmt{Kind: tile.Do, Op: op})
	return wide
}
