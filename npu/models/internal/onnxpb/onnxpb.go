// Package onnxpb has ONNX's messages, and what else the reader and the writer must agree on.
package onnxpb

import "npulab/npu"

//go:generate go run -C gen . .. onnx_subset.proto

// The numbers of the fields that are handled without the library, so that weights are never copied.
const (
	ModelGraph       = 7
	GraphInitializer = 5
	RawData          = 9
	TensorIndex      = 1000
)

// KernelDomain is that of the nodes whose type is the name of a user's kernel.
const KernelDomain = "npulab"

// DataTypes gives each element type its number in ONNX.
var DataTypes = map[npu.DType]DataType{
	npu.F16: DataType_FLOAT16, npu.BF16: DataType_BFLOAT16, npu.F32: DataType_FLOAT, npu.F64: DataType_DOUBLE,
	npu.I4: DataType_INT4, npu.I8: DataType_INT8, npu.I16: DataType_INT16, npu.I32: DataType_INT32, npu.I64: DataType_INT64,
	npu.U8: DataType_UINT8, npu.U16: DataType_UINT16, npu.U32: DataType_UINT32, npu.U64: DataType_UINT64, npu.Bool: DataType_BOOL,
}
