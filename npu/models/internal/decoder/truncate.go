package decoder

import (
	"maps"

	"npulab/npu"
)

// MostUndone is how many of its last tokens a ring can take back once it has wrapped.
const MostUndone = 64

// Truncate forgets all but the first n tokens, and leaves the cache as it was after those.
// If a ring no longer has what the later ones overwrote, it forgets them all.
func (c *Cache) Truncate(n int) {
	for c.length > max(n, 0) {
		c.length--
		lost := false
		_ = c.each(func(layer int, p part, r reach) error { // it returns only the visit's errors
			name, slot := pastName(layer, p.name), r.slot(c.length)
			if slot < 0 {
				return nil
			}
			t, before := c.kept[name], c.overwritten[c.length][name]
			if before == nil { // an empty slot is masked, but could still set the scale of a rounded operand
				before, lost = p.emptySlot(t), lost || slot != c.length
			}
			p.eachOfSlot(t, slot, func(i, at int) { move(t, at, 1, before, i, 1) })
			return nil
		})
		if delete(c.overwritten, c.length); lost {
			c.length = 0
			clear(c.overwritten)
		}
	}
}

// spare keeps what the token at a position is about to overwrite, if that is among the last before end.
func (c *Cache) spare(name string, p part, slot, position, end int) {
	if slot == position || position < end-MostUndone {
		return
	}
	if c.overwritten[position] == nil {
		maps.DeleteFunc(c.overwritten, func(old int, _ npu.Feed) bool { return old < end-MostUndone })
		c.overwritten[position] = npu.Feed{}
	}
	t := c.kept[name]
	before := p.emptySlot(t)
	p.eachOfSlot(t, slot, func(i, at int) { move(before, i, 1, t, at, 1) })
	c.overwritten[position][name] = before
}

// layout returns the slots of a cached tensor, and how many elements of one lie together.
func (p part) layout(t *npu.Tensor) (slots, run int) {
	if p.tokensLast {
		return t.Shape()[3], 1
	}
	return t.Shape()[2], t.Shape()[3]
}

func (p part) emptySlot(t *npu.Tensor) *npu.Tensor {
	slots, _ := p.layout(t)
	empty, _ := npu.Zeros(t.DType(), t.Len()/slots) // it is smaller than t
	return empty
}

// eachOfSlot visits a slot's elements, with their places in t.
func (p part) eachOfSlot(t *npu.Tensor, slot int, visit func(i, at int)) {
	slots, run := p.layout(t)
	for i := range t.Len() / slots {
		visit(i, (i/run*slots+slot)*run+i%run)
	}
}
