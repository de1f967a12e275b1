package custom

import (
	"fmt"
	"math"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/table"
	"npulab/npu"
)

// Report is what [Check] found.
type Report struct {
	Kernel string
	// MaxULPs is the largest of any case.
	MaxULPs float64
	Cases   []Case
}

// Case is the error on one kind of input.
type Case struct {
	Name     string
	Elements int
	// MaxULPs is at most 0.5 if results are rounded correctly. It is infinite if there is a mismatch.
	MaxULPs float64
	// MaxAbs is the largest absolute error of a finite result.
	MaxAbs float64
	// Mismatches counts the NaNs and infinities that only one of the two gave.
	Mismatches int
	// Worst describes the result with the most ULPs.
	Worst string
}

func (c *Case) add(dtype npu.DType, got, want float64, place func() string) {
	c.Elements++
	distance := ulps(dtype, got, want)
	if math.IsInf(distance, 0) {
		c.Mismatches++
	} else if distance > 0 {
		c.MaxAbs = max(c.MaxAbs, math.Abs(got-want))
	}
	if distance > c.MaxULPs {
		c.MaxULPs, c.Worst = distance, fmt.Sprintf("%s gives %.9g, not %.9g", place(), got, want)
	}
}

// ulps measures got, which is of the type, from an exact value.
func ulps(dtype npu.DType, got, want float64) float64 {
	format, isFloat := floatFormats[dtype]
	rounded := dtype.Round(want)
	finite := func(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
	switch {
	case !isFloat:
		return math.Abs(got - rounded)
	case math.IsNaN(got) && math.IsNaN(want), got == rounded && !finite(got):
		return 0
	case !finite(got) || !finite(rounded):
		return math.Inf(1)
	}
	return min(math.Ldexp(math.Abs(got-want), format.digits-1-max(math.Ilogb(want), format.minExponent)), math.MaxFloat64)
}

func elementText(inputs [][]float64, i int) string {
	return strings.Join(lists.Map(inputs, func(values []float64) string { return fmt.Sprintf("%.9g", values[i]) }), ", ")
}

func (r *Report) table() table.Table {
	t := table.New(fmt.Sprintf("kernel %s against its reference", r.Kernel), "inputs", ">results", ">max ULPs", ">max abs", ">NaN or Inf differ", "worst")
	for _, c := range r.Cases {
		t.Add(c.Name, fmt.Sprint(c.Elements), fmt.Sprintf("%.3g", c.MaxULPs), fmt.Sprintf("%.3g", c.MaxAbs), fmt.Sprint(c.Mismatches), c.Worst)
	}
	return t
}

// String gives the report as a table.
func (r *Report) String() string { return table.Text(r.table()) }

// MIMEBundle gives the table as HTML, for notebooks.
func (r *Report) MIMEBundle() (map[string][]byte, error) { return table.Bundle(r.table()), nil }
