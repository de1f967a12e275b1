package rewrite

import (
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
)

// FuseEpilogues lets a product's group take in the element-wise operators that follow it,
// so that they run on its tiles before those leave the core.
func FuseEpilogues(g *Graph) error {
	g.fusion.epilogues, g.groups = true, nil
	return nil
}

// leavesAs reports whether a product's sums are, or can be, converted as they leave the accumulator.
func (g *Graph) leavesAs(dot *npu.Value, to npu.DType) bool {
	m, types := g.Machine, machine.TypesOf(dot)
	units, result := m.MatrixUnits(types[0], types[1])
	if result != 0 && result != dot.DType() {
		return result == to
	}
	return g.fusion.epilogues && len(units) > 0 && dot.DType() == npu.F32 && to.IsFloat() && to.Bits() == 16 &&
		!slices.ContainsFunc(units, func(u *machine.Unit) bool {
			_, converts := m.Path(m.Memory(u.Matrix.Acc), m.Global, u.Group, true)
			return !converts
		})
}

// reaches reports whether a product's tiles can get to a vector unit of the same core, whichever unit multiplies.
func (g *Graph) reaches(dot, result *npu.Value, vector *machine.Unit) bool {
	if dot.Op().Name == OnlineAttention {
		return vector == g.Machine.SoftmaxUnit()
	}
	m, types := g.Machine, machine.TypesOf(dot)
	units, _ := m.MatrixUnits(types[0], types[1])
	return len(units) > 0 && !slices.ContainsFunc(units, func(u *machine.Unit) bool { return !m.Feeds(u, vector, dot != result) })
}
