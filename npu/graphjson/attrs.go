package graphjson

import (
	"fmt"
	"maps"
	"slices"

	"npulab/npu"
	"npulab/npu/layout"
)

// attr has one field set, so that 2 and 2.0 stay apart.
type attr struct {
	Int   *int           `json:"int,omitempty"`
	Ints  *[]int         `json:"ints,omitempty"`
	Float *layout.Number `json:"float,omitempty"`
	DType *npu.DType     `json:"dtype,omitempty"`
}

func encodeAttrs(attrs npu.Attrs) map[string]attr {
	encoded := map[string]attr{}
	for _, key := range slices.Sorted(maps.Keys(attrs)) {
		switch v := attrs[key].(type) {
		case int:
			encoded[key] = attr{Int: &v}
		case []int:
			encoded[key] = attr{Ints: new(append([]int{}, v...))} // never null
		case float64:
			encoded[key] = attr{Float: new(layout.Number(v))}
		case npu.DType:
			encoded[key] = attr{DType: &v}
		}
	}
	return encoded
}

func decodeAttrs(encoded map[string]attr) (npu.Attrs, error) {
	attrs := npu.Attrs{}
	for _, key := range slices.Sorted(maps.Keys(encoded)) {
		switch a := encoded[key]; {
		case a.Int != nil && a == attr{Int: a.Int}:
			attrs[key] = *a.Int
		case a.Ints != nil && a == attr{Ints: a.Ints}:
			attrs[key] = *a.Ints
		case a.Float != nil && a == attr{Float: a.Float}:
			attrs[key] = float64(*a.Float)
		case a.DType != nil && a == attr{DType: a.DType}:
			attrs[key] = *a.DType
		default:
			return nil, fmt.Errorf("attribute %q must have one of int, ints, float and dtype", key)
		}
	}
	return attrs, nil
}
