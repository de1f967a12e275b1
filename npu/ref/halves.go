package ref

import (
	"slices"
	"unsafe"

	"npulab/internal/simd"
	"npulab/npu"
)

var halfFormats = map[npu.DType]simd.Half{npu.F16: simd.F16, npu.BF16: simd.BF16}

func isHalf(t npu.DType) bool { return t == npu.F16 || t == npu.BF16 }

func halves(data []byte) []uint16 {
	return unsafe.Slice((*uint16)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/2)
}

// halfFunction is [float32Function] for 16-bit floats. Those are rounded by way of float32, so the bits are the same.
func halfFunction(op *npu.Op, result npu.DType, in []strided) chunkFunction {
	unsuited := func(t npu.DType) bool { return t != npu.F32 && !isHalf(t) }
	if unsuited(result) || slices.ContainsFunc(in, func(x strided) bool { return unsuited(x.dtype) }) {
		return nil
	}
	wide := func(dst []byte, in [3][]byte, _ *workspace) { copy(dst, in[0]) }
	if op.Name != "Cast" {
		if wide = float32Function(op, npu.F32, slices.Repeat([]strided{{dtype: npu.F32}}, len(in))); wide == nil {
			return nil
		}
	}
	from, to := halfFormats[in[0].dtype], halfFormats[result]
	return func(dst []byte, operands [3][]byte, w *workspace) {
		size := 4 * len(dst) / result.Bytes(1)
		space := func(i int) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(&w.values[i])), size) }
		for i, x := range in {
			if isHalf(x.dtype) {
				from.Widen(floats(space(i)), halves(operands[i]))
				operands[i] = space(i)
			}
		}
		if result == npu.F32 {
			wide(dst, operands, w)
			return
		}
		wide(space(2), operands, w) // no quick function has three floats
		to.Narrow(halves(dst), floats(space(2)))
	}
}

// widening converts its one operand to F32.
func widening(in []strided) chunkFunction {
	if quick := halfFunction(npu.LookupOp("Cast"), npu.F32, in); quick != nil {
		return quick
	}
	return scalarFunction(npu.LookupOp("Cast"), npu.F32, in)
}
