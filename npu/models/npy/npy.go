// Package npy reads and writes NumPy's .npy and .npz files. Most callers want
// [npulab/npu/models.ReadArrays] and [npulab/npu/models.WriteArrays].
//
// It reads versions 1 to 3, in either byte order and either axis order, of
// booleans, integers and floats. It writes version 1, little-endian and
// row-major. Floats that NumPy lacks are written as F32, and I4 as I8.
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

// Write writes t as a .npy file.
func Write(w io.Writer, t *npu.Tensor) (err error) {
	if t == nil || t.DType() == 0 {
		return errors.New("the tensor is nil")
	}
	if typeCodes[t.DType()] == "" {
		wider := npu.I8
		if t.DType().IsFloat() {
			wider = npu.F32
		}
		if t, err = t.Cast(wider); err != nil {
			return err
		}
	}
	return fileio.Bytes(encodeHeader(t.DType(), t.Shape()), t.Bytes())(w)
}
