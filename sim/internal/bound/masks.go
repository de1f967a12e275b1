package bound

import (
	"context"
	"slices"

	"npulab/npu"
	"npulab/npu/ref"
)

const (
	// hiding is a bias under which a score's exponential is zero in any float.
	hiding = -1000
	// A mask with more than mostEvaluated elements is judged by some of its rows.
	mostEvaluated = 1 << 18
	sampledRows   = 16
)

// findMasks finds each softmax of masked scores, and notes the share that is hidden for the products before and after it.
func (a *analysis) findMasks(ctx context.Context) {
	a.hidden = make([]float64, len(a.nodes))
	// scores has the products that each node comes from, and weights the hidden share of what comes from an exponential.
	type masked struct {
		products []*npu.Value
		masks    []mask
	}
	scores, weights, reader := make([]masked, len(a.nodes)), make([]float64, len(a.nodes)), maskReader{ctx, map[mask]float64{}}
	for _, v := range a.nodes {
		in := v.Inputs()
		switch {
		case a.isProduct(v):
			scores[v.Index()], a.hidden[v.Index()] = masked{products: []*npu.Value{v}}, max(weights[in[0].Index()], weights[in[1].Index()])
		case v.Op().Name == "Exp":
			s := scores[in[0].Index()]
			for _, m := range s.masks {
				weights[v.Index()] = min(weights[v.Index()]+reader.hidden(m), 1)
			}
			for _, product := range s.products {
				a.hidden[product.Index()] = max(a.hidden[product.Index()], weights[v.Index()])
			}
		case v.Op().Kind == npu.KindElementwise || onlyMoves(v):
			var s masked
			for i, operand := range in {
				if v.Op().Kind == npu.KindElementwise && operand.Shape().Len() < v.Shape().Len() {
					continue
				}
				weights[v.Index()] = max(weights[v.Index()], weights[operand.Index()])
				if from := scores[operand.Index()]; from.products != nil && (s.products == nil || v.Op().Kind == npu.KindConcat) {
					s.products, s.masks = append(s.products, from.products...), append(s.masks, from.masks...)
					s.masks = append(s.masks, masksOf(v, i, scores[in[len(in)-1-i].Index()].products != nil)...)
				}
			}
			scores[v.Index()] = s
		}
	}
}

// mask is a bias that is added to scores, or a condition that replaces those at which it equals hidesIf.
type mask struct {
	*npu.Value
	hidesIf bool
}

// masksOf returns the mask, if any, that v applies to its operand i. If the other operand comes from a product too, it is no bias.
func masksOf(v *npu.Value, i int, bothComputed bool) []mask {
	switch name := v.Op().Name; {
	case name == "Add" && !bothComputed:
		return []mask{{Value: v.Inputs()[1-i]}}
	case name == "Where" && i > 0:
		return []mask{{v.Inputs()[0], i == 2}}
	}
	return nil
}

// maskReader works out the share of the scores that each mask may hide.
type maskReader struct {
	ctx    context.Context
	shares map[mask]float64
}

// matrixOf returns the sizes of a mask's last two axes.
func matrixOf(m mask) (queries, keys int) {
	shape := append(npu.Shape{1, 1}, m.Shape()...)
	return shape[len(shape)-2], shape[len(shape)-1]
}

// hidden takes any mask to hide what a causal one does, with the queries last among the keys. That needs no values, which a saved model lacks.
func (r maskReader) hidden(m mask) float64 {
	queries, keys := matrixOf(m)
	return max(float64(min(queries, keys)-1)/float64(2*keys), r.known(m))
}

// known returns the most that a mask's constants can hide, whatever the inputs that they are combined with.
func (r maskReader) known(m mask) (share float64) {
	if share, ok := r.shares[m]; ok {
		return share
	}
	switch kind := m.Op().Kind; {
	case m.IsConstant():
		share = r.sampled(m)
	case kind == npu.KindElementwise || onlyMoves(m.Value):
		for _, in := range m.Inputs() {
			part := r.known(mask{in, true})
			if in.DType() == npu.Bool { // It may be negated on the way.
				part = max(part, r.known(mask{in, false}))
			}
			if kind == npu.KindConcat {
				part *= float64(in.Shape().Len()) / float64(m.Shape().Len())
			} else if in.Shape().Len() == 1 { // the number that stands for a hidden score
				continue
			}
			share = min(share+part, 1)
		}
	}
	r.shares[m] = share
	return share
}

// sampled returns the share that a constant hides, or 0 if it has no values.
func (r maskReader) sampled(m mask) float64 {
	shape := m.Shape()
	queries, keys := matrixOf(m)
	step := 1
	if shape.Len() > mostEvaluated {
		step = max((queries-1)/sampledRows, 1)
	}
	rows := (queries-1)/step + 1
	sample, err := ref.Eval(someRows(m.Value, rows, step, map[*npu.Value]*npu.Value{}), ref.WithContext(r.ctx), ref.AllowOverflow())
	if err != nil {
		return 0
	}
	var counts []int
	for row := range slices.Chunk(sample.Float64s(), keys) {
		hidden := 0
		for _, x := range row {
			if m.DType() == npu.Bool && (x != 0) == m.hidesIf || x <= hiding {
				hidden++
			}
		}
		counts = append(counts, hidden)
	}
	// The rows between two samples hide no more than a straight line gives, in a causal mask or a window.
	hidden := 0.0
	for matrix := range slices.Chunk(counts, rows) {
		rise := 0
		for i, count := range matrix {
			if i+1 < rows {
				rise = matrix[i+1] - count
			}
			n := min(step, queries-i*step)
			hidden += float64(n*count) + float64(rise*n*(n-1))/float64(2*step)
		}
	}
	return hidden / float64(shape.Len())
}

// someRows returns every step'th row of a constant, and makes only those of the operators that lead to it, where it can.
func someRows(v *npu.Value, rows, step int, made map[*npu.Value]*npu.Value) *npu.Value {
	shape, in := v.Shape(), v.Inputs()
	at := len(shape) - 2
	if step == 1 || at < 0 || shape[at] == 1 {
		return v
	}
	if made[v] != nil {
		return made[v]
	}
	keepsMatrix := func() bool {
		from := in[0].Shape()
		return len(from) >= 2 && slices.Equal(from[len(from)-2:], shape[at:])
	}
	switch name := v.Op().Name; {
	case v.Op().Kind == npu.KindElementwise, v.Op().Kind == npu.KindConcat && v.Attrs().Int("axis") != at:
		for i := range in {
			in[i] = someRows(in[i], rows, step, made)
		}
		made[v] = v.Graph().Apply(name, v.Attrs(), in...)
	case name == "Broadcast", name == "Reshape" && keepsMatrix():
		shape[at] = rows
		made[v] = v.Graph().Apply(name, npu.Attrs{"shape": shape}, someRows(in[0], rows, step, made))
	default:
		made[v] = npu.Slice(v, at, 0, rows, step)
	}
	return made[v]
}
