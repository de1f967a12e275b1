package expand

import (
	"slices"

	"npulab/npu"
	"npulab/npu/ref"
)

// Pruned replaces each Prune of known weights by its result, since no file format has the operator.
func Pruned(g *npu.Graph) (*npu.Graph, error) {
	if !slices.ContainsFunc(g.Nodes(), isPrune) {
		return g, nil
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if !isPrune(old) {
			return nil
		}
		t, err := ref.Eval(old)
		if err != nil { // The exporter will name the operator.
			return nil
		}
		return in[0].Graph().Const(old.Name(), t)
	})
}

func isPrune(v *npu.Value) bool { return v.Op().Name == "Prune" }
