package npu

import (
	"math"
	"unsafe"

	"npulab/internal/simd"
)

// Word holds one element of any type exactly: a float as the bits of a float64, and an integer extended to 64 bits.
// Back ends apply operators to words.
type Word uint64

func floatWord(v float64) Word { return Word(math.Float64bits(v)) }

// Float64sOf returns the storage of words that hold floats.
func Float64sOf(words []Word) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(words))), len(words))
}

// Word returns v as an element of t, rounded as by [DType.Round].
func (t DType) Word(v float64) Word {
	if t.IsFloat() {
		return floatWord(t.Round(v))
	}
	return t.wrap(t.format().toBits(v))
}

// Float64 returns the value of an element of t. An integer beyond 2^53 is rounded.
func (t DType) Float64(w Word) float64 {
	switch {
	case t.IsFloat():
		return math.Float64frombits(uint64(w))
	case t == U64:
		return float64(w)
	}
	return float64(int64(w))
}

// wrap keeps the low bits of an integer, as t does.
func (t DType) wrap(bits uint64) Word {
	spare := 64 - t.Bits()
	switch {
	case t == Bool:
		return Word(min(bits, 1))
	case t.format().signed:
		return Word(int64(bits<<spare) >> spare)
	}
	return Word(bits << spare >> spare)
}

// Load fills dst from the little-endian elements of src, starting at element first.
func (t DType) Load(dst []Word, src []byte, first int) {
	if t.IsFloat() {
		t.Decode(Float64sOf(dst), src, first)
		return
	}
	for i, bits := 0, t.Bits(); i < len(dst); i++ {
		dst[i] = t.wrap(loadBits(src, first+i, bits))
	}
}

// Store writes elements of t to dst, starting at element first.
func (t DType) Store(dst []byte, first int, src []Word) {
	if t.IsFloat() {
		t.Encode(dst, first, Float64sOf(src))
		return
	}
	for i, bits := 0, t.Bits(); i < len(src); i++ {
		storeBits(dst, first+i, bits, uint64(src[i]))
	}
}

// Convert sets dst to the elements of src, whose type is from, as elements of t. The two may be one slice.
// One integer type wraps into another, and all else rounds as in [DType.Round].
func (t DType) Convert(dst, src []Word, from DType) {
	switch {
	case !from.IsFloat() && !t.IsFloat():
		for i, w := range src {
			dst[i] = t.wrap(uint64(w))
		}
	case from.IsFloat() && t == F32:
		var narrow [256]float32
		for lo := 0; lo < len(src); lo += len(narrow) {
			n := min(len(narrow), len(src)-lo)
			simd.ToFloat32(narrow[:n], Float64sOf(src[lo:]))
			simd.ToFloat64(Float64sOf(dst[lo:lo+n]), narrow[:])
		}
	case from == I64 && t.Accumulator() == F32: // by way of float64 it would round twice
		for i, w := range src {
			dst[i] = t.Word(float64(float32(int64(w))))
		}
	case from == U64 && t.Accumulator() == F32:
		for i, w := range src {
			dst[i] = t.Word(float64(float32(w)))
		}
	default:
		for i, w := range src {
			dst[i] = t.Word(from.Float64(w))
		}
	}
}

// Apply sets each element of dst, of type to, to an element-wise operator of the same elements of x, y and z.
// Its last operand has type from, and those that it does not take may be nil. dst may be an operand.
// Floats are worked in float64 and rounded once. Integers are exact, and wrap.
func (op *Op) Apply(dst []Word, to, from DType, x, y, z []Word) {
	switch {
	case op.Ternary != nil: // it only selects
		for i := range dst {
			if x[i] != 0 {
				dst[i] = y[i]
			} else {
				dst[i] = z[i]
			}
		}
	case op.saturates:
		for i, v := range Float64sOf(x[:len(dst)]) {
			if !math.IsInf(v, 0) {
				v = max(-to.Largest(), min(v, to.Largest()))
			}
			dst[i] = to.Word(v)
		}
	case from.IsFloat() && op.Binary != nil:
		xs, ys := Float64sOf(x), Float64sOf(y)
		for i := range dst {
			dst[i] = to.Word(op.Binary(xs[i], ys[i]))
		}
	case from.IsFloat():
		for i, v := range Float64sOf(x[:len(dst)]) {
			dst[i] = to.Word(op.Unary(v))
		}
	case to.IsFloat():
		to.Convert(dst, x[:len(dst)], from)
	default:
		if op.Binary == nil {
			y = x
		}
		exact := op.IntegerForm(from)
		for i := range dst {
			dst[i] = to.wrap(uint64(exact(int64(x[i]), int64(y[i]))))
		}
	}
}

// IntegerForm returns the operator's function for an integer type, on the bits of words. A unary one ignores y.
func (op *Op) IntegerForm(t DType) func(x, y int64) int64 {
	if t == U64 && op.Unsigned != nil {
		return func(x, y int64) int64 { return int64(op.Unsigned(uint64(x), uint64(y))) }
	}
	return op.Integer
}

// Start returns what a reduction of elements of t starts from.
func (op *Op) Start(t DType) Word {
	if t.IsFloat() || !math.IsInf(op.Identity, 0) {
		return t.Word(op.Identity)
	}
	var least uint64
	if t.format().signed {
		least = 1 << (t.Bits() - 1)
	}
	if op.Identity > 0 {
		return t.wrap(least - 1)
	}
	return t.wrap(least)
}

// Reduce carries a reduction over more elements of t. The running value has t's [DType.Accumulator] type.
// A sum keeps its order only if each row but the last is a multiple of [SumBlock] long.
func (op *Op) Reduce(t DType, running Word, row []Word) Word {
	t = t.Accumulator()
	if !t.IsFloat() {
		exact := op.IntegerForm(t)
		for _, x := range row {
			running = t.wrap(uint64(exact(int64(running), int64(x))))
		}
		return running
	}
	value, xs := t.Float64(running), Float64sOf(row)
	switch {
	case op.Name != "ReduceSum":
		for _, x := range xs {
			value = t.Round(op.Binary(value, x))
		}
	case t == F64:
		value = simd.Sum(value, xs)
	default:
		var block [SumBlock]float32
		for ; len(xs) > 0; xs = xs[min(len(xs), SumBlock):] {
			narrow := block[:min(len(xs), SumBlock)]
			simd.ToFloat32(narrow, xs)
			value = float64(simd.Sum(float32(value), narrow))
		}
	}
	return floatWord(value)
}
