package npu

import (
	"fmt"
	"slices"

	"npulab/internal/memory"
)

// Tensor is a dense array in row-major order, stored little-endian.
// Graphs and programs share the tensors that they are given and never write to them.
type Tensor struct {
	dtype DType
	shape Shape
	data  []byte
}

// Zeros returns a new tensor of zeros. It refuses one that there is no memory for.
func Zeros(dtype DType, shape ...int) (*Tensor, error) {
	size, err := tensorBytes(dtype, shape)
	if err != nil {
		return nil, err
	}
	data, err := memory.Make[byte](size)
	if err != nil {
		return nil, fmt.Errorf("a tensor of %v%v: %w", dtype, Shape(shape), err)
	}
	return &Tensor{dtype: dtype, shape: slices.Clone(shape), data: data}, nil
}

// FromBytes returns a tensor over data, which it does not copy.
func FromBytes(dtype DType, data []byte, shape ...int) (*Tensor, error) {
	size, err := tensorBytes(dtype, shape)
	if err != nil {
		return nil, err
	}
	if size != len(data) {
		return nil, fmt.Errorf("%v%v takes %d bytes, but there are %d", dtype, Shape(shape), size, len(data))
	}
	return &Tensor{dtype: dtype, shape: slices.Clone(shape), data: data}, nil
}

// FromValues returns a tensor of the values, rounded to dtype.
func FromValues(dtype DType, values []float64, shape ...int) (*Tensor, error) {
	if Shape(shape).check(0) == nil && Shape(shape).Len() != len(values) {
		return nil, fmt.Errorf("shape %v holds %d values, but there are %d", Shape(shape), Shape(shape).Len(), len(values))
	}
	t, err := Zeros(dtype, shape...)
	if err != nil {
		return nil, err
	}
	dtype.Encode(t.data, 0, values)
	return t, nil
}

// FromFloat32s returns an F32 tensor with a copy of the values.
func FromFloat32s(values []float32, shape ...int) (*Tensor, error) {
	data, err := memory.Make[byte](4 * len(values))
	if err != nil {
		return nil, err
	}
	for i, v := range values {
		storeBits(data, i, 32, formats[F32].toBits(float64(v)))
	}
	return FromBytes(F32, data, shape...)
}

func tensorBytes(dtype DType, shape Shape) (int, error) {
	if !dtype.valid() {
		return 0, fmt.Errorf("%d is not an element type; use one such as npu.F32", dtype)
	}
	if err := shape.check(0); err != nil {
		return 0, err
	}
	return dtype.Bytes(shape.Len()), nil
}

// DType returns the type of the elements.
func (t *Tensor) DType() DType { return t.dtype }

// Shape returns a copy of the shape.
func (t *Tensor) Shape() Shape { return slices.Clone(t.shape) }

// Len returns the number of elements.
func (t *Tensor) Len() int { return t.shape.Len() }

// Bytes returns the tensor's own storage. Do not write to it once a graph has the tensor as a weight.
func (t *Tensor) Bytes() []byte { return t.data }

// Float64s returns a copy of the elements. Integers beyond 2^53 are rounded.
func (t *Tensor) Float64s() []float64 {
	values := memory.Must[float64](t.Len())
	t.dtype.Decode(values, t.data, 0)
	return values
}

// Float32s returns a copy of the elements.
func (t *Tensor) Float32s() []float32 {
	values := memory.Must[float32](t.Len())
	buffer := make([]float64, min(len(values), 1024))
	for first := 0; first < len(values); first += len(buffer) {
		chunk := buffer[:min(len(buffer), len(values)-first)]
		t.dtype.Decode(chunk, t.data, first)
		for i, v := range chunk {
			values[first+i] = float32(v)
		}
	}
	return values
}

// Cast returns the tensor with its elements converted to dtype, as by [DType.Convert].
func (t *Tensor) Cast(dtype DType) (*Tensor, error) {
	if dtype == t.dtype {
		return t, nil
	}
	out, err := Zeros(dtype, t.shape...)
	if err != nil {
		return nil, err
	}
	buffer := make([]Word, min(t.Len(), 1024))
	for first := 0; first < t.Len(); first += len(buffer) {
		chunk := buffer[:min(len(buffer), t.Len()-first)]
		if t.dtype.Load(chunk, t.data, first); !t.dtype.IsFloat() || !dtype.IsFloat() { // Store rounds floats
			dtype.Convert(chunk, chunk, t.dtype)
		}
		dtype.Store(out.data, first, chunk)
	}
	return out, nil
}
