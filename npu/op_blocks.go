package npu

import (
	"fmt"

	"npulab/internal/simd"
	"npulab/npu/internal/blocks"
)

// DecodeBlocks turns rows of bytes in the ggml block format numbered by the
// attribute "format" into rows of F32. As an operator it leaves a GGUF file's
// weights packed until their values are needed.
func init() {
	register(KindTensor, &Op{Name: "DecodeBlocks", allows: Attrs{"format": anInt}, Class: Simple, inputs: 1, shape: decodeBlocksShape, Tensors: decodeBlocks})
}

func decodeBlocksShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	format, ok := blocks.Formats[attrs.Int("format")]
	if !ok {
		return 0, nil, fmt.Errorf("there is no block format %d", attrs.Int("format"))
	}
	shape := in[0].Shape()
	last := len(shape) - 1
	if in[0].dtype != U8 || last < 0 || shape[last]%format.Bytes != 0 {
		return 0, nil, fmt.Errorf("%s needs rows of u8 in blocks of %d, not %v%v", format.Name, format.Bytes, in[0].dtype, shape)
	}
	shape[last] = shape[last] / format.Bytes * format.Elements
	return F32, shape, nil
}

func decodeBlocks(out *Tensor, in []*Tensor, attrs Attrs) error {
	format := blocks.Formats[attrs.Int("format")]
	simd.For(len(in[0].data)/format.Bytes, 2*format.Elements, func(_, lo, hi int) {
		for b := lo; b < hi; b++ {
			format.Decode(simd.As[float32](out.data)[b*format.Elements:], in[0].data[b*format.Bytes:])
		}
	})
	return nil
}
