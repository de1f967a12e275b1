package rewrite

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/machine"
)

// OnlineAttention names the operator that a fused attention becomes.
const OnlineAttention = "OnlineAttention"

// FuseAttention finds softmax(f(q·k))·v among the primitives, and gives it an online softmax, as FlashAttention has.
// Taking the keys a block at a time changes the rounding, so the block is chosen now and written into the graph.
func FuseAttention(g *Graph) error {
	if g.Machine.SoftmaxUnit() == nil || !slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Name == "ReduceMax" }) {
		return nil
	}
	m := &attentionMatcher{g, map[*npu.Value]*npu.Value{}}
	var fault error
	fused, err := g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		for i, operand := range old.Inputs() {
			m.renamed[operand] = in[i]
		}
		path := m.match(old)
		if path == nil || fault != nil {
			return nil
		}
		var block int
		if block, fault = g.KeyBlock(m.isolate(old, path), lists.Map(append([]*npu.Value{old}, path...), (*npu.Value).Source)); block == 0 {
			return nil
		}
		return in[1].Graph().ApplyNamed(old.Name(), OnlineAttention, npu.Attrs{"block": block}, m.rebuild(path), in[1])
	})
	return g.Replace(fused, cmp.Or(fault, err))
}

type attentionMatcher struct {
	*Graph
	renamed map[*npu.Value]*npu.Value // into the new graph
}

// match returns the path from the scores down to their product, if mix is the second product of an attention.
func (m *attentionMatcher) match(mix *npu.Value) []*npu.Value {
	if mix.Op().Kind != npu.KindDot || !isFloatDot(mix) || m.IsConstant(mix) {
		return nil
	}
	weights := mix.Inputs()[0]
	// is reports whether v is the named operator, with that many users.
	is := func(v *npu.Value, name string, users int) bool {
		return v.Op().Name == name && len(m.Users(v)) == users && v.DType().IsFloat()
	}
	overKeys := func(v *npu.Value, name string, of *npu.Value) bool {
		return is(v, name, 1) && v.Inputs()[0] == of && slices.Equal(v.Attrs().Ints("axes"), []int{len(of.Shape()) - 1})
	}
	share := weights
	for is(share, "Cast", 1) || is(share, "Reshape", 1) && keepsRows(share) {
		share = share.Inputs()[0]
	}
	if !is(share, "Div", 1) {
		return nil
	}
	exp := share.Inputs()[0]
	if !is(exp, "Exp", 2) || !overKeys(share.Inputs()[1], "ReduceSum", exp) || !is(exp.Inputs()[0], "Sub", 1) {
		return nil
	}
	scores, top := exp.Inputs()[0].Inputs()[0], exp.Inputs()[0].Inputs()[1]
	if scores.DType() != npu.F32 || len(m.Users(scores)) != 2 || !overKeys(top, "ReduceMax", scores) {
		return nil
	}
	path := m.scoringPath(scores)
	if path == nil || !slices.Equal(path[len(path)-1].Shape(), weights.Shape()) || !slices.Equal(mix.Shape()[:len(mix.Shape())-1], weights.Shape()[:len(mix.Shape())-1]) {
		return nil
	}
	vector := m.Machine.SoftmaxUnit()
	lacked := slices.ContainsFunc(path, func(v *npu.Value) bool {
		return v.Op().Kind == npu.KindElementwise && !vector.Computes(v.Op(), machine.TypesOf(v)...)
	})
	if lacked || !vector.Computes(npu.LookupOp("Cast"), npu.F32, weights.DType()) {
		return nil
	}
	return path
}

func isFloatDot(v *npu.Value) bool {
	in := v.Inputs()
	return len(in) == 2 && in[0].DType().IsFloat() && !in[0].DType().IsMinifloat() && in[0].DType() == in[1].DType()
}

func keepsRows(reshape *npu.Value) bool {
	from, to := reshape.Inputs()[0].Shape(), reshape.Shape()
	return len(from) > 0 && len(to) > 0 && from[len(from)-1] == to[len(to)-1]
}

// scoringPath returns the nodes from v down to a float product, each of which only the one before it uses, or nil.
func (g *Graph) scoringPath(v *npu.Value) []*npu.Value {
	var descend func(v *npu.Value, steps int) []*npu.Value
	descend = func(v *npu.Value, steps int) []*npu.Value {
		switch op := v.Op(); {
		case g.IsConstant(v) || steps == machine.MaxFusedSteps:
		case op.Kind == npu.KindDot && isFloatDot(v):
			return []*npu.Value{v}
		case op.Kind == npu.KindElementwise || op.Name == "Reshape" && keepsRows(v):
			for _, in := range v.Inputs() {
				if len(g.Users(in)) != 1 || in.Shape().Len() != v.Shape().Len() || op.Kind == npu.KindElementwise && !slices.Equal(in.Shape(), v.Shape()) {
					continue
				}
				if rest := descend(in, steps+1); rest != nil {
					return slices.Insert(rest, 0, v)
				}
			}
		}
		return nil
	}
	return descend(v, 0)
}

// scoringNodes returns the nodes that run inside the kernel of an online attention.
func (g *Graph) scoringNodes() map[*npu.Value]bool {
	inside := map[*npu.Value]bool{}
	for _, v := range g.Nodes() {
		if v.Op().Name == OnlineAttention {
			for _, node := range g.scoringPath(v.Inputs()[0]) {
				inside[node] = true
			}
		}
	}
	return inside
}

// rebuild makes the scores in the new graph, in their product's shape and with no reshape on the way.
func (m *attentionMatcher) rebuild(path []*npu.Value) *npu.Value {
	dot := path[len(path)-1]
	if !slices.ContainsFunc(path, func(v *npu.Value) bool { return v.Op().Name == "Reshape" }) {
		return m.renamed[path[0]]
	}
	scores := m.renamed[dot]
	for i, v := range slices.Backward(path[:len(path)-1]) {
		if v.Op().Name == "Reshape" {
			continue
		}
		scores = scores.Graph().Within(v.Source(), func() *npu.Value {
			in := v.Inputs()
			for j, operand := range in {
				switch in[j] = m.renamed[operand]; {
				case operand == path[i+1]:
					in[j] = scores
				case operand.Shape().Len() == 1:
					in[j] = npu.Reshape(in[j])
				case !slices.Equal(v.Shape(), dot.Shape()):
					in[j] = npu.Reshape(npu.Broadcast(in[j], v.Shape()...), dot.Shape()...)
				}
			}
			return scores.Graph().Apply(v.Op().Name, v.Attrs(), in...)
		})
	}
	return scores
}

// isolate returns a graph of nothing but an attention like this one, on dense inputs.
func (m *attentionMatcher) isolate(mix *npu.Value, path []*npu.Value) *Graph {
	g := npu.NewGraph("")
	alone := &attentionMatcher{renamed: map[*npu.Value]*npu.Value{}}
	for _, v := range slices.Backward(append([]*npu.Value{mix.Inputs()[1]}, path...)) {
		if v == mix.Inputs()[1] {
			alone.renamed[v] = g.Input("values", v.DType(), v.Shape()...)
			break
		}
		in := v.Inputs()
		for i, operand := range in {
			switch {
			case alone.renamed[operand] != nil:
			case m.IsConstant(operand) && operand.Shape().Len() == 1:
				alone.renamed[operand] = g.Scalar(operand.DType(), 1)
			default:
				alone.renamed[operand] = g.Input(fmt.Sprint("x", len(g.Inputs())), operand.DType(), operand.Shape()...)
			}
			in[i] = alone.renamed[operand]
		}
		alone.renamed[v] = g.Apply(v.Op().Name, v.Attrs(), in...)
	}
	attention := g.Apply(OnlineAttention, npu.Attrs{"block": 1}, alone.rebuild(path), alone.renamed[mix.Inputs()[1]])
	g.Output("y", attention)
	g, _ = g.Rewrite(func(*npu.Value, []*npu.Value) *npu.Value { return nil }) // drops what rebuild replaced
	return &Graph{Graph: g, Options: m.Options, folded: true, fusion: fusion{epilogues: m.WillFuseEpilogues}}
}
