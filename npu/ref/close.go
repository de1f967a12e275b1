package ref

import (
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// IsClose returns the mask |got - want| <= atol + rtol*|want|. The tolerances
// are rtol and then atol; they default to NumPy's, 1e-5 and 1e-8. NaN is close to nothing.
func IsClose(got, want any, tolerances ...float64) *npu.Tensor {
	return call("IsClose").isClose(got, want, tolerances)
}

// AllClose reports whether [IsClose] holds everywhere.
func AllClose(got, want any, tolerances ...float64) bool {
	return !slices.Contains(call("AllClose").isClose(got, want, tolerances).Bytes(), 0)
}

// AssertClose panics unless [AllClose] holds, and says where the error is and
// how it is spread. Only a scalar is broadcast, so that a wrong shape fails too.
func AssertClose(got, want any, tolerances ...float64) {
	const c call = "AssertClose"
	a, b := c.array(got), c.array(want)
	if len(b.Shape()) == 0 {
		b = c.broadcastTo(b, a.Shape())
	}
	if !slices.Equal(a.Shape(), b.Shape()) {
		c.fail("the shapes differ: got %v, want %v", a.Shape(), b.Shape())
	}
	near := c.isClose(a, want, tolerances)
	if first := slices.Index(near.Bytes(), 0); first >= 0 {
		at := func(t *npu.Tensor) *npu.Tensor { return Index(Reshape(t, -1), first) }
		c.fail("%v of %d elements are not close; the first is %v, which is %v, want %v\n%v",
			Sum(Not(near)), near.Len(), lists.Unravel(first, a.Shape()), at(a), at(b), Compare(a, b))
	}
}

func (c call) isClose(got, want any, tolerances []float64) *npu.Tensor {
	limits := []float64{1e-5, 1e-8}
	if copy(limits, tolerances) < len(tolerances) || !(limits[0] >= 0 && limits[1] >= 0) {
		c.fail("the tolerances are rtol and atol, neither negative, not %v", tolerances)
	}
	in, dtype := c.operands(got, want)
	return c.apply(scalar(func(got, want float64) float64 {
		return truth(got == want || !math.IsInf(want, 0) && math.Abs(got-want) <= limits[1]+limits[0]*math.Abs(want))
	}), npu.Bool, c.cast(in[0], floatType(dtype)), c.cast(in[1], floatType(dtype)))
}
