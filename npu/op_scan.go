package npu

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/memory"
)

// These operators walk along one axis, with a state that no reduction can hold.
func init() {
	register(KindTensor,
		&Op{Name: "TopK", needs: Attrs{"axis": anInt, "k": anInt, "largest": anInt}, Class: Simple, inputs: 1, shape: topKShape, Tensors: topK},
		&Op{Name: "CumSum", needs: Attrs{"axis": anInt}, Class: Simple, inputs: 1, shape: scanShape, Tensors: scan("Add")},
		&Op{Name: "CumProd", needs: Attrs{"axis": anInt}, Class: Simple, inputs: 1, shape: scanShape, Tensors: scan("Mul")},
	)
}

// ArgMax returns the I64 index of the first largest element along an axis,
// which stays with size 1. As in NumPy, NaN is larger than all else.
func ArgMax(x *Value, axis int) *Value {
	if x != nil {
		axis = x.shape.axisOrAsGiven(axis)
	}
	return apply("TopK", Attrs{"axis": axis, "k": 1, "largest": 1}, x)
}

func scanShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	return in[0].dtype, in[0].Shape(), in[0].shape.hasAxis(attrs.Int("axis"))
}

func topKShape(in []*Value, attrs Attrs) (DType, Shape, error) {
	shape, axis, k := in[0].Shape(), attrs.Int("axis"), attrs.Int("k")
	if err := shape.hasAxis(axis); err != nil {
		return 0, nil, err
	}
	if k < 1 || k > shape[axis] {
		return 0, nil, fmt.Errorf("k must be from 1 to the %d elements of axis %d, not %d", shape[axis], axis, k)
	}
	shape[axis] = k
	return I64, shape, nil
}

// topK gives the indices of the k largest or smallest elements, best first; ties keep their order.
func topK(out *Tensor, in []*Tensor, attrs Attrs) error {
	direction := 1
	if attrs.Int("largest") != 0 {
		direction = -1
	}
	order := memory.Must[int](in[0].shape[attrs.Int("axis")])
	mapLanes(out, in[0], attrs.Int("axis"), func(result, lane []Word) {
		compare := func(i, j int) int { return direction * in[0].dtype.compare(lane[i], lane[j]) }
		for i := range order {
			order[i] = i
		}
		if len(result) == 1 {
			order[0] = slices.MinFunc(order, compare)
		} else {
			slices.SortStableFunc(order, compare)
		}
		for i := range result {
			result[i] = Word(order[i])
		}
	})
	return nil
}

// compare orders two elements, with NaN above all else.
func (t DType) compare(a, b Word) int {
	switch {
	case t == U64:
		return cmp.Compare(a, b)
	case t.IsFloat():
		return cmp.Compare(-t.Float64(b), -t.Float64(a)) // which puts NaN first
	}
	return cmp.Compare(int64(a), int64(b))
}

// scan gives each step of a reduction along the axis. Floats run on in float64, so that a long sum does not stall.
func scan(operator string) func(*Tensor, []*Tensor, Attrs) error {
	return func(out *Tensor, in []*Tensor, attrs Attrs) error {
		op, running := registry[operator], out.dtype
		if running.IsFloat() {
			running = F64
		}
		mapLanes(out, in[0], attrs.Int("axis"), func(result, lane []Word) {
			result[0] = lane[0]
			for i := 1; i < len(lane); i++ {
				op.applyWords(result[i:i+1], running, running, result[i-1:], lane[i:], nil)
			}
		})
		return nil
	}
}

// mapLanes fills each line of out along an axis from the same line of x.
func mapLanes(out, x *Tensor, axis int, fill func(result, lane []Word)) {
	inner := x.shape[axis+1:].Len()
	lane, result := memory.Must[Word](x.shape[axis]), memory.Must[Word](out.shape[axis])
	for outer := range x.shape[:axis].Len() {
		for within := range inner {
			for i := range lane {
				x.dtype.Load(lane[i:i+1], x.data, (outer*len(lane)+i)*inner+within)
			}
			fill(result, lane)
			for i := range result {
				out.dtype.Store(out.data, (outer*len(result)+i)*inner+within, result[i:i+1])
			}
		}
	}
}
