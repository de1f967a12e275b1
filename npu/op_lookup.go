package npu

import (
	"fmt"
	"math"

	"npulab/internal/simd"
)

func init() {
	register(KindElementwise, &Op{Name: "Lookup", Class: Simple, needs: Attrs{"table": aList, "to": aType}, shape: lookupShape})
}

// Table has the entries of a [Lookup]: integers as they are, and floats as the bits of a float32.
// It is part of the operator, as a vector unit's table is part of its configuration.
type Table []int

// An i16 operand's top nine bits select a segment of its table, and the rest interpolate.
const (
	byteEntries   = 256
	segmentBits   = 7
	segmentPoints = 1<<(16-segmentBits) + 1
)

// TablePoints returns the operands that the entries of a table stand for, or nil if the type has no tables.
func TablePoints(operand DType) []float64 {
	first, step, count := 0, 1, byteEntries
	switch operand {
	case U8:
	case I8:
		first = math.MinInt8
	case I16:
		first, step, count = math.MinInt16, 1<<segmentBits, segmentPoints
	default:
		return nil
	}
	points := make([]float64, count)
	for i := range points {
		points[i] = float64(first + i*step)
	}
	return points
}

// Lookup replaces each element of x by an entry of a table, whose type it takes.
//
// For I8 or U8 the table has 256 entries, from that of the least value on. For I16 it has 513 integers,
// one for every 128th value from -32768 on, and the result is interpolated as in TFLite, with ties going up.
func Lookup(x *Value, table *Tensor) *Value {
	if table == nil {
		return apply("Lookup", nil, x)
	}
	entries := make([]int, table.Len())
	for i, v := range table.Float64s() {
		if entries[i] = int(v); table.dtype.IsFloat() {
			entries[i] = int(int32(math.Float32bits(float32(v))))
		}
	}
	return apply("Lookup", Attrs{"table": entries, "to": table.dtype}, x)
}

func lookupShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	return attrs.DType("to"), in[0].Shape(), Table(attrs.Ints("table")).Check(in[0].dtype, attrs.DType("to"))
}

// Check reports whether the table can take one type to another.
func (t Table) Check(from, to DType) error {
	switch want := len(TablePoints(from)); {
	case want == 0:
		return fmt.Errorf("a table takes i8, u8 or i16, not %v; quantize the operand first", from)
	case len(t) != want:
		return fmt.Errorf("a table for %v has %d entries, not %d", from, want, len(t))
	case !to.valid() || to.Bits() > 32 || from == I16 && to.IsFloat():
		return fmt.Errorf("a table's entries have at most 32 bits, and for i16 are integers; these are %v", to)
	}
	for i := range t {
		if v := t.entry(i, to); to.Round(v) != v && !math.IsNaN(v) {
			return fmt.Errorf("entry %d of the table is %v, which %v cannot hold", i, v, to)
		}
	}
	return nil
}

func (t Table) entry(i int, dtype DType) float64 {
	if dtype.IsFloat() {
		return float64(math.Float32frombits(uint32(t[i])))
	}
	return float64(t[i])
}

// Tensor returns the entries, which have the given type.
func (t Table) Tensor(dtype DType) (*Tensor, error) {
	values := make([]float64, len(t))
	for i := range values {
		values[i] = t.entry(i, dtype)
	}
	return FromValues(dtype, values, len(t))
}

// Apply is [Op.Apply] for a Lookup.
func (t Table) Apply(dst, x Elements) {
	if operands := simd.As[float32](x.Data); !dst.DType.IsFloat() && dst.DType.Working() == F32 {
		lookUp(simd.As[float32](dst.Data), operands, x.DType, t)
	} else { // the entries are the bits to store
		lookUp(simd.As[int32](dst.Data), operands, x.DType, t)
	}
}

func lookUp[T int32 | float32](dst []T, x []float32, from DType, t Table) {
	if from == I16 {
		for i, v := range x[:len(dst)] {
			at := int(v) - math.MinInt16
			low, high, within := int64(t[at>>segmentBits]), int64(t[at>>segmentBits+1]), int64(at%(1<<segmentBits))
			dst[i] = T(low + ((high-low)*within+1<<(segmentBits-1))>>segmentBits)
		}
		return
	}
	least := 0
	if from == I8 {
		least = math.MinInt8
	}
	for i, v := range x[:len(dst)] {
		dst[i] = T(t[int(v)-least])
	}
}
