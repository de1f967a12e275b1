package onnxsave

import (
	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/ref"
)

// unpackOp decodes GGUF's blocks, which ONNX has no form for.
const unpackOp = "DecodeBlocks"

// unpacked returns what g's outputs need, with packed weights replaced by their values.
func unpacked(g *npu.Graph) (*npu.Graph, error) {
	type weights struct {
		packed       *npu.Value
		format, part int
	}
	values := map[weights]*npu.Value{} // an embedding table may also be the last layer's weights
	decode := func(old, packed *npu.Value) *npu.Value {
		key := weights{packed, old.Attrs().Int("format"), old.Attrs().Int("part")}
		if values[key] == nil {
			t := abort.Must(ref.Eval(packed.Graph().Apply(unpackOp, old.Attrs(), packed)))
			values[key] = packed.Graph().Const(packed.Name(), t)
		}
		return values[key]
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		switch name := old.Op().Name; {
		case name == "DequantizeGroups" && old.IsConstant():
			return in[0].Graph().Const(old.Name(), abort.Must(ref.Eval(old)))
		case (name == "Dot" && len(in) > 2 || name == "QMatMul") && in[len(in)-1].DType().Bits() == 16: // scales, which ONNX would multiply in their own type
			in[len(in)-1] = npu.Cast(in[len(in)-1], npu.F32)
			return in[0].Graph().ApplyNamed(old.Name(), name, old.Attrs(), in...)
		case name != unpackOp:
			return nil
		}
		if x := in[0]; x.Op().Name == "Gather" {
			if table, axis := x.Inputs()[0], x.Attrs().Int("axis"); axis < len(table.Shape())-1 {
				return npu.Gather(decode(old, table), x.Inputs()[1], axis)
			}
		}
		return decode(old, in[0])
	})
}
