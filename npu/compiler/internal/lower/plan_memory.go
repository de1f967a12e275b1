package lower

import (
	"slices"

	"npulab/internal/lists"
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

// assignAddresses lays out the routine's buffers, and reports whether they fit. Buffers of one unit
// share addresses, since its queue orders them with no wait. Others do only if they must: see overlay.go.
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
	fits = true
	for i := 0; fits && i < len(k.Buffers); i++ {
		if memory := m.Memory(k.Buffers[i].Memory); memory != m.Global && int64(k.Buffers[i].End()) > int64(memory.Size) {
			fits = k.takesTurns() && k.overlay(memory)
		}
	}
	return fits
}

// PlanMemory gives each tensor its address, once the buffers have theirs. Global memory has the routines' workspace, then
// the constants, then the activations. On chip, the tensors that have no address yet go below those that do.
func PlanMemory(m *machine.Machine, p *program.Program) error {
	workspace := 0
	for _, r := range p.Routines {
		workspace = max(workspace, (&Kernel{Routine: r}).End(m.Global))
	}
	blocks := Blocks(&tile.Module{Tensors: p.Tensors, Inputs: p.Inputs, Outputs: p.Outputs, Calls: p.Calls})
	for _, memory := range m.Memories {
		var fixed, shared []int
		onChip, align, start := m.IsOnChip(memory), Alignment(memory), 0
		if memory == m.Global {
			start = layout.RoundUp(workspace, align)
		}
		for id, t := range p.Tensors {
			switch {
			case m.Home(t.Memory) != memory:
			case onChip && t.Addr > 0:
				start = max(start, FromTheTop(memory, t.Addr, 0))
			case t.Constant != nil:
				fixed = append(fixed, id)
			default:
				shared = append(shared, id)
			}
		}
		for _, id := range fixed {
			blocks[id].Offset, start = start, layout.RoundUp(start+blocks[id].Bytes, align)
		}
		PackTensors(blocks, shared, align, int(memory.Size)-start)
		for _, id := range shared {
			blocks[id].Offset += start
		}
		for _, id := range slices.Concat(fixed, shared) {
			if p.Tensors[id].Addr = blocks[id].Offset; onChip {
				p.Tensors[id].Addr = max(FromTheTop(memory, blocks[id].Offset, blocks[id].Bytes), 0)
			}
		}
	}
	return nil
}

// Alignment is the multiple at which tensors start in a memory. Transfers are costed as if rows started on a burst.
func Alignment(memory *machine.Memory) int {
	return layout.RoundUp(max(int(memory.Burst), 1), memory.Alignment())
}

// PackTensors is [Pack] for some tensors, given a block for each.
func PackTensors(blocks []Block, ids []int, align, room int) (end int) {
	chosen := lists.Map(ids, func(id int) *Block { return &blocks[id] })
	slices.SortStableFunc(chosen, func(a, b *Block) int { return a.First - b.First })
	return Pack(chosen, align, room)
}

// Blocks returns one for each of a module's tensors.
func Blocks(m *tile.Module) []Block {
	blocks := make([]Block, len(m.Tensors))
	for id, life := range m.Lives() {
		blocks[id] = Block{Bytes: m.Tensors[id].Bytes(), Life: life}
	}
	return blocks
}
