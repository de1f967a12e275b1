package rewrite

import (
	"cmp"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/machine"
)

// FuseAttention finds softmax(f(q·k))·v among the primitives, and gives it an online softmax, as FlashAttention has.
// Taking the keys a block at a time changes the rounding, so the block is chosen now and written into the graph.
// Keys that lie in several tensors, as a cache and a step's own do, get a kernel each and are never joined.
func FuseAttention(g *Graph) error {
	if g.Machine.SoftmaxUnit() == nil || !slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool { return v.Op().Name == "ReduceMax" }) {
		return nil
	}
	t := newTrials(g)
	return g.rewriteAttentions(func(a *attentions, mix *npu.Value) *npu.Value {
		found := a.match(mix)
		if found == nil {
			return nil
		}
		pieces := a.piecesOf(found)
		if len(pieces) > 1 && a.Pinned(pieces[0].sources(mix)) { // its sizes would not suit every piece
			return nil
		}
		for _, p := range pieces {
			cycles := a.plan(p, mix)
			if p.block == 0 || p.standsFor(pieces) && !a.Pinned(p.sources(mix)) && t.isFasterApart(p, cycles) {
				a.fault = cmp.Or(a.fault, t.fault)
				return nil
			}
		}
		y := chain(mix.Name(), pieces, found.guarded)
		if found.emptyRows != nil {
			y = npu.Where(found.operand(a.renamed(found.emptyRows), found.guard.Shape()), y.Graph().Scalar(npu.F32, 0), y)
		}
		return npu.Reshape(y, mix.Shape()...)
	})
}

// standsFor reports whether a trial of this piece should decide for all. Of several, that is one with most of the keys,
// and with values so wide, as latent attention's are, that a fused kernel's tile has room for few queries.
func (p *piece) standsFor(pieces []*piece) bool {
	const widestHead, most = 256, 0.9
	keys := 0
	for _, other := range pieces {
		keys += other.keys()
	}
	return len(pieces) == 1 || width(p.values) > widestHead && float64(p.keys()) >= most*float64(keys)
}

// isFasterApart reports whether a piece that takes so many cycles had better be a softmax between two products.
// That happens when the memories have only just room for the fused kernel, whose tiles are then tiny.
func (t *trials) isFasterApart(p *piece, cycles int64) bool {
	// Only a kernel far slower than its arithmetic is worth a trial, and only if global memory has room for the scores.
	const softmaxSteps, farSlower = 5, 4
	m, depth := t.Machine, width(p.q)+width(p.values)
	arrays, _ := m.MatrixUnits(p.q.DType(), p.k.DType())
	if len(arrays) == 0 || p.scales != nil {
		return false
	}
	array, vector := arrays[0], m.SoftmaxUnit()
	perScore := float64(depth)/array.PeakMACs(p.q.DType(), p.k.DType())/float64(array.Group.Copies) + softmaxSteps/float64(vector.Vector.Lanes*vector.Group.Copies)
	scores := p.q.Shape().Len() / width(p.q) * p.keys()
	if float64(cycles) < farSlower*perScore*float64(scores) || t.footprint+int64(npu.F32.Bytes(softmaxSteps*scores)) > int64(m.Global.Size) {
		return false
	}
	return t.fastest(2, func(way int) *npu.Value {
		alone := p.alone()
		if way == 0 {
			return alone.build("", npu.Attrs{}, nil)
		}
		scores := alone.scores()
		weights := npu.Exp(npu.Sub(scores, npu.ReduceMax(scores, p.rank()-1)))
		return npu.MixValues(npu.Div(weights, npu.ReduceSum(weights, p.rank()-1)), alone.values, nil)
	}) == 1
}

// mostJoined is how many tensors of keys are worth a kernel each.
const mostJoined = 4

// operand arranges x, which broadcasts to a shape that the scores have on their way, to broadcast to the common one.
func (m *match) operand(x *npu.Value, shape npu.Shape) *npu.Value {
	own := x.Shape()
	switch last := len(shape) - 1; {
	case slices.Equal(shape[:last], m.rows):
		return x
	case own.Len() == 1:
		return npu.Reshape(x)
	default:
		own = append(slices.Repeat([]int{1}, len(shape)-len(own)), own...)
		return npu.Reshape(x, append(m.refined(own[:last], shape[:last]), own[last])...)
	}
}

// matrices is operand for the right factor of a product of that shape.
func (m *match) matrices(x *npu.Value, shape npu.Shape) *npu.Value {
	own, last := x.Shape(), len(shape)-1
	if slices.Equal(shape[:last], m.rows) {
		return x
	}
	stack := m.refined(append(slices.Clone(own[:last-1]), 1), shape[:last])
	return npu.Reshape(x, slices.Concat(stack[:len(stack)-1], own[last-1:])...)
}

// refined cuts axes as the common shape cuts those of full. Each has its size there, or else is repeated.
func (m *match) refined(own, full npu.Shape) npu.Shape {
	shape, axis := slices.Clone(m.rows), 0
	for i := range shape {
		for axis < len(full)-1 && full[axis+1:].Len() > m.rows[i+1:].Len() {
			axis++
		}
		if own[axis] == 1 {
			shape[i] = 1
		}
	}
	return shape
}

// piecesOf cuts an attention wherever its keys or its values pass from one tensor to the next.
func (a *attentions) piecesOf(m *match) (pieces []*piece) {
	var ends []int
	end := 0
	for _, path := range m.paths {
		dot := path[len(path)-1]
		if last := len(dot.Shape()) - 1; !a.IsConstant(dot.Inputs()[0]) {
			ends = append(ends, a.joins(dot.Inputs()[1], last, end)...)
		}
		end += width(dot)
		ends = append(ends, end)
	}
	for _, t := range m.terms {
		ends = append(ends, t.first+width(t.dot.Inputs()[0]))
	}
	slices.Sort(ends)
	first := 0
	for _, end := range slices.Compact(ends) {
		pieces, first = append(pieces, a.pieceOf(m, first, end-first)), end
	}
	return pieces
}

func width(v *npu.Value) int { return v.Shape()[len(v.Shape())-1] }

// joins returns where the parts of a Concat end, counted from first, if v is made from one that nothing else needs.
func (a *attentions) joins(v *npu.Value, axis, first int) (ends []int) {
	for w := (window{{axis, 0, v.Shape()[axis]}}); len(a.Users(v)) == 1 && !a.IsConstant(v) && v.Op().Name != "Slice"; {
		parts := slices.DeleteFunc(w.beneath(v), func(p operandWindow) bool { return p.window == window{} })
		if v.Op().Kind == npu.KindConcat && v.Attrs().Int("axis") == w[0].axis && len(parts) <= mostJoined {
			for _, part := range parts {
				first += part.window[0].count
				ends = append(ends, first)
			}
		}
		if len(parts) != 1 || ends != nil {
			break
		}
		v, w = parts[0].operand, parts[0].window
	}
	return ends
}

// pieceOf returns the piece for some keys that lie in one path and one term, in the new graph and in the common shape.
func (a *attentions) pieceOf(m *match, first, keys int) *piece {
	t := m.terms[slices.IndexFunc(m.terms, func(t term) bool { return first < t.first+width(t.dot.Inputs()[0]) })]
	paths, own := m.paths, first
	for ; own >= width(paths[0][len(paths[0])-1]); paths = paths[1:] {
		own -= width(paths[0][len(paths[0])-1])
	}
	path, rank := paths[0], len(m.rows)+1
	dot := path[len(path)-1]
	q, k := a.unscaledKeys(a.renamed(dot.Inputs()[0]), a.renamed(dot.Inputs()[1]))
	p := &piece{dot: dot, q: m.operand(q, dot.Shape()), k: a.cut(m.matrices(k, dot.Shape()), window{{rank - 1, own, keys}}, 1)}
	p.values = a.cut(m.matrices(a.renamed(t.dot.Inputs()[1]), t.dot.Shape()), window{{rank - 2, first - t.first, keys}}, 1)
	if t.scales != nil {
		p.scales = window{{rank - 1, first - t.first, keys}}.slice(m.matrices(a.renamed(t.scales), t.dot.Shape()))
	}
	for i, v := range slices.Backward(path[:len(path)-1]) {
		in := v.Inputs()
		if v.Op().Kind == npu.KindConcat {
			for _, before := range in[:slices.Index(in, path[i+1])] {
				own += width(before)
			}
		}
		if v.Op().Kind != npu.KindElementwise {
			continue
		}
		w, step := p.window(0, p.queries(), own, keys), scoringStep{v, make([]*npu.Value, len(in))}
		for j, operand := range in {
			if operand != path[i+1] {
				operand = m.operand(a.renamed(operand), v.Shape())
				step.operands[j] = a.cut(operand, w.broadcastFrom(operand.Shape(), rank), min(p.queries(), 2))
			}
		}
		p.steps = append(p.steps, step)
	}
	return a.within(p, p.window(0, p.queries(), 0, keys))
}

// unscaledKeys moves a factor from the keys to the queries. PyTorch exports the scale as one on each, which would copy a cache.
func (a *attentions) unscaledKeys(q, k *npu.Value) (_, _ *npu.Value) {
	uncast := func(v *npu.Value) *npu.Value {
		if v.Op().Name == "Cast" {
			return v.Inputs()[0]
		}
		return v
	}
	mul := uncast(k)
	if mul.Op().Name != "Mul" || mul.Inputs()[1].Shape().Len() != 1 || !k.DType().IsFloat() {
		return q, k
	}
	plain, factor := mul.Inputs()[0], mul.Inputs()[1]
	if plain.DType() != k.DType() {
		plain = uncast(plain)
	}
	// A factor far from 1 may be there to keep the keys, or the queries, within their type.
	const leastFactor = 1.0 / 16
	if number, ok := a.known.number(factor); !ok || math.Abs(number) > 1 || math.Abs(number) < leastFactor || plain.DType() != k.DType() || !slices.Equal(plain.Shape(), k.Shape()) {
		return q, k
	}
	return q.Graph().Within(mul.Source(), func() *npu.Value { return npu.Cast(npu.Mul(npu.Cast(q, factor.DType()), factor), q.DType()) }), plain
}

// computes reports whether the vector unit can do all that an attention needs beyond a softmax.
func (a *attentions) computes(m *match) bool {
	vector := a.Machine.SoftmaxUnit()
	has := func(op string, types ...npu.DType) bool { return vector.Computes(npu.LookupOp(op), types...) }
	lacked := slices.ContainsFunc(slices.Concat(m.paths...), func(v *npu.Value) bool {
		return v.Op().Kind == npu.KindElementwise && !vector.Computes(v.Op(), machine.TypesOf(v)...)
	})
	mixes := lists.Map(m.terms, func(t term) bool {
		if t.scales == nil {
			return has("Cast", npu.F32, t.dot.Inputs()[0].DType())
		}
		return has("ReduceAbsMax", npu.F32) && has("Quantize", npu.F32, npu.F32, npu.I8) && has("Cast", npu.I32, npu.F32)
	})
	return !lacked && !slices.Contains(mixes, false) &&
		(!m.guarded || has("Less", npu.F32, npu.F32, npu.Bool) && has("Where", npu.Bool, npu.F32, npu.F32, npu.F32))
}
