package compiler

import (
	"slices"

	"npulab/npu/machine"
	"npulab/npu/tile"
)

// planMemory gives each buffer and each tensor its address. Global memory has the routines'
// workspace, then the constants. An activation takes the lowest gap, and gives it up after its last use.
func planMemory(c *compilation) error {
	global, workspace := c.machine.Global, 0
	for i, r := range c.Routines {
		p := &placed{Routine: r, kernel: c.kernelOf(i)}
		p.assignAddresses(c.machine)
		workspace = max(workspace, p.end(global))
	}
	// Transfers are costed as if rows started on a burst.
	align := roundUp(max(int(global.Burst), 1), global.Alignment())
	arenas := map[string]*arena{"": {align: align, base: roundUp(workspace, align)}}
	for id := range c.Tensors {
		if t, plan := &c.Tensors[id], arenas[""]; t.Constant != nil {
			t.Addr, plan.base = plan.base, roundUp(plan.base+t.Bytes(), align)
		}
	}

	lastUse := lastUses(len(c.Tensors), c.Calls, c.Outputs)
	placed := make([]bool, len(c.Tensors))
	place := func(id int) {
		t := &c.Tensors[id]
		memory := c.machine.Home(t.Memory)
		switch {
		case placed[id] || t.Constant != nil || memory == nil:
		case t.Memory == "":
			t.Addr = arenas[""].take(t.Bytes(), lastUse[id])
		default:
			if arenas[t.Memory] == nil {
				arenas[t.Memory] = &arena{align: memory.Alignment()}
			}
			t.Addr = max(fromTheTop(memory, arenas[t.Memory].take(t.Bytes(), lastUse[id]), t.Bytes()), 0)
		}
		placed[id] = true
	}
	for _, port := range c.Inputs {
		place(port.Tensor)
	}
	for i, call := range c.Calls {
		for _, arg := range call.Args {
			place(arg.Tensor)
		}
		for _, plan := range arenas {
			plan.release(i)
		}
	}
	return nil
}

// lastUses returns for each tensor the last call that needs it. Outputs outlive all calls.
func lastUses(tensors int, calls []tile.Call, outputs []tile.Port) []int {
	last := make([]int, tensors)
	for i, call := range calls {
		for _, arg := range call.Args {
			last[arg.Tensor] = i
		}
	}
	for _, port := range outputs {
		last[port.Tensor] = len(calls)
	}
	return last
}

// fromTheTop turns an offset into an address in an on-chip memory, whose buffers start from the bottom.
func fromTheTop(memory *machine.Memory, offset, bytes int) int {
	align := memory.Alignment()
	return int(memory.Size)/align*align - offset - roundUp(bytes, align)
}

// arena hands out the addresses from base up.
type arena struct {
	base, align int
	taken       []block // by address
}

type block struct{ addr, end, lastUse int }

func (a *arena) take(size, lastUse int) int {
	addr, i := a.base, 0
	for ; i < len(a.taken) && addr+size > a.taken[i].addr; i++ {
		addr = roundUp(a.taken[i].end, a.align)
	}
	a.taken = slices.Insert(a.taken, i, block{addr, addr + size, lastUse})
	return addr
}

func (a *arena) release(call int) {
	a.taken = slices.DeleteFunc(a.taken, func(b block) bool { return b.lastUse <= call })
}
