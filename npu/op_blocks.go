package npu

import (
	"fmt"

	"npulab/internal/simd"
	"npulab/npu/internal/blocks"
)

// DecodeBlocks turns rows of bytes in the ggml block format numbered by the attribute "format" into rows
// of F32, or of one of the operands of DequantizeGroups, as the attribute "part" says. As an
// operator it leaves a GGUF file's weights packed until their values are needed.
func init() {
	register(KindTensor, &Op{Name: "DecodeBlocks", allows: Attrs{"format": anInt, "part": anInt}, Class: Simple, inputs: 1, shape: decodeBlocksShape, Tensors: decodeBlocks})
}

// blockPart returns the type of a part, which holds it exactly, and how many elements of it a block has.
func blockPart(attrs Attrs) (DType, int) {
	number, part := attrs.Int("format"), attrs.Int("part")
	f := blocks.Formats[number]
	switch {
	case part == blocks.Weights:
		return F32, f.Elements
	case part == blocks.Values && number == blocks.MXFP4:
		return E2M1, f.Elements
	case part == blocks.Values && f.Bits <= 4 && number != blocks.IQ4NL && number != blocks.IQ4XS:
		return I4, f.Elements
	case part == blocks.Values:
		return I8, f.Elements
	case part == blocks.Scales && number == blocks.MXFP4:
		return E8M0, 1
	case part == blocks.Scales && f.Elements == 32: // In larger blocks a scale is a product, with more digits.
		return F16, 1
	}
	return F32, f.Elements / f.Group
}

func decodeBlocksShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	format, ok := blocks.Formats[attrs.Int("format")]
	if !ok {
		return 0, nil, fmt.Errorf("there is no block format %d", attrs.Int("format"))
	}
	if part := attrs.Int("part"); part < blocks.Weights || part > blocks.Offsets {
		return 0, nil, fmt.Errorf("the part is 0 for weights, 1 for values, 2 for scales or 3 for offsets, not %d", part)
	}
	shape := in[0].Shape()
	last := len(shape) - 1
	if in[0].dtype != U8 || last < 0 || shape[last]%format.Bytes != 0 {
		return 0, nil, fmt.Errorf("%s needs rows of u8 in blocks of %d, not %v%v", format.Name, format.Bytes, in[0].dtype, shape)
	}
	dtype, count := blockPart(attrs)
	shape[last] = shape[last] / format.Bytes * count
	return dtype, shape, nil
}

func decodeBlocks(out *Tensor, in []*Tensor, attrs Attrs) error {
	format, part := blocks.Formats[attrs.Int("format")], attrs.Int("part")
	_, count := blockPart(attrs)
	simd.For(len(in[0].data)/format.Bytes, 2*format.Elements, func(_, lo, hi int) {
		var scratch blocks.Parts
		for b := lo; b < hi; b++ {
			out.dtype.StoreFloat32s(out.data, b*count, format.Part(part, in[0].data[b*format.Bytes:], &scratch))
		}
	})
	return nil
}
