// Package expand lets an exporter write a composite operator that its format lacks.
package expand

import (
	"fmt"

	"npulab/npu"
)

// Alone returns a graph of one node in primitives. Its inputs are the node's operands, in order, and its one output is the result.
func Alone(v *npu.Value) (*npu.Graph, error) {
	alone, in := npu.NewGraph(""), v.Inputs()
	for i, operand := range in {
		in[i] = alone.Input(fmt.Sprint(i), operand.DType(), operand.Shape()...)
	}
	alone.Output("y", alone.Apply(v.Op().Name, v.Attrs(), in...))
	return alone.Primitives()
}
