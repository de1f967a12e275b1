package tiler

import (
	"encoding/binary"
	"math"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/tile"
)

// key names a problem, so that like layers share one. Every call needs one, and printing it would take longer than tiling the call.
type key []byte

func newKey(kind string) key { return make(key, 0, 512).text(kind) }

// numberOf stands for a kind of product in a key.
func (t *tiler) numberOf(p npu.Product) int {
	if _, known := t.products[p]; !known {
		t.products[p] = len(t.products)
	}
	return t.products[p]
}

func (k key) text(s string) key { return append(append(k, s...), 0) }

func (k key) ints(numbers ...int) key { return lists.AppendKey(k, numbers...) }

func (k key) float(x float64) key { return binary.AppendUvarint(k, math.Float64bits(x)) }

func (k key) flag(is bool) key {
	if is {
		return append(k, 1)
	}
	return append(k, 0)
}

func (k key) steps(steps []tile.Step) key {
	k = k.ints(len(steps))
	for i := range steps {
		s := &steps[i]
		k = k.text(s.Op).ints(int(s.DType)).ints(s.Args...).float(float64(s.Value)).ints(s.Table...)
	}
	return k
}

// op takes a Copy, a Map, a Reduce or a Rows that has no operands yet.
func (k key) op(op *tile.Op) key {
	k = k.text(string(op.Kind)).text(op.Unit).text(op.Operator).steps(op.Steps).ints(len(op.Shapes))
	for _, shape := range op.Shapes {
		k = k.ints(shape...)
	}
	return k
}

func (k key) operands(operands ...operand) key {
	k = k.ints(len(operands))
	for i := range operands {
		o := &operands[i]
		k = o.AppendKey(k.text(o.name).ints(int(o.dtype)))
	}
	return k
}
