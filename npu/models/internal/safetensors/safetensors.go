// Package safetensors reads the safetensors format: the length of a JSON
// header in eight bytes, the header, and the tensors' bytes with no gaps.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"npulab/internal/abort"
	"npulab/npu"
)

// Limits, far above any real file's, that bound the cost of reading a header.
const (
	maxHeaderBytes = 16 << 20
	maxEntryBytes  = 4 << 10
	maxTensors     = 1 << 16
)

var types = map[string]npu.DType{
	"F64": npu.F64, "F32": npu.F32, "F16": npu.F16, "BF16": npu.BF16, "BOOL": npu.Bool,
	"I8": npu.I8, "I16": npu.I16, "I32": npu.I32, "I64": npu.I64,
	"U8": npu.U8, "U16": npu.U16, "U32": npu.U32, "U64": npu.U64,
	"F8_E4M3": npu.E4M3, "F8_E5M2": npu.E5M2, "F8_E8M0": npu.E8M0,
}

type entry struct {
	name    string
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets []int  `json:"data_offsets"`
}

// Tensor is a weight in a file.
type Tensor struct {
	DType npu.DType
	Shape npu.Shape

	start, end int // in the file
}

// Parse returns a file's tensors, which lie over data.
func Parse(data []byte) (npu.Feed, error) {
	described, err := Describe(data, int64(len(data)))
	if err != nil {
		return nil, err
	}
	tensors := npu.Feed{}
	for _, name := range slices.Sorted(maps.Keys(described)) {
		t := described[name]
		if tensors[name], err = npu.FromBytes(t.DType, data[t.start:t.end:t.end], t.Shape...); err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", name, err)
		}
	}
	return tensors, nil
}

// ErrShortHeader is the error for bytes that end before the header does.
var ErrShortHeader = errors.New("it ends inside its header; download it again")

// Describe reads the header from the first bytes of a file of the given size.
func Describe(head []byte, size int64) (map[string]Tensor, error) {
	if len(head) < 10 || head[8] != '{' {
		return nil, errors.New("it is not a safetensors file")
	}
	length := binary.LittleEndian.Uint64(head)
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("its header claims %d bytes, over the limit of %d MiB", length, maxHeaderBytes>>20)
	}
	first := 8 + int(length)
	if first > len(head) {
		return nil, ErrShortHeader
	}
	entries, err := parseHeader(head[8:first])
	if err != nil {
		return nil, fmt.Errorf("its header: %w", err)
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Offsets[0], b.Offsets[0]), cmp.Compare(a.Offsets[1], b.Offsets[1]))
	})
	body, next, tensors := int(size)-first, 0, map[string]Tensor{}
	for _, e := range entries {
		start, end := e.Offsets[0], e.Offsets[1]
		switch {
		case tensors[e.name].DType != 0:
			err = errors.New("it is listed twice")
		case types[e.DType] == 0:
			err = fmt.Errorf("the type %q is not supported; save the model in F32, F16 or BF16", e.DType)
		case start != next || end < start:
			err = fmt.Errorf("it claims bytes %d to %d, but must start at %d", start, end, next)
		case end > body:
			err = fmt.Errorf("it ends at byte %d of %d, so the file is cut short; download it again", end, body)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", e.name, err)
		}
		tensors[e.name], next = Tensor{types[e.DType], e.Shape, first + start, first + end}, end
	}
	if next != body {
		return nil, fmt.Errorf("its last %d bytes belong to no tensor", body-next)
	}
	return tensors, nil
}

// parseHeader decodes an entry at a time, so that a limit stops it early.
func parseHeader(header []byte) (entries []entry, err error) {
	defer abort.Catch(&err)
	decoder := json.NewDecoder(bytes.NewReader(header))
	abort.Must(decoder.Token())
	for count := 0; decoder.More(); count++ {
		var e entry
		e.name, _ = abort.Must(decoder.Token()).(string)
		var raw json.RawMessage
		abort.Check(decoder.Decode(&raw))
		switch {
		case count > maxTensors:
			return nil, fmt.Errorf("it is over the limit of %d tensors", maxTensors)
		case e.name == "__metadata__":
			continue
		case len(raw) > maxEntryBytes || json.Unmarshal(raw, &e) != nil || len(e.Offsets) != 2:
			return nil, fmt.Errorf("tensor %.200q needs a dtype, a shape and two data_offsets", e.name)
		}
		entries = append(entries, e)
	}
	_, err = decoder.Token()
	return entries, err
}
