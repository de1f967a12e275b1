package onnx

import (
	"slices"

	"npulab/npu"
)

// This file does constant folding of shape arithmetic while the model loads.

// foldShape returns the value of a small integer or boolean that follows from
// constants alone, and nil for any other. Doing so at once keeps long chains linear.
func (b *builder) foldShape(v *npu.Value) *npu.Tensor {
	if !slices.Contains([]npu.DType{npu.I64, npu.I32, npu.Bool}, v.DType()) {
		return nil
	}
	return b.budget.Fold(v)
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
