package onnx

import (
	"encoding/binary"
	"slices"

	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/models/internal/expand"
	"npulab/npu/ref"
)

// This file does constant folding of shape arithmetic while the model loads.

// maxFolded bounds the tensors that are computed while loading. Shapes and axes are far smaller.
const maxFolded = 1 << 12

// foldShape returns the value of a small integer or boolean that follows from
// constants alone, and nil for any other. Doing so at once keeps long chains linear.
func (b *builder) foldShape(v *npu.Value) *npu.Tensor {
	if !slices.Contains([]npu.DType{npu.I64, npu.I32, npu.Bool}, v.DType()) {
		return nil
	}
	return b.fold(v)
}

// fold returns nil unless v follows from small constants in few steps.
func (b *builder) fold(v *npu.Value) *npu.Tensor {
	if !b.foldable(v) {
		return nil
	}
	if op := v.Op(); op.Class == npu.Division && !v.DType().IsFloat() && op.Integer != nil && slices.Contains(b.fold(v.Inputs()[1]).Float64s(), 0) {
		refuse("it divides an integer by zero")
	}
	return abort.Must(ref.Eval(v))
}

// foldable charges the budget for the nodes that it visits, and for evaluating them if v can be folded.
func (b *builder) foldable(v *npu.Value) bool {
	const maxAncestors = 256
	seen, work := map[*npu.Value]bool{}, 0
	var tooMuch func(v *npu.Value) bool
	tooMuch = func(v *npu.Value) bool {
		if seen[v] {
			return false
		}
		size := v.Shape().Len()
		seen[v], work = true, work+v.DType().Bytes(size)
		if v.Op().Name == "DFT" { // quadratic if its length is prime
			work += size * size
		}
		return v.Op().Kind == npu.KindInput || size > maxFolded || len(seen) > maxAncestors || slices.ContainsFunc(v.Inputs(), tooMuch) ||
			v.Op().Kind == npu.KindComposite && slices.ContainsFunc(expansion(v), tooMuch)
	}
	small := !tooMuch(v)
	b.spend(visitCost*len(seen) + oneIf(small)*work)
	return small
}

// expansion returns the primitives of a composite, which may be far larger than
// its operands and its result: a pool can pad by a million, and stride by as much.
func expansion(v *npu.Value) []*npu.Value {
	return abort.Must(expand.Primitives(v, (*npu.Graph).ShapeOnly)).Nodes()
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// integers returns a tensor's elements exactly, and refuses fractions.
func integers(t *npu.Tensor) []int {
	var ints []int
	for i, v := range t.Float64s() {
		switch {
		case t.DType() == npu.I64:
			ints = append(ints, int(binary.LittleEndian.Uint64(t.Bytes()[8*i:])))
		case v != npu.I64.Round(v) || v >= 1<<63:
			refuse("it needs integers, not %v", v)
		default:
			ints = append(ints, int(v))
		}
	}
	return ints
}

func int64s(values []int, shape ...int) (*npu.Tensor, error) {
	var data []byte
	for _, v := range values {
		data = binary.LittleEndian.AppendUint64(data, uint64(v))
	}
	return npu.FromBytes(npu.I64, data, shape...)
}
