package sim

import (
	"context"

	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
)

// pieceMACs is about a hundredth of a second of work, between looks for an interrupt.
const pieceMACs = 1 << 28

// matrix is row-major storage, with its rows stride elements apart.
type matrix struct {
	data   []byte
	stride int
}

// matrix returns a region of one matrix as the given type: in place if it can, else as a copy in scratch.
func (e *executor) matrix(r layout.Region, dtype npu.DType, scratch *denseScratch) (m matrix, inPlace bool) {
	if start, stride, ok := r.Rows(); ok && r.DType == dtype {
		return matrix{r.Data[dtype.Bytes(start):], stride}, true
	}
	dense := scratch.region(dtype, r.Extent)
	e.copier.Copy(&dense, &r)
	return matrix{dense.Data, r.Extent[2]}, false
}

func (e *executor) matMul(ctx context.Context, group int, out layout.Region, fresh bool) error {
	k, n := e.in[0].Extent[2], out.Extent[2]
	for b := range out.Extent[0] {
		var weights simd.Weights
		var right matrix // float weights, or the scales of integer ones
		left := npu.I8
		if e.in[0].DType.IsFloat() {
			left = npu.F32
		}
		if e.in[1].DType.IsFloat() {
			right, _ = e.matrix(within(e.in[1], b, 0, k, 0, n), npu.F32, &e.dense[1])
			if group > 0 {
				e.scaleRows(right, within(e.in[2], b, 0, e.in[2].Extent[1], 0, n), k, group)
			}
		} else if weights = e.weights(within(e.in[1], b, 0, k, 0, n)); group > 0 {
			right, _ = e.matrix(within(e.in[2], b, 0, e.in[2].Extent[1], 0, n), npu.F32, &e.dense[1])
		}
		err := eachPiece(ctx, [3]int{1, out.Extent[1], 1}, pieceMACs/(k*n), func(p piece) {
			m := p.extent[1]
			sums := within(out, b, p.origin[1], m, 0, n)
			a, _ := e.matrix(within(e.in[0], b, p.origin[1], m, 0, k), left, &e.dense[2])
			if len(e.in) == 4 {
				e.scaleColumns(a, within(e.in[3], b, p.origin[1], m, 0, e.in[3].Extent[2]), k, group)
			}
			c, inPlace := e.matrix(sums, out.DType, &e.dense[3])
			for i := 0; fresh && i < m; i++ {
				clear(c.data[4*i*c.stride:][:4*n])
			}
			switch {
			case left == npu.F32 && weights.Bits != 0:
				simd.MatMulMixed(simd.As[float32](c.data), c.stride, simd.As[float32](a.data), a.stride, m, weights, simd.As[float32](right.data), right.stride, group)
			case left == npu.F32:
				simd.MatMulF32(simd.As[float32](c.data), c.stride, simd.As[float32](a.data), a.stride, simd.As[float32](right.data), right.stride, m, n, k)
			case group > 0:
				simd.MatMulScaled(simd.As[float32](c.data), c.stride, simd.As[int8](a.data), a.stride, m, weights, simd.As[float32](right.data), right.stride, group, &e.simd)
			default:
				simd.MatMulInt(simd.As[int32](c.data), c.stride, simd.As[int8](a.data), a.stride, m, weights, &e.simd)
			}
			if !inPlace {
				result := e.dense[3].region(out.DType, sums.Extent)
				e.copier.Copy(&sums, &result)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// scaleRows multiplies the k rows of MX weights, which have been copied to F32, by their scales.
func (e *executor) scaleRows(b matrix, scales layout.Region, k, group int) {
	factors, _ := e.matrix(scales, npu.F32, &e.dense[0])
	for i := range k {
		row := simd.As[float32](b.data)[i*b.stride:][:scales.Extent[2]]
		simd.Mul.Apply(row, row, simd.As[float32](factors.data)[i/group*factors.stride:])
	}
}

// scaleColumns is its like for the k columns of activations.
func (e *executor) scaleColumns(a matrix, scales layout.Region, k, group int) {
	factors, _ := e.matrix(scales, npu.F32, &e.dense[0])
	for i := range scales.Extent[1] {
		row := simd.As[float32](a.data)[i*a.stride:][:k]
		for j, factor := range simd.As[float32](factors.data)[i*factors.stride:][:scales.Extent[2]] {
			block := row[j*group : min(j*group+group, k)]
			simd.Mul.ApplyScalar(block, block, factor)
		}
	}
}

// weights returns integer weights in panels: where they lie, or else packed now.
func (e *executor) weights(r layout.Region) simd.Weights {
	w, ok := r.Weights(0)
	if !ok {
		plain, _ := e.matrix(r, npu.I8, &e.dense[1])
		w = simd.Pack(e.packed, r.DType.Bits(), r.Extent[1], r.Extent[2], simd.As[int8](plain.data), plain.stride)
		e.packed = w.Data
	}
	return w
}
