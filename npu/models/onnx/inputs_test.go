package onnx_test

import (
	"fmt"
	"testing"

	"npulab/npu/models/onnx"
	"npulab/test/onnxtest"
)

func TestSymbolsOfADecoder(t *testing.T) {
	m := model{Outputs: []onnxtest.Value{{Name: "ids"}}, Inputs: []onnxtest.Value{
		{Name: "cache", Dims: []any{2, "batch", "past"}},
		{Name: "ids", Dims: []any{"batch", "length"}},
		{Name: "mask", Dims: []any{"batch", "past + length"}},
		{Name: "other", Dims: []any{"?", "past + 1"}},
	}}
	for want, given := range map[string]shapes{
		"[2x1x5][1x3][1x8][1x6]": {"past": {5}, "length": {3}},
		"[2x4x5][4x3][4x8][1x6]": {"past": {5}, "ids": {4, 3}},
		"[2x4x5][3x3][7x9][1x6]": {"cache": {2, 4, 5}, "ids": {3, 3}, "mask": {7, 9}},
	} {
		got := ""
		for _, in := range decode(t, m, given).Inputs() {
			got += fmt.Sprint(in.Shape())
		}
		if got != want {
			t.Errorf("with %v the inputs are %s, want %s", given, got, want)
		}
	}
	for want, given := range map[string]shapes{
		`"mask" has the size "batch", which is given as both 4 and 3`: {"cache": {2, 4, 5}, "ids": {3, 3}},
		`"past" is a symbolic size, and takes one positive number`:    {"past": {1, 5}},
		`did you mean "length"`:                         {"lengt": {3}},
		`"ids" has the symbolic shape [batch x length]`: {"past": {5}},
	} {
		wantRefusal(t, m, onnx.Options{Shapes: given}, want)
	}
}
