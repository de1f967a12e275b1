package rewrite

import (
	"slices"

	"npulab/npu"
	"npulab/npu/affine"
)

// onStoredWeights multiplies floats by the integers that a file has dequantized in blocks, if a matrix unit can.
// Folded, 4-bit weights would take eight times the memory and the traffic.
func (o *Options) onStoredWeights(g *npu.Graph) (*npu.Graph, error) {
	if !affine.HasStored(g) && !slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.DType() == npu.I4 || v.DType() == npu.I8 }) {
		return g, nil
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if old.Op().Name != "MatMul" || old.IsConstant() || !old.Inputs()[1].Stack().IsConstant() || o.InF32(old.Source()) {
			return nil
		}
		x, reals := in[0], in[1]
		if w, ok := affine.StoredBehind(reals); ok && len(x.Shape()) > 1 {
			return npu.Cast(w.ForProducts(x.DType()).Times(x, nil), old.DType())
		}
		if reals.Op().Name == "Cast" {
			reals = reals.Inputs()[0]
		}
		w, ok := affine.InBlocks(reals)
		if !ok || w.Rank() != 2 || w.BlockAxis != 0 || w.Values.DType().Bits() > 8 || !x.DType().IsFloat() {
			return nil
		}
		if _, _, unit := arrayTypes(o.Machine, x.DType(), w.Values.DType()); unit == nil || npu.DotType(x.DType(), w.Values.DType()) == 0 {
			return nil
		}
		rows := affine.Tensor{Values: npu.Reshape(x, -1, reals.Shape()[0]), Scale: x.Graph().Scalar(npu.F32, 1)}
		return npu.Reshape(npu.Cast(affine.BlockedProduct(rows, w), old.DType()), old.Shape()...)
	})
}
