// Package expand lets an exporter write a composite operator that its format lacks.
package expand

import (
	"fmt"

	"npulab/npu"
)

// Inline writes a composite node as primitives, and returns its result. T is a value of the exporter's own.
// addNodes is given the primitives' graph and its inputs, and fills in the other values.
func Inline[T any](v *npu.Value, operands []T, addNodes func(*npu.Graph, map[*npu.Value]T) error) (result T, err error) {
	g, in := npu.NewGraph(""), v.Inputs()
	for i, operand := range in {
		in[i] = g.Input(fmt.Sprint(i), operand.DType(), operand.Shape()...)
	}
	g.Output("y", g.Apply(v.Op().Name, v.Attrs(), in...))
	if g, err = g.Primitives(); err != nil {
		return result, err
	}
	values := map[*npu.Value]T{}
	for i, input := range g.Inputs() {
		values[input] = operands[i]
	}
	err = addNodes(g, values)
	return values[g.Outputs()[0].Value], err
}
