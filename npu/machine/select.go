package machine

import (
	"cmp"
	"math"
	"slices"

	"npulab/npu"
)

// MatrixUnits returns the units that multiply the types, and the type that they
// round results to, if any. A unit whose arithmetic differs from the first is left
// out, since the choice between them must not change the values.
func (m *Machine) MatrixUnits(a, b npu.DType) (units []*Unit, result npu.DType) {
	for _, u := range m.Units {
		if array, ok := u.Array(a, b); ok && (len(units) == 0 || array.Result == result && u.Rules(a, b) == units[0].Rules(a, b)) {
			units, result = append(units, u), array.Result
		}
	}
	return units, result
}

// VectorUnit returns the fastest unit for an element-wise operator or a reduction, or else the host.
func (m *Machine) VectorUnit(op *npu.Op, types ...npu.DType) *Unit {
	return fastestFor(m, op, nil, types)
}

// NodeUnit is VectorUnit for a node on operands of the given types, among the units that take its shapes.
func (m *Machine) NodeUnit(v *npu.Value, types ...npu.DType) *Unit {
	return fastestFor(m, v.Op(), v, types)
}

// UnitOf is NodeUnit for a node in its own types.
func (m *Machine) UnitOf(v *npu.Value) *Unit { return m.NodeUnit(v, TypesOf(v)...) }

func fastestFor(m *Machine, op *npu.Op, node *npu.Value, types []npu.DType) *Unit {
	if op.Kernel != nil {
		return m.KernelUnit(op.Kernel, nil, types)
	}
	fastest := func(passing bool) *Unit {
		return m.fastestVector(func(u *Unit) (float64, bool) {
			cycles, _ := u.Costs().Of(op)
			return cycles, u.Computes(op, types...) && (node == nil || takesShapes(u, node)) && (!u.Vector.PostProcessing || passing || followsProduct(u, node))
		})
	}
	// Integers can always be made to follow a product, since an array multiplies them by one exactly.
	u := fastest(!slices.ContainsFunc(types, npu.DType.IsFloat))
	if node == nil || u.Vector == nil || !u.Vector.PostProcessing || u.Vector.MaxPostSteps == 0 {
		return u
	}
	// Each such pass costs a trip to global memory, in which a slower unit would be done with a small tensor.
	if other := fastest(false); other.Vector != nil {
		cycles, _ := other.Costs().Of(op)
		if cycles*float64(u.Vector.MaxPostSteps*node.Inputs()[0].Shape().Len()) < float64(m.Global.Latency*other.Vector.Lanes*other.Group.Copies) {
			return other
		}
	}
	return u
}

// KernelUnit returns the unit that is fastest at a user's kernel, or else the host.
func (m *Machine) KernelUnit(k *npu.Kernel, rows []npu.Shape, types []npu.DType) *Unit {
	return m.fastestVector(func(u *Unit) (float64, bool) {
		cycles, _, _ := u.KernelCost(k, rows)
		return cycles, u.RunsKernel(k, rows, types...)
	})
}

// fastestVector returns the vector unit with the highest throughput among those that can do the work, or else the host.
func (m *Machine) fastestVector(cost func(*Unit) (cycles float64, able bool)) *Unit {
	best, bestRate := m.Host, 0.0
	for _, u := range m.Units {
		if u.Vector == nil || u.Vector.Parameters != "" {
			continue
		}
		cycles, able := cost(u)
		if rate := float64(u.Vector.Lanes*u.Group.Copies) / cycles; able && rate > bestRate {
			best, bestRate = u, rate
		}
	}
	return best
}

// TypesOf returns the types of a node's operands, then its own.
func TypesOf(v *npu.Value) []npu.DType {
	in := v.Inputs()
	types := make([]npu.DType, len(in)+1)
	for i, operand := range in {
		types[i] = operand.DType()
	}
	types[len(in)] = v.DType()
	return types
}

// StagingMemory returns the largest memory through which a tensor can be copied, or nil.
func (m *Machine) StagingMemory() (best *Memory) {
	for _, memory := range m.Memories {
		if m.Loadable(memory) && m.Storable(memory) && memory != m.Global && (best == nil || memory.Size > best.Size) {
			best = memory
		}
	}
	return best
}

// Loadable reports whether a tile can be copied from global memory into a memory.
func (m *Machine) Loadable(memory *Memory) bool {
	_, ok := m.Path(m.Global, memory, memory.Group, false)
	return ok
}

// Storable reports whether a tile can be copied from a memory to global memory.
func (m *Machine) Storable(memory *Memory) bool {
	_, ok := m.Path(memory, m.Global, memory.Group, false)
	return ok
}

// IsPrebuilt reports whether the unit runs a vendor's library of kernels, one for each operator.
func (u *Unit) IsPrebuilt() bool { return u.Vector != nil && u.Vector.Prebuilt }

// MostSteps returns how many operators on a type the compiler may join into one instruction of the unit.
func (u *Unit) MostSteps(t npu.DType) int {
	switch {
	case t.IsFloat(): // On a post-processing unit, followsProduct has counted them.
		return MaxFusedSteps
	case u.Vector != nil && u.Vector.PostProcessing && u.Vector.MaxPostSteps > 0:
		return min(u.Vector.MaxPostSteps, 2*MaxFusedSteps)
	}
	return 2 * MaxFusedSteps // Fixed point takes several for each that floats would.
}

// followsProduct reports whether a node is made from a product's sums by operators that the unit has, and few enough.
func followsProduct(u *Unit, v *npu.Value) bool {
	if v == nil {
		return false
	}
	reached := []*npu.Value{v}
	for steps := 0; len(reached) > 0 && steps < cmp.Or(u.Vector.MaxPostSteps, math.MaxInt); steps++ {
		var earlier []*npu.Value
		for _, user := range reached {
			for _, in := range user.Inputs() {
				switch op := in.Op(); {
				case in.Shape().Len() != v.Shape().Len() || slices.Contains(earlier, in):
				case op.Kind == npu.KindDot:
					return true
				case op.Name == "Reshape" || op.Name == "Transpose" || op.Kind == npu.KindElementwise && u.Computes(op, TypesOf(in)...):
					earlier = append(earlier, in)
				}
			}
		}
		reached = earlier
	}
	return false
}

// Requantizer returns the unit that requantizes the sums of all these matrix units where they lie, or nil.
func (m *Machine) Requantizer(matrices []*Unit) *Unit {
	for _, u := range m.Units {
		apart := func(matrix *Unit) bool { return matrix.Matrix.Acc != u.Vector.Memory || matrix.Group != u.Group }
		if u.Vector != nil && u.Vector.Parameters != "" && len(matrices) > 0 && !slices.ContainsFunc(matrices, apart) {
			return u
		}
	}
	return nil
}

// VectorMemory names the memory of a vector unit's result (0) or of an operand (from 1).
func (u *Unit) VectorMemory(position int) string {
	if position > 1 && u.Vector.Parameters != "" {
		return u.Vector.Parameters
	}
	return u.Vector.Memory
}

// SoftmaxUnit returns the vector unit that has all of an online softmax, or nil.
func (m *Machine) SoftmaxUnit() *Unit {
	u := m.VectorUnit(npu.LookupOp("Exp"), npu.F32)
	for _, name := range []string{"Add", "Sub", "Mul", "Div", "Max", "Cast", "ReduceMax", "ReduceSum"} {
		if u.Vector == nil || u.Vector.Prebuilt || !u.Computes(npu.LookupOp(name), npu.F32) {
			return nil
		}
	}
	return u
}

// Feeds reports whether the core of a matrix unit can take its sums to a vector unit, and that unit's operands in and out.
func (m *Machine) Feeds(matrix, vector *Unit, convert bool) bool {
	if vector.Vector == nil || !matrix.Group.Sees(vector.Group) {
		return false
	}
	sums, memory := m.Memory(matrix.Matrix.Acc), m.Memory(vector.Vector.Memory)
	_, forward := m.Detour(sums, memory, matrix.Group, convert)
	_, in := m.Path(m.Global, memory, matrix.Group, false)
	_, out := m.Path(memory, m.Global, matrix.Group, false)
	return (forward || sums == memory && !convert) && in && out
}

// MaxFusedSteps limits the operators that the compiler joins into one instruction.
const MaxFusedSteps = 32
