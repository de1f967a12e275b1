package ref

import (
	"slices"

	"npulab/npu"
)

// chunk is how many elements are widened to float64 at a time. It is even, so
// that two goroutines never write halves of one byte of I4.
const chunk = 1024

func (e *evaluator) elementwise(v *npu.Value, in []*npu.Tensor) (*npu.Tensor, error) {
	out, err := npu.Zeros(v.DType(), v.Shape()...)
	if err != nil {
		return nil, err
	}
	for i := range in {
		if in[i], err = e.broadcast(in[i], v.Shape()); err != nil {
			return nil, err
		}
	}
	op, n := v.Op(), out.Len()
	e.blocks(n, chunk, 5, func() func(lo, hi int) {
		xs, ys, zs := make([]float64, min(n, chunk)), make([]float64, min(n, chunk)), make([]float64, min(n, chunk))
		return func(lo, hi int) {
			xs := decode(xs[:hi-lo], in[0], lo)
			switch len(in) {
			case 1:
				for i, x := range xs {
					xs[i] = op.Unary(x)
				}
			case 2:
				for i, y := range decode(ys[:hi-lo], in[1], lo) {
					xs[i] = op.Binary(xs[i], y)
				}
			case 3:
				decode(zs[:hi-lo], in[2], lo)
				for i, y := range decode(ys[:hi-lo], in[1], lo) {
					xs[i] = op.Ternary(xs[i], y, zs[i])
				}
			}
			out.DType().Encode(out.Bytes(), lo, xs)
		}
	})
	return out, nil
}

func (e *evaluator) reduce(v *npu.Value, x *npu.Tensor) (*npu.Tensor, error) {
	out, err := npu.Zeros(v.DType(), v.Shape()...)
	if err != nil {
		return nil, err
	}
	// With the reduced axes last, each result folds one contiguous run.
	reduced := slices.Sorted(slices.Values(v.Attrs().Ints("axes")))
	var kept []int
	for a := range x.Shape() {
		if !slices.Contains(reduced, a) {
			kept = append(kept, a)
		}
	}
	if x, err = e.transpose(x, append(kept, reduced...)); err != nil {
		return nil, err
	}
	op, accumulator, run := v.Op(), v.DType().Accumulator(), x.Len()/out.Len()
	e.blocks(out.Len(), 2, 5*run, func() func(lo, hi int) {
		xs := make([]float64, min(run, chunk))
		return func(lo, hi int) {
			for i := lo; i < hi; i++ {
				result := op.Identity
				for done := 0; done < run; done += chunk {
					for _, x := range decode(xs[:min(chunk, run-done)], x, i*run+done) {
						result = accumulator.Round(op.Binary(result, x))
					}
				}
				xs[0] = result
				out.DType().Encode(out.Bytes(), i, xs[:1])
			}
		}
	})
	return out, nil
}

// decode fills dst with t's elements from first on, and returns it.
func decode(dst []float64, t *npu.Tensor, first int) []float64 {
	t.DType().Decode(dst, t.Bytes(), first)
	return dst
}
