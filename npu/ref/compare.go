package ref

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/table"
	"npulab/npu"
)

// Comparison says how far a tensor is from the one that was wanted.
//
// No figure is ever NaN, so a failure cannot slip past a threshold. When there
// is a Problem, MaxAbs is +Inf, Cosine is 0 and SQNR is -Inf.
type Comparison struct {
	MaxAbs float64 // the largest absolute difference
	Cosine float64 // of the angle between the two, as flat vectors
	SQNR   float64 // the wanted power over the error's, in dB; +Inf if there is no error

	// Identical reports that types, shapes and bits are all equal. NaNs count
	// as one value, since machines differ in the bits that they give them.
	Identical bool
	// NonFinite counts the places where both hold NaN, or the same infinity.
	// The figures leave those out.
	NonFinite int
	// Problem says why there are no figures: a tensor is nil, the shapes differ,
	// or a NaN or an infinity is on one side only.
	Problem string

	spread *spread
}

// Worst returns the index of the largest error, or nil if there is none or there is a Problem.
func (c Comparison) Worst() []int {
	if c.spread == nil {
		return nil
	}
	return lists.Unravel(c.spread.worst[0].index, c.spread.shape)
}

// Compare measures got against want. Their types may differ.
func Compare(got, want *npu.Tensor) Comparison {
	switch {
	case got == nil || got.DType() == 0:
		return incomparable("the first tensor is nil; check the output's name")
	case want == nil || want.DType() == 0:
		return incomparable("the second tensor is nil; check the output's name")
	case !slices.Equal(got.Shape(), want.Shape()):
		return incomparable("the shapes differ: got %v, want %v", got.Shape(), want.Shape())
	}
	// The figures are worked in float64, which cannot tell all 64-bit integers apart.
	wide := got.DType().Bits() == 64 && !got.DType().IsFloat()
	c := Comparison{Identical: got.DType() == want.DType() && (!wide || bytes.Equal(got.Bytes(), want.Bytes()))}
	var peakGot, peakWant float64
	stray, strays := fault{}, 0
	for i, p := range pairs(got, want) {
		bothNaN := math.IsNaN(p.got) && math.IsNaN(p.want)
		c.Identical = c.Identical && (bothNaN || math.Float64bits(p.got) == math.Float64bits(p.want))
		switch {
		case p.finite():
			c.MaxAbs = max(c.MaxAbs, math.Abs(p.got-p.want))
			peakGot, peakWant = max(peakGot, math.Abs(p.got)), max(peakWant, math.Abs(p.want))
		case bothNaN || p.got == p.want:
			c.NonFinite++
		default:
			if strays++; strays == 1 {
				stray = fault{i, p}
			}
		}
	}
	if strays > 0 {
		return incomparable("element %v is %v, want %v; NaN or Inf is on one side only in %d of %d places",
			lists.Unravel(stray.index, got.Shape()), stray.got, stray.want, strays, got.Len())
	}
	if c.MaxAbs > 0 && !math.IsInf(c.MaxAbs, 0) {
		c.spread = measureSpread(got, want, c.MaxAbs)
	}
	switch {
	case c.MaxAbs == 0:
		c.Cosine, c.SQNR = 1, math.Inf(1)
	case peakWant == 0 || math.IsInf(c.MaxAbs, 0):
		c.SQNR = math.Inf(-1)
	case peakGot > 0: // else the error is the signal, and both figures are 0
		// Dividing by the peaks keeps the squares within range.
		var cross, powerGot, powerWant, powerError float64
		for _, p := range pairs(got, want) {
			if p.finite() {
				g, w, d := p.got/peakGot, p.want/peakWant, (p.got-p.want)/c.MaxAbs
				cross, powerGot, powerWant, powerError = cross+g*w, powerGot+g*g, powerWant+w*w, powerError+d*d
			}
		}
		c.Cosine = max(-1, min(1, cross/math.Sqrt(powerGot*powerWant)))
		c.SQNR = 10*math.Log10(powerWant/powerError) + 20*(math.Log10(peakWant)-math.Log10(c.MaxAbs))
	}
	return c
}

func incomparable(format string, args ...any) Comparison {
	return Comparison{MaxAbs: math.Inf(1), SQNR: math.Inf(-1), Problem: fmt.Sprintf(format, args...)}
}

type pair struct{ got, want float64 }

func (p pair) finite() bool {
	return math.Abs(p.got) <= math.MaxFloat64 && math.Abs(p.want) <= math.MaxFloat64
}

func pairs(got, want *npu.Tensor) func(yield func(int, pair) bool) {
	return func(yield func(int, pair) bool) {
		gots, wants := make([]float64, chunk), make([]float64, chunk)
		for first, n := 0, got.Len(); first < n; first += chunk {
			count := min(chunk, n-first)
			decode(wants[:count], want, first)
			for i, g := range decode(gots[:count], got, first) {
				if !yield(first+i, pair{g, wants[i]}) {
					return
				}
			}
		}
	}
}

func (c Comparison) tables() []table.Table {
	var t table.Table
	if c.Problem != "" {
		t.Add("mismatch", c.Problem)
		return []table.Table{t}
	}
	t.Add("max abs error", fmt.Sprintf("%.4g", c.MaxAbs))
	t.Add("cosine", fmt.Sprintf("%.6f", c.Cosine))
	t.Add("SQNR", fmt.Sprintf("%.1f dB", c.SQNR))
	t.Add("identical", fmt.Sprint(c.Identical))
	if c.NonFinite > 0 {
		t.Add("NaN or Inf", fmt.Sprintf("%d in both, left out", c.NonFinite))
	}
	if c.spread == nil {
		return []table.Table{t}
	}
	return append([]table.Table{t}, c.spread.tables()...)
}

// String gives the figures, the largest errors, and how the errors are spread.
func (c Comparison) String() string { return table.Text(c.tables()...) }

// MIMEBundle gives the tables as HTML, for notebooks.
func (c Comparison) MIMEBundle() (map[string][]byte, error) { return table.Bundle(c.tables()...), nil }

// decode fills dst with t's elements from first on, and returns it.
func decode(dst []float64, t *npu.Tensor, first int) []float64 {
	t.DType().Decode(dst, t.Bytes(), first)
	return dst
}
