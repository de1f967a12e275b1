package npu

import (
	"math"
	"slices"

	"npulab/internal/simd"
)

// This file is the one place where element-wise operators and reductions are applied: cpu_ref and the simulators differ
// only in how they gather the elements. An operator is defined on words, and may have a float32 form with the same bits.

// wordsAtOnce is how many words fit comfortably on the stack, for each operand.
const wordsAtOnce = 128

// Apply sets each element of dst to an element-wise operator of the same elements of its operands, none of which may
// overlap dst. Floats are worked in float64 and rounded once. Integers are exact, and wrap.
func (op *Op) Apply(dst Elements, in ...Elements) {
	if op.applyInt32s(dst, in) || op.applyFloat32s(dst, in) {
		return
	}
	var words [3][wordsAtOnce]Word
	from := in[len(in)-1].DType
	for lo, n := 0, dst.Len(); lo < n; lo += wordsAtOnce {
		result := words[0][:min(wordsAtOnce, n-lo)]
		for i, x := range in {
			operand := words[i][:len(result)]
			if x.Words(operand, lo); from.IsFloat() && !x.DType.IsFloat() {
				F64.Convert(operand, operand, x.DType)
			}
		}
		op.applyWords(result, dst.DType, from, result, words[1][:], words[2][:])
		dst.SetWords(lo, result)
	}
}

// applyInt32s reports whether the operator's int32 form has done the work.
func (op *Op) applyInt32s(dst Elements, in []Elements) bool {
	if op.fast != nil && (op.Name == "Cast" || op.Name == "Saturate") {
		return op.convertInt32s(dst, in[0])
	} else if op.int32s == nil || dst.DType != I32 {
		return false
	}
	var operands [3][]int32
	for i, x := range in {
		if x.DType != I32 {
			return false
		}
		operands[i] = simd.As[int32](x.Data)
	}
	op.int32s(simd.As[int32](dst.Data), operands[0], operands[1], operands[2])
	return true
}

// applyFloat32s reports whether the operator's float32 form has done the work.
func (op *Op) applyFloat32s(dst Elements, in []Elements) bool {
	if op.fast == nil || dst.DType.Working() != F32 || dst.DType.IsFloat() == op.fastGivesIntegers {
		return false
	}
	result := simd.As[float32](dst.Data)
	var operands [3][]float32
	for i, x := range in {
		// A wide operand is rounded as it is read, which is right only for a cast.
		if x.DType.Working() != F32 && op.Name != "Cast" {
			return false
		}
		operands[i] = x.Float32s(result)
	}
	clamps := op.saturates
	if clamps && !op.fastGivesIntegers {
		peak := simd.AbsMax(operands[0])
		if !(peak <= math.MaxFloat32) { // infinities are left as they are
			return false
		}
		clamps = peak > float32(dst.DType.Largest())
	}
	if !op.fast(result, operands[0], operands[1], operands[2]) {
		return false
	}
	if clamps {
		least, largest := dst.DType.Range()
		if dst.DType.IsFloat() {
			least = -largest
		}
		simd.Max.ApplyScalar(result, result, float32(least))
		simd.Min.ApplyScalar(result, result, float32(largest))
	}
	dst.DType.RoundFloat32s(result)
	return true
}

// applyWords is the definition of Apply. The last operand has type from, and dst may be an operand.
func (op *Op) applyWords(dst []Word, to, from DType, x, y, z []Word) {
	results, xs, ys := Float64sOf(dst), Float64sOf(x[:len(dst)]), Float64sOf(y)
	switch {
	case op.selects:
		choose(dst, x, y, z)
	case op.IntegerTernary != nil:
		for i := range dst {
			dst[i] = Word(op.IntegerTernary(int64(x[i]), int64(y[i]), int64(z[i])))
		}
	case from.IsFloat() && op.Ternary != nil: // it quantizes
		least, largest := to.Range()
		for i, zero := range Float64sOf(z[:len(dst)]) {
			results[i] = max(least, min(op.Ternary(xs[i], ys[i], zero), largest))
		}
		to.Convert(dst, dst, F64)
	case from.IsFloat() && op.Binary != nil:
		for i, v := range xs {
			results[i] = op.Binary(v, ys[i])
		}
		to.Convert(dst, dst, F64)
	case from.IsFloat():
		for i, v := range xs {
			if results[i] = op.Unary(v); op.saturates && !math.IsInf(v, 0) {
				results[i] = max(-to.Largest(), min(v, to.Largest()))
			}
		}
		to.Convert(dst, dst, F64)
	case to.IsFloat():
		to.Convert(dst, x[:len(dst)], from)
	case op.saturates:
		least, largest := to.Range()
		for i := range dst {
			dst[i] = Word(max(int64(least), min(int64(x[i]), int64(largest))))
		}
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

// Reduce carries each total over its row of elements, starting afresh if asked. Totals of floats that are narrower than
// their [DType.Accumulator] stay unrounded. A sum keeps its order only if each row but the last is a multiple of [SumBlock] long.
func (op *Op) Reduce(totals, rows Elements, fresh bool) {
	t, length := rows.DType.Accumulator(), rows.Len()/totals.Len()
	if fresh {
		totals.Fill(op.start(rows.DType))
	}
	switch {
	case t == F32 && op.reduceFloat32s != nil:
		reduceRows(simd.As[float32](totals.Data), simd.As[float32](rows.Data), length, op.reduceFloat32s)
	case t == F64 && op.reduceFloat64s != nil:
		reduceRows(simd.As[float64](totals.Data), simd.As[float64](rows.Data), length, op.reduceFloat64s)
	default:
		var total [1]Word
		var words [wordsAtOnce]Word
		for i := range totals.Len() {
			totals.Words(total[:], i)
			for lo := 0; lo < length; lo += wordsAtOnce {
				part := words[:min(wordsAtOnce, length-lo)]
				rows.Words(part, i*length+lo)
				total[0] = op.reduceWords(t, total[0], part)
			}
			totals.SetWords(i, total[:])
		}
	}
}

func reduceRows[T any](totals, rows []T, length int, reduce func(total T, row []T) T) {
	for i, total := range totals {
		totals[i] = reduce(total, rows[i*length:][:length])
	}
}

func (op *Op) reduceWords(t DType, total Word, row []Word) Word {
	if t.IsFloat() {
		for _, x := range Float64sOf(row) {
			total = t.Word(op.Binary(t.Float64(total), x))
		}
		return total
	}
	exact := op.IntegerForm(t)
	for _, x := range row {
		total = t.wrap(uint64(exact(int64(total), int64(x))))
	}
	return total
}

// start returns what a reduction of elements of t starts from.
func (op *Op) start(t DType) Word {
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

// Plain returns the operator without the forms that only make it faster, so that tests can hold those to it.
func (op *Op) Plain() *Op {
	plain := *op
	if plain.fast, plain.int32s = nil, nil; op.AnyOrder {
		plain.reduceFloat32s = nil
	}
	return &plain
}

// float32Form fills dst from the same elements of an operator's operands, or reports that it cannot.
type float32Form func(dst, x, y, z []float32) bool

// pairwise is right because float64 has over twice the digits of float32, so rounding from it gives the same bits.
func pairwise(op simd.Binary) float32Form {
	return func(dst, x, y, _ []float32) bool { op.Apply(dst, x, y); return true }
}

// polynomial is the form of a function that is smooth from lo to hi.
func polynomial(f func(float64) float64, lo, hi float64) float32Form {
	curve := simd.NewCurve(f, lo, hi)
	return func(dst, x, _, _ []float32) bool { curve.Apply(dst, x); return true }
}

func fastCast(dst, x, _, _ []float32) bool {
	copy(dst, x)
	return true
}

func fastReLU(dst, x, _, _ []float32) bool {
	simd.Max.ApplyScalar(dst, x, 0)
	return true
}

// fastSquare takes only the power of 2, which norms use.
func fastSquare(dst, x, y, _ []float32) bool {
	if slices.ContainsFunc(y, func(power float32) bool { return power != 2 }) {
		return false
	}
	simd.Mul.Apply(dst, x, x)
	return true
}

func fastQuantize(dst, x, scale, _ []float32) bool {
	simd.Div.Apply(dst, x, scale)
	simd.RoundToSteps(dst)
	return true
}

func choose[T Word | float32](dst, condition, x, y []T) bool {
	for i := range dst {
		if condition[i] != 0 {
			dst[i] = x[i]
		} else {
			dst[i] = y[i]
		}
	}
	return true
}
