// Package gguf reads versions 2 and 3 of llama.cpp's file format: typed
// metadata, a table of tensors, and their aligned bytes.
package gguf

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/internal/blocks"
)

// Limits, far above any real file's, that bound the cost of reading a header.
const (
	maxHeaderBytes = 64 << 20
	maxEntries     = 1 << 16
	maxListLength  = 1 << 21
	maxNameBytes   = 1 << 10
	maxAxes        = 4
)

// File is a parsed file. It lies over the bytes that it was parsed from.
type File struct {
	Metadata map[string]Value
	Tensors  map[string]Tensor
}

// Tensor is a weight as it is stored.
type Tensor struct {
	// Shape has the outermost axis first, the reverse of the file's order.
	Shape npu.Shape
	// Format is a key of [blocks.Formats] if Data is U8 rows of blocks, and 0 if it is the values.
	Format int
	DType  npu.DType // of Data
	// Data is nil if only the file's header was read.
	Data *npu.Tensor
}

var plainTypes = map[int]npu.DType{0: npu.F32, 1: npu.F16, 30: npu.BF16}

// otherTypes serves only to refuse by name.
var otherTypes = map[int]string{
	9: "Q8_1", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S",
	21: "IQ3_S", 22: "IQ2_S", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64",
	29: "IQ1_M", 34: "TQ1_0", 35: "TQ2_0", 40: "NVFP4", 41: "Q1_0",
}

// entry is a row of the table of tensors.
type entry struct {
	name   string
	shape  npu.Shape
	kind   int
	offset uint64
}

// Parse reads a file's header and checks that every tensor is there.
func Parse(data []byte) (*File, error) { return ParseHead(data, int64(len(data))) }

// ErrShortHeader is the error for bytes that end before the header does.
var ErrShortHeader = errors.New("it ends inside its header; download it again")

// ParseHead is [Parse] for the first bytes of a file of the given size. Tensors beyond them have no Data.
func ParseHead(data []byte, size int64) (_ *File, err error) {
	defer abort.Catch(&err)
	if !bytes.HasPrefix(data, []byte("GGUF")) {
		return nil, errors.New("it is not a GGUF file")
	}
	r := &reader{data: data, at: 4}
	switch version := uint32(r.uint(4)); {
	case bits.ReverseBytes32(version) == 3:
		return nil, errors.New("it is big-endian; convert it with gguf-convert-endian")
	case version != 2 && version != 3:
		return nil, fmt.Errorf("it is GGUF version %d, but only 2 and 3 are read", version)
	}
	tensors, keys := r.count(8, maxEntries, "tensors"), r.count(8, maxEntries, "metadata keys")
	f := &File{Metadata: map[string]Value{}, Tensors: map[string]Tensor{}}
	for range keys {
		key := r.name()
		if _, twice := f.Metadata[key]; twice {
			return nil, fmt.Errorf("the key %q is listed twice", key)
		}
		f.Metadata[key] = r.value()
	}
	var entries []entry
	for range tensors {
		entries = append(entries, r.entry())
	}
	start := f.bodyStart(r.at)
	for _, e := range entries {
		if _, twice := f.Tensors[e.name]; twice {
			return nil, fmt.Errorf("tensor %q is listed twice", e.name)
		}
		if f.Tensors[e.name], err = e.tensor(data[min(start, len(data)):], max(size-int64(start), 0)); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", e.name, err)
		}
	}
	return f, nil
}

// bodyStart returns the byte that tensors' offsets count from.
func (f *File) bodyStart(headerEnd int) int {
	alignment := 32
	if v, ok := f.Metadata["general.alignment"]; ok {
		number, _ := v.Scalar().(float64)
		if alignment = int(min(number, 1<<30)); alignment < 1 || alignment&(alignment-1) != 0 {
			abort.Withf("general.alignment must be a power of two")
		}
	}
	return (headerEnd + alignment - 1) / alignment * alignment
}

func (r *reader) entry() entry {
	e := entry{name: r.name()}
	for range r.count(4, maxAxes, "axes in a tensor") {
		e.shape = append(e.shape, r.count(8, 1<<31-1, "elements along an axis"))
	}
	slices.Reverse(e.shape)
	e.kind, e.offset = int(r.uint(4)), r.uint(8)
	return e
}

func (e entry) tensor(body []byte, bodySize int64) (t Tensor, err error) {
	t.Shape = e.shape
	dtype, stored, last := plainTypes[e.kind], slices.Clone(e.shape), len(e.shape)-1
	if format, ok := blocks.Formats[e.kind]; ok {
		if last < 0 || stored[last]%format.Elements != 0 {
			return t, fmt.Errorf("the rows of shape %v are not whole %s blocks of %d", e.shape, format.Name, format.Elements)
		}
		t.Format, dtype, stored[last] = e.kind, npu.U8, stored[last]/format.Elements*format.Bytes
	}
	if dtype == 0 {
		return t, unsupportedType(e.kind)
	}
	size := float64(dtype.Bytes(1)) // a float, so that it cannot overflow
	for _, n := range stored {
		size *= float64(n)
	}
	if float64(e.offset)+size > float64(bodySize) {
		return t, fmt.Errorf("it claims %.0f bytes from byte %d of %d, so the file is cut short; download it again", size, e.offset, bodySize)
	}
	t.DType = dtype
	if end := int(e.offset) + int(size); end <= len(body) {
		t.Data, err = npu.FromBytes(dtype, body[e.offset:end:end], stored...)
	}
	return t, err
}

func unsupportedType(kind int) error {
	name, ok := otherTypes[kind]
	if !ok {
		name = fmt.Sprint("number ", kind)
	}
	known := []string{"F32", "F16", "BF16"}
	for _, number := range slices.Sorted(maps.Keys(blocks.Formats)) {
		known = append(known, blocks.Formats[number].Name)
	}
	return fmt.Errorf("the type %s is not supported; use a file of %s", name, strings.Join(known, ", "))
}
