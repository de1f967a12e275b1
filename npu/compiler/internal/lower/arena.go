package lower

import (
	"cmp"
	"slices"

	"npulab/internal/lists"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// FromTheTop turns an offset into an address in an on-chip memory, whose buffers start from the bottom.
func FromTheTop(memory *machine.Memory, offset, bytes int) int {
	align := memory.Alignment()
	return int(memory.Size)/align*align - offset - layout.RoundUp(bytes, align)
}

// Block is space that is needed for a time.
type Block struct {
	Offset, Bytes int
	tile.Life
}

// End returns the offset after the block.
func (b *Block) End() int { return b.Offset + b.Bytes }

// Fit gives a block the lowest offset at which it is clear of others, which must be sorted by their offsets.
func (b *Block) Fit(others []*Block, align int) {
	b.Offset = 0
	for _, other := range others {
		if other.Offset >= b.End() {
			return
		}
		if other.First <= b.Last && b.First <= other.Last {
			b.Offset = max(b.Offset, layout.RoundUp(other.End(), align))
		}
	}
}

// ByOffset orders blocks for [Block.Fit].
func ByOffset(a, b *Block) int { return cmp.Compare(a.Offset, b.Offset) }

// mostRepacked limits the blocks that are packed by size, which takes quadratic time.
const mostRepacked = 2000

// Pack gives offsets to blocks, which come in the order of their first calls, and returns the space that they span. Each takes
// the lowest gap. If they then need more than room, other orders are tried: the largest first, and the longest-lived first.
func Pack(blocks []*Block, align, room int) (end int) {
	end = packInOrder(blocks, align, true)
	if end <= room || len(blocks) > mostRepacked {
		return end
	}
	room = max(room, mostLive(blocks)) // No order can do better.
	for _, first := range []func(a, b *Block) int{
		func(a, b *Block) int { return b.Bytes - a.Bytes },
		func(a, b *Block) int { return cmp.Or(b.Last-b.First-(a.Last-a.First), b.Bytes-a.Bytes) },
	} {
		if end <= room {
			break
		}
		trial := lists.Map(blocks, func(b *Block) *Block { return new(*b) })
		if shorter := packInOrder(slices.SortedStableFunc(slices.Values(trial), first), align, false); shorter < end {
			end = shorter
			for i, b := range trial {
				*blocks[i] = *b
			}
		}
	}
	return end
}

// mostLive returns the most bytes that are needed at once. The blocks are in the order of their first calls.
func mostLive(blocks []*Block) (most int) {
	ending := slices.SortedFunc(slices.Values(blocks), func(a, b *Block) int { return a.Last - b.Last })
	live := 0
	for _, b := range blocks {
		for ; len(ending) > 0 && ending[0].Last < b.First; ending = ending[1:] {
			live -= ending[0].Bytes
		}
		live += b.Bytes
		most = max(most, live)
	}
	return most
}

// packInOrder forgets the blocks that have ended, if they come in the order of time.
func packInOrder(blocks []*Block, align int, byTime bool) (end int) {
	var placed []*Block
	for i, b := range blocks {
		if byTime && i%16 == 0 { // Fit passes over them too, only more slowly.
			placed = slices.DeleteFunc(placed, func(other *Block) bool { return other.Last < b.First })
		}
		b.Fit(placed, align)
		at, _ := slices.BinarySearchFunc(placed, b, ByOffset)
		placed, end = slices.Insert(placed, at, b), max(end, b.End())
	}
	return end
}
