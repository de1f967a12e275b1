package traced

import (
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/tile"
)

// multiply adds products to sums as [npu.Dot] does.
func multiply(sums, a, b block) {
	m, k, n := a.shape[1], a.shape[2], b.shape[2]
	for h := range sums.shape[0] {
		c, left, right := sums.values[h*m*n:][:m*n], a.values[h*m*k:][:m*k], b.values[h*k*n:][:k*n]
		if sums.dtype.IsFloat() {
			narrow := float32s(c, sums.dtype)
			simd.MatMulF32(narrow, n, float32s(left, a.dtype), k, float32s(right, b.dtype), n, m, n, k)
			simd.ToFloat64(npu.Float64sOf(c), narrow)
			continue
		}
		for i, x := range left {
			for j, y := range right[i%k*n:][:n] {
				c[i/k*n+j] += x * y
			}
		}
	}
}

func float32s(values []npu.Word, dtype npu.DType) []float32 {
	narrow := make([]float32, len(values))
	for i, v := range values {
		narrow[i] = float32(dtype.Float64(v))
	}
	return narrow
}

func reduce(out, in block, op *npu.Op, fresh bool) {
	for row, value := range out.values {
		if fresh {
			value = op.Start(in.dtype)
		}
		out.values[row] = op.Reduce(in.dtype, value, in.values[row*in.shape[2]:][:in.shape[2]])
	}
}

// generate returns the elements of a shape, by their indices.
func generate(shape [3]int, element func(index [3]int) npu.Word) []npu.Word {
	values := make([]npu.Word, 0, shape[0]*shape[1]*shape[2])
	for h := range shape[0] {
		for i := range shape[1] {
			for j := range shape[2] {
				values = append(values, element([3]int{h, i, j}))
			}
		}
	}
	return values
}

func (b block) broadcast(shape [3]int) []npu.Word {
	if b.shape == shape {
		return b.values
	}
	return generate(shape, func(at [3]int) npu.Word {
		return b.values[(at[0]%b.shape[0]*b.shape[1]+at[1]%b.shape[1])*b.shape[2]+at[2]%b.shape[2]]
	})
}

func (m *interpreter) evaluate(steps []tile.Step, in []block, shape [3]int) (result block) {
	var operands [][]npu.Word
	var types []npu.DType
	for _, b := range in {
		operands, types = append(operands, b.broadcast(shape)), append(types, b.dtype)
	}
	for _, step := range steps {
		result = newBlock(step.DType, shape)
		var from npu.DType
		for _, arg := range step.Args {
			from = types[arg]
		}
		if p := step.Position; p != nil {
			first := m.env.Eval(p.Origin)
			result.values = generate(shape, func(at [3]int) npu.Word { return step.DType.Word(float64(first + at[p.Axis])) })
		} else {
			step.Apply(result.values, from, operands)
		}
		operands, types = append(operands, result.values), append(types, step.DType)
	}
	return result
}
