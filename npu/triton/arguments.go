package triton

import (
	"math"
	"reflect"

	"npulab/internal/abort"
	"npulab/npu"
)

// array is what a pointer argument points to.
type array struct {
	name  string
	dtype npu.DType
	shape npu.Shape
	len   int
	// value is nil for an [Empty] one.
	value *npu.Value
	// isResult says that the kernel has a store to it, and stored that one can happen with these scalars.
	isResult, stored bool
	// picked says that a store to it is masked, indexed or atomic.
	picked bool
}

// indexType holds any offset into the array.
func (a *array) indexType() npu.DType {
	if a.len > math.MaxInt32 {
		return npu.I64
	}
	return npu.I32
}

func (p param) array(arg any) *array {
	a := &array{name: p.name}
	switch v := arg.(type) {
	case Result:
		a.dtype, a.shape = v.dtype, v.shape
	case *npu.Value:
		if v == nil || v.DType() == 0 {
			abort.Withf("the value for %s is nil or faulty", p.name)
		}
		a.dtype, a.shape, a.value = v.DType(), v.Shape(), v
	default:
		abort.Withf("%s is a pointer, so it takes a value of a graph or triton.Empty, not a %T", p.name, arg)
	}
	if a.len = a.shape.Len(); !p.accepts(a.dtype) && !p.widens(a.dtype) {
		abort.Withf("%s points to %v, but its array holds %v; convert the array, or compile the kernel for that type", p.name, p.dtype, a.dtype)
	}
	return a
}

func (p param) scalar(arg any) npu.Word {
	from, word := npu.F64, make([]npu.Word, 1)
	switch v := reflect.ValueOf(arg); {
	case v.CanInt():
		from, word[0] = npu.I64, npu.Word(v.Int())
	case v.CanUint():
		from, word[0] = npu.U64, npu.Word(v.Uint())
	case v.CanFloat():
		word[0] = from.Word(v.Float())
	case v.Kind() == reflect.Bool:
		if from = npu.Bool; v.Bool() {
			word[0] = 1
		}
	default:
		t, ok := arg.(*npu.Tensor)
		if !ok || t == nil || t.Len() != 1 {
			abort.Withf("%s is a scalar, so it takes a number, not a %T", p.name, arg)
		}
		from = t.DType()
		from.Load(word, t.Bytes(), 0)
	}
	given := from.Float64(word[0])
	if !p.dtype.IsFloat() && p.dtype.Round(given) != given && unsigned[p.dtype].Round(given) != given {
		abort.Withf("%s is of type %v, which cannot hold %v", p.name, p.dtype, given)
	}
	if !p.dtype.IsFloat() && from.IsFloat() && given > 0 {
		unsigned[p.dtype].Convert(word, word, from)
		from = unsigned[p.dtype]
	}
	p.dtype.Convert(word, word, from)
	return word[0]
}
