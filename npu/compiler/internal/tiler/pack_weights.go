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
	if p.Packed == nil && !p.MayUsePanels {
		return nil
	}
	var best *layout.Layout
	cycles := p.Estimate(nil)
	if p.Packed != nil {
		// Packing makes a second copy of the weights, so it must save over 1% of the cycles.
		if packed := p.Estimate(p.Packed); cycles-packed > cycles/100 {
			best, cycles = p.Packed, packed
		}
	}
	// The simulator is many times faster on weights in SIMD panels, which it need not repack.
	// So panels are used wherever they cost the device at most 0.1% more cycles.
	for _, panels := range panelsOf(p) {
		if padsLittle(panels) && p.Estimate(&panels) <= cycles+cycles/1000 {
			return &panels
		}
	}
	return best
}

// panelsOf returns the ways to store a plan's weights in panels: as one band, or with a band for each row of tiles.
// There are none if a tile would start inside a block of a panel.
func panelsOf(p *search.Plan) []layout.Layout {
	if !p.MayUsePanels {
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
