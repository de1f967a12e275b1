package npu

import (
	"math"
	"slices"
	"testing"
)

func TestRound(t *testing.T) {
	for _, c := range []struct {
		dtype    DType
		in, want float64
	}{
		{F16, 2049, 2048}, {F16, 2051, 2052}, {F16, 65520, math.Inf(1)}, {F16, 0x1p-24, 0x1p-24},
		{BF16, 257, 256}, {BF16, 259, 260}, {BF16, math.MaxFloat32, math.Inf(1)},
		{I4, -8, -8}, {I4, 8, -8}, {I8, -1.9, -1}, {U8, -1, 255}, {I32, 1 << 31, -(1 << 31)},
		{I32, math.NaN(), 0}, {U64, 1 << 63, 1 << 63}, {Bool, -0.5, 1},
		{I64, math.MaxInt64, math.MaxInt64}, {I64, -1e30, math.MinInt64}, {U64, math.MaxUint64, math.MaxUint64},
	} {
		if got := c.dtype.Round(c.in); got != c.want {
			t.Errorf("%v.Round(%v) = %v, want %v", c.dtype, c.in, got, c.want)
		}
	}
	if got := BF16.Round(math.NaN()); !math.IsNaN(got) {
		t.Errorf("NaN became %v", got)
	}
}

func TestEveryTypeStoresWhatItRoundsTo(t *testing.T) {
	values := []float64{0, 1, -3, 7.25, 100.5}
	for dtype := F32; dtype.valid(); dtype++ {
		tensor, err := FromValues(dtype, values, len(values))
		if err != nil {
			t.Fatal(err)
		}
		for i, got := range tensor.Float64s() {
			if want := dtype.Round(values[i]); got != want && !(math.IsNaN(got) && math.IsNaN(want)) {
				t.Errorf("%v holds %v as %v, want %v", dtype, values[i], got, want)
			}
		}
		if parsed, err := ParseDType(dtype.String()); parsed != dtype {
			t.Errorf("ParseDType(%q) = %v, %v", dtype, parsed, err)
		}
	}
}

func TestI4PacksTheLowNibbleFirst(t *testing.T) {
	tensor, err := FromValues(I4, []float64{1, -2, 7}, 3)
	if err != nil || !slices.Equal(tensor.Bytes(), []byte{0xe1, 0x07}) {
		t.Errorf("got %x, %v", tensor.Bytes(), err)
	}
}
