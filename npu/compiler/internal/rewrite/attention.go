package rewrite

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/machine"
)

// OnlineAttention names the operator that a fused attention becomes.
const OnlineAttention = "OnlineAttention"

// piece is the work of one attention kernel: some queries against some keys. Its operands have one rank, or broadcast to it.
type piece struct {
	// dot is the model's product of queries and keys, and steps take that to the scores.
	dot   *npu.Value
	steps []scoringStep
	// scales are those of integer values, or nil.
	q, k, values, scales *npu.Value
	block                int
	nameless             bool
}

// scoringStep repeats an element-wise node on other operands. The scores so far go where those are nil.
type scoringStep struct {
	node     *npu.Value
	operands []*npu.Value
}

func (p *piece) rank() int    { return len(p.q.Shape()) }
func (p *piece) queries() int { return p.q.Shape()[p.rank()-2] }
func (p *piece) keys() int    { return p.k.Shape()[p.rank()-1] }

// window gives some queries and keys of the scores.
func (p *piece) window(query, queries, key, keys int) window {
	return window{{p.rank() - 2, query, queries}, {p.rank() - 1, key, keys}}
}

// scores adds the piece's scores to its operands' graph.
func (p *piece) scores() *npu.Value {
	g := p.q.Graph()
	again := func(v *npu.Value, in ...*npu.Value) *npu.Value {
		if p.nameless {
			return g.Apply(v.Op().Name, v.Attrs(), in...)
		}
		return g.Within(v.Source(), func() *npu.Value { return g.Apply(v.Op().Name, v.Attrs(), in...) })
	}
	scores := again(p.dot, p.q, p.k)
	for _, step := range p.steps {
		scores = again(step.node, step.with(scores)...)
	}
	return scores
}

// build adds the piece to its operands' graph. It carries on from a state, unless that is nil.
func (p *piece) build(name string, attrs npu.Attrs, state *npu.Value) *npu.Value {
	attrs["block"] = min(p.block, p.keys())
	return p.q.Graph().ApplyNamed(name, OnlineAttention, attrs, present(p.scores(), p.values, p.scales, state)...)
}

func present(values ...*npu.Value) []*npu.Value {
	return slices.DeleteFunc(values, func(v *npu.Value) bool { return v == nil })
}

func (s scoringStep) with(scores *npu.Value) []*npu.Value {
	in := slices.Clone(s.operands)
	for i := range in {
		if in[i] == nil {
			in[i] = scores
		}
	}
	return in
}

// chain builds the pieces of one softmax, each from the state of the one before.
func chain(name string, pieces []*piece, guarded bool) (state *npu.Value) {
	last, attrs := len(pieces)-1, npu.Attrs{}
	for _, p := range pieces[:last] {
		state = p.build("", npu.Attrs{"partial": 1}, state)
	}
	if guarded {
		attrs["guarded"] = 1
	}
	return pieces[last].build(name, attrs, state)
}

// mapped returns the piece with other operands: those of its steps, and then the rest.
func (p *piece) mapped(operand, factor func(*npu.Value) *npu.Value) *piece {
	unlessNil := func(f func(*npu.Value) *npu.Value, v *npu.Value) *npu.Value {
		if v == nil {
			return nil
		}
		return f(v)
	}
	steps := lists.Map(p.steps, func(s scoringStep) scoringStep {
		return scoringStep{s.node, lists.Map(s.operands, func(v *npu.Value) *npu.Value { return unlessNil(operand, v) })}
	})
	return &piece{p.dot, steps, factor(p.q), factor(p.k), factor(p.values), unlessNil(factor, p.scales), p.block, p.nameless}
}

// attentions is what the passes on attention share while they make a new graph.
type attentions struct {
	*Graph
	moved []*npu.Value // into the new graph, by index
	known intervals
	cutter
	// taken has the distinct windows of each mask so far, and alike maps every window to one of those.
	taken map[*npu.Value][]window
	alike map[operandWindow]window
	fault error
}

func (a *attentions) renamed(old *npu.Value) *npu.Value { return a.moved[old.Index()] }

// rewriteAttentions is [npu.Graph.Rewrite], for a rule that reaches further back than a node's own operands.
func (g *Graph) rewriteAttentions(rule func(a *attentions, old *npu.Value) *npu.Value) error {
	a := &attentions{
		Graph: g, moved: make([]*npu.Value, len(g.Nodes())), known: intervals{}, cutter: cutter{map[operandWindow]*npu.Value{}},
		taken: map[*npu.Value][]window{}, alike: map[operandWindow]window{},
	}
	made := map[*npu.Value]bool{} // by the rule
	rewritten, err := g.Rewrite(func(old *npu.Value, in []*npu.Value) (y *npu.Value) {
		for i, operand := range old.Inputs() {
			a.moved[operand.Index()] = in[i]
		}
		if made[in[0]] && old.Op().Name == "Cast" && len(g.Users(old.Inputs()[0])) == 1 {
			return castInKernels(old, in[0])
		}
		if a.fault == nil {
			if y = rule(a, old); y != nil {
				made[y] = true
			}
		}
		return y
	})
	if a.fault != nil {
		return a.fault
	}
	return g.Replace(rewritten, err)
}

// castInKernels moves a Cast of an attention's result above the nodes that put that together, so that it is an epilogue.
func castInKernels(cast, y *npu.Value) *npu.Value {
	if name := y.Op().Name; name == "Reshape" || name == "Concat" {
		return y.Graph().Within(y.Source(), func() *npu.Value {
			return y.Graph().Apply(name, y.Attrs(), lists.Map(y.Inputs(), func(part *npu.Value) *npu.Value { return castInKernels(cast, part) })...)
		})
	}
	return y.Graph().Within(cast.Source(), func() *npu.Value { return y.Graph().Apply("Cast", cast.Attrs(), y) })
}

// within returns the part of a piece in a window of its scores. It drops the steps that change nothing there.
func (a *attentions) within(p *piece, w window) *piece {
	part, rank := *p, p.rank()
	part.steps = slices.DeleteFunc(slices.Clone(p.steps), func(s scoringStep) bool { return a.isIdle(s, w, rank) })
	same := func(v *npu.Value) *npu.Value { return v }
	cut := part.mapped(func(v *npu.Value) *npu.Value { return a.cut(v, a.firstLike(v, w.broadcastFrom(v.Shape(), rank)), 2) }, same)
	cut.q, cut.k = window{w[0]}.slice(p.q), window{w[1]}.slice(p.k)
	if cut.values = (window{{rank - 2, w[1].from, w[1].count}}).slice(p.values); p.scales != nil {
		cut.scales = window{w[1]}.slice(p.scales)
	}
	return cut
}

// firstLike returns the first window of a mask that has the same elements as w. So all bands share one piece of a causal mask's diagonal.
func (a *attentions) firstLike(mask *npu.Value, w window) window {
	key := operandWindow{mask, w}
	if w[0].count == 0 || w[1].count == 0 {
		return w
	}
	if _, ok := a.alike[key]; !ok {
		a.alike[key] = w
		if i := slices.IndexFunc(a.taken[mask], func(other window) bool { return a.known.repeats(mask, w, other) }); i >= 0 {
			a.alike[key] = a.taken[mask][i]
		} else {
			a.taken[mask] = append(a.taken[mask], w)
		}
	}
	return a.alike[key]
}

// isIdle reports whether a step is a mask that leaves a window of the scores as it is.
func (a *attentions) isIdle(s scoringStep, w window, rank int) bool {
	is := func(i int, number float64) bool {
		v := s.operands[i]
		return v != nil && a.known.of(v, w.broadcastFrom(v.Shape(), rank)) == interval{number, number}
	}
	switch s.node.Op().Name {
	case "Add":
		return is(0, 0) || is(1, 0)
	case "Sub":
		return is(1, 0)
	case "Where":
		return s.operands[1] == nil && is(0, 1) || s.operands[2] == nil && is(0, 0)
	}
	return false
}

// plan sets a piece's block of keys, which is 0 if no kernel fits, and returns about how many cycles it will take.
func (a *attentions) plan(p *piece, mix *npu.Value) (cycles int64) {
	if a.fault == nil {
		p.block, cycles, a.fault = a.KeyBlock(a.isolate(p), p.sources(mix))
	}
	return cycles
}

// sources returns the model's operators that a piece of the attention mix comes from, the last first.
func (p *piece) sources(mix *npu.Value) []npu.Source {
	sources := []npu.Source{mix.Source()}
	for _, s := range slices.Backward(p.steps) {
		sources = append(sources, s.node.Source())
	}
	return append(sources, p.dot.Source())
}

// isolate returns a graph of nothing but a piece like this one, on dense inputs.
func (a *attentions) isolate(p *piece) *Graph {
	alone := p.alone()
	g := alone.q.Graph()
	alone.block = 1
	g.Output("y", alone.build("", npu.Attrs{}, nil))
	return &Graph{Graph: g, Options: a.Options, folded: true, fusion: fusion{epilogues: a.WillFuseEpilogues}}
}

// alone returns the piece in a new graph. Its nodes have no sources there, so that like layers give like graphs.
func (p *piece) alone() *piece {
	g := npu.NewGraph("")
	input := func(v *npu.Value) *npu.Value {
		return g.Input(fmt.Sprint("x", len(g.Inputs())), v.DType(), v.Shape()...)
	}
	alone := p.mapped(func(v *npu.Value) *npu.Value {
		if v.Op().Name == "Broadcast" {
			v = v.Inputs()[0]
		}
		if v.Shape().Len() == 1 {
			return g.Scalar(v.DType(), 1)
		}
		return input(v)
	}, input)
	alone.nameless = true
	return alone
}

// isPlainDot reports whether a node is a product with no scales, of integers or of floats of one type.
func isPlainDot(v *npu.Value) bool {
	in := v.Inputs()
	return v.Op().Kind == npu.KindDot && len(in) == 2 &&
		(v.DType() == npu.I32 || in[0].DType().IsFloat() && !in[0].DType().IsMinifloat() && in[0].DType() == in[1].DType())
}

func keepsRows(reshape *npu.Value) bool {
	from, to := reshape.Inputs()[0].Shape(), reshape.Shape()
	return len(from) > 0 && len(to) > 0 && from[len(from)-1] == to[len(to)-1]
}

// scoringPaths returns the nodes from v down to a product, each of which only the one before it uses, or nil.
// Scores that are joined along their keys have a path for each part.
func (g *Graph) scoringPaths(v *npu.Value, steps int) (paths [][]*npu.Value) {
	switch op := v.Op(); {
	case g.IsConstant(v) || steps == machine.MaxFusedSteps:
	case isPlainDot(v):
		return [][]*npu.Value{{v}}
	case op.Kind == npu.KindConcat && v.Attrs().Int("axis") == len(v.Shape())-1 && len(lists.Distinct(v.Inputs())) == len(v.Inputs()):
		for _, in := range v.Inputs() {
			part := g.scoringPaths(in, steps+1)
			if paths = append(paths, part...); part == nil || len(g.Users(in)) != 1 {
				return nil
			}
		}
	case op.Kind == npu.KindElementwise || op.Name == "Reshape" && keepsRows(v):
		for _, in := range v.Inputs() {
			if paths == nil && len(g.Users(in)) == 1 && (op.Kind != npu.KindElementwise || slices.Equal(in.Shape(), v.Shape())) {
				paths = g.scoringPaths(in, steps+1)
			}
		}
	}
	for i := range paths {
		paths[i] = slices.Insert(paths[i], 0, v)
	}
	return paths
}

// scoringPath returns the one path from the scores of an online attention.
func (g *Graph) scoringPath(scores *npu.Value) []*npu.Value { return g.scoringPaths(scores, 0)[0] }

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

// plainAttention turns online attention back into softmax and products, so that it is fused anew for this device.
func plainAttention(g *npu.Graph) (*npu.Graph, error) {
	if !slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Name == OnlineAttention }) {
		return g, nil
	}
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) (y *npu.Value) {
		if old.Op().Name != OnlineAttention || old.Attrs().Int("partial") != 0 {
			return nil
		}
		links := [][]*npu.Value{in}
		for _, _, _, state := npu.AttentionOperands(in); state != nil; _, _, _, state = npu.AttentionOperands(links[0]) {
			if state.Op().Name != OnlineAttention || state.Attrs().Int("partial") == 0 {
				return nil
			}
			links = slices.Insert(links, 0, state.Inputs())
		}
		scores, last, first := in[0], len(old.Shape())-1, 0
		if len(links) > 1 {
			scores = npu.Concat(last, lists.Map(links, func(link []*npu.Value) *npu.Value { return link[0] })...)
		}
		weights := npu.Softmax(scores, -1)
		if g := scores.Graph(); old.Attrs().Int("guarded") != 0 {
			weights = npu.Where(npu.Equal(npu.Equal(weights, weights), g.Scalar(npu.Bool, 0)), g.Scalar(npu.F32, 0), weights)
		}
		for _, link := range links {
			own, values, scales, _ := npu.AttentionOperands(link)
			part := npu.MixValues(window{{last, first, own.Shape()[last]}}.slice(weights), values, scales)
			if first += own.Shape()[last]; y != nil {
				part = npu.Add(y, part)
			}
			y = part
		}
		return y
	})
}
