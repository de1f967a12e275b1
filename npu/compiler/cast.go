package compiler

import (
	"fmt"
	"slices"
	"strings"

	"npulab/internal/machine"
	"npulab/npu"
)

// floatTypes is in order of preference, for an operator that a device has in another type only.
var floatTypes = []npu.DType{npu.F32, npu.F16, npu.BF16}

// castToDevice writes into the graph every rounding that the device will do,
// so that evaluating the graph gives the program's exact values.
func castToDevice(c *compilation) (err error) {
	if err := refuseIdleArray(c, constants(c.Graph)); err != nil {
		return err
	}
	constant := c.folded(c.Graph)
	if err := refuseUncosted(c.Graph, constant); err != nil {
		return err
	}
	c.Graph, err = c.Graph.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		switch op := old.Op(); {
		case constant[old], op.Kernel != nil: // a user's kernel keeps its precision
		case op.Kind == npu.KindDot:
			return castDot(c.machine, old, in)
		case op.Name == "Cast":
			return cast(in[0], old.DType())
		case op.Kind == npu.KindElementwise || op.Kind == npu.KindReduce:
			return castVectorOp(c.machine, old, in)
		}
		return nil
	})
	c.sunk = c.Graph
	return err
}

// cast undoes a widening rather than add its inverse.
func cast(v *npu.Value, to npu.DType) *npu.Value {
	if v.Op().Name == "Cast" && v.DType() == npu.F32 && to.IsFloat() && to.Bits() < 32 && v.Inputs()[0].DType() == to {
		return v.Inputs()[0]
	}
	return npu.Cast(v, to)
}

// arrayTypes returns the operand types nearest to a product's own that some matrix unit takes.
func arrayTypes(m *machine.Machine, dot *npu.Value) (a, b npu.DType, ok bool) {
	types := typesOf(dot)
	pairs := [][2]npu.DType{{types[0], types[1]}}
	if types[0].IsFloat() {
		for _, t := range floatTypes {
			pairs = append(pairs, [2]npu.DType{t, t})
		}
	} else {
		pairs = append(pairs, [2]npu.DType{npu.I8, npu.I8})
	}
	for _, pair := range pairs {
		if units, _ := matrixUnits(m, pair[0], pair[1]); len(units) > 0 {
			return pair[0], pair[1], true
		}
	}
	return 0, 0, false
}

func castDot(m *machine.Machine, old *npu.Value, in []*npu.Value) *npu.Value {
	a, b, ok := arrayTypes(m, old)
	if !ok {
		return nil
	}
	in[0], in[1] = cast(in[0], a), cast(in[1], b)
	dot := in[0].Graph().Apply("Dot", old.Attrs(), in...)
	if _, result := matrixUnits(m, a, b); result != 0 {
		return npu.Cast(npu.Cast(dot, result), old.DType())
	}
	return dot
}

func castVectorOp(m *machine.Machine, old *npu.Value, in []*npu.Value) *npu.Value {
	if slices.ContainsFunc(typesOf(old), func(t npu.DType) bool { return !t.IsFloat() }) || vectorUnit(m, old.Op(), typesOf(old)...) != m.Host {
		return nil
	}
	for _, t := range floatTypes {
		if vectorUnit(m, old.Op(), t) != m.Host {
			for i := range in {
				in[i] = cast(in[i], t)
			}
			return npu.Cast(in[0].Graph().Apply(old.Op().Name, old.Attrs(), in...), old.DType())
		}
	}
	return nil
}

// refuseIdleArray refuses a model none of whose weights suit the device's
// matrix units: to time it on the host would only mislead.
func refuseIdleArray(c *compilation, constant map[*npu.Value]bool) error {
	var unsuited *npu.Value
	for _, v := range c.Graph.Nodes() {
		if v.Op().Kind != npu.KindDot || constant[v] || !constant[v.Inputs()[0]] && !constant[v.Inputs()[1]] {
			continue
		}
		if _, _, ok := arrayTypes(c.machine, v); ok {
			return nil
		}
		if unsuited == nil {
			unsuited = v
		}
	}
	var pairs []string
	for _, u := range c.machine.Units {
		if u.Matrix != nil {
			for _, t := range u.Matrix.Types {
				pairs = append(pairs, fmt.Sprintf("%v by %v", t.A, t.B))
			}
		}
	}
	if unsuited == nil || len(pairs) == 0 {
		return nil
	}
	remedy := "leave the model in floats: --quant none"
	if slices.Contains(pairs, "i8 by i8") {
		remedy = "quantize it with --quant w8a8 or --quant w4a8 (in Go, quant.Quantize)"
	} else if slices.Contains(pairs, "i8 by i4") {
		remedy = "quantize the float model with --quant w4a8 (in Go, quant.Quantize with quant.W4A8)"
	}
	slices.Sort(pairs)
	types := typesOf(unsuited)
	return fmt.Errorf("%s multiplies only %s, but node %q multiplies %v by %v; %s",
		c.Device.Name, strings.Join(slices.Compact(pairs), " and "), unsuited.Source().Name, types[0], types[1], remedy)
}
