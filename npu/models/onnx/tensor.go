package onnx

import (
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"npulab/npu"
)

// dataTypes is TensorProto.DataType. A row with no DType is not supported.
var dataTypes = [...]struct {
	name  string
	dtype npu.DType
}{
	{"UNDEFINED", 0}, {"FLOAT", npu.F32}, {"UINT8", npu.U8}, {"INT8", npu.I8}, {"UINT16", npu.U16},
	{"INT16", npu.I16}, {"INT32", npu.I32}, {"INT64", npu.I64}, {"STRING", 0}, {"BOOL", npu.Bool},
	{"FLOAT16", npu.F16}, {"DOUBLE", npu.F64}, {"UINT32", npu.U32}, {"UINT64", npu.U64}, {"COMPLEX64", 0},
	{"COMPLEX128", 0}, {"BFLOAT16", npu.BF16}, {"FLOAT8E4M3FN", 0}, {"FLOAT8E4M3FNUZ", 0}, {"FLOAT8E5M2", 0},
	{"FLOAT8E5M2FNUZ", 0}, {"UINT4", 0}, {"INT4", npu.I4}, {"FLOAT4E2M1", 0}, {"FLOAT8E8M0", 0},
	{"UINT2", 0}, {"INT2", 0}, {"FLOAT6E2M3", 0}, {"FLOAT6E3M2", 0},
}

// dtypeOf refuses a type that is not supported, naming its owner.
func dtypeOf(dataType int, owner string) npu.DType {
	if dataType < 0 || dataType >= len(dataTypes) {
		refuse("%s has the unknown element type %d", owner, dataType)
	}
	row := dataTypes[dataType]
	if row.dtype == 0 {
		refuse("%s has the element type %s, which is not supported", owner, row.name)
	}
	return row.dtype
}

// tensorProto is a weight. Its data are looked at only if a node reads it.
type tensorProto struct {
	name    string
	message []byte
}

func parseTensor(message []byte) *tensorProto {
	t := &tensorProto{message: message}
	for f := range fields(message) {
		if f.number == 8 {
			t.name = f.text()
		}
	}
	return t
}

// Entries of dataTypes. There is no DType for UINT4, so only quantized operators read it.
const (
	uint4Type = 21
	int4Type  = 22
)

func (t *tensorProto) dataType() (dataType int) {
	for f := range fields(t.message) {
		if f.number == 2 {
			dataType = f.int()
		}
	}
	return dataType
}

// retyped relies on the last occurrence of a field being the one that counts.
func (t *tensorProto) retyped(dataType int) *tensorProto {
	return &tensorProto{t.name, protowire.AppendVarint(protowire.AppendTag(slices.Clip(t.message), 2, protowire.VarintType), uint64(dataType))}
}

// decode allocates no more than the message's own numbers fill, or its external file holds, whatever the shape claims.
func (t *tensorProto) decode(external *externalData) *npu.Tensor {
	owner := fmt.Sprintf("the weight %q", t.name)
	var shape []int
	var dataType int
	var data []byte
	isExternal, entries := false, map[string]string{}
	for f := range fields(t.message) {
		switch f.number {
		case 1: // dims
			shape = f.appendInts(shape)
		case 2:
			dataType = f.int()
		case 3:
			refuse("%s is stored in segments, which are not supported", owner)
		case 9: // raw_data
			data = f.bytes()
		case 13: // external_data
			key, value := parseEntry(f.bytes())
			entries[key] = value
		case 14: // data_location
			isExternal = f.int() != 0
		}
	}
	dtype := dtypeOf(dataType, owner)
	if isExternal {
		data = external.read(owner, entries, dtype, shape)
	} else if len(data) == 0 {
		data = t.listedData(dtype)
	}
	tensor, err := npu.FromBytes(dtype, data, shape...)
	if err != nil {
		refuseDamaged("%s: %v", owner, err)
	}
	return tensor
}

func parseEntry(message []byte) (key, value string) {
	for f := range fields(message) {
		switch f.number {
		case 1:
			key = f.text()
		case 2:
			value = f.text()
		}
	}
	return key, value
}

// listedData reads the list that ONNX keeps for the type. Each entry holds the
// bits of one element, or of two if they are 4 bits wide.
func (t *tensorProto) listedData(dtype npu.DType) []byte {
	number, wireType := protowire.Number(5), protowire.VarintType // int32_data
	switch dtype {
	case npu.F32:
		number, wireType = 4, protowire.Fixed32Type
	case npu.I64:
		number = 7
	case npu.F64:
		number, wireType = 10, protowire.Fixed64Type
	case npu.U32, npu.U64:
		number = 11
	}
	var data []byte
	width := dtype.Bytes(1)
	for f := range fields(t.message) {
		if f.number == number {
			for bits := range f.scalars(wireType) {
				data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+width]
			}
		}
	}
	return data
}
