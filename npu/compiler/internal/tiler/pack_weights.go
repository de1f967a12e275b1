package tiler

import (
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/compiler/internal/search"
)

// PackWeights stores each product's weights in the layout that its plan asks for.
func PackWeights(m *Module) error {
	type packing struct {
		tensor int
		layout string
	}
	packed, worthIt := map[packing]int{}, map[*search.Plan]string{}
	for i, p := range m.Tunable() {
		if p == nil || p.Packed == nil {
			continue
		}
		if _, decided := worthIt[p]; !decided {
			worthIt[p] = worthPacking(p)
		}
		arg := &m.Calls[i].Args[search.WeightsArg]
		key, value := packing{arg.Tensor, worthIt[p]}, m.weights[m.Tensors[arg.Tensor].Constant]
		if key.layout == "" || value == nil {
			continue
		}
		if _, ok := packed[key]; !ok {
			t := m.Tensors[arg.Tensor]
			_, t.Len = p.Packed.Span()
			t.Constant, packed[key] = foldedConstant(value, p.Packed), len(m.Tensors)
			m.Tensors = append(m.Tensors, t)
		}
		arg.Tensor, arg.Layout = packed[key], *p.Packed
	}
	lower.DropUnusedTensors(m.Module.Module)
	return nil
}

// worthPacking returns the text of a plan's packed layout, or nothing if a second copy of
// the weights would save under a hundredth. Panels are always made, since the simulator multiplies those in place.
func worthPacking(p *search.Plan) string {
	if !p.Packed.IsPanels(p.Kernel.Params[search.WeightsArg].DType.Bits()) {
		if with, without := p.Estimate(p.Packed), p.Estimate(nil); without-with <= without/100 {
			return ""
		}
	}
	return p.Packed.String()
}
