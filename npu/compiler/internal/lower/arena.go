package lower

import (
	"slices"

	"npulab/npu/layout"
	"npulab/npu/machine"
)

// FromTheTop turns an offset into an address in an on-chip memory, whose buffers start from the bottom.
func FromTheTop(memory *machine.Memory, offset, bytes int) int {
	align := memory.Alignment()
	return int(memory.Size)/align*align - offset - layout.RoundUp(bytes, align)
}

// Arena hands out the addresses from Base up.
type Arena struct {
	Base, Align int
	taken       []block // by address
}

type block struct{ addr, end, lastUse int }

// Take returns the lowest free address for a tensor, which is needed until the call numbered lastUse.
func (a *Arena) Take(size, lastUse int) int {
	addr, i := a.Base, 0
	for ; i < len(a.taken) && addr+size > a.taken[i].addr; i++ {
		addr = layout.RoundUp(a.taken[i].end, a.Align)
	}
	a.taken = slices.Insert(a.taken, i, block{addr, addr + size, lastUse})
	return addr
}

// Clone returns an arena in which to try an allocation out.
func (a *Arena) Clone() *Arena { return &Arena{a.Base, a.Align, slices.Clone(a.taken)} }

// Release frees the tensors that are not needed after a call.
func (a *Arena) Release(call int) {
	a.taken = slices.DeleteFunc(a.taken, func(b block) bool { return b.lastUse <= call })
}
