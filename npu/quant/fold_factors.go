package quant

import (
	"slices"
	"strings"

	"npulab/npu"
)

// smoothingName ends the name of the factors by which a layer's inputs are multiplied.
const smoothingName = "/smoothing"

// absorbers returns the constant operands, by their nodes, that can take a factor for each channel of x.
// It is nil if there are none, or if a value on the way to them has another reader.
func absorbers(x *npu.Value, from map[*npu.Value]origin, readers map[*npu.Value][]*npu.Value) map[*npu.Value][]int {
	in := x.Inputs()
	through := func(i int) map[*npu.Value][]int {
		if len(readers[in[i]]) != 1 || lastSize(in[i]) != lastSize(x) {
			return nil
		}
		return absorbers(in[i], from, readers)
	}
	isFixed := func(v *npu.Value) bool { return !from[v].varies && lastSize(v) == lastSize(x) }
	switch op := x.Op().Name; {
	case op == "Cast" && x.DType().IsFloat(), op == "Reshape", op == "ReLU":
		return through(0)
	case (op == "RMSNorm" || op == "LayerNorm") && len(in) > 1 && isFixed(in[1]) && isFixed(in[len(in)-1]):
		return map[*npu.Value][]int{x: []int{1, 2}[:len(in)-1]}
	case op == "MatMul" && isFixed(in[1]) && len(in[1].Shape()) > 1:
		return map[*npu.Value][]int{x: {1}}
	case op == "QMatMul" && isFixed(in[3]) && in[3].Op().Kind == npu.KindConst:
		return map[*npu.Value][]int{x: {3}}
	case op == "Mul":
		if found := through(1); found != nil {
			return found
		}
		return through(0)
	case op == "Add" && isFixed(in[1]):
		if found := through(0); found != nil {
			found[x] = []int{1}
			return found
		}
	}
	return nil
}

// freelySmoothed returns the activations of g whose smoothing [absorbFactors] will take away.
func freelySmoothed(g *npu.Graph, layers []layer) map[*npu.Value]bool {
	from, readers, uses := origins(g), readersOf(g), map[*npu.Value]int{}
	for _, l := range layers {
		if l.activation.role == leftOfMatMul && !l.embedding {
			uses[l.activation.Value]++
		}
	}
	free := map[*npu.Value]bool{}
	for x, n := range uses {
		free[x] = n == len(readers[x]) && absorbers(x, from, readers) != nil
	}
	return free
}

// absorbFactors moves a quantized graph's smoothing into the gain of the norm before it, or the scales
// of the layer before it. Those are for each output, so the weights' integers stay as they were rounded.
func absorbFactors(g *npu.Graph) (*npu.Graph, error) {
	type scaling struct {
		factors  *npu.Value
		operands []int
	}
	from, readers, scalings, absorbed := origins(g), readersOf(g), map[*npu.Value]scaling{}, map[*npu.Value]bool{}
	for _, v := range g.Nodes() {
		if in := v.Inputs(); v.Op().Name == "Mul" && strings.HasSuffix(in[1].Name(), smoothingName) && len(readers[in[0]]) == 1 {
			for node, operands := range absorbers(in[0], from, readers) {
				scalings[node], absorbed[v] = scaling{in[1], operands}, true
			}
		}
	}
	if len(absorbed) == 0 {
		return g, nil
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		s, isScaled := scalings[old]
		if absorbed[old] {
			return in[0]
		} else if !isScaled {
			return nil
		}
		r, in := &rewriter{g: in[0].Graph()}, slices.Clone(in)
		factors := r.constant(s.factors.Name(), s.factors.Data(), npu.F32, s.factors.Shape()...)
		for _, i := range s.operands {
			in[i] = npu.Cast(npu.Mul(npu.Cast(in[i], npu.F32), factors), in[i].DType())
		}
		return r.g.Apply(old.Op().Name, old.Attrs(), in...)
	})
}
