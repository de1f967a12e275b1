package lower

import (
	"cmp"
	"slices"
)

// relaySlots is the depth of a buffer that only copies read and write. More transfers in flight hide global memory's latency.
const relaySlots = 4

// MultiBuffer double-buffers each tile that passes between units in a loop, for as long as
// its memory has room. Those that are filled most often, and then the smallest, go first.
func MultiBuffer(k *Kernel) error {
	if k.assignAddresses() {
		k.addSlots()
	}
	return nil
}

func (k *Kernel) addSlots() {
	m := k.Machine
	uses := k.usesOf()
	wanting := make([]int, 0, 32)
	for id, u := range uses {
		if u.local && u.depth > 0 && u.unit == "" && !k.pinned(id) {
			wanting = append(wanting, id)
		}
	}
	slices.SortStableFunc(wanting, func(a, b int) int { return cmp.Or(uses[b].depth-uses[a].depth, k.Buffers[a].Pitch-k.Buffers[b].Pitch) })
	room := make([]int, len(m.Memories))
	for i, memory := range m.Memories {
		room[i] = int(memory.Size) - k.End(memory)
	}
	inTurn := k.takesTurns()
	for _, slots := range []int{2, relaySlots} {
		type likeness struct{ memory, depth, pitch int }
		var order []likeness
		like := map[likeness][]int{}
		for _, id := range wanting {
			b := &k.Buffers[id]
			memory, more := m.Memory(b.Memory), (slots-b.Slots)*b.Replicas*b.Pitch
			relays := !uses[id].computes && m.Global.Latency > 0 && (memory != m.Global || k.inSum(&uses[id]))
			switch key := (likeness{memory.ID, uses[id].depth, b.Pitch}); {
			case more <= 0 || slots > 2 && !relays:
			case inTurn && memory != m.Global: // a slot takes room only while its loop runs
				if like[key] = append(like[key], id); len(like[key]) == 1 {
					order = append(order, key)
				}
			case more <= room[memory.ID]:
				b.Slots, room[memory.ID] = slots, room[memory.ID]-more
			}
		}
		for _, key := range order {
			k.grow(like[key], slots)
		}
	}
}

// inSum reports whether a buffer is filled at each step of a sum. A workspace for finished sums is used too seldom to gain from depth.
func (k *Kernel) inSum(u *use) bool {
	loop := &k.Body[u.first[0]]
	for _, i := range u.first[1:u.depth] {
		loop = &loop.Body[i]
	}
	return !loop.Loop.Independent
}
