package ref

import (
	"slices"

	"npulab/internal/quick"
	"npulab/internal/simd"
	"npulab/npu"
)

// chunk is how many elements are worked on at a time.
const chunk = 1024

func (e *evaluator) elementwise(s *step, in []strided) (strided, error) {
	apply, cost := scalarFunction(s.Op(), s.DType(), in), 8
	if f := float32Function(s.Op(), s.DType(), in); f != nil {
		apply, cost = f, 1
	}
	for i := range in {
		in[i] = in[i].broadcast(s.shape)
	}
	order := leadingOrder(in)
	out, err := e.allocate(s.DType(), s.shape, order)
	if err == nil {
		e.eachChunk(out, in, order, cost, apply)
	}
	return out, err
}

// chunkFunction fills dst from the same elements of each operand.
type chunkFunction func(dst []byte, in [3][]byte, w *workspace)

// eachChunk fills out, which is dense in the given order, from operands of its shape.
func (e *evaluator) eachChunk(out strided, in []strided, order []int, cost int, apply chunkFunction) {
	nests, width, n := make([][]run, len(in)), out.width(), out.shape().Len()
	var periods [3]int // of operands that repeat within a chunk, as a scalar or a bias does
	for i, x := range in {
		if nests[i] = x.nest(order); n > 1 && nests[i][0].stride == 0 && count(nests[i][1:]) <= chunk {
			periods[i] = count(nests[i][1:])
		}
	}
	e.blocks(n, 32*chunk, cost, func(w *workspace, first, end int) {
		var operands, repeated [3][]byte
		for i, x := range in {
			if periods[i] > 0 {
				repeated[i] = x.read(nests[i], 0, min(n, chunk+periods[i]), w.raw[i][:])
			}
		}
		for lo := first; lo < end; lo += chunk {
			hi := min(lo+chunk, end)
			for i, x := range in {
				if periods[i] > 0 {
					operands[i] = repeated[i][lo%periods[i]*x.width():][:(hi-lo)*x.width()]
				} else {
					operands[i] = x.read(nests[i], lo, hi, w.raw[i][:])
				}
			}
			apply(out.store.data[lo*width:hi*width], operands, w)
		}
	})
}

// scalarFunction is the definition of an element-wise operator.
func scalarFunction(op *npu.Op, result npu.DType, in []strided) chunkFunction {
	return func(dst []byte, operands [3][]byte, w *workspace) {
		xs := w.values[0][:len(dst)/held(result).Bytes(1)]
		for i, x := range in {
			held(x.dtype).Decode(w.values[i][:len(xs)], operands[i], 0)
		}
		switch len(in) {
		case 1:
			for i, x := range xs {
				xs[i] = op.Unary(x)
			}
		case 2:
			for i, x := range xs {
				xs[i] = op.Binary(x, w.values[1][i])
			}
		case 3:
			for i, x := range xs {
				xs[i] = op.Ternary(x, w.values[1][i], w.values[2][i])
			}
		}
		encode(result, dst, xs)
	}
}

// encode rounds values to dtype, and stores them as a strided tensor holds them.
func encode(dtype npu.DType, dst []byte, values []float64) {
	if dtype == npu.I4 {
		for i, v := range values {
			values[i] = dtype.Round(v)
		}
	}
	held(dtype).Encode(dst, 0, values)
}

var zeros [chunk]float32

// float32Function returns a quicker way to the bits of [scalarFunction], or nil.
func float32Function(op *npu.Op, result npu.DType, in []strided) chunkFunction {
	switch {
	case result != npu.F32:
		return nil
	case op.Name == "Where":
		return func(dst []byte, in [3][]byte, _ *workspace) {
			out, x := floats(dst), floats(in[1])
			copy(dst, in[2])
			for i, condition := range in[0] {
				if condition != 0 {
					out[i] = x[i]
				}
			}
		}
	case slices.ContainsFunc(in, func(x strided) bool { return x.dtype != npu.F32 }):
		return nil
	case op.Name == "Relu":
		return func(dst []byte, in [3][]byte, _ *workspace) { simd.Max.Apply(floats(dst), floats(in[0]), zeros[:]) }
	case op.Name == "Pow" && in[1].shape().Len() == 1 && floats(in[1].store.data)[in[1].offset] == 2:
		return func(dst []byte, in [3][]byte, _ *workspace) {
			simd.Mul.Apply(floats(dst), floats(in[0]), floats(in[0]))
		}
	}
	if c := quick.Curves[op.Name]; c != nil {
		return func(dst []byte, in [3][]byte, _ *workspace) { c.Apply(floats(dst), floats(in[0])) }
	}
	if binary, ok := quick.Binaries[op.Name]; ok {
		return func(dst []byte, in [3][]byte, _ *workspace) { binary.Apply(floats(dst), floats(in[0]), floats(in[1])) }
	}
	return nil
}
