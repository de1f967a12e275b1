package npu

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"npulab/internal/spell"
)

// Accumulator says, to the bit, how a matrix unit's sums depart from the exact ones of [Dot]. The zero value has no departures.
type Accumulator struct {
	// Bits is the width of an integer sum, which wraps after each addition unless it Saturates. Zero leaves it that of its type.
	Bits      int
	Saturates bool
	// Result is the type to which finished sums are rounded, by way of float32.
	Result   DType
	Rounding Rounding
	// Stepwise rounds after each group of scales, and makes Result the product's type.
	Stepwise bool
}

// Rounding says what becomes of a sum that lies between two values of its type.
type Rounding int

// The rounding modes.
const (
	NearestEven Rounding = iota
	NearestAway
	TowardZero
)

var roundings = []string{NearestEven: "nearest_even", NearestAway: "nearest_away", TowardZero: "toward_zero"}

// String returns the mode's name in device files, such as "toward_zero".
func (r Rounding) String() string {
	if r < 0 || int(r) >= len(roundings) {
		return "invalid"
	}
	return roundings[r]
}

// UnmarshalText accepts a mode's name in any letter case.
func (r *Rounding) UnmarshalText(text []byte) error {
	name := strings.ToLower(string(text))
	if i := slices.Index(roundings, name); i >= 0 {
		*r = Rounding(i)
		return nil
	}
	return fmt.Errorf("there is no mode %q%s", text, spell.HintOrList(name, roundings))
}

// Largest returns the largest sum that the accumulator holds.
func (a Accumulator) Largest() int64 { return 1<<(a.Bits-1) - 1 }

// Accumulate adds a product to a sum, and reports whether that overflowed.
func (a Accumulator) Accumulate(sum, product int64) (int64, bool) {
	exact, largest := sum+product, a.Largest()
	switch {
	case exact <= largest && exact >= -largest-1:
		return exact, false
	case a.Saturates:
		return max(min(exact, largest), -largest-1), true
	}
	return exact << (64 - a.Bits) >> (64 - a.Bits), true
}

// AddGroup adds a group's scaled sums, times the scale of their activations, to y.
func (a Accumulator) AddGroup(y, sums []float32, scale float32) {
	y = y[:len(sums)]
	if a.Stepwise && a.Result == BF16 && a.Rounding == NearestEven {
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
		if y[j] += float32(sum * scale); a.Stepwise {
			y[j] = a.Round(y[j])
		}
	}
}

// Round rounds a sum to Result.
func (a Accumulator) Round(x float32) float32 {
	nearest := a.Result.Round(float64(x))
	grew, shrank := math.Abs(nearest) > math.Abs(float64(x)), math.Abs(nearest) < math.Abs(float64(x))
	switch {
	case a.Rounding == TowardZero && grew:
		return float32(a.neighbour(nearest, -1))
	case a.Rounding == NearestAway && shrank:
		if away := a.neighbour(nearest, 1); away+nearest == 2*float64(x) {
			return float32(away)
		}
	}
	return float32(nearest)
}

// neighbour steps a value of a 16-bit Result away from zero, or towards it.
func (a Accumulator) neighbour(x float64, step int) float64 {
	var stored [2]byte
	value := [1]float64{x}
	a.Result.Encode(stored[:], 0, value[:])
	bits := (int(stored[0]) | int(stored[1])<<8) + step
	a.Result.Decode(value[:], []byte{byte(bits), byte(bits >> 8)}, 0)
	return value[0]
}

// RoundInteger is Round for a sum that stays an integer until it is cast to
// Result. One that would leave its own type stays as it is, and the cast rounds it alike.
func (a Accumulator) RoundInteger(sum int64, own DType) int64 {
	if rounded := float64(a.Round(float32(sum))); own.Round(rounded) == rounded && !math.IsInf(rounded, 0) {
		return int64(rounded)
	}
	return sum
}
