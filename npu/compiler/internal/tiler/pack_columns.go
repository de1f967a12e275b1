package tiler

import (
	"slices"

	"npulab/npu/compiler/internal/search"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// packColumns is [PackWeights] for a call of the tile language. A constant that only this call uses
// is stored in the strips of columns that it loads, if their rows are not whole bursts.
func packColumns(m *Module, target *machine.Machine, call *tile.Call, uses []int) {
	k, burst := m.Kernels[call.Callee], int(target.Global.Burst)
	for id := range call.Args {
		arg := &call.Args[id]
		t, shape := &m.Tensors[arg.Tensor], arg.Layout.Shape()
		value := m.weights[t.Constant]
		if value == nil || k.Manual || m.Tight || uses[arg.Tensor] > 1 || t.Memory != "" || t.StoredBits != 0 || burst == 0 ||
			len(shape) != tile.MaxRank || shape[1] == 1 || t.Len != shape[0]*shape[1]*shape[2] || arg.Layout.String() != layout.Dense(shape...).String() {
			continue
		}
		width := stripWidth(k, id)
		if width == 0 || width >= shape[2] || t.DType.Bytes(width)%burst == 0 {
			continue
		}
		if strips := layout.Blocked(shape, shape[1], width, true, false); search.PadsLittle(strips) {
			packed := *t
			_, packed.Len = strips.Span()
			packed.Constant = foldedConstant(value, &strips)
			arg.Tensor, arg.Layout, m.Tensors = len(m.Tensors), strips, append(m.Tensors, packed)
		}
	}
}

// stripWidth returns the width of the tiles into which a user's kernel loads a parameter, if each starts at a multiple of it. Otherwise it is 0.
func stripWidth(k *tile.Kernel, param int) (width int) {
	fits := true
	tile.Walk(k.Body, func(s *tile.Stmt, around []*tile.Loop) {
		for ref := range s.Op.Refs() {
			if !ref.Global || ref.ID != param {
				continue
			}
			if fits = fits && s.Line != "" && s.Op.Loads() && s.Op.Pick == nil; !fits {
				return
			}
			own, origin := k.Tiles[s.Op.Out.ID].Layout.Axes[2].Size, ref.Origin[2]
			astray := func(t tile.Term) bool {
				return t.Kind != tile.IndexVar || around[t.ID].Starts != nil || t.Times*around[t.ID].Step%own != 0
			}
			fits = (width == 0 || width == own) && origin.Div <= 1 && origin.Const%own == 0 && !slices.ContainsFunc(origin.Terms, astray)
			width = own
		}
	})
	if !fits {
		return 0
	}
	return width
}
