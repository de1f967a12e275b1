package npu_test

import (
	"strings"
	"testing"

	"npulab/npu"
)

func TestCompoundOperatorsReportTheirOwnFaults(t *testing.T) {
	weights := func(x *npu.Value, rows int) npu.Recurrent {
		return npu.Recurrent{W: x.Graph().ShapeOnly("w", npu.F32, rows, 4), R: x.Graph().ShapeOnly("r", npu.F32, rows, 5)}
	}
	for want, build := range map[string]func(x *npu.Value) *npu.Value{
		`(Einsum): equation "abc,abc": it has 2 terms for 1`: func(x *npu.Value) *npu.Value { return npu.Einsum("abc,abc", x) },
		`the term "ab" does not fit operand 1, [2x3x4]`:      func(x *npu.Value) *npu.Value { return npu.Einsum("ab", x) },
		"axis 0 of operand 2, [2x3x4], differs in size":      func(x *npu.Value) *npu.Value { return npu.Einsum("abc,bac", x, x) },
		"the result's label 'z' must be in an operand":       func(x *npu.Value) *npu.Value { return npu.Einsum("abc->z", x) },
		`the result needs a "..." too`:                       func(x *npu.Value) *npu.Value { return npu.Einsum("a...->a", x) },
		"(Einsum): input 2 is not a value of this graph":     func(x *npu.Value) *npu.Value { return npu.Einsum("abc,a", x, nil) },
		"(GRU): R must be f32[15x5]":                         func(x *npu.Value) *npu.Value { return npu.GRU(x, weights(x, 20)) },
		"(GRU): input 2 is not a value of this graph":        func(x *npu.Value) *npu.Value { return npu.GRU(x, npu.Recurrent{}) },
		"(LSTM): 5000 steps are over the limit of 4096": func(x *npu.Value) *npu.Value {
			_, cell := npu.LSTM(x.Graph().Input("long", npu.F32, 5000, 1, 4), weights(x, 20))
			return cell
		},
	} {
		g := npu.NewGraph("g")
		g.Output("y", npu.Neg(build(g.Input("x", npu.F32, 2, 3, 4))))
		if err := g.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %s", err, want)
		}
	}
}

func FuzzEinsum(f *testing.F) {
	for _, equation := range []string{"aab,bc->ca", "...b,b...", "a...,ab->...", " i i j , j k "} {
		f.Add(equation)
	}
	f.Fuzz(func(t *testing.T, equation string) {
		g := npu.NewGraph("g")
		g.Output("y", npu.Einsum(equation, g.Input("a", npu.F32, 2, 2, 3), g.Input("b", npu.F32, 3, 1)))
		if _, err := g.Primitives(); err != nil && !strings.Contains(err.Error(), "(Einsum): equation") {
			t.Errorf("the error does not blame the equation: %v", err)
		}
	})
}
