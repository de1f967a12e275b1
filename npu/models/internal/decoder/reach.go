package decoder

import (
	"cmp"
	"fmt"
	"math"

	"npulab/npu"
)

// reach is what a layer's tokens see: the last window of them, or all if that
// is 0, and the first sinks. Its cache is the sinks, then a ring.
// With a chunk, they see only those of their own chunk besides.
type reach struct{ window, sinks, chunk int }

func (s Step) reach(l layer) reach {
	if l.window == 0 {
		return reach{window: s.Window, sinks: s.Sinks}
	}
	r := reach{window: min(l.window, cmp.Or(s.Window, l.window))}
	if l.chunked {
		r.chunk = l.window
	}
	return r
}

// slots returns how many of the past tokens are kept.
func (r reach) slots(past int) int {
	if r.window > 0 {
		return min(past, r.sinks+r.window-1)
	}
	return past
}

// slot returns where the token at a position is kept, or -1 if it is not.
func (r reach) slot(position int) int {
	switch {
	case r.window == 0 || position < r.sinks:
		return position
	case r.window == 1:
		return -1
	}
	return r.sinks + (position-r.sinks)%(r.window-1)
}

// positions returns that of the token in each slot. An empty slot's is in the future, where no token looks.
func (r reach) positions(slots, length int) []float64 {
	positions := make([]float64, slots)
	for slot := range positions {
		switch {
		case slot >= length:
			positions[slot] = maxPositions
		case r.window == 0 || slot < r.sinks:
			positions[slot] = float64(slot)
		default:
			positions[slot] = float64(length - 1 - (length-1-slot)%(r.window-1))
		}
	}
	return positions
}

// named tells the things of one reach from those of another.
func (r reach) named(thing string) string {
	switch {
	case r.chunk > 0:
		return fmt.Sprintf("%s.%d.chunked", thing, r.window)
	case r.sinks > 0:
		return fmt.Sprintf("%s.%d+%d", thing, r.window, r.sinks)
	case r.window > 0:
		return fmt.Sprintf("%s.%d", thing, r.window)
	}
	return thing
}

// mask is [tokens, slots + tokens]: 0 where a token sees a key and -Inf elsewhere.
// Positions are compared as integers, which no device rounds.
func (b *builder) mask(r reach) *npu.Value {
	if b.masks[r] != nil {
		return b.masks[r]
	}
	b.masks[r] = b.within(r.named("mask"), "Mask", func() *npu.Value {
		hidden, seen := b.g.Scalar(npu.F32, math.Inf(-1)), b.g.Scalar(npu.F32, 0)
		// The step's own tokens are counted from 0, so the compiler knows their mask.
		count := b.count(b.Tokens)
		position, column := count, npu.Reshape(count, b.Tokens, 1)
		if b.Past > 0 { // the sequences of a batch are in step
			position = npu.Reshape(npu.Slice(b.positionIDs, 0, 0, 1, 1), b.Tokens)
		}
		var chunkStart *npu.Value
		if r.chunk > 0 && b.Past+b.Tokens > r.chunk {
			size := b.g.Scalar(npu.I64, float64(r.chunk))
			chunkStart = npu.Mul(npu.Div(npu.Reshape(position, b.Tokens, 1), size), size)
		}
		// among is the mask of the keys that are no later than last. Sinks and chunks go by position, and all else by any count that is in step with it.
		among := func(query, last, key, position *npu.Value) *npu.Value {
			earlier := seen
			if r.window > 0 {
				earlier = npu.Where(npu.Less(key, npu.Sub(query, b.g.Scalar(npu.I64, float64(r.window-1)))), hidden, seen)
			}
			if chunkStart != nil {
				earlier = npu.Where(npu.Less(position, chunkStart), hidden, earlier)
			}
			if r.sinks > 0 {
				earlier = npu.Where(npu.Less(position, b.g.Scalar(npu.I64, float64(r.sinks))), seen, earlier)
			}
			return npu.Where(npu.Less(last, key), hidden, earlier)
		}
		own, slots := among(column, column, count, position), r.slots(b.Past)
		if slots == 0 {
			return own
		}
		query, cached := npu.Reshape(position, b.Tokens, 1), b.g.Input(r.named("slot_positions"), npu.I64, slots)
		return npu.Concat(1, npu.Broadcast(among(query, npu.Slice(query, 0, 0, 1, 1), cached, cached), b.Tokens, slots), own)
	})
	return b.masks[r]
}
