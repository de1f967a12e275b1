package sim

import (
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// readPicks finds, as a call starts, the entries that the ids of each picked parameter name.
func (g *globalMemory) readPicks(c *preparedCall) error {
	if !c.routine.Picks() {
		return nil
	}
	c.picks = make([][]int, len(c.Args))
	for param := range c.picks {
		picker := c.routine.Picker(param)
		if picker < 0 {
			continue
		}
		from := c.params[picker]
		from.Data = g.tensors[c.Args[picker].Tensor]
		ids, err := npu.Zeros(from.DType, from.Len())
		if err != nil {
			return err
		}
		to := layout.Whole(ids.Bytes(), from.DType, layout.Dense(from.Extent[:]...))
		new(layout.Copier).Copy(&to, &from)
		if c.picks[param], err = npu.Picks(ids.Float64s(), from.Extent[1], c.Args[param].Layout.Axes[0].Size); err != nil {
			return err
		}
	}
	return nil
}

// locateOperand is [worker.locate] for a box that may lie in a picked parameter, which is only ever read.
func (w *worker) locateOperand(r *layout.Region, ref *tile.Ref) {
	w.locate(r, ref)
	if picks := w.call.picks; picks != nil && ref.Global && picks[ref.ID] != nil {
		first := len(r.Origin) - len(ref.Origin)
		r.Origin[first] = picks[ref.ID][r.Origin[first]]
	}
}
