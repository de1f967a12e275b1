package rewrite

import "npulab/npu"

// UnpackWeights has 4-bit weights stored as bytes on a device whose cache then still holds all of the model's.
// Fewer bytes would save no time there, and to widen them on a vector unit would cost some.
func UnpackWeights(g *Graph) error {
	cache, bytes := g.Machine.Global.Cache, 0
	for _, v := range g.Nodes() {
		if v.Op().Kind == npu.KindConst {
			bytes += max(v.DType().Bytes(v.Shape().Len()), v.Shape().Len())
		}
	}
	g.Unpacked = cache != nil && bytes <= int(cache.Size)
	return nil
}
