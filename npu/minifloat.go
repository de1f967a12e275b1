package npu

import (
	"math"
	"sync"

	"npulab/internal/simd"
)

// minifloat is a float of at most 8 bits, with a sign and subnormals. Its codes below are those of positive values.
type minifloat struct {
	exponent, fraction int
	// largest is the last finite code. overflow is what greater values become, infinity too.
	largest, overflow uint64
	// nan is what NaN becomes. If overflow is neither this nor largest, it is infinity.
	nan uint64
}

func (m minifloat) format(name, onnx string) format {
	return format{name, onnx, 1 + m.exponent + m.fraction, true, true, m.fraction, m.value, m.code}
}

func (m minifloat) signBit() uint64 { return 1 << (m.exponent + m.fraction) }

// leastExponent is that of the subnormals, and of the smallest normal values.
func (m minifloat) leastExponent() int { return 2 - 1<<(m.exponent-1) }

func (m minifloat) value(code uint64) float64 {
	magnitude := code & (m.signBit() - 1)
	binade := max(int(magnitude>>m.fraction)-1, 0)
	v := math.Ldexp(float64(int(magnitude)-binade<<m.fraction), m.leastExponent()+binade-m.fraction)
	if magnitude > m.largest {
		if v = math.NaN(); magnitude == m.overflow && m.overflow != m.nan {
			v = math.Inf(1)
		}
	}
	if code&m.signBit() != 0 {
		return math.Copysign(v, -1)
	}
	return v
}

func (m minifloat) code(v float64) uint64 {
	code, size := m.overflow, math.Abs(float64(float32(v)))
	if math.IsNaN(v) {
		code = m.nan
	} else if !math.IsInf(size, 0) {
		exponent := max(math.Ilogb(size), m.leastExponent())
		steps := math.RoundToEven(math.Ldexp(size, m.fraction-exponent))
		if nearest := uint64(exponent-m.leastExponent())<<m.fraction + uint64(steps); nearest <= m.largest {
			code = nearest
		}
	}
	if math.Signbit(v) {
		code ^= m.signBit()
	}
	return code
}

// E8M0 is a bare exponent. It has no sign, zero or infinity, and all of those become its NaN.
const (
	e8m0Bias = 127
	e8m0NaN  = 0xff
)

func e8m0Value(code uint64) float64 {
	if code&0xff == e8m0NaN {
		return math.NaN()
	}
	return math.Ldexp(1, int(code&0xff)-e8m0Bias)
}

// e8m0Code rounds to nearest, with ties going up.
func e8m0Code(v float64) uint64 {
	if v = float64(float32(v)); !(v > 0) || math.IsInf(v, 1) {
		return e8m0NaN
	}
	return uint64(max(0, math.Ilogb(v)+e8m0Bias+int(truth(v >= math.Ldexp(1.5, math.Ilogb(v))))))
}

var codebooks [len(formats)]struct {
	once sync.Once
	*simd.Codebook
}

// codebook returns the tables that convert a float type of at most 8 bits, or nil for any other type.
func (t DType) codebook() *simd.Codebook {
	f := t.format()
	if !f.float || f.bits > 8 {
		return nil
	}
	book := &codebooks[t]
	book.once.Do(func() { book.Codebook = simd.NewCodebook(f.bits, f.fromBits, f.toBits) })
	return book.Codebook
}
