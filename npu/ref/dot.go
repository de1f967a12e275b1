package ref

import (
	"encoding/binary"
	"math"

	"npulab/internal/simd"
	"npulab/npu"
)

// rowsPerBlock is how many rows of a product are computed between looks at the context.
const rowsPerBlock = 16

// product is the geometry of a Dot: a stack of [m, k] by [k, n] products.
type product struct {
	batch, batchA, batchB npu.Shape
	m, k, n               int
}

func (e *evaluator) dot(v *npu.Value, in []*npu.Tensor) (*npu.Tensor, error) {
	out, err := npu.Zeros(v.DType(), v.Shape()...)
	if err != nil {
		return nil, err
	}
	a, b := in[0].Shape(), in[1].Shape()
	rows := len(a) - 2
	p := product{v.Shape()[:rows], a[:rows], b[:rows], a[rows], a[rows+1], b[rows+1]}
	switch {
	case in[0].DType().IsFloat():
		e.floatDot(out.Bytes(), p, in[0].Float32s(), in[1].Float32s())
	case len(in) == 2:
		e.integerDot(out.Bytes(), p, signedBytes(in[0]), signedBytes(in[1]))
	default:
		e.scaledDot(out.Bytes(), p, signedBytes(in[0]), signedBytes(in[1]), in[2].Float32s(), v.Attrs().Int("group"))
	}
	return out, nil
}

// eachRows covers the result. visit gets a count of rows, where they start
// among all rows of the result and of a, and which matrix of b they meet.
func (e *evaluator) eachRows(p product, visit func(rows, rowOut, rowA, matrixB int)) {
	e.blocks(p.batch.Len()*p.m, rowsPerBlock, p.k*p.n, func() func(lo, hi int) {
		return func(lo, hi int) {
			for lo < hi {
				matrix, row := lo/p.m, lo%p.m
				rows := min(hi-lo, p.m-row)
				visit(rows, lo, broadcastIndex(matrix, p.batch, p.batchA)*p.m+row, broadcastIndex(matrix, p.batch, p.batchB))
				lo += rows
			}
		}
	})
}

// broadcastIndex maps a flat index of shape full to one of an operand of equal rank.
func broadcastIndex(i int, full, operand npu.Shape) int {
	index, stride := 0, 1
	for a := len(full) - 1; a >= 0; a-- {
		index += i % full[a] % operand[a] * stride
		i, stride = i/full[a], stride*operand[a]
	}
	return index
}

func (e *evaluator) floatDot(out []byte, p product, a, b []float32) {
	e.eachRows(p, func(rows, rowOut, rowA, matrixB int) {
		c := make([]float32, rows*p.n)
		simd.MatMulF32(c, p.n, a[rowA*p.k:], p.k, b[matrixB*p.k*p.n:], p.n, rows, p.n, p.k)
		storeFloat32s(out[4*rowOut*p.n:], c)
	})
}

func (e *evaluator) integerDot(out []byte, p product, a, b []byte) {
	e.eachRows(p, func(rows, rowOut, rowA, matrixB int) {
		sums := make([]int32, p.n)
		for r := range rows {
			rowTimesMatrix(sums, a[(rowA+r)*p.k:][:p.k], b[matrixB*p.k*p.n:])
			for j, sum := range sums {
				binary.LittleEndian.PutUint32(out[4*((rowOut+r)*p.n+j):], uint32(sum))
			}
		}
	})
}

func (e *evaluator) scaledDot(out []byte, p product, a, b []byte, scales []float32, group int) {
	groups := (p.k + group - 1) / group
	e.eachRows(p, func(rows, rowOut, rowA, matrixB int) {
		sums, totals := make([]int32, p.n), make([]float32, p.n)
		for r := range rows {
			row := a[(rowA+r)*p.k:][:p.k]
			clear(totals)
			for g := range groups {
				first := g * group
				rowTimesMatrix(sums, row[first:min(first+group, p.k)], b[(matrixB*p.k+first)*p.n:])
				for j, scale := range scales[(matrixB*groups+g)*p.n:][:p.n] {
					totals[j] += float32(float32(sums[j]) * scale) // the outer conversion forbids fusing
				}
			}
			storeFloat32s(out[4*(rowOut+r)*p.n:], totals)
		}
	})
}

// rowTimesMatrix is a plain loop on purpose: it checks the simulator's SIMD kernels.
func rowTimesMatrix(sums []int32, row, matrix []byte) {
	clear(sums)
	for k, x := range row {
		for j, w := range matrix[k*len(sums):][:len(sums)] {
			sums[j] += int32(int8(x)) * int32(int8(w))
		}
	}
}

func storeFloat32s(dst []byte, values []float32) {
	for i, v := range values {
		binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(v))
	}
}
