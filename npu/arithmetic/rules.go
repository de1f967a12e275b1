// Package arithmetic defines, to the bit, how a matrix unit may depart from the
// exact sums of npu.Dot. The compiler writes a unit's rules into a program's
// graph as attributes of Dot; the simulator reads them from the device.
package arithmetic

import (
	"cmp"
	"math"

	"npulab/internal/simd"
	"npulab/npu"
)

// Rounding says what becomes of a sum that lies between two values of its type.
type Rounding int

// The rounding modes.
const (
	NearestEven Rounding = iota
	NearestAway
	TowardZero
)

// Rules are a unit's departures. The zero value has none.
type Rules struct {
	// Bits is the width of an integer sum, which wraps after each addition unless it Saturates. Zero leaves it that of its type.
	Bits      int
	Saturates bool
	// Quantizes makes integers of the activations first: see [Quantize].
	Quantizes bool
	// Result is the type to which finished sums are rounded, by way of float32.
	Result   npu.DType
	Rounding Rounding
	// Stepwise rounds after each group of scales, and makes Result the product's type.
	Stepwise bool
}

// Of reads the rules in the attributes of a Dot.
func Of(attrs npu.Attrs) Rules {
	r := Rules{
		Bits: attrs.Int("accumulator_bits"), Saturates: attrs.Int("saturates") != 0, Quantizes: attrs.Int("quantizes") != 0,
		Result: attrs.DType("result"), Stepwise: attrs.Int("stepwise") != 0,
	}
	switch {
	case attrs.Int("nearest_away") != 0:
		r.Rounding = NearestAway
	case attrs.Int("toward_zero") != 0:
		r.Rounding = TowardZero
	}
	return r
}

// OfDot returns the rules of a Dot, with the width of an integer sum that is long enough to overflow its type.
func OfDot(dot *npu.Value) Rules {
	in, attrs := dot.Inputs(), dot.Attrs()
	r, left := Of(attrs), in[0].Shape()
	if r.Bits != 0 || in[0].DType().IsFloat() {
		return r
	}
	r.Bits = npu.DotType(in[0].DType(), in[1].DType()).Bits()
	terms := left[len(left)-1]
	return r.Within(min(terms, cmp.Or(attrs.Int("group"), terms)), in[0].DType(), in[1].DType())
}

// Attrs returns the attributes of a Dot with these rules and the given group size.
func (r Rules) Attrs(group int) npu.Attrs {
	attrs := npu.Attrs{}
	for key, n := range map[string]int{"group": group, "accumulator_bits": r.Bits} {
		if n != 0 {
			attrs[key] = n
		}
	}
	for key, set := range map[string]bool{
		"saturates": r.Saturates, "quantizes": r.Quantizes, "stepwise": r.Stepwise,
		"nearest_away": r.Rounding == NearestAway, "toward_zero": r.Rounding == TowardZero,
	} {
		if set {
			attrs[key] = 1
		}
	}
	if r.Result != 0 {
		attrs["result"] = r.Result
	}
	return attrs
}

// Within drops the accumulator's limit if no sum of so many products of the types can reach it.
func (r Rules) Within(terms int, activations, weights npu.DType) Rules {
	activation := int64(127)
	if !r.Quantizes {
		activation = 1 << (activations.Bits() - 1)
	}
	if r.Bits == 0 || r.Bits == 64 || int64(terms) <= r.Largest()/(activation<<(weights.Bits()-1)) {
		r.Bits, r.Saturates = 0, false
	}
	return r
}

// Largest returns the largest sum that the accumulator holds.
func (r Rules) Largest() int64 { return 1<<(r.Bits-1) - 1 }

// Accumulate adds a product to a sum, and reports whether that overflowed.
func (r Rules) Accumulate(sum, product int64) (int64, bool) {
	exact, largest := sum+product, r.Largest()
	switch {
	case exact <= largest && exact >= -largest-1:
		return exact, false
	case r.Saturates:
		return max(min(exact, largest), -largest-1), true
	}
	return exact << (64 - r.Bits) >> (64 - r.Bits), true
}

// Quantize sets q to x in steps of the scale that it returns, which is the
// largest magnitude over 127. It rounds to nearest even, and NaN becomes 0.
func Quantize(q []int8, x []float32) (scale float32) {
	const smallestNormal, rounder = 0x1p-126, 3 << 22
	peak := simd.AbsMax(x)
	if scale = max(peak/127, smallestNormal); !(peak <= math.MaxFloat32) {
		clear(q[:len(x)])
		return scale
	}
	for i, v := range x {
		q[i] = int8(math.Float32bits(float32(v/scale) + rounder))
	}
	return scale
}

// AddGroup adds a group's scaled sums, times the scale of their activations, to y.
func (r Rules) AddGroup(y, sums []float32, scale float32) {
	y = y[:len(sums)]
	if r.Stepwise && r.Result == npu.BF16 && r.Rounding == NearestEven {
		for j, sum := range sums {
			v := y[j] + float32(sum*scale)
			if bits := math.Float32bits(v); bits<<1 <= 0xff000000 { // not NaN
				v = math.Float32frombits((bits + 0x7fff + bits>>16&1) &^ 0xffff)
			}
			y[j] = v
		}
		return
	}
	for j, sum := range sums {
		if y[j] += float32(sum * scale); r.Stepwise {
			y[j] = r.Round(y[j])
		}
	}
}

// Round rounds a sum to Result.
func (r Rules) Round(x float32) float32 {
	nearest := r.Result.Round(float64(x))
	grew, shrank := math.Abs(nearest) > math.Abs(float64(x)), math.Abs(nearest) < math.Abs(float64(x))
	switch {
	case r.Rounding == TowardZero && grew:
		return float32(r.neighbour(nearest, -1))
	case r.Rounding == NearestAway && shrank:
		if away := r.neighbour(nearest, 1); away+nearest == 2*float64(x) {
			return float32(away)
		}
	}
	return float32(nearest)
}

// neighbour steps a value of a 16-bit Result away from zero, or towards it.
func (r Rules) neighbour(x float64, step int) float64 {
	var stored [2]byte
	value := [1]float64{x}
	r.Result.Encode(stored[:], 0, value[:])
	bits := (int(stored[0]) | int(stored[1])<<8) + step
	r.Result.Decode(value[:], []byte{byte(bits), byte(bits >> 8)}, 0)
	return value[0]
}

// RoundInteger is Round for a sum that stays an integer until it is cast to
// Result. One that would leave its own type stays as it is, and the cast rounds it alike.
func (r Rules) RoundInteger(sum int64, own npu.DType) int64 {
	if rounded := float64(r.Round(float32(sum))); own.Round(rounded) == rounded && !math.IsInf(rounded, 0) {
		return int64(rounded)
	}
	return sum
}
