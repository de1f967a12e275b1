package npu

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

// everyValue lists the finite values of a type of at most 16 bits.
func everyValue(t DType) (values []float64) {
	for bits := range uint64(1) << t.Bits() {
		if v := t.format().fromBits(bits); !math.IsNaN(v) && !math.IsInf(v, 0) {
			values = append(values, v)
		}
	}
	return values
}

func TestHoldsAgreesWithTryingEveryValue(t *testing.T) {
	for _, narrow := range DTypes() {
		if narrow.Bits() > 16 {
			continue
		}
		values := everyValue(narrow)
		for _, wide := range DTypes() {
			want := true
			for i := 0; want && i < len(values); i++ {
				want = wide.Round(values[i]) == values[i]
			}
			if wide.Holds(narrow) != want {
				t.Errorf("%v holds %v: got %v", wide, narrow, !want)
			}
		}
	}
}

func TestSubstitutesKeepWeightsAndIntegersExact(t *testing.T) {
	for _, a := range DTypes() {
		for _, b := range DTypes() {
			if DotType(a, b) == 0 {
				continue
			}
			for _, pair := range (Product{}).Of(a, b).Substitutes() {
				if DotType(pair[0], pair[1]) == 0 || b.Bits() <= 8 && !pair[1].Holds(b) || (!a.IsFloat() || a.Bits() <= 8) && !pair[0].Holds(a) {
					t.Errorf("%v by %v may not run as %v", a, b, pair)
				}
			}
		}
	}
	if got := fmt.Sprint(Product{}.Of(BF16, I4).Substitutes()); !strings.HasPrefix(got, "[[bf16 i4] [f16 i4] [f32 i4] [bf16 i8] [f16 i8] [f32 i8]") {
		t.Error(got)
	}
}

func TestADotKeepsItsDescription(t *testing.T) {
	g := NewGraph("product")
	p := Product{Group: 4, Quantizes: true, Accumulator: Accumulator{Bits: 21, Result: BF16, Rounding: TowardZero, Stepwise: true}}
	y := p.Dot(g.Input("x", BF16, 2, 8), g.Input("w", I4, 8, 3), g.Input("s", F32, 2, 3))
	if got := y.Product(); got != p.Of(BF16, I4, F32) || got.Sum() != I32 || y.DType() != BF16 {
		t.Errorf("it is %v, and gives %v", got, y.DType())
	}
	if want := "Dot(x, w, s, accumulator_bits=21, group=4, quantizes=1, result=bf16, rounding=toward_zero, stepwise=1)"; !strings.Contains(y.String(), want) {
		t.Error(y)
	}
}
