package traced

import (
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/tile"
)

// multiply adds products to sums in index order, rounding each product and each sum.
func multiply(sums, a, b block) {
	m, k, n := a.shape[1], a.shape[2], b.shape[2]
	for h := range sums.shape[0] {
		c, left, right := sums.values[h*m*n:][:m*n], a.values[h*m*k:][:m*k], b.values[h*k*n:][:k*n]
		if sums.dtype.IsFloat() {
			narrow := float32s(c)
			simd.MatMulF32(narrow, n, float32s(left), k, float32s(right), n, m, n, k)
			for i, sum := range narrow {
				c[i] = float64(sum)
			}
			continue
		}
		for i, x := range left {
			for j, y := range right[i%k*n:][:n] {
				c[i/k*n+j] += x * y // exact, as are all whole numbers this small
			}
		}
	}
}

func float32s(values []float64) []float32 {
	narrow := make([]float32, len(values))
	for i, v := range values {
		narrow[i] = float32(v)
	}
	return narrow
}

func fold(out, in block, op *npu.Op, fresh bool) {
	accumulator := out.dtype.Accumulator()
	for row, value := range out.values {
		if fresh {
			value = op.Identity
		}
		for _, x := range in.values[row*in.shape[2]:][:in.shape[2]] {
			value = accumulator.Round(op.Binary(value, x))
		}
		out.values[row] = value
	}
}

// generate returns the elements of a shape, by their indices.
func generate(shape [3]int, element func(index [3]int) float64) []float64 {
	values := make([]float64, 0, shape[0]*shape[1]*shape[2])
	for h := range shape[0] {
		for i := range shape[1] {
			for j := range shape[2] {
				values = append(values, element([3]int{h, i, j}))
			}
		}
	}
	return values
}

func (b block) broadcast(shape [3]int) []float64 {
	if b.shape == shape {
		return b.values
	}
	return generate(shape, func(at [3]int) float64 {
		return b.values[(at[0]%b.shape[0]*b.shape[1]+at[1]%b.shape[1])*b.shape[2]+at[2]%b.shape[2]]
	})
}

func (m *interpreter) evaluate(steps []tile.Step, in []block, shape [3]int) (result block) {
	var operands [][]float64
	for _, b := range in {
		operands = append(operands, b.broadcast(shape))
	}
	for _, step := range steps {
		result = newBlock(step.DType, shape)
		var args [][]float64
		for _, arg := range step.Args {
			args = append(args, operands[arg])
		}
		if p := step.Position; p != nil {
			first := m.env.Eval(p.Origin)
			result.values = generate(shape, func(at [3]int) float64 { return float64(first + at[p.Axis]) })
		} else {
			apply(result.values, step, args)
		}
		for i, v := range result.values {
			result.values[i] = step.DType.Round(v)
		}
		operands = append(operands, result.values)
	}
	return result
}

func apply(out []float64, step tile.Step, args [][]float64) {
	op := npu.LookupOp(step.Op)
	for i := range out {
		switch len(args) {
		case 0:
			out[i] = float64(step.Value)
		case 1:
			out[i] = op.Unary(args[0][i])
		case 2:
			out[i] = op.Binary(args[0][i], args[1][i])
		default:
			out[i] = op.Ternary(args[0][i], args[1][i], args[2][i])
		}
	}
}
