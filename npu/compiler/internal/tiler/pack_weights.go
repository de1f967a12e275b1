package tiler

import (
	"npulab/internal/simd"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/layout"
)

// PackWeights stores each product's weights in the layout that suits its tiles.
func PackWeights(m *Module) error {
	type packing struct {
		tensor int
		layout string
	}
	packed, layouts := map[packing]int{}, map[*search.Plan]*layout.Layout{}
	for i, p := range m.Tunable() {
		if p == nil {
			continue
		}
		if _, decided := layouts[p]; !decided {
			layouts[p] = storage(p)
		}
		l := layouts[p]
		if l == nil {
			continue
		}
		arg := &m.Calls[i].Args[search.WeightsArg]
		t := m.Tensors[arg.Tensor]
		key, value := packing{arg.Tensor, l.String()}, m.weights[t.Constant]
		if value == nil {
			continue
		}
		if _, ok := packed[key]; !ok {
			_, t.Len = l.Span()
			t.Constant, packed[key] = foldedConstant(value, l), len(m.Tensors)
			m.Tensors = append(m.Tensors, t)
		}
		arg.Tensor, arg.Layout = packed[key], *l
	}
	lower.DropUnusedTensors(m.Module.Module)
	return nil
}

// storage returns the layout for a plan's weights, or nil to leave them row-major.
func storage(p *search.Plan) *layout.Layout {
	if p.Packed == nil && !p.Packable {
		return nil
	}
	best, cycles := p.Packed, p.Estimate(p.Packed)
	// A second copy of the weights must save a hundredth.
	if plain := p.Estimate(nil); plain-cycles <= plain/100 {
		best, cycles = nil, plain
	}
	// The simulator multiplies panels in place, many times faster. So the elements of a tile are
	// put in that order where the device would not notice, as it reads a whole tile at a time.
	for _, panels := range panelsOf(p) {
		if padsLittle(panels) && p.Estimate(&panels) <= cycles+cycles/1000 {
			return &panels
		}
	}
	return best
}

// panelsOf returns the ways to store a plan's weights in panels. There are none unless its tiles happen to be whole blocks of those.
func panelsOf(p *search.Plan) []layout.Layout {
	if !p.Packable {
		return nil
	}
	shape, bits := p.Layouts[search.WeightsArg].Shape(), p.Kernel.Params[search.WeightsArg].DType.Bits()
	k, n, steps := shape[1], shape[2], p.Steps()
	if steps[stepK] < k && steps[stepK]%layout.BlockRows(bits) != 0 || steps[stepN] < n && steps[stepN]%simd.PanelWidth != 0 {
		return nil
	}
	// The first does not depend on the tiles, so programs that tile one weight differently can share it.
	return []layout.Layout{layout.Panels(bits, shape[0], k, n, k), layout.Panels(bits, shape[0], k, n, steps[stepK])}
}
