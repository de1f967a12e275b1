package zoo

import "npulab/npu"

// Counts are the figures by which papers give a model's size.
type Counts struct {
	// Parameters is the elements of the weights that have no values. Constants
	// that have some, such as masks and position tables, are not learned.
	Parameters int64
	// MACs is the multiply-accumulates of the matrix products and convolutions of one run.
	MACs int64
}

// Count measures a shapes-only graph. What no output needs is left out.
func Count(g *npu.Graph) (Counts, error) {
	g, err := g.Primitives()
	if err != nil {
		return Counts{}, err
	}
	var c Counts
	for _, v := range g.Nodes() {
		switch kind := v.Op().Kind; {
		case kind == npu.KindConst && v.Data() == nil:
			c.Parameters += int64(v.Shape().Len())
		case kind == npu.KindDot:
			left := v.Inputs()[0].Shape()
			c.MACs += int64(v.Shape().Len()) * int64(left[len(left)-1])
		}
	}
	return c, nil
}
