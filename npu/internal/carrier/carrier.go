// Package carrier chooses the stock operator whose place a user's kernel takes,
// in a stack that knows only its own operators. The list and the rules are
// those of npunlock (https://github.com/hsfzxjy/npunlock).
package carrier

import (
	"fmt"
	"slices"
	"strings"

	"npulab/npu"
)

// Carrier is a stock operator on certain types.
type Carrier struct {
	// Type is its name in OpenVINO.
	Type string
	// Op is the operator of ours that does like work, on one input or on each pair.
	Op     string
	Inputs int
	In     npu.DType
	Out    npu.DType
}

var carriers = []Carrier{
	{"Abs", "Abs", 1, npu.F16, npu.F16},
	{"Abs", "Abs", 1, npu.F32, npu.F32},
	{"Convert", "Cast", 1, npu.F32, npu.F16},
	{"Convert", "Cast", 1, npu.F16, npu.F32},
	{"Maximum", "Max", 2, npu.F16, npu.F16},
	{"FakeQuantize", "Max", 5, npu.F16, npu.F16},
}

func (c Carrier) inputTypes() []npu.DType { return slices.Repeat([]npu.DType{c.In}, c.Inputs) }

func (c Carrier) String() string {
	return fmt.Sprintf("%s(%s)", c.Type, signature(c.inputTypes(), c.Out))
}

func signature(in []npu.DType, out npu.DType) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprintf("%v", in), "[]"), " ", ", ") + " -> " + out.String()
}

// Refusal says why a carrier does not suit a node.
type Refusal struct {
	Carrier Carrier
	Reason  string
}

// Choose returns the carrier of a kernel's node, or nil, and why each other one was refused.
func Choose(v *npu.Value) (chosen *Carrier, refused []Refusal) {
	for _, c := range carriers {
		if reason := c.objection(v); reason != "" {
			refused = append(refused, Refusal{c, reason})
		} else {
			chosen = &c
		}
	}
	return chosen, refused
}

func (c Carrier) objection(v *npu.Value) string {
	k, in := v.Op().Kernel, v.Inputs()
	var types []npu.DType
	for _, x := range in {
		types = append(types, x.DType())
	}
	switch {
	case !k.Elementwise():
		return "the kernel needs whole rows or tiles, which a carrier's chunks may cut"
	case len(k.Out) != 1:
		return fmt.Sprintf("the kernel has %d outputs, and a carrier has one", len(k.Out))
	case len(in) != c.Inputs:
		return fmt.Sprintf("the kernel's number of inputs is %d", len(in))
	case !slices.Equal(types, c.inputTypes()) || v.DType() != c.Out:
		return "the kernel's types are " + signature(types, v.DType())
	}
	for i, x := range in {
		if x.Shape().Len() != v.Shape().Len() {
			return fmt.Sprintf("input %d is broadcast from %v to %v", i+1, x.Shape(), v.Shape())
		}
	}
	return ""
}

// Summary gives each reason once, after the carriers that it refuses.
func Summary(refused []Refusal) (lines []string) {
	var reasons []string
	names := map[string][]string{}
	for _, r := range refused {
		if names[r.Reason] == nil {
			reasons = append(reasons, r.Reason)
		}
		names[r.Reason] = append(names[r.Reason], r.Carrier.String())
	}
	for _, reason := range reasons {
		which := strings.Join(names[reason], ", ")
		if len(names[reason]) == len(carriers) {
			which = "all"
		}
		lines = append(lines, which+": "+reason)
	}
	return lines
}
