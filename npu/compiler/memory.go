package compiler

import (
	"slices"

	"npulab/npu/program"
)

// planTensors gives each tensor its address in global memory. Constants come
// first. An activation takes the lowest gap, and gives it up after its last use.
func planTensors(c *compilation) error {
	// Transfers are costed as if rows started on a burst.
	align := roundUp(max(int(c.machine.Global.Burst), 1), c.machine.Global.Alignment())
	plan := arena{align: align}
	for _, t := range c.Tiles.Tensors {
		placed := program.Tensor{Tensor: t}
		if t.Constant != nil {
			placed.Addr, plan.base = plan.base, roundUp(plan.base+t.Bytes(), align)
		}
		c.Tensors = append(c.Tensors, placed)
	}

	lastUse := make([]int, len(c.Tensors))
	for i, call := range c.Calls {
		for _, arg := range call.Args {
			lastUse[arg.Tensor] = i
		}
	}
	for _, port := range c.Outputs {
		lastUse[port.Tensor] = len(c.Calls)
	}
	placed := make([]bool, len(c.Tensors))
	place := func(id int) {
		if t := &c.Tensors[id]; !placed[id] && t.Constant == nil {
			t.Addr, placed[id] = plan.take(t.Bytes(), lastUse[id]), true
		}
	}
	for _, port := range c.Inputs {
		place(port.Tensor)
	}
	for i, call := range c.Calls {
		for _, arg := range call.Args {
			place(arg.Tensor)
		}
		plan.release(i)
	}
	return nil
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
