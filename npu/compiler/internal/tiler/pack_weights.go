package tiler

import (
	"npulab/internal/simd"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// PackWeights stores each product's weights in the layout that suits its tiles.
func PackWeights(m *Module, target *machine.Machine) error {
	type packing struct {
		tensor int
		layout string
	}
	layouts, chosen := map[*search.Plan]*layout.Layout{}, make([]*layout.Layout, len(m.Calls))
	// uses counts the arguments that name each tensor, and alike those that ask for one packing of it.
	uses, alike, loads := make([]int, len(m.Tensors)), map[packing]int{}, map[int]*tile.Call{}
	for i, p := range m.Tunable() {
		call := &m.Calls[i]
		if m.Loads(i) {
			loads[call.Args[1].Tensor] = call
			uses[call.Args[1].Tensor]--
		}
		for _, arg := range call.Args {
			uses[arg.Tensor]++
		}
		if _, decided := layouts[p]; !decided && p != nil {
			layouts[p] = storage(p, target)
		}
		if chosen[i] = layouts[p]; chosen[i] != nil {
			alike[packing{call.Args[search.WeightsArg].Tensor, chosen[i].String()}]++
		}
	}
	packed := map[packing]int{}
	for i, l := range chosen {
		if l == nil {
			if len(m.Calls[i].Sizes) == 0 {
				packColumns(m, target, &m.Calls[i], uses)
			}
			continue
		}
		arg := &m.Calls[i].Args[search.WeightsArg]
		key, source, load := packing{arg.Tensor, l.String()}, arg.Tensor, loads[arg.Tensor]
		if load != nil {
			source = load.Args[0].Tensor
		}
		if _, done := packed[key]; !done {
			t := m.Tensors[source]
			_, t.Len = l.Span()
			value, second := m.weights[t.Constant], alike[key] < uses[arg.Tensor]
			// On chip the plan has left room for one copy, and so it has in a global memory that is nearly full.
			if value == nil || second && (m.Tensors[arg.Tensor].Addr > 0 || m.Tight) || m.Tight && t.Memory == "" && t.Len > m.Tensors[source].Len {
				continue
			}
			t.Constant, packed[key] = foldedConstant(value, l), len(m.Tensors)
			m.Tensors = append(m.Tensors, t)
			if load != nil {
				whole := layout.Dense(t.Len)
				load.Sizes, load.Args = []int{t.Len}, []tile.Arg{{Tensor: packed[key], Layout: whole}, {Tensor: arg.Tensor, Layout: whole}}
				m.Tensors[arg.Tensor].Len, packed[key] = t.Len, arg.Tensor
			}
		}
		arg.Tensor, arg.Layout = packed[key], *l
	}
	lower.DropUnusedTensors(m.Module.Module)
	return nil
}

// storage returns the layout for a plan's weights, or nil to leave them row-major.
func storage(p *search.Plan, m *machine.Machine) *layout.Layout {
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
		_, length := panels.Span()
		fits := !m.IsOnChip(m.Home(p.Kernel.Params[search.WeightsArg].Memory)) || length <= p.PaddedWeights()
		if fits && search.PadsLittle(panels) && p.Estimate(&panels) <= cycles+cycles/1000 {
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
