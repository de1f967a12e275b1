package npu

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"

	"npulab/internal/simd"

	"npulab/internal/spell"
)

// DType is the type of a tensor's elements. Files store its name, never its number.
//
// A block format is not a DType: it is a tensor of narrow elements beside a
// tensor of scales, as the weights of [QMatMul] are.
type DType uint8

// The element types. I4 and E2M1 pack two values in a byte, the first in the low bits.
//
// The last four are the OCP's: E4M3 and E5M2 are FP8, E2M1 is FP4, and E8M0 is the scale of the MX formats.
const (
	F32 DType = iota + 1
	F16
	BF16
	F64
	I4
	I8
	U8
	I16
	U16
	I32
	U32
	I64
	U64
	Bool
	E4M3
	E5M2
	E2M1
	E8M0
)

// format says how a type's values are stored. A new type is a new row.
type format struct {
	name string
	// onnx is its name among ONNX's data types.
	onnx          string
	bits          int
	float, signed bool
	// fraction is how many bits of a float follow its point.
	fraction int
	fromBits func(uint64) float64
	toBits   func(float64) uint64
}

var formats = [...]format{
	0: {name: "invalid"},
	F32: {"f32", "FLOAT", 32, true, true, 23,
		func(b uint64) float64 { return float64(math.Float32frombits(uint32(b))) },
		func(v float64) uint64 { return uint64(math.Float32bits(float32(v))) }},
	F16: {"f16", "FLOAT16", 16, true, true, 10,
		func(b uint64) float64 { return float64(float16.Frombits(uint16(b)).Float32()) },
		func(v float64) uint64 { return uint64(float16.Fromfloat32(float32(v)).Bits()) }},
	BF16: {"bf16", "BFLOAT16", 16, true, true, 7,
		func(b uint64) float64 { return float64(math.Float32frombits(uint32(b) << 16)) }, bfloat16Bits},
	F64:  {"f64", "DOUBLE", 64, true, true, 52, math.Float64frombits, math.Float64bits},
	I4:   {"i4", "INT4", 4, false, true, 0, signed(4), integerBits},
	I8:   {"i8", "INT8", 8, false, true, 0, signed(8), integerBits},
	U8:   {"u8", "UINT8", 8, false, false, 0, unsigned(8), integerBits},
	I16:  {"i16", "INT16", 16, false, true, 0, signed(16), integerBits},
	U16:  {"u16", "UINT16", 16, false, false, 0, unsigned(16), integerBits},
	I32:  {"i32", "INT32", 32, false, true, 0, signed(32), integerBits},
	U32:  {"u32", "UINT32", 32, false, false, 0, unsigned(32), integerBits},
	I64:  {"i64", "INT64", 64, false, true, 0, signed(64), int64Bits},
	U64:  {"u64", "UINT64", 64, false, false, 0, unsigned(64), uint64Bits},
	Bool: {"bool", "BOOL", 8, false, false, 0, func(b uint64) float64 { return float64(min(b&0xff, 1)) }, boolBits},
	E4M3: minifloat{exponent: 4, fraction: 3, largest: 0x7e, overflow: 0x7f, nan: 0x7f}.format("e4m3", "FLOAT8E4M3FN"),
	E5M2: minifloat{exponent: 5, fraction: 2, largest: 0x7b, overflow: 0x7c, nan: 0x7e}.format("e5m2", "FLOAT8E5M2"),
	E2M1: minifloat{exponent: 2, fraction: 1, largest: 7, overflow: 7, nan: 8}.format("e2m1", "FLOAT4E2M1"), // NaN becomes -0
	E8M0: {"e8m0", "FLOAT8E8M0", 8, true, false, 0, e8m0Value, e8m0Code},
}

// DTypes lists the element types.
func DTypes() []DType {
	all := make([]DType, 0, len(formats))
	for t := F32; t.valid(); t++ {
		all = append(all, t)
	}
	return all
}

// Floats lists the types in which a model's activations are computed: the floats of 32 and 16 bits, the most precise first.
func Floats() []DType {
	return slices.DeleteFunc(DTypes(), func(t DType) bool { return !t.IsFloat() || t.Bits() < 16 || t.Bits() > 32 })
}

func signed(bits int) func(uint64) float64 {
	return func(b uint64) float64 { return float64(int64(b<<(64-bits)) >> (64 - bits)) }
}

func unsigned(bits int) func(uint64) float64 {
	return func(b uint64) float64 { return float64(b << (64 - bits) >> (64 - bits)) }
}

// integerBits truncates. Go leaves the out-of-range cases to the machine, so they are spelt out.
func integerBits(v float64) uint64 {
	switch {
	case v > -(1<<63) && v < 1<<63:
		return uint64(int64(v))
	case v >= 1<<63 && v < 1<<64:
		return uint64(v)
	case v == -(1 << 63):
		return 1 << 63
	}
	return 0
}

// The largest 64-bit integers round up when widened to float64, and must not then wrap.
func int64Bits(v float64) uint64 {
	if v >= 1<<63 {
		return math.MaxInt64
	}
	return integerBits(max(v, math.MinInt64))
}

func uint64Bits(v float64) uint64 {
	if v >= 1<<64 {
		return math.MaxUint64
	}
	return integerBits(v)
}

func boolBits(v float64) uint64 { return uint64(truth(v != 0)) }

func bfloat16Bits(v float64) uint64 {
	b := math.Float32bits(float32(v))
	if math.IsNaN(v) {
		return uint64(b>>16 | 0x40)
	}
	return uint64((b + 0x7fff + b>>16&1) >> 16)
}

// ParseDType returns the type with the given name, such as "f32", in any letter case.
func ParseDType(name string) (DType, error) {
	var names []string
	for _, t := range DTypes() {
		if strings.EqualFold(name, t.String()) {
			return t, nil
		}
		names = append(names, t.String())
	}
	return 0, fmt.Errorf("unknown element type %q%s", name, spell.HintOrList(name, names))
}

func (t DType) valid() bool { return t > 0 && int(t) < len(formats) }

func (t DType) format() *format {
	if !t.valid() {
		t = 0
	}
	return &formats[t]
}

// String returns the type's short name, such as "f32".
func (t DType) String() string { return t.format().name }

// ONNX returns the type's name among ONNX's data types, such as "FLOAT16".
func (t DType) ONNX() string { return t.format().onnx }

// MarshalText implements [encoding.TextMarshaler].
func (t DType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *DType) UnmarshalText(text []byte) (err error) {
	*t, err = ParseDType(string(text))
	return err
}

// Bits returns the width of one element.
func (t DType) Bits() int { return t.format().bits }

// Bytes returns the space that n packed elements take.
func (t DType) Bytes(n int) int { return (n*t.Bits() + 7) / 8 }

// IsFloat reports whether t is a floating-point type.
func (t DType) IsFloat() bool { return t.format().float }

// IsMinifloat reports whether t is a float of 8 bits or fewer. Such a type stores values; arithmetic is done in a wider one.
func (t DType) IsMinifloat() bool { return t.IsFloat() && t.Bits() <= 8 }

// Largest returns the largest finite value of a float type.
func (t DType) Largest() float64 {
	f := t.format()
	overflow := f.toBits(math.Inf(1))
	if v := f.fromBits(overflow); v <= math.MaxFloat64 { // the type saturates
		return v
	}
	return f.fromBits(overflow - 1)
}

// Holds reports whether every finite value of the other type is one of t too.
func (t DType) Holds(other DType) bool {
	least, largest := t.Range()
	otherLeast, otherLargest := other.Range()
	f, o := t.format(), other.format()
	switch {
	case otherLeast < least || otherLargest > largest:
		return false
	case o.float:
		return f.float && f.fraction >= o.fraction && t.Round(o.fromBits(1)) == o.fromBits(1)
	}
	return !f.float || max(-otherLeast, otherLargest) <= math.Ldexp(2, f.fraction)
}

// Accumulator returns the type in which values of t are summed by a reduction.
func (t DType) Accumulator() DType {
	if t.IsFloat() && t.Bits() < 32 {
		return F32
	}
	return t
}

// Round returns v as t would hold it. Floats round to nearest even, by way of
// float32 if they are narrower. Integers truncate and wrap, but the 64-bit
// ones stop at their largest value; NaN becomes 0. What is too large becomes NaN in E4M3, and 6 in E2M1.
func (t DType) Round(v float64) float64 {
	if t == F32 {
		return float64(float32(v))
	}
	if book := t.codebook(); book != nil {
		rounded := [1]float32{float32(v)}
		book.Round(rounded[:])
		return float64(rounded[0])
	}
	f := t.format()
	return f.fromBits(f.toBits(v))
}

// Decode fills dst from the little-endian elements of src, starting at element first.
func (t DType) Decode(dst []float64, src []byte, first int) {
	switch t {
	case F32:
		simd.ToFloat64(dst, simd.As[float32](src[4*first:4*(first+len(dst))]))
	case I8:
		for i, b := range src[first : first+len(dst)] {
			dst[i] = float64(int8(b))
		}
	default:
		f := t.format()
		for i := range dst {
			dst[i] = f.fromBits(loadBits(src, first+i, f.bits))
		}
	}
}

// Encode rounds src to t and stores it in dst, starting at element first.
func (t DType) Encode(dst []byte, first int, src []float64) {
	if t == F32 {
		simd.ToFloat32(simd.As[float32](dst[4*first:4*(first+len(src))]), src)
		return
	}
	f := t.format()
	for i, v := range src {
		storeBits(dst, first+i, f.bits, f.toBits(v))
	}
}

func loadBits(src []byte, i, bits int) uint64 {
	switch bits {
	case 4:
		return uint64(src[i/2] >> (i % 2 * 4))
	case 8:
		return uint64(src[i])
	case 16:
		return uint64(binary.LittleEndian.Uint16(src[2*i:]))
	case 32:
		return uint64(binary.LittleEndian.Uint32(src[4*i:]))
	}
	return binary.LittleEndian.Uint64(src[8*i:])
}

func storeBits(dst []byte, i, bits int, b uint64) {
	switch bits {
	case 4:
		shift := i % 2 * 4
		dst[i/2] = dst[i/2]&^(0xf<<shift) | byte(b&0xf)<<shift
	case 8:
		dst[i] = byte(b)
	case 16:
		binary.LittleEndian.PutUint16(dst[2*i:], uint16(b))
	case 32:
		binary.LittleEndian.PutUint32(dst[4*i:], uint32(b))
	default:
		binary.LittleEndian.PutUint64(dst[8*i:], b)
	}
}
