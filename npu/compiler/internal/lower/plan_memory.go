package lower

import (
	"slices"

	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// AssignAddresses is the part of planning memory that concerns one kernel's buffers.
func AssignAddresses(k *Kernel) error {
	k.Fits = k.assignAddresses()
	return nil
}

// assignAddresses lays out the routine's buffers, and reports whether they fit. Only
// buffers of one unit share addresses, since its queue orders them with no wait.
func (k *Kernel) assignAddresses() (fits bool) {
	m := k.Machine
	uses, ends := k.usesOf(), make([]int, len(m.Memories))
	private := make([]int, 0, 32)
	for id := range k.Buffers {
		b := &k.Buffers[id]
		memory := m.Memory(b.Memory)
		b.Pitch = layout.RoundUp(machine.ShareBytes(b.DType, &b.Layout, m.Shares(memory, k.Split)), memory.Alignment())
		if u := &uses[id]; u.local && u.unit != "" && b.Slots == 1 && b.Replicas == 1 && !k.Source.Manual {
			private = append(private, id)
			continue
		}
		b.Addr = ends[memory.ID]
		ends[memory.ID] = b.End()
	}
	slices.SortStableFunc(private, func(a, b int) int { return k.Buffers[b].Pitch - k.Buffers[a].Pitch })
	for i, id := range private {
		b, u := &k.Buffers[id], &uses[id]
		b.Addr = ends[m.Memory(b.Memory).ID]
		for j := 0; j < i; j++ {
			other, v := &k.Buffers[private[j]], &uses[private[j]]
			apart := u.unit == v.unit && (u.before(v) || v.before(u))
			if !apart && other.Memory == b.Memory && b.Addr < other.End() && other.Addr < b.End() {
				b.Addr, j = other.End(), -1
			}
		}
	}
	for i := range k.Buffers {
		if memory := m.Memory(k.Buffers[i].Memory); memory != m.Global && int64(k.Buffers[i].End()) > int64(memory.Size) {
			return false
		}
	}
	return true
}

// PlanMemory gives each tensor its address, once the buffers have theirs. Global memory has the routines'
// workspace, then the constants. An activation takes the lowest gap, and gives it up after its last use.
func PlanMemory(m *machine.Machine, p *program.Program) error {
	global, workspace := m.Global, 0
	for _, r := range p.Routines {
		workspace = max(workspace, (&Kernel{Routine: r}).End(global))
	}
	// Transfers are costed as if rows started on a burst.
	align := layout.RoundUp(max(int(global.Burst), 1), global.Alignment())
	arenas := map[string]*Arena{"": {Align: align, Base: layout.RoundUp(workspace, align)}}
	for id := range p.Tensors {
		if t, plan := &p.Tensors[id], arenas[""]; t.Constant != nil {
			t.Addr, plan.Base = plan.Base, layout.RoundUp(plan.Base+t.Bytes(), align)
		}
	}

	lastUse := lastUses(len(p.Tensors), p.Calls, p.Outputs)
	placed := make([]bool, len(p.Tensors))
	place := func(id int) {
		t := &p.Tensors[id]
		memory := m.Home(t.Memory)
		switch {
		case placed[id] || t.Constant != nil || memory == nil:
		case t.Memory == "":
			t.Addr = arenas[""].Take(t.Bytes(), lastUse[id])
		default:
			if arenas[t.Memory] == nil {
				arenas[t.Memory] = &Arena{Align: memory.Alignment()}
			}
			t.Addr = max(FromTheTop(memory, arenas[t.Memory].Take(t.Bytes(), lastUse[id]), t.Bytes()), 0)
		}
		placed[id] = true
	}
	for _, port := range p.Inputs {
		place(port.Tensor)
	}
	for i, call := range p.Calls {
		for _, arg := range call.Args {
			place(arg.Tensor)
		}
		for _, plan := range arenas {
			plan.Release(i)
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
