package quant

import (
	"hash/maphash"

	"npulab/npu"
	"npulab/npu/quant/internal/solve"
)

// A layer of experts is a MatMul by what [npu.Experts] picks from a stack. Its weights are the whole stack,
// so one plan serves every step, whatever its blocks.

// routerType marks the products that choose experts. They stay in floats: they are small, and an error in one changes a token's experts.
const routerType = "Route"

// pickedAlike returns what a product's operand would be with another stack. For an operand that is not picked, that is the stack itself.
func pickedAlike(operand, stack *npu.Value) *npu.Value {
	if operand.Stack() == operand {
		return stack
	}
	return npu.Experts(stack, operand.Inputs()[1])
}

// asMatrices applies a change of a matrix's rows to each matrix of a stack, or to a lone one.
func asMatrices(w *npu.Value, change func(*npu.Value) *npu.Value) *npu.Value {
	shape := w.Shape()
	if len(shape) == 2 {
		return change(w)
	}
	sideBySide := npu.Reshape(npu.Transpose(w, 1, 0, 2), shape[1], -1)
	return npu.Transpose(npu.Reshape(change(sideBySide), shape[1], shape[0], shape[2]), 1, 0, 2)
}

// addBlocks adds one sample's rows, [1, rows, inputs], to the moments of their blocks' experts. Spare rows
// repeat a true one, so a row that an expert has seen in this sample is left out.
func (s *settings) addBlocks(stats *statistics, l layer, rows, ids *npu.Tensor) error {
	at, key, x := l.layout(), l.patchKey(), matrixOf(rows, 0)
	picks, err := npu.Picks(ids.Float64s(), ids.Shape()[0], at.stack)
	if err != nil {
		return err
	}
	for len(stats.moments[key]) < at.stack {
		stats.moments[key] = append(stats.moments[key], solve.NewMoments(at.k, 0, s.needsHessians()))
	}
	own, seen, seed := make([][]float32, at.stack), map[[2]uint64]bool{}, maphash.MakeSeed()
	for r := range x.Rows {
		expert := picks[r/(x.Rows/len(picks))]
		if row := [2]uint64{uint64(expert), maphash.Bytes(seed, rows.Bytes()[4*r*at.k:][:4*at.k])}; !seen[row] {
			own[expert], seen[row] = append(own[expert], x.Row(r)...), true
		}
	}
	for expert, data := range own {
		n := len(data) / at.k
		stats.moments[key][expert].Add(s.ctx, 0, solve.Matrix{Rows: n, Cols: at.k, Data: data}, solve.New(n, 0))
	}
	return nil
}

// readsOwnChannels reports whether each expert of a layer reads channels of its own, which have nothing to do with the others'.
func (l layer) readsOwnChannels() bool { return l.activation.Source().Type == "Activation" }
