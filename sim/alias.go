package sim

import (
	"slices"

	"npulab/npu/layout"
	"npulab/npu/tile"
)

// Copies into tiles are lazy, since moving weights would cost the host more than multiplying by them. If a copy goes to
// the start of a slot, from bytes that the call does not change, the slot becomes an alias of its source. The copy is
// made after all before anything could tell the difference.

// alias is the copies into a slot that have been put off.
type alias struct {
	// Region is the source of the latest copy. Its Layout is nil if there is none.
	layout.Region
	// earlier has, oldest first, the sources of copies that no later one has fully overwritten.
	// That happens when a short tile at the edge of a tensor follows a full one.
	earlier []layout.Region
}

// aliasOf returns the pending copies into a buffer's current slot.
func (w *worker) aliasOf(buffer int) *alias {
	b := &w.routine.buffers[buffer]
	slot := b.firstSlot + w.cursors[buffer]*b.Replicas
	if b.Replicas > 1 {
		slot += w.core % b.Replicas
	}
	return &w.aliases[slot]
}

// alias puts off a copy, if the source is as easy to use as the slot would be.
func (w *worker) alias(buffer int, to, from *layout.Region) bool {
	if !shortcuts || !w.routine.buffers[buffer].alone || to.DType != from.DType || to.Extent != from.Extent || to.Origin != [3]int{} {
		return false
	}
	if from.Panels {
		if !from.IsWeights() {
			return false
		}
	} else if _, strides, ok := from.Strides(); !ok || strides[2] != 1 && from.Extent[2] > 1 {
		return false
	}
	covered := func(r layout.Region) bool {
		return r.Extent[0] <= to.Extent[0] && r.Extent[1] <= to.Extent[1] && r.Extent[2] <= to.Extent[2]
	}
	a := w.aliasOf(buffer)
	if a.earlier = slices.DeleteFunc(a.earlier, covered); !covered(a.Region) {
		a.earlier = append(a.earlier, a.Region)
	}
	a.Region = *from
	return true
}

// settle makes the copies that were put off, if any.
func (w *worker) settle(buffer int) {
	a := w.aliasOf(buffer)
	if a.Layout == nil {
		return
	}
	for _, source := range append(a.earlier, a.Region) {
		var slot layout.Region
		w.locateSlot(&slot, buffer, w.cursors[buffer])
		slot.Extent = source.Extent
		w.copier.Copy(&slot, &source)
	}
	*a = alias{}
}

// read sets r to where an operand's values are, and reports whether they stay there until the call ends.
func (w *worker) read(r *layout.Region, ref *tile.Ref) (steady bool) {
	if ref.Global {
		w.locateOperand(r, ref)
		return !w.routine.writes[ref.ID] // the checker has seen that those written overlap no others
	}
	if source := w.aliasOf(ref.ID); source.Layout != nil {
		*r = source.Region
		w.box(&r.Origin, ref.Origin, 0)
		w.box(&r.Extent, ref.Extent, 1)
		inside := true
		for a := range r.Origin {
			inside = inside && r.Origin[a]+r.Extent[a] <= source.Extent[a]
			r.Origin[a] += source.Origin[a]
		}
		if inside {
			return true
		}
		w.settle(ref.ID)
	}
	w.locate(r, ref)
	return false
}
