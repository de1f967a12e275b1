package ref

import (
	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
)

// AsType converts x. Floats round; to an integer they truncate, and integers wrap.
func AsType(x any, dtype npu.DType) *npu.Tensor {
	const c call = "AsType"
	return c.cast(c.array(x), dtype)
}

func (c call) cast(t *npu.Tensor, dtype npu.DType) *npu.Tensor { return c.checked(t.Cast(dtype)) }

// putInteger stores an element of an integer type or Bool.
func putInteger(dtype npu.DType, data []byte, i int, v int64) {
	if dtype == npu.Bool && v != 0 {
		v = 1
	}
	dtype.Store(data, i, []npu.Word{npu.Word(v)})
}

// integers returns the elements of an integer type or Bool. U64 comes as its bits.
func integers(t *npu.Tensor) []int64 {
	words := memory.Must[npu.Word](t.Len())
	t.DType().Load(words, t.Bytes(), 0)
	return simd.As[int64](simd.Bytes(words))
}

func unsigned(dtype npu.DType) bool {
	return dtype == npu.U8 || dtype == npu.U16 || dtype == npu.U32 || dtype == npu.U64
}

// holding gives the type that holds an unsigned type's values beside signed ones.
var holding = map[npu.DType]npu.DType{npu.U8: npu.I16, npu.U16: npu.I32, npu.U32: npu.I64, npu.U64: npu.F64}

// promote is NumPy's promote_types. I4 counts as I8 and E2M1 as E4M3, and BF16 with F16 gives F32.
func promote(a, b npu.DType) npu.DType {
	if a, b = held(a), held(b); a.Bits() < b.Bits() || a == npu.Bool {
		a, b = b, a
	}
	switch {
	case a == b || b == npu.Bool:
		return a
	case a.IsFloat() && a.Bits() > b.Bits():
		return a
	case a.IsFloat() || b.IsFloat(): // a float as wide as an integer cannot hold it
		if a.Bits() <= 16 {
			return npu.F32
		}
		return npu.F64
	case unsigned(a) == unsigned(b) || unsigned(b) && a.Bits() > b.Bits():
		return a
	case unsigned(a):
		return holding[a]
	}
	return holding[b]
}

// weakScalar reports whether x has the type of an untyped constant, and so adapts to the arrays that it meets.
func weakScalar(x any) bool {
	switch x.(type) {
	case int, float64:
		return true
	}
	return false
}

// operands converts the arguments, and finds the type that NumPy 2 would work in.
func (c call) operands(xs ...any) (tensors []*npu.Tensor, common npu.DType) {
	common, scalars := npu.Bool, npu.Bool
	for _, x := range xs {
		t := c.array(x)
		if tensors = append(tensors, t); weakScalar(x) {
			scalars = promote(scalars, t.DType())
		} else {
			common = promote(common, t.DType())
		}
	}
	if common == npu.Bool || scalars.IsFloat() && !common.IsFloat() {
		common = scalars
	}
	return tensors, common
}

// convert casts an argument, and refuses a lone int that would wrap.
func (c call) convert(x any, t *npu.Tensor, dtype npu.DType) *npu.Tensor {
	if n, ok := x.(int); ok && !dtype.IsFloat() && dtype != npu.Bool {
		if cast := c.cast(t, dtype); integers(cast)[0] != int64(n) || n < 0 && unsigned(dtype) {
			c.fail("%d is out of range for %v; widen the array with AsType", n, dtype)
		}
	}
	return c.cast(t, dtype)
}
