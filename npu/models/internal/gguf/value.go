package gguf

import (
	"encoding/binary"

	"npulab/internal/abort"
	"npulab/npu"
)

// The kinds of metadata that are not numbers.
const (
	kindString = 8
	kindList   = 9
)

var numberKinds = map[int]npu.DType{
	0: npu.U8, 1: npu.I8, 2: npu.U16, 3: npu.I16, 4: npu.U32, 5: npu.I32, 6: npu.F32, 7: npu.Bool,
	10: npu.U64, 11: npu.I64, 12: npu.F64,
}

// Value is an item of metadata, which is decoded when it is asked for.
type Value struct {
	kind   int // of the elements, if it is a list
	isList bool
	count  int
	data   []byte
}

// Scalar returns a float64, a bool or a string, or nil if the value is a list or is absent.
func (v Value) Scalar() any {
	switch {
	case v.isList || v.count == 0:
		return nil
	case v.kind == kindString:
		return v.Strings()[0]
	case numberKinds[v.kind] == npu.Bool:
		return v.data[0] != 0
	}
	return v.Numbers()[0]
}

// Numbers returns the elements, or nil if they are not numbers.
func (v Value) Numbers() []float64 {
	if v.kind == kindString || v.count == 0 {
		return nil
	}
	numbers := make([]float64, v.count)
	numberKinds[v.kind].Decode(numbers, v.data, 0)
	return numbers
}

// Strings returns the elements, or nil if they are not strings.
func (v Value) Strings() []string {
	if v.kind != kindString {
		return nil
	}
	r, list := reader{data: v.data}, make([]string, v.count)
	for i := range list {
		list[i] = string(r.text())
	}
	return list
}

// reader walks a header. It aborts at a fault.
type reader struct {
	data []byte
	at   int
}

func (r *reader) take(n int) []byte {
	if r.at+n > maxHeaderBytes {
		abort.Withf("its header is over the limit of %d MiB", maxHeaderBytes>>20)
	} else if r.at+n > len(r.data) {
		abort.With(ErrShortHeader)
	}
	r.at += n
	return r.data[r.at-n : r.at]
}

func (r *reader) uint(width int) uint64 {
	var wide [8]byte
	copy(wide[:], r.take(width))
	return binary.LittleEndian.Uint64(wide[:])
}

func (r *reader) count(width, limit int, what string) int {
	n := r.uint(width)
	if n > uint64(limit) {
		abort.Withf("it claims %d %s, over the limit of %d", n, what, limit)
	}
	return int(n)
}

func (r *reader) text() []byte { return r.take(r.count(8, maxHeaderBytes, "bytes in a string")) }

func (r *reader) name() string { return string(r.take(r.count(8, maxNameBytes, "bytes in a name"))) }

func (r *reader) value() Value {
	v := Value{kind: int(r.uint(4)), count: 1}
	if v.kind == kindList {
		v = Value{kind: int(r.uint(4)), isList: true, count: r.count(8, maxListLength, "items in a list")}
	}
	start := r.at
	switch dtype, isNumber := numberKinds[v.kind]; {
	case isNumber:
		r.take(dtype.Bytes(v.count))
	case v.kind == kindString:
		for range v.count {
			r.text()
		}
	case v.kind == kindList:
		abort.Withf("lists of lists are not supported in metadata")
	default:
		abort.Withf("its metadata has a value of the unknown type %d", v.kind)
	}
	v.data = r.data[start:r.at]
	return v
}
