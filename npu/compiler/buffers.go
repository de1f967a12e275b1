package compiler

import (
	"cmp"
	"slices"

	"npulab/npu/machine"
)

// relaySlots is for a buffer that only passes tiles on. More of those in flight hide a memory's latency.
const relaySlots = 4

// multiBuffer gives a second slot to each buffer by which units meet in a loop, for
// as long as its memory has room. Those that are filled most often, and then the smallest, go first.
func (c *compilation) multiBuffer(r *placed) {
	if r.assignAddresses(c.machine) {
		r.addSlots(c.machine)
	}
}

func (r *placed) addSlots(m *machine.Machine) {
	uses := r.usesOf()
	wanting := make([]int, 0, 32)
	for id, u := range uses {
		if u.local && u.depth > 0 && u.unit == "" && !r.pinned(id) {
			wanting = append(wanting, id)
		}
	}
	slices.SortStableFunc(wanting, func(a, b int) int { return cmp.Or(uses[b].depth-uses[a].depth, r.Buffers[a].Pitch-r.Buffers[b].Pitch) })
	room := make([]int, len(m.Memories))
	for i, memory := range m.Memories {
		room[i] = int(memory.Size) - r.end(memory)
	}
	for _, slots := range []int{2, relaySlots} {
		for _, id := range wanting {
			b := &r.Buffers[id]
			memory, more := m.Memory(b.Memory), (slots-b.Slots)*b.Replicas*b.Pitch
			relays := !uses[id].computes && memory != m.Global && m.Global.Latency > 0
			if more > 0 && more <= room[memory.ID] && (slots == 2 || relays) {
				b.Slots, room[memory.ID] = slots, room[memory.ID]-more
			}
		}
	}
}

// assignAddresses lays out the routine's buffers, and reports whether they fit. Only
// buffers of one unit share addresses, since its queue orders them with no wait.
func (r *placed) assignAddresses(m *machine.Machine) (fits bool) {
	uses, ends := r.usesOf(), make([]int, len(m.Memories))
	private := make([]int, 0, 32)
	for id := range r.Buffers {
		b := &r.Buffers[id]
		memory := m.Memory(b.Memory)
		b.Pitch = roundUp(machine.ShareBytes(b.DType, &b.Layout, m.Shares(memory, r.Split)), memory.Alignment())
		if u := &uses[id]; u.local && u.unit != "" && b.Slots == 1 && b.Replicas == 1 && !r.kernel.Manual {
			private = append(private, id)
			continue
		}
		b.Addr = ends[memory.ID]
		ends[memory.ID] = b.End()
	}
	slices.SortStableFunc(private, func(a, b int) int { return r.Buffers[b].Pitch - r.Buffers[a].Pitch })
	for i, id := range private {
		b, u := &r.Buffers[id], &uses[id]
		b.Addr = ends[m.Memory(b.Memory).ID]
		for j := 0; j < i; j++ {
			other, v := &r.Buffers[private[j]], &uses[private[j]]
			apart := u.unit == v.unit && (u.before(v) || v.before(u))
			if !apart && other.Memory == b.Memory && b.Addr < other.End() && other.Addr < b.End() {
				b.Addr, j = other.End(), -1
			}
		}
	}
	for i := range r.Buffers {
		if memory := m.Memory(r.Buffers[i].Memory); memory != m.Global && int64(r.Buffers[i].End()) > int64(memory.Size) {
			return false
		}
	}
	return true
}

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }
