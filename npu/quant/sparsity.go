package quant

import "npulab/npu"

// Sparse keeps only n of each m weights in a row along a layer's inputs, with any scheme, [None] too. Those that matter most
// stay, and [GPTQ] and [Qronos] move them to make up for the others. Embedding tables stay dense, and so do layers whose
// input channels are no multiple of m, such as depthwise ones.
func Sparse(n, m int) Option {
	return func(s *settings) { s.sparsity, s.sparsityFault = npu.NewSparsity(n, m) }
}

// sparse is what [Sparse] sets.
type sparse struct {
	sparsity      npu.Sparsity
	sparsityFault error
}

func (s *sparse) sparsityOf(l layer) npu.Sparsity {
	if l.embedding || l.weights.role == ofLookup || l.layout().width%s.sparsity.M() != 0 {
		return 0
	}
	return s.sparsity
}

// Prune gives g's float layers the sparsity that [Sparse] asks for, by dropping their smallest weights. It ignores all other options.
func Prune(g *npu.Graph, opts ...Option) (*npu.Graph, error) {
	s := newSettings(None, opts)
	if s.sparsityFault != nil {
		return nil, s.sparsityFault
	}
	return s.pruneFloats(g)
}

func (s *sparse) pruneFloats(g *npu.Graph) (*npu.Graph, error) {
	if err := g.Err(); s.sparsity == 0 || err != nil {
		return g, err
	}
	layers := map[*npu.Value]layer{}
	for _, l := range survey(g) {
		if s.sparsityOf(l) != 0 {
			layers[l.node] = l
		}
	}
	pruned := map[operand]*npu.Value{} // for layers that share their weights
	return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		l, isLayer := layers[old]
		if !isLayer {
			return nil
		}
		place, axis := 1, max(0, len(l.weights.Shape())-2)
		switch l.weights.role {
		case ofConv:
			axis = 1
		case leftOfMatMul:
			place, axis = 0, -1
		}
		if pruned[l.weights] == nil {
			pruned[l.weights] = npu.Prune(in[place].Stack(), s.sparsity, axis)
		}
		in[place] = pickedAlike(in[place], pruned[l.weights])
		return in[0].Graph().ApplyNamed(old.Name(), old.Op().Name, old.Attrs(), in...)
	})
}

// marked tells the compiler of the sparsity that the weights' values were given as they were rounded.
func (w *weights) marked(values *npu.Value) *npu.Value {
	switch {
	case w.sparsity == 0:
		return values
	case w.at.outputsFirst:
		return npu.Prune(values, w.sparsity, -1)
	}
	return npu.Prune(values, w.sparsity, -2)
}
