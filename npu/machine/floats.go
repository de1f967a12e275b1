package machine

import (
	"slices"

	"npulab/npu"
	"npulab/npu/devices"
)

// Float returns the type that holds the activations of a model in the float type t. That is t
// itself, unless it is a 16-bit float that the device lacks. The substitute never has less range.
func (m *Machine) Float(t npu.DType) npu.DType {
	if t == npu.F16 && !m.multiplies(t) && m.multiplies(npu.BF16) && m.holds(npu.BF16) && m.holds(npu.F32) {
		return npu.BF16 // every product rounds to it anyway
	}
	return m.VectorFloat(t)
}

// VectorFloat is [Machine.Float] for a model with no products, which need lose no digits for the matrix units' sake.
func (m *Machine) VectorFloat(t npu.DType) npu.DType {
	switch {
	case t != npu.F16 && t != npu.BF16, m.multiplies(t), m.holds(t):
		return t
	case m.holds(npu.BF16) && !m.holds(npu.F32):
		return npu.BF16
	}
	return npu.F32
}

// multiplies reports whether some matrix unit takes or gives activations of the type.
func (m *Machine) multiplies(t npu.DType) bool {
	has := func(pair devices.MatrixType) bool { return pair.A == t || pair.Input == t || pair.Result == t }
	return slices.ContainsFunc(m.Units, func(u *Unit) bool { return u.Matrix != nil && slices.ContainsFunc(u.Matrix.Types, has) })
}

// holds reports whether some vector unit computes in the type, or converts it.
func (m *Machine) holds(t npu.DType) bool {
	return slices.ContainsFunc(m.Units, func(u *Unit) bool {
		return u.Vector != nil && (slices.Contains(u.Vector.Types, t) || slices.Contains(u.Vector.Converts, t))
	})
}

// MultipliesBoth reports whether some matrix unit takes two operands of the type.
func (m *Machine) MultipliesBoth(t npu.DType) bool {
	return slices.ContainsFunc(m.Units, func(u *Unit) bool { return u.Pair(t, t) != nil })
}

// HasFloats reports whether some vector unit computes in a float type.
func (m *Machine) HasFloats() bool {
	return slices.ContainsFunc(m.Units, func(u *Unit) bool { return u.Vector != nil && slices.ContainsFunc(u.Vector.Types, npu.DType.IsFloat) })
}

// Requantization reports whether the device rescales integers in fixed point, and how it then rounds.
func (m *Machine) Requantization() (_ npu.Requantization, fixed bool) {
	for _, u := range m.Units {
		if u.Vector != nil && u.Vector.Requantization != "" && u.Computes(u.Vector.Requantization.Op(), npu.I32) {
			return u.Vector.Requantization, true
		}
	}
	return npu.DoubleRounding, !m.HasFloats() && m.VectorUnit(npu.DoubleRounding.Op(), npu.I32) != m.Host
}
