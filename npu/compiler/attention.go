package compiler

import (
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/precision"
)

const onlineAttention = "OnlineAttention"

// leastBlock is the fewest keys in a block that make fusing worth while.
const leastBlock = 8

// plainAttention writes online attention as what it stands for, so that its block is chosen for this device.
func plainAttention(g *npu.Graph) (*npu.Graph, error) {
	if !slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Name == onlineAttention }) {
		return g, nil
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if old.Op().Name != onlineAttention {
			return nil
		}
		return npu.Dot(npu.Cast(npu.Softmax(in[0], -1), in[1].DType()), in[1], nil, 0)
	})
}

// fuseAttention finds softmax(f(q·k))·v among the primitives. Taking the keys
// a block at a time changes the rounding, so the block is chosen now and written into the graph.
func fuseAttention(c *compilation) (err error) {
	if softmaxUnit(c.machine) == nil || !slices.ContainsFunc(c.Graph.Nodes(), func(v *npu.Value) bool { return v.Op().Name == "ReduceMax" }) {
		return nil
	}
	m := &attentionMatcher{c, c.folded(c.Graph), usersOf(c.Graph), map[*npu.Value]*npu.Value{}, map[string]int{}}
	var fault error
	c.Graph, err = c.Graph.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		for i, operand := range old.Inputs() {
			m.renamed[operand] = in[i]
		}
		path := m.match(old)
		if path == nil || fault != nil {
			return nil
		}
		var block int
		if block, fault = m.block(old, path); block == 0 {
			return nil
		}
		return in[1].Graph().ApplyNamed(old.Name(), onlineAttention, npu.Attrs{"block": block}, m.rebuild(path), in[1])
	})
	if c.sunk = c.Graph; fault != nil {
		return fault
	}
	return err
}

// softmaxUnit returns the vector unit that has all of an online softmax, or nil.
func softmaxUnit(m *machine.Machine) *machine.Unit {
	u := vectorUnit(m, npu.LookupOp("Exp"), npu.F32)
	for _, name := range []string{"Add", "Sub", "Mul", "Div", "Max", "Cast", "ReduceMax", "ReduceSum"} {
		if u.Vector == nil || u.Vector.Prebuilt || !u.Computes(npu.LookupOp(name), npu.F32) {
			return nil
		}
	}
	return u
}

type attentionMatcher struct {
	*compilation
	constant map[*npu.Value]bool
	users    map[*npu.Value][]*npu.Value
	renamed  map[*npu.Value]*npu.Value // into the new graph
	blocks   map[string]int            // by problem
}

// match returns the path from the scores down to their product, if mix is the second product of an attention.
func (m *attentionMatcher) match(mix *npu.Value) []*npu.Value {
	if mix.Op().Kind != npu.KindDot || !isFloatDot(mix) || m.constant[mix] {
		return nil
	}
	weights := mix.Inputs()[0]
	// is reports whether v is the named operator, with that many users.
	is := func(v *npu.Value, name string, users int) bool {
		return v.Op().Name == name && len(m.users[v]) == users && v.DType().IsFloat()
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
	if scores.DType() != npu.F32 || len(m.users[scores]) != 2 || !overKeys(top, "ReduceMax", scores) {
		return nil
	}
	path := scoringPath(scores, m.constant, m.users)
	if path == nil || !slices.Equal(path[len(path)-1].Shape(), weights.Shape()) || !slices.Equal(mix.Shape()[:len(mix.Shape())-1], weights.Shape()[:len(mix.Shape())-1]) {
		return nil
	}
	vector := softmaxUnit(m.machine)
	lacked := slices.ContainsFunc(path, func(v *npu.Value) bool {
		return v.Op().Kind == npu.KindElementwise && !vector.Computes(v.Op(), typesOf(v)...)
	})
	if lacked || !vector.Computes(npu.LookupOp("Cast"), npu.F32, weights.DType()) {
		return nil
	}
	return path
}

func isFloatDot(v *npu.Value) bool {
	in := v.Inputs()
	return len(in) == 2 && in[0].DType().IsFloat() && in[0].DType() == in[1].DType()
}

func keepsRows(reshape *npu.Value) bool {
	from, to := reshape.Inputs()[0].Shape(), reshape.Shape()
	return len(from) > 0 && len(to) > 0 && from[len(from)-1] == to[len(to)-1]
}

// scoringPath returns the nodes from v down to a float product, each of which only the one before it uses, or nil.
func scoringPath(v *npu.Value, constant map[*npu.Value]bool, users map[*npu.Value][]*npu.Value) []*npu.Value {
	var descend func(v *npu.Value, steps int) []*npu.Value
	descend = func(v *npu.Value, steps int) []*npu.Value {
		switch op := v.Op(); {
		case constant[v] || steps == maxFusedSteps:
		case op.Kind == npu.KindDot && isFloatDot(v):
			return []*npu.Value{v}
		case op.Kind == npu.KindElementwise || op.Name == "Reshape" && keepsRows(v):
			for _, in := range v.Inputs() {
				if len(users[in]) != 1 || in.Shape().Len() != v.Shape().Len() || op.Kind == npu.KindElementwise && !slices.Equal(in.Shape(), v.Shape()) {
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
func scoringNodes(g *npu.Graph, constant map[*npu.Value]bool, users map[*npu.Value][]*npu.Value) map[*npu.Value]bool {
	inside := map[*npu.Value]bool{}
	for _, v := range g.Nodes() {
		if v.Op().Name == onlineAttention {
			for _, node := range scoringPath(v.Inputs()[0], constant, users) {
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

// block searches the kernel of an attention like this one on plain tensors. It gives 0 if none fits.
func (m *attentionMatcher) block(mix *npu.Value, path []*npu.Value) (int, error) {
	dot := path[len(path)-1]
	var sources []npu.Source
	key := fmt.Sprintf("%v%v%v%v%v", typesOf(mix), mix.Inputs()[1].Shape(), typesOf(dot), dot.Inputs()[0].Shape(), dot.Inputs()[1].Shape())
	for _, v := range append([]*npu.Value{mix}, path...) {
		sources, key = append(sources, v.Source()), fmt.Sprintf("%s%s%v", key, v.Op().Name, typesOf(v))
		for _, in := range v.Inputs() {
			key += fmt.Sprint(in.Shape())
		}
	}
	pin := m.pinFor(sources)
	key += pin.String()
	if block, ok := m.blocks[key]; ok {
		return block, nil
	}
	t, attention := m.standIn(mix, path)
	p, _ := t.attentionProblem(attention, t.expression(attention), 0)
	block := 0
	if spaces := p.spaces(m.machine); len(spaces) > 0 {
		chosen, err := m.solve(&problem{spaces: spaces}, pin)
		if err != nil {
			return 0, err
		}
		if step := chosen.steps[stepKeys]; chosen.fits && (pin != nil || step >= min(leastBlock, p.keys())) {
			block = step
		}
	}
	m.blocks[key] = block
	return block, nil
}

// standIn returns a tiler that has reached the attention of a graph with no other operators.
func (m *attentionMatcher) standIn(mix *npu.Value, path []*npu.Value) (*tiler, *npu.Value) {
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
			case m.constant[operand] && operand.Shape().Len() == 1:
				alone.renamed[operand] = g.Scalar(operand.DType(), 1)
			default:
				alone.renamed[operand] = g.Input(fmt.Sprint("x", len(g.Inputs())), operand.DType(), operand.Shape()...)
			}
			in[i] = alone.renamed[operand]
		}
		alone.renamed[v] = g.Apply(v.Op().Name, v.Attrs(), in...)
	}
	attention := g.Apply(onlineAttention, npu.Attrs{"block": 1}, alone.rebuild(path), alone.renamed[mix.Inputs()[1]])
	g.Output("y", attention)
	g, _ = g.Rewrite(func(*npu.Value, []*npu.Value) *npu.Value { return nil }) // drops what rebuild replaced
	f := &fusion{target: m.machine, graph: g, constant: precision.Constants(g), users: usersOf(g), epilogues: m.enabled("fuse-epilogues")}
	t, nodes := newTiler(m.compilation, f), g.Nodes()
	for _, v := range nodes[:len(nodes)-1] {
		_ = t.node(v) // only inputs and views, which cannot fail
	}
	return t, nodes[len(nodes)-1]
}
