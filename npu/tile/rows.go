package tile

import (
	"errors"
	"slices"

	"npulab/npu"
)

// RowsType checks the operator and the shapes of a Rows, and returns the type that it gives.
func (op *Op) RowsType(in []npu.DType) (npu.DType, error) {
	if _, err := operator(op.Operator, npu.KindRows, "a kernel of whole rows"); err != nil {
		return 0, err
	}
	if len(op.Shapes) != 1+len(in) || len(op.Over) > 0 || op.Adds {
		return 0, errors.New("it needs the shape of a row of its result, and then of each operand, and does not accumulate")
	}
	k := npu.LookupOp(op.Operator).Kernel
	if _, err := k.OutputRows(op.Shapes[1:]); err != nil {
		return 0, err
	}
	for i, o := range k.In {
		if o.DType != 0 && o.DType != in[i] { // a graph would cast it
			return 0, errors.New("its operands must be " + k.Signature())
		}
	}
	return infer(op.Operator, nil, in, op.Shapes[1:], &op.Shapes[0])
}

// RowsExtents takes the extents of the result and the inputs of a Rows, and returns what they should be.
func (op *Op) RowsExtents(got [][MaxRank]int) [][MaxRank]int {
	want := slices.Clone(got)
	for i, shape := range op.Shapes {
		for a, extent := range [MaxRank]int{1, got[0][1], shape.Len()} {
			if i == 0 || got[i][a] != 1 {
				want[i][a] = extent
			}
		}
	}
	return want
}
