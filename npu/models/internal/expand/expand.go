// Package expand replaces a composite operator by its primitives, for a file format that lacks it.
package expand

import (
	"fmt"

	"npulab/internal/lists"
	"npulab/npu"
)

// Primitives returns v's operator as a graph of its own. declare makes each operand, as [npu.Graph.Input] does.
func Primitives(v *npu.Value, declare func(*npu.Graph, string, npu.DType, ...int) *npu.Value) (*npu.Graph, error) {
	g, in := npu.NewGraph(""), v.Inputs()
	for i, operand := range in {
		in[i] = declare(g, fmt.Sprint(i), operand.DType(), operand.Shape()...)
	}
	g.Output("y", g.Apply(v.Op().Name, v.Attrs(), in...))
	return g.Primitives()
}

// Writer adds a node to an exporter's model. T is a value of the exporter's own.
// The source is that of the outermost node, so that primitives keep their composite's name.
type Writer[T any] func(v *npu.Value, source npu.Source, operands []T) (T, error)

// Walk writes g's nodes and adds their results to values, which holds g's inputs.
// A built-in composite that write refuses is written as its primitives.
func Walk[T any](g *npu.Graph, values map[*npu.Value]T, write Writer[T]) error {
	for _, v := range g.Nodes() {
		if err := write.visit(v, v.Source(), values); err != nil {
			return fmt.Errorf("node %q (%s): %w", v.Source().Name, v.Source().Type, err)
		}
	}
	return nil
}

func (write Writer[T]) visit(v *npu.Value, source npu.Source, values map[*npu.Value]T) (err error) {
	if _, written := values[v]; written {
		return nil
	}
	operands := lists.Map(v.Inputs(), func(in *npu.Value) T { return values[in] })
	if values[v], err = write(v, source, operands); err == nil || v.Op().Kind != npu.KindComposite || v.Op().Kernel != nil {
		return err
	}
	g, err := Primitives(v, (*npu.Graph).Input)
	if err != nil {
		return err
	}
	for i, in := range g.Inputs() {
		values[in] = operands[i]
	}
	for _, primitive := range g.Nodes() {
		if err := write.visit(primitive, source, values); err != nil {
			return err
		}
	}
	values[v] = values[g.Outputs()[0].Value]
	return nil
}
