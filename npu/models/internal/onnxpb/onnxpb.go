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
var DataTypes = func() map[npu.DType]DataType {
	numbers := map[npu.DType]DataType{}
	for _, t := range npu.DTypes() {
		numbers[t] = DataType(DataType_value[t.ONNX()])
	}
	return numbers
}()
