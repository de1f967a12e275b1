package npu

import (
	"fmt"
	"slices"
)

// The last axis of these operators' indices holds coordinates on the first axes of x.
func init() {
	register(KindTensor,
		&Op{Name: "GatherND", Class: Simple, Sparse: true, inputs: 2, shape: gatherNDShape, Tensors: gatherND},
		&Op{Name: "ScatterND", allows: Attrs{"combine": anInt}, Class: Simple, inputs: 3, shape: scatterNDShape, Tensors: scatterND},
	)
}

// scatterCombiners are the meanings of ScatterND's attribute "combine". The first replaces.
var scatterCombiners = []string{"", "Add", "Mul", "Max", "Min"}

func gatherNDShape(in []*Value, _ Attrs) (DType, Shape, error) {
	x, indices := in[0], in[1]
	last := len(indices.shape) - 1
	if indices.dtype.IsFloat() || indices.dtype == Bool || last < 0 || indices.shape[last] > len(x.shape) {
		return 0, nil, fmt.Errorf("the indices must be integers whose last axis holds coordinates in %v, not %v%v", x.shape, indices.dtype, indices.shape)
	}
	return x.dtype, slices.Concat(indices.shape[:last], x.shape[indices.shape[last]:]), nil
}

func scatterNDShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	dtype, want, err := gatherNDShape(in, attrs)
	if err != nil {
		return 0, nil, err
	}
	if updates := in[2]; updates.dtype != dtype || !slices.Equal(updates.shape, want) {
		return 0, nil, fmt.Errorf("the updates must be %v%v, not %v%v", dtype, want, updates.dtype, updates.shape)
	}
	if combine := attrs.Int("combine"); combine < 0 || combine >= len(scatterCombiners) {
		return 0, nil, fmt.Errorf(`its attribute "combine" must be 0 to replace, or 1 to 4 for one of %v, not %d`, scatterCombiners[1:], combine)
	}
	return dtype, in[0].Shape(), nil
}

func gatherND(out *Tensor, in []*Tensor, _ Attrs) error {
	return eachBlock(in[0].shape, in[1], func(listed, addressed, n int) { copyElements(out, listed, in[0], addressed, n) })
}

func scatterND(out *Tensor, in []*Tensor, attrs Attrs) error {
	copy(out.data, in[0].data)
	combine, updates := LookupOp(scatterCombiners[attrs.Int("combine")]), in[2]
	var pair [2]Word
	return eachBlock(out.shape, in[1], func(listed, addressed, n int) {
		if combine == nil {
			copyElements(out, addressed, updates, listed, n)
			return
		}
		for i := range n {
			out.dtype.Load(pair[:1], out.data, addressed+i)
			out.dtype.Load(pair[1:], updates.data, listed+i)
			combine.applyWords(pair[:1], out.dtype, out.dtype, pair[:1], pair[1:], nil)
			out.dtype.Store(out.data, addressed+i, pair[:1])
		}
	})
}

// eachBlock visits the runs of n elements that the indices address in a tensor
// of the given shape, with where each starts in a list of them all.
func eachBlock(shape Shape, indices *Tensor, visit func(listed, addressed, n int)) error {
	depth := indices.shape[len(indices.shape)-1]
	n, listed := shape[depth:].Len(), 0
	for coordinates := range slices.Chunk(indices.Float64s(), depth) {
		block := 0
		for a, coordinate := range coordinates {
			index, err := resolveIndex(coordinate, shape[a])
			if err != nil {
				return err
			}
			block = block*shape[a] + index
		}
		visit(listed, block*n, n)
		listed += n
	}
	return nil
}
