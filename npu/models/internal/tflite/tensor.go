package tflite

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/models/internal/reading"
)

// tensor is one of the file, with the value that the graph has for it.
type tensor struct {
	name      string
	dtype     npu.DType
	shape     npu.Shape
	signature []int // the shape, with -1 where it is open; it may be left out
	data      []byte
	variable  bool // it is the state of a recurrence

	scales []float64 // none, one, or one for each place along axis
	zeros  []int
	axis   int

	value  *npu.Value // in the held type; nil until it is made
	source npu.Source // the operator that made it
}

const (
	unsignedShift = 128
	maxRank       = 8
)

func (b *builder) tensor(index int) *tensor {
	if t := b.tensors[index]; t != nil {
		return t
	}
	b.budget.Spend(reading.NodeCost)
	stored := b.subgraph.element(subgraphTensors, index, "tensor")
	quantization, typeName := stored.child(tensorQuantization, ""), nameOf(typeNames, stored.enum(tensorType))
	t := &tensor{
		name:  b.names.unique(cmp.Or(b.text(stored, tensorName), fmt.Sprint("tensor_", index))),
		dtype: dtypes[typeName], shape: b.ints(stored, tensorShape), signature: b.ints(stored, tensorSignature),
		data: b.buffer(stored.int(tensorBuffer)), variable: stored.flag(tensorIsVariable),
		scales: b.floats(quantization, quantizationScales), zeros: b.longs(quantization, quantizationZeros), axis: quantization.int(quantizationAxis),
	}
	switch {
	case t.dtype == 0:
		refuse("the tensor %q has the type %s, which is not supported", t.name, typeName)
	case len(t.shape) > maxRank || len(t.signature) > maxRank:
		refuse("the tensor %q has %d axes, and the limit is %d", t.name, max(len(t.shape), len(t.signature)), maxRank)
	case stored.has(tensorSparsity):
		refuse("the tensor %q is stored sparse, which is not supported; convert the model without EXPERIMENTAL_SPARSITY", t.name)
	case stored.int(tensorExternalBuffer) != 0:
		refuse("the tensor %q is stored in another file, which is not supported; convert the model to one file", t.name)
	case quantization.has(quantizationDetails):
		refuse("the tensor %q is quantized in blocks or in a custom way, which is not supported; use a scale for each channel", t.name)
	}
	t.source = npu.Source{Name: t.name, Type: "Cast"}
	b.tensors[index] = t
	return t
}

// buffer returns a constant's bytes. Those of a large model lie after the FlatBuffer.
func (b *builder) buffer(index int) []byte {
	if index == 0 { // It stands for none.
		return nil
	}
	stored := b.model.element(modelBuffers, index, "buffer")
	start, size, end := stored.uint64(bufferOffset), stored.uint64(bufferSize), uint64(len(b.file))
	switch {
	case start <= 1:
		return stored.bytes(bufferData)
	case start > end || size > end-start:
		reading.RefuseDamaged("buffer %d has %d bytes from byte %d on, but there are only %d, so it may be cut short", index, size, start, end)
	}
	return b.file[start : start+size]
}

// exampleShape fills in the open sizes, for a message.
func (t *tensor) exampleShape() []int {
	return reading.Tabulate(len(t.signature), func(a int) int {
		if size := t.signature[a]; size > 0 || a == 0 {
			return max(size, 1)
		}
		return reading.ExampleSize
	})
}

// heldType is the tensor's type inside the graph.
func (t *tensor) heldType() npu.DType {
	if t.dtype == npu.U8 {
		return npu.I8
	}
	return t.dtype
}

// shift is what is taken from the tensor's values to hold them.
func (t *tensor) shift() int {
	if t.dtype == npu.U8 {
		return unsignedShift
	}
	return 0
}

// held takes values from the tensor's own type to its held one, and stored takes them back.
func (t *tensor) held(x *npu.Value) *npu.Value   { return shifted(x, -t.shift(), t.heldType()) }
func (t *tensor) stored(x *npu.Value) *npu.Value { return shifted(x, t.shift(), t.dtype) }

func shifted(x *npu.Value, by int, to npu.DType) *npu.Value {
	if by == 0 {
		return x
	}
	x = npu.Cast(x, npu.I32)
	return npu.Cast(npu.Add(x, scalar(x, float64(by))), to)
}

// value returns the tensor in its held type. A constant joins the graph when it is first read.
func (b *builder) value(t *tensor) *npu.Value {
	switch {
	case t.value != nil:
	case t.variable:
		zero := 0
		if t.quantized() {
			zero = t.format().Zero
		}
		t.value = valid(npu.Broadcast(b.graph.Scalar(t.heldType(), float64(zero)), t.shape...))
	default:
		t.value = b.budget.Exempt(valid(b.graph.Const(t.name, b.constant(t))))
	}
	return t.value
}

func (b *builder) constant(t *tensor) *npu.Tensor {
	if len(t.data) == 0 && !slices.Contains(t.shape, 0) {
		reading.RefuseDamaged("the tensor %q has no data, and is read before any operator makes it", t.name)
	}
	b.budget.Spend(len(t.data))
	data := t.data
	if t.dtype == npu.U8 {
		data = memory.Clone(data)
		for i := range data {
			data[i] -= unsignedShift
		}
	}
	values, err := npu.FromBytes(t.heldType(), data, t.shape...)
	if err != nil {
		reading.RefuseDamaged("in the tensor %q, %v", t.name, err)
	}
	return values
}

// quantized reports whether the tensor's integers stand for real numbers. I32 is left out, since it may have a scale and yet be plain.
func (t *tensor) quantized() bool {
	return !t.dtype.IsFloat() && t.dtype != npu.Bool && t.dtype.Bits() <= 16
}

// format returns the one scale and zero point of an activation, in its held type.
func (t *tensor) format() affine.Format {
	switch {
	case t.dtype.IsFloat() || t.dtype == npu.Bool || t.dtype == npu.I64 || t.dtype == npu.I4:
		refuse("it needs quantized integers, but the tensor %q is %v", t.name, t.dtype)
	case len(t.scales) != 1:
		refuse("it needs one scale for the tensor %q, which has %d", t.name, len(t.scales))
	}
	scales, zeros := t.channels(t.axis)
	if scales[0] == 0 || t.dtype == npu.I32 && zeros[0] != 0 {
		reading.RefuseDamaged("the tensor %q has the scale %v and the zero point %d", t.name, scales[0], zeros[0])
	}
	return affine.NewFormat(t.heldType(), scales[0], zeros[0])
}

// channels returns the scales and the held zero points: one of each, or one for each place along the given axis.
func (t *tensor) channels(axis int) (scales []float64, zeros []int) {
	count := len(t.scales)
	switch {
	case count == 0:
		refuse("the tensor %q holds integers but has no scale", t.name)
	case count > 1 && (t.axis != axis || axis < 0 || axis >= len(t.shape) || count != t.shape[axis]):
		refuse("the tensor %q, of shape %v, has %d scales along axis %d; it may have one, or one for each output channel", t.name, t.shape, count, t.axis)
	case len(t.zeros) > 1 && len(t.zeros) != count:
		reading.RefuseDamaged("the tensor %q has %d scales but %d zero points", t.name, count, len(t.zeros))
	}
	least, largest := t.dtype.Range()
	for i, scale := range t.scales {
		zero := 0
		if len(t.zeros) > 0 {
			zero = t.zeros[i%len(t.zeros)]
		}
		if !(scale >= 0 && scale <= math.MaxFloat32) || float64(zero) < least || float64(zero) > largest {
			reading.RefuseDamaged("the tensor %q, of %v, has the scale %v and the zero point %d", t.name, t.dtype, scale, zero)
		}
		zeros = append(zeros, zero-t.shift())
	}
	return t.scales, zeros
}

// reals returns the numbers that a tensor stands for, as F32.
func (b *builder) reals(t *tensor) *npu.Value {
	x := b.value(t)
	if t.dtype.IsFloat() {
		return npu.Cast(x, npu.F32)
	}
	scales, zeros := t.channels(t.axis)
	trailing := len(t.shape) - 1 - t.axis
	return npu.DequantizeLinear(x, along(b.graph, npu.F32, scales, trailing), along(b.graph, npu.F32, zeros, trailing))
}

// along makes a constant of a list, with axes of size 1 after it. If its numbers are all alike, it is a scalar.
func along[T int | float64](g *npu.Graph, dtype npu.DType, list []T, trailing int) *npu.Value {
	if slices.Min(list) == slices.Max(list) {
		return g.Scalar(dtype, float64(list[0]))
	}
	values := reading.Tabulate(len(list), func(i int) float64 { return float64(list[i]) })
	return g.Const("", abort.Must(npu.FromValues(dtype, values, withTrailing(len(list), trailing)...)))
}

func withTrailing(size, trailing int) []int {
	return append([]int{size}, slices.Repeat([]int{1}, trailing)...)
}
