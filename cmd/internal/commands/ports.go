package commands

import (
	"fmt"

	"npulab/internal/readable"
	"npulab/npu"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// ports describes an artifact, which has a program, a graph, or both.
type ports struct{ model, inputs, outputs string }

func portsOf(a *program.Artifact) (d ports) {
	if p := a.Program; p != nil {
		lines := func(kind string, list []tile.Port) (text string) {
			for _, port := range list {
				text += portLine(kind, port.Name, p.Tensors[port.Tensor].DType, port.Shape)
			}
			return text
		}
		return ports{readable.Line(p.Name), lines("input", p.Inputs), lines("output", p.Outputs)}
	}
	d.model = readable.Line(a.Graph.Name())
	for _, in := range a.Graph.Inputs() {
		d.inputs += portLine("input", in.Name(), in.DType(), in.Shape())
	}
	for _, out := range a.Graph.Outputs() {
		d.outputs += portLine("output", out.Name, out.Value.DType(), out.Value.Shape())
	}
	return d
}

func portLine(kind, name string, dtype npu.DType, shape npu.Shape) string {
	return fmt.Sprintf("  %-6s %s: %v%v\n", kind, readable.Line(name), dtype, shape)
}
