// Package npy reads and writes NumPy's .npy and .npz files. Most callers want
// [npulab/npu/models.ReadArrays] and [npulab/npu/models.WriteArrays].
//
// It reads versions 1 to 3, in either byte order and either axis order, of
// booleans, integers and floats. It writes version 1, little-endian and
// row-major. NumPy has no BF16 or I4, so those are written as F32 and I8.
package npy

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/fileio"
	"npulab/npu"
	"npulab/npu/ref"
)

// Read reads one array from r, which holds size bytes. A header that claims
// more than that is refused before anything is allocated.
func Read(r io.Reader, size int64) (_ *npu.Tensor, err error) {
	defer abort.Catch(&err)
	h := readHeader(r)
	claimed := float64(h.dtype.Bytes(1)) // a float, since the product may overflow
	for _, n := range h.shape {
		claimed *= float64(n)
	}
	if claimed > float64(size-h.size) {
		return nil, fmt.Errorf("it is truncated or damaged: the header claims %v%v, which takes %.0f bytes, but %d follow", h.dtype, h.shape, claimed, size-h.size)
	}
	if h.fortran {
		slices.Reverse(h.shape)
	}
	t := abort.Must(npu.Zeros(h.dtype, h.shape...))
	readFull(r, t.Bytes())
	if h.bigEndian {
		for element := range slices.Chunk(t.Bytes(), h.dtype.Bytes(1)) {
			slices.Reverse(element)
		}
	}
	if h.fortran {
		return ref.Transpose(t), nil
	}
	return t, nil
}

// widerTypes stand in for those that NumPy lacks.
var widerTypes = map[npu.DType]npu.DType{npu.BF16: npu.F32, npu.I4: npu.I8}

// Write writes t as a .npy file.
func Write(w io.Writer, t *npu.Tensor) (err error) {
	if t == nil || t.DType() == 0 {
		return errors.New("the tensor is nil")
	}
	if wider, ok := widerTypes[t.DType()]; ok {
		if t, err = t.Cast(wider); err != nil {
			return err
		}
	}
	return fileio.Bytes(encodeHeader(t.DType(), t.Shape()), t.Bytes())(w)
}
