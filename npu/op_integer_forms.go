package npu

import "npulab/internal/simd"

// This file has the faster forms of operators on I32, with the bits of their definitions on words.

func pairwiseInt32s(op simd.Binary) func(dst, x, y, z []int32) {
	return func(dst, x, y, _ []int32) { op.ApplyInt32s(dst, x, y) }
}

// convertInt32s reports whether it has done a Cast or a Saturate between I32 and narrower integers, which are held as float32.
func (op *Op) convertInt32s(dst, x Elements) bool {
	narrow := func(t DType) bool { return !t.IsFloat() && t != Bool && t.Working() == F32 }
	if narrow(x.DType) && dst.DType == I32 {
		simd.ToInt32(simd.As[int32](dst.Data), simd.As[float32](x.Data))
		return true
	} else if x.DType != I32 || !narrow(dst.DType) {
		return false
	}
	result := simd.As[float32](dst.Data)
	simd.FromInt32(result, simd.As[int32](x.Data))
	least, largest := dst.DType.Range()
	if !op.saturates { // A Cast is done unless it must wrap.
		return simd.Min.Extreme(0, result) >= float32(least) && simd.Max.Extreme(0, result) <= float32(largest)
	}
	simd.Max.ApplyScalar(result, result, float32(least))
	simd.Min.ApplyScalar(result, result, float32(largest))
	return true
}
