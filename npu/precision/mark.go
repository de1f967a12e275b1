package precision

import (
	"math"

	"npulab/npu"
)

// MarkImposed returns g, which was compiled from model and has no marks, with those that a [Guard] looks for.
func MarkImposed(g, model *npu.Graph) (*npu.Graph, error) {
	model, err := model.Primitives()
	if err != nil {
		return nil, err
	}
	type use struct {
		operator npu.Source
		dtype    npu.DType
	}
	ownTypes := map[use]bool{}
	for _, v := range model.Nodes() {
		ownTypes[use{v.Source(), v.DType()}] = true
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		name, source, attrs := old.Op().Name, old.Source(), npu.Attrs{}
		_, byRecipe := quantizedLayer(source)
		narrows := name == "Cast" && isHalf(old.DType()) && Narrows(in[0].DType(), old.DType())
		switch {
		case narrows && byRecipe:
			attrs["to"], attrs[string(ByOption)] = old.DType(), 1
		case narrows && !ownTypes[use{source, old.DType()}]:
			attrs["to"], attrs[string(ByDevice)] = old.DType(), 1
		case name == "Quantize" && byRecipe && in[1].Data() != nil:
			attrs[CalibratedPeak] = float64(math.MaxInt8) // the data's own peak was not stored, so take the scale's
		default:
			return nil
		}
		return in[0].Graph().ApplyNamed(old.Name(), name, attrs, in...)
	})
}
