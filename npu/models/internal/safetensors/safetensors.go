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
	"slices"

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
}

type entry struct {
	name    string
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets []int  `json:"data_offsets"`
}

// Parse returns a file's tensors, which lie over data.
func Parse(data []byte) (npu.Feed, error) {
	if len(data) < 10 || data[8] != '{' {
		return nil, errors.New("it is not a safetensors file")
	}
	length := binary.LittleEndian.Uint64(data)
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("its header claims %d bytes, over the limit of %d MiB", length, maxHeaderBytes>>20)
	}
	if int(length) > len(data)-8 {
		return nil, errors.New("it ends inside its header; download it again")
	}
	entries, err := parseHeader(data[8 : 8+length])
	if err != nil {
		return nil, fmt.Errorf("its header: %w", err)
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Offsets[0], b.Offsets[0]), cmp.Compare(a.Offsets[1], b.Offsets[1]))
	})
	body, next, tensors := data[8+length:], 0, npu.Feed{}
	for _, e := range entries {
		start, end := e.Offsets[0], e.Offsets[1]
		switch {
		case tensors[e.name] != nil:
			err = errors.New("it is listed twice")
		case types[e.DType] == 0:
			err = fmt.Errorf("the type %q is not supported; save the model in F32, F16 or BF16", e.DType)
		case start != next || end < start:
			err = fmt.Errorf("it claims bytes %d to %d, but must start at %d", start, end, next)
		case end > len(body):
			err = fmt.Errorf("it ends at byte %d of %d, so the file is cut short; download it again", end, len(body))
		default:
			tensors[e.name], err = npu.FromBytes(types[e.DType], body[start:end:end], e.Shape...)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", e.name, err)
		}
		next = end
	}
	if next != len(body) {
		return nil, fmt.Errorf("its last %d bytes belong to no tensor", len(body)-next)
	}
	return tensors, nil
}

// parseHeader decodes an entry at a time, so that a limit stops it early.
func parseHeader(header []byte) ([]entry, error) {
	decoder := json.NewDecoder(bytes.NewReader(header))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	var entries []entry
	for count := 0; decoder.More(); count++ {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var e entry
		e.name, _ = key.(string)
		var raw json.RawMessage
		switch err := decoder.Decode(&raw); {
		case err != nil:
			return nil, err
		case count > maxTensors:
			return nil, fmt.Errorf("it is over the limit of %d tensors", maxTensors)
		case e.name == "__metadata__":
			continue
		case len(raw) > maxEntryBytes || json.Unmarshal(raw, &e) != nil || len(e.Offsets) != 2:
			return nil, fmt.Errorf("tensor %.200q needs a dtype, a shape and two data_offsets", e.name)
		}
		entries = append(entries, e)
	}
	_, err := decoder.Token()
	return entries, err
}
