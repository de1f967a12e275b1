package triton

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"npulab/npu"
)

var elementTypes = map[string]npu.DType{
	"f64": npu.F64, "f32": npu.F32, "f16": npu.F16, "bf16": npu.BF16, "f8E4M3FN": npu.E4M3, "f8E5M2": npu.E5M2,
	"i64": npu.I64, "i32": npu.I32, "i16": npu.I16, "i8": npu.I8, "i1": npu.Bool,
}

// unsigned has the other reading of each integer's bits. In TTIR the operation has the sign, not the type.
var unsigned = map[npu.DType]npu.DType{npu.I64: npu.U64, npu.I32: npu.U32, npu.I16: npu.U16, npu.I8: npu.U8, npu.Bool: npu.Bool}

// maxElements is Triton's own limit on a tile.
const maxElements = 1 << 20

type valueType struct {
	dtype   npu.DType
	dims    []int
	pointer bool
}

func parseType(text string) (t valueType, _ error) {
	element, elements := text, 1
	if inside, ok := strings.CutPrefix(text, "tensor<"); ok {
		for element = strings.TrimSuffix(inside, ">"); ; {
			size, rest, _ := strings.Cut(element, "x")
			n, err := strconv.Atoi(size)
			if err != nil {
				break
			}
			if n < 1 || n > maxElements/elements || len(t.dims) == rank {
				return t, fmt.Errorf("%s is past the limits of a tile, which are %d axes and %d elements", text, rank, maxElements)
			}
			t.dims, element, elements = append(t.dims, n), rest, elements*n
		}
	}
	if strings.Contains(element, "#") {
		return t, fmt.Errorf(`%s has a GPU's layout, so this is a later stage of Triton's; save asm["ttir"]`, text)
	}
	if pointee, ok := strings.CutPrefix(element, "!tt.ptr<"); ok {
		element, _, _ = strings.Cut(strings.TrimSuffix(pointee, ">"), ",")
		t.pointer = true
	}
	if t.dtype = elementTypes[element]; t.dtype == 0 {
		return t, fmt.Errorf("the type %s is not one that can be simulated; pass plain arrays and scalars", text)
	}
	return t, nil
}

// accepts reports whether a pointer of this type can point into an array of another.
func (t valueType) accepts(array npu.DType) bool {
	isByte := func(dtype npu.DType) bool { return dtype == npu.I8 || dtype == npu.Bool }
	return array == t.dtype || array == unsigned[t.dtype] || isByte(array) && isByte(t.dtype)
}

// widens reports whether a pointer of this type can load, but not store, the indices in an array of fewer bits.
func (t valueType) widens(array npu.DType) bool { return t.dtype == npu.I64 && array == npu.I32 }

// parseLiteral reads a number. A float that has no short decimal form is written as its bits.
func parseLiteral(text string, dtype npu.DType) (_ npu.Word, ok bool) {
	word := make([]npu.Word, 1)
	switch {
	case dtype == npu.Bool:
		truth, err := strconv.ParseBool(text)
		if truth {
			word[0] = 1
		}
		return word[0], err == nil
	case strings.HasPrefix(text, "0x"):
		bits, err := strconv.ParseUint(text, 0, dtype.Bits())
		dtype.Load(word, binary.LittleEndian.AppendUint64(nil, bits), 0)
		return word[0], err == nil
	case dtype.IsFloat():
		v, err := strconv.ParseFloat(text, 64)
		return dtype.Word(v), err == nil
	}
	n, err := strconv.ParseInt(text, 10, dtype.Bits())
	return npu.Word(n), err == nil
}
