package ref_test

import (
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/ref"
)

func TestCompareFigures(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	for _, test := range []struct {
		got, want []float64
		figures   ref.Comparison
	}{
		{[]float64{3, 4}, []float64{3, 4}, ref.Comparison{Cosine: 1, SQNR: inf, Identical: true}},
		{[]float64{3.3, 4.4}, []float64{3, 4}, ref.Comparison{MaxAbs: 0.4, Cosine: 1, SQNR: 20}},
		{[]float64{-3e200, 0}, []float64{3e200, 0}, ref.Comparison{MaxAbs: 6e200, Cosine: -1, SQNR: -6.020599913}},
		{[]float64{0, 0}, []float64{3, 4}, ref.Comparison{MaxAbs: 4}},
		{[]float64{3, 4}, []float64{0, 0}, ref.Comparison{MaxAbs: 4, SQNR: -inf}},
		{[]float64{math.Copysign(0, -1)}, []float64{0}, ref.Comparison{Cosine: 1, SQNR: inf}},
		{[]float64{nan, -inf}, []float64{-nan, -inf}, ref.Comparison{Cosine: 1, SQNR: inf, Identical: true, NonFinite: 2}},
		{[]float64{inf, 11}, []float64{inf, 10}, ref.Comparison{MaxAbs: 1, Cosine: 1, SQNR: 20, NonFinite: 1}},
	} {
		n, want := len(test.got), test.figures
		c := ref.Compare(tensor(t, npu.F64, test.got, n), tensor(t, npu.F64, test.want, n))
		near := func(a, b float64) bool { return a == b || math.Abs(a/b-1) < 1e-9 }
		if !near(c.MaxAbs, want.MaxAbs) || !near(c.Cosine, want.Cosine) || !near(c.SQNR, want.SQNR) ||
			c.Identical != want.Identical || c.NonFinite != want.NonFinite || c.Problem != "" {
			t.Errorf("%v against %v:\n%v\nwant\n%v", test.got, test.want, c, want)
		}
	}
}

func TestIdenticalMeansEqualTypesAndBits(t *testing.T) {
	a, _ := npu.FromBytes(npu.I64, []byte{0, 0, 0, 0, 0, 0, 0, 0x70})
	b, _ := npu.FromBytes(npu.I64, []byte{1, 0, 0, 0, 0, 0, 0, 0x70})
	if ref.Compare(a, b).Identical || ref.Compare(tensor(t, npu.F16, []float64{1}), tensor(t, npu.F32, []float64{1})).Identical {
		t.Error("different tensors are called identical")
	}
}

func TestAProblemNeverLooksLikeAMatch(t *testing.T) {
	row := func(last float64) *npu.Tensor { return tensor(t, npu.F32, []float64{1, last}, 1, 2) }
	for want, c := range map[string]ref.Comparison{
		"first tensor is nil":              ref.Compare(nil, nil),
		"second tensor is nil":             ref.Compare(row(1), nil),
		"got [2], want [1x2]":              ref.Compare(tensor(t, npu.F32, []float64{1, 1}, 2), row(1)),
		"element [0 1] is NaN, want 1":     ref.Compare(row(math.NaN()), row(1)),
		"element [0 1] is +Inf, want -Inf": ref.Compare(row(math.Inf(1)), row(math.Inf(-1))),
	} {
		bundle, err := c.MIMEBundle()
		if err != nil || !strings.Contains(c.String(), want) || !strings.Contains(string(bundle["text/html"]), want) {
			t.Errorf("%q is not shown in %q and %q (%v)", want, c, bundle, err)
		}
		if c.Identical || !math.IsInf(c.MaxAbs, 1) || c.Cosine != 0 || !math.IsInf(c.SQNR, -1) {
			t.Errorf("%s: %#v", want, c)
		}
	}
}

func TestRandn(t *testing.T) {
	const n = 100_001
	x := ref.Randn(7, n)
	if sum := crc32.ChecksumIEEE(x.Bytes()); sum != 0x1e48a6fc {
		t.Errorf("the checksum is %#x: seeds no longer give the values that they gave", sum)
	}
	// Kolmogorov-Smirnov against the normal distribution, at the 0.1% level.
	for i, v := range slices.Sorted(slices.Values(x.Float64s())) {
		if d := math.Abs(math.Erfc(-v/math.Sqrt2)/2 - float64(i)/n); !(d < 1.95/math.Sqrt(n)) {
			t.Fatalf("the distribution is off by %g at %g", d, v)
		}
	}
	if ref.Compare(ref.Randn(8, n), x).Cosine > 0.02 {
		t.Error("neighbouring seeds are correlated")
	}
}
