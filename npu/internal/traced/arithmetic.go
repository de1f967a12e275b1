package traced

import (
	"npulab/internal/lists"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/tile"
)

// multiply adds products to sums as [npu.Dot] does, given its operands.
func multiply(sums block, in []block, group int) {
	a, b := in[0], in[1]
	switch {
	case group == 0:
	case in[2].dtype != npu.E8M0:
		addScaledGroups(sums, a, b, in[2], group)
		return
	case len(in) == 4:
		a = a.times(in[3], 2, group)
		fallthrough
	default:
		b = b.times(in[2], 1, group)
	}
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

// addScaledGroups sums each group of terms by itself, and adds that times its scale.
func addScaledGroups(sums, a, b, scales block, group int) {
	for g := range scales.shape[1] {
		terms := min(group, a.shape[2]-g*group)
		part := newBlock(npu.DotType(a.dtype, b.dtype), sums.shape)
		multiply(part, []block{a.cut(2, g*group, terms), b.cut(1, g*group, terms)}, 0)
		for i, scale := range scales.cut(1, g, 1).broadcast(sums.shape) {
			term := float32(part.dtype.Float64(part.values[i])) * float32(scales.dtype.Float64(scale))
			sums.values[i] = npu.F32.Word(float64(float32(npu.F32.Float64(sums.values[i])) + float32(term)))
		}
	}
}

func (b block) at(index [3]int) npu.Word {
	return b.values[(index[0]*b.shape[1]+index[1])*b.shape[2]+index[2]]
}

// cut returns n places along an axis.
func (b block) cut(axis, first, n int) block {
	shape := b.shape
	shape[axis] = n
	return block{b.dtype, shape, generate(shape, func(at [3]int) npu.Word {
		at[axis] += first
		return b.at(at)
	})}
}

// times returns the values of an MX operand in F32. A scale serves group places along the axis.
func (b block) times(scales block, axis, group int) block {
	return block{npu.F32, b.shape, generate(b.shape, func(at [3]int) npu.Word {
		element := b.dtype.Float64(b.at(at))
		at[axis] /= group
		return npu.F32.Word(element * scales.dtype.Float64(scales.at(at)))
	})}
}

func float32s(values []npu.Word, dtype npu.DType) []float32 {
	return elementsOf(dtype, values).Float32s(make([]float32, len(values)))
}

// elementsOf returns words as operators take them.
func elementsOf(dtype npu.DType, values []npu.Word) npu.Elements {
	e := npu.Elements{DType: dtype, Data: make([]byte, dtype.Working().Bytes(len(values)))}
	e.SetWords(0, values)
	return e
}

func reduce(out, in block, op *npu.Op, fresh bool) {
	totals := elementsOf(out.dtype, out.values)
	op.Reduce(totals, elementsOf(in.dtype, in.values), fresh)
	totals.Words(out.values, 0)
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

func (m *interpreter) evaluate(steps []tile.Step, in []block, shape [3]int) block {
	operands := lists.Map(in, func(b block) npu.Elements { return elementsOf(b.dtype, b.broadcast(shape)) })
	out := newBlock(steps[len(steps)-1].DType, shape)
	for _, step := range steps {
		result := elementsOf(step.DType, out.values)
		if p := step.Position; p != nil {
			first := m.env.Eval(p.Origin)
			result.SetWords(0, generate(shape, func(at [3]int) npu.Word { return step.DType.Word(float64(first + at[p.Axis])) }))
		} else {
			step.Apply(npu.LookupOp(step.Op), result, operands)
		}
		operands = append(operands, result)
	}
	operands[len(operands)-1].Words(out.values, 0)
	return out
}
