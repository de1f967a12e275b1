package network

import (
	"slices"
	"sort"

	"npulab/internal/lists"
	"npulab/npu/compiler/internal/lower"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// choose returns the fastest plan that it finds. One that fits global memory comes before any that does not.
func (n *network) choose() *plan {
	whole := n.try(nil)
	if !n.Stripes {
		return whole
	}
	if room := n.globalRoom(whole); whole.globalBytes(room) > room {
		return n.squeeze(whole, room)
	}
	best, budget := whole, n.activationBudget()
	if !whole.spills() {
		return best
	}
	var tried []cascade
	// The buffers need their part of the memory too, and so do gaps. How large a part shows only in a trial.
	largest := int(slices.MaxFunc(budget.memories, func(a, b *machine.Memory) int { return int(a.Size - b.Size) }).Size)
	for _, bytes := range []int{(budget.bytes + 6*largest) / 8, largest / 2} {
		budget.bytes = bytes
		cascades := n.group(budget)
		if len(cascades) == 0 || slices.Equal(cascades, tried) {
			continue
		}
		striped := n.try(cascades)
		if gaining := striped.gaining(whole); len(gaining) < len(cascades) && len(gaining) > 0 {
			best = faster(best, n.try(gaining))
		}
		best, tried = faster(best, striped), cascades
	}
	return best
}

func faster(a, b *plan) *plan {
	if room := b.globalRoom(b); b.total() < a.total() && b.globalBytes(room) <= room {
		return b
	}
	return a
}

// spills reports whether an activation that could stay on chip does not.
func (p *plan) spills() bool {
	for id, t := range p.tensors {
		if t.Constant == nil && t.canRoll() && p.places[id].memory == nil && p.KeepsActivations {
			return true
		}
	}
	return false
}

// gaining returns the cascades that are faster than in another plan. Those that meet, and their neighbours, count together.
func (p *plan) gaining(other *plan) (kept []cascade) {
	for rest := p.cascades; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].first <= rest[count-1].last+2 {
			count++
		}
		first, end := max(rest[0].first-1, 0), min(rest[count-1].last+2, len(p.layers))
		if p.sum(first, end) < other.sum(first, end) {
			kept = append(kept, rest[:count]...)
		}
		rest = rest[count:]
	}
	return kept
}

// activationBudget is the on-chip memory that activations can use.
func (n *network) activationBudget() (b budget) {
	var used []*machine.Memory
	for _, t := range n.tensors {
		for _, home := range t.homes {
			if t.Constant == nil && !home.IsPrivate() && !slices.Contains(used, home) {
				used, b.bytes = append(used, home), b.bytes+int(home.Size)
			}
		}
	}
	b.memories = used
	return b
}

// squeeze looks for stripes that bring the activations within a room in global memory. If none do, it gives the smallest
// plan, so that an error says how much is missing; but one that will be timed as if it fitted keeps its layers whole.
func (n *network) squeeze(whole *plan, room int) *plan {
	if room <= 0 {
		return whole
	}
	needed := whole.globalBytes(room)
	least := sort.Search(needed, func(bytes int) bool { return n.group(budget{bytes: bytes, hard: true}) != nil })
	// The budget knows nothing of gaps between tensors, so it is lowered until the plan fits.
	for bytes := max(room, least); ; {
		p := n.try(n.group(budget{bytes: bytes, hard: true}))
		taken := p.globalBytes(room)
		switch {
		case taken <= room || bytes == least && taken < needed && !n.MayOverflow:
			return p
		case bytes == least:
			return whole
		}
		bytes = max(min(bytes-(taken-room), bytes-bytes/32-1), least)
	}
}

// globalRoom is what a plan's constants and workspace leave of global memory.
func (n *network) globalRoom(p *plan) int {
	global := n.machine.Global
	room, align := int(global.Size), lower.Alignment(global)
	for _, t := range n.tensors {
		if t.Constant != nil && t.Memory == "" {
			room -= layout.RoundUp(t.Bytes(), align)
		}
	}
	return room - p.workspaceBytes()
}

// workspaceBytes is the global memory through which the likeliest kernels pass their tiles.
func (p *plan) workspaceBytes() (bytes int) {
	for i := range p.layers {
		if rating := p.rating(i); rating != nil {
			bytes = max(bytes, rating.Ends[p.machine.Global.ID])
		}
	}
	return layout.RoundUp(bytes, lower.Alignment(p.machine.Global))
}

// globalBytes is the space that the activations will take in global memory, if they have to fit a room.
func (p *plan) globalBytes(room int) int {
	if p.ample {
		return 0
	}
	if bytes, known := p.packed[room]; known {
		return bytes
	}
	ordered := *p.module.Module
	ordered.Calls = lists.Map(p.steps, func(s step) tile.Call { return *p.layers[s.layer].Call })
	blocks := lower.Blocks(&ordered)
	var ids []int
	for id, t := range p.tensors {
		if blocks[id].Bytes = p.bytes(id); t.Constant == nil && p.places[id].memory == nil {
			ids = append(ids, id)
		}
	}
	p.packed = map[int]int{room: lower.PackTensors(blocks, ids, lower.Alignment(p.machine.Global), room)}
	return p.packed[room]
}
