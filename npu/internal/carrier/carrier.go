// Package carrier chooses the stock operator whose place a user's kernel takes,
// in a stack that knows only its own operators. The device lists them. The rules
// are those of npunlock (https://github.com/hsfzxjy/npunlock).
package carrier

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/devices"
)

// defaultDevice has the carriers of reports and exports that name no device.
const defaultDevice = "npu3720"

// Of returns the carriers of a device, or of the default one if that is nil.
func Of(d *devices.Device) (_ []devices.Carrier, err error) {
	if d == nil {
		d, err = devices.Get(defaultDevice)
	} else if err = d.Validate(); err == nil {
		d, err = devices.Parse(d.Name, []byte(d.String())) // That migrates one of an earlier format.
	}
	if err != nil {
		return nil, err
	}
	carriers := within(&devices.Group{Units: d.Units, Groups: d.Groups})
	if len(carriers) == 0 {
		return nil, fmt.Errorf("device %q has no `prebuilt` unit with `carriers`; `npusim devices %s` shows one", d.Name, defaultDevice)
	}
	return carriers, nil
}

func within(g *devices.Group) (carriers []devices.Carrier) {
	for _, name := range slices.Sorted(maps.Keys(g.Units)) {
		if v := g.Units[name].Vector; v != nil && v.Prebuilt {
			carriers = append(carriers, v.Carriers...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.Groups)) {
		carriers = append(carriers, within(g.Groups[name])...)
	}
	return carriers
}

// Describe writes a carrier as "Abs(f32 -> f32)", or "Maximum(f16, f16 row -> f16)".
func Describe(c *devices.Carrier) string {
	return fmt.Sprintf("%s(%s)", c.Name, signature(c.In, c.Broadcast, c.Out))
}

func signature(in []npu.DType, broadcast string, out npu.DType) string {
	return strings.TrimSpace(strings.Join(lists.Map(in, npu.DType.String), ", ")+" "+broadcast) + " -> " + out.String()
}

// Refusal says why a carrier does not suit a node.
type Refusal struct{ Carrier, Reason string }

// Choose returns the first carrier that suits a kernel's node, or nil, and the reasons of those that do not.
func Choose(carriers []devices.Carrier, v *npu.Value) (chosen *devices.Carrier, refused []Refusal) {
	for _, c := range carriers {
		if reason := objection(c, v); reason != "" {
			refused = append(refused, Refusal{Describe(&c), reason})
		} else if chosen == nil {
			chosen = &c
		}
	}
	return chosen, refused
}

func objection(c devices.Carrier, v *npu.Value) string {
	k, in := v.Op().Kernel, v.Inputs()
	types := lists.Map(in, (*npu.Value).DType)
	switch {
	case !k.Elementwise():
		return "the kernel needs whole rows or tiles, which a carrier's chunks may cut"
	case len(k.Out) != 1:
		return fmt.Sprintf("the kernel has %d outputs, and a carrier has one", len(k.Out))
	case len(in) != len(c.In):
		return fmt.Sprintf("the kernel's number of inputs is %d", len(in))
	case !slices.Equal(types, c.In) || v.DType() != c.Out:
		return "the kernel's types are " + signature(types, "", v.DType())
	}
	for i, x := range in {
		switch shape := x.Shape(); {
		case i == len(in)-1 && c.Broadcast != "":
			if !isOne(c.Broadcast, shape, v.Shape()) {
				return fmt.Sprintf("input %d is %v, and not a %s for %v", i+1, shape, c.Broadcast, v.Shape())
			}
		case shape.Len() != v.Shape().Len():
			return fmt.Sprintf("input %d is broadcast from %v to %v", i+1, shape, v.Shape())
		}
	}
	return ""
}

// isOne reports whether an operand is a scalar, or one row of the result.
func isOne(what string, operand, result npu.Shape) bool {
	if what == devices.BroadcastScalar {
		return operand.Len() == 1
	}
	return len(operand) > 0 && operand[len(operand)-1] == operand.Len() && operand.Len() == result[len(result)-1]
}

// Summary is for a node that all carriers refuse. It gives each reason once, after the carriers that have it.
func Summary(refused []Refusal) (lines []string) {
	var reasons []string
	names := map[string][]string{}
	for _, r := range refused {
		if names[r.Reason] == nil {
			reasons = append(reasons, r.Reason)
		}
		names[r.Reason] = append(names[r.Reason], r.Carrier)
	}
	for _, reason := range reasons {
		which := strings.Join(names[reason], ", ")
		if len(names[reason]) == len(refused) {
			which = "all"
		}
		lines = append(lines, which+": "+reason)
	}
	return lines
}
