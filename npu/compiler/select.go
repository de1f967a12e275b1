package compiler

import (
	"npulab/npu"
	"npulab/npu/machine"
)

// matrixUnits returns the units that multiply the types, and the type that they
// round results to, if any. A unit whose arithmetic differs from the first is left
// out, since the choice between them must not change the values.
func matrixUnits(m *machine.Machine, a, b npu.DType) (units []*machine.Unit, result npu.DType) {
	for _, u := range m.Units {
		if array, ok := u.Array(a, b); ok && (len(units) == 0 || array.Result == result && u.Rules(a, b) == units[0].Rules(a, b)) {
			units, result = append(units, u), array.Result
		}
	}
	return units, result
}

// vectorUnit returns the fastest unit for an element-wise operator or a reduction, or else the host.
func vectorUnit(m *machine.Machine, op *npu.Op, types ...npu.DType) *machine.Unit {
	return fastestFor(m, op, nil, types)
}

// nodeUnit is vectorUnit for a node on operands of the given types, among the units that take its shapes.
func nodeUnit(m *machine.Machine, v *npu.Value, types ...npu.DType) *machine.Unit {
	return fastestFor(m, v.Op(), v, types)
}

func fastestFor(m *machine.Machine, op *npu.Op, node *npu.Value, types []npu.DType) *machine.Unit {
	if op.Kernel != nil {
		return kernelUnit(m, op.Kernel, nil, types)
	}
	best, bestRate := m.Host, 0.0
	for _, u := range m.Units {
		if u.Vector == nil || !u.Computes(op, types...) || node != nil && !takesShapes(u, node) {
			continue
		}
		if u.Vector.PostProcessing && !followsProduct(u, node, maxPostSteps) {
			continue
		}
		cycles, _ := u.Costs().Of(op)
		if rate := float64(u.Vector.Lanes*u.Group.Copies) / cycles; rate > bestRate {
			best, bestRate = u, rate
		}
	}
	return best
}

// typesOf returns the types of a node's operands, then its own.
func typesOf(v *npu.Value) []npu.DType {
	var types []npu.DType
	for _, in := range v.Inputs() {
		types = append(types, in.DType())
	}
	return append(types, v.DType())
}

// stagingMemory returns the largest memory through which a tensor can be copied, or nil.
func stagingMemory(m *machine.Machine) (best *machine.Memory) {
	for _, memory := range m.Memories {
		if loadable(m, memory) && storable(m, memory) && memory != m.Global && (best == nil || memory.Size > best.Size) {
			best = memory
		}
	}
	return best
}

// loadable reports whether a tile can be copied from global memory into a memory.
func loadable(m *machine.Machine, memory *machine.Memory) bool {
	_, ok := m.Path(m.Global, memory, memory.Group, false)
	return ok
}

// storable reports whether a tile can be copied from a memory to global memory.
func storable(m *machine.Machine, memory *machine.Memory) bool {
	_, ok := m.Path(memory, m.Global, memory.Group, false)
	return ok
}
