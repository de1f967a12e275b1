package search

import (
	"fmt"
	"slices"

	"npulab/npu/compiler/internal/lower"
	"npulab/npu/machine"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

// residency decides which activations stay on chip, in the order in which they are made.
type residency struct {
	*Searcher
	module   *tile.Module
	lowering *lower.Pipeline
	variants map[variantKey]*variant
	// current is the form that each call takes so far.
	current []*variant
	// ceilings has, for each memory and call, the lowest address of a tensor that is kept there.
	ceilings map[*machine.Memory][]int
	arenas   map[*machine.Memory]*lower.Arena
}

// variant is a kernel with some of its parameters on chip.
type variant struct {
	kernel  *tile.Kernel
	routine *lower.Kernel // nil if it cannot be placed
	cycles  map[string]timing.Cycles
}

type variantKey struct {
	callee   int
	memories string
}

// KeepOnChip moves each activation to a memory that all cores share, if it fits
// above the buffers of every call in its lifetime, and the calls that use it get faster.
// It tries kernels out with the passes that follow it.
func (s *Searcher) KeepOnChip(module *tile.Module, later *lower.Pipeline) error {
	memories := keepingMemories(later.Machine)
	if len(memories) == 0 || slices.ContainsFunc(module.Tensors, func(t tile.Tensor) bool { return t.Memory != "" }) {
		return nil
	}
	s.Timer.Footprint = footprint(module)
	r := &residency{s, module, later, map[variantKey]*variant{}, make([]*variant, len(module.Calls)), map[*machine.Memory][]int{}, map[*machine.Memory]*lower.Arena{}}
	for _, memory := range memories {
		r.ceilings[memory], r.arenas[memory] = slices.Repeat([]int{int(memory.Size)}, len(module.Calls)), &lower.Arena{Align: memory.Alignment()}
	}
	users := make([][]int, len(module.Tensors))
	for i, call := range module.Calls {
		for _, arg := range call.Args {
			users[arg.Tensor] = slices.Compact(append(users[arg.Tensor], i))
		}
	}
	for _, port := range slices.Concat(module.Inputs, module.Outputs) {
		users[port.Tensor] = nil
	}
	for i, call := range module.Calls {
		for _, arg := range call.Args {
			if t := &module.Tensors[arg.Tensor]; t.Constant == nil && len(users[arg.Tensor]) > 0 {
				_ = slices.ContainsFunc(memories, func(memory *machine.Memory) bool { return r.keep(t, users[arg.Tensor], memory) })
				users[arg.Tensor] = nil
			}
		}
		for _, arena := range r.arenas {
			arena.Release(i)
		}
	}
	r.commit()
	return s.Context.Err()
}

// keepingMemories lists the memories that all cores share, and that have routes both from and to other on-chip memories.
func keepingMemories(m *machine.Machine) (memories []*machine.Memory) {
	for _, memory := range m.Memories {
		in, out := false, false
		for _, u := range m.Units {
			for _, r := range u.Copy {
				in, out = in || r.To == memory.Name && r.From != m.GlobalMemory, out || r.From == memory.Name && r.To != m.GlobalMemory
			}
		}
		if in && out && memory != m.Global && memory.Group.Copies == 1 && !memory.FIFO && memory.Fractal == nil {
			memories = append(memories, memory)
		}
	}
	return memories
}

// keep moves a tensor to a memory if it can, and if that pays.
func (r *residency) keep(t *tile.Tensor, users []int, memory *machine.Memory) bool {
	first, last := users[0], users[len(users)-1]
	arena := r.arenas[memory].Clone()
	addr := lower.FromTheTop(memory, arena.Take(t.Bytes(), last), t.Bytes())
	if addr < 0 {
		return false
	}
	before := make([]*variant, len(users))
	for j, i := range users {
		before[j] = r.variant(i)
	}
	t.Memory = memory.Name
	for _, i := range users {
		r.current[i] = nil
	}
	kept := true
	for i := first; i <= last && kept; i++ {
		kept = r.fits(i, memory, addr)
	}
	var saved timing.Cycles
	for j := 0; j < len(users) && kept; j++ {
		key := r.module.Calls[users[j]].Key()
		saved += r.cycles(before[j], users[j], key) - r.cycles(r.variant(users[j]), users[j], key)
	}
	if saved <= 0 {
		t.Memory = ""
		for j, i := range users {
			r.current[i] = before[j]
		}
		return false
	}
	r.arenas[memory] = arena
	for i := first; i <= last; i++ {
		r.ceilings[memory][i] = min(r.ceilings[memory][i], addr)
	}
	return true
}

// fits reports whether a call's buffers stay below addr in one memory, and below what is kept already in all.
func (r *residency) fits(call int, memory *machine.Memory, addr int) bool {
	lowered := r.variant(call).routine
	for other, ceilings := range r.ceilings {
		if lowered == nil || lowered.End(other) > ceilings[call] {
			return false
		}
	}
	return lowered.End(memory) <= addr
}

// variant returns the form of a call for where its tensors lie now.
func (r *residency) variant(i int) *variant {
	if r.current[i] != nil {
		return r.current[i]
	}
	call := &r.module.Calls[i]
	key := variantKey{callee: call.Callee}
	for j, arg := range call.Args {
		if memory := r.module.Tensors[arg.Tensor].Memory; memory != "" {
			key.memories += fmt.Sprint(j, memory, " ")
		}
	}
	if r.variants[key] == nil {
		v := &variant{kernel: lower.Clone(r.module.Kernels[call.Callee]), cycles: map[string]timing.Cycles{}}
		movable := !v.kernel.Manual
		for j, arg := range call.Args {
			v.kernel.Params[j].Memory = r.module.Tensors[arg.Tensor].Memory
		}
		for op := range tile.Ops(v.kernel.Body) {
			// Only a copy that has yet to be routed can reach another memory.
			movable = movable && (op.Unit == "" || !op.Out.Global)
		}
		if lowered, err := r.lowering.Lower(v.kernel); err == nil && lowered.Fits && (movable || key.memories == "") {
			v.routine = lowered
		}
		r.variants[key] = v
	}
	r.current[i] = r.variants[key]
	return r.current[i]
}

func (r *residency) cycles(v *variant, call int, key string) timing.Cycles {
	if _, known := v.cycles[key]; !known && v.routine != nil {
		// An error shows again when the program is timed.
		v.cycles[key], _ = r.time(r.lowering, v.routine, &r.module.Calls[call])
	}
	return v.cycles[key]
}

// commit gives each call its variant as its kernel.
func (r *residency) commit() {
	if !slices.ContainsFunc(r.module.Tensors, func(t tile.Tensor) bool { return t.Memory != "" }) {
		return
	}
	var kernels KernelSet
	numbers := map[*variant]int{}
	for i := range r.module.Calls {
		v := r.variant(i)
		if _, ok := numbers[v]; !ok {
			numbers[v] = kernels.add(v.kernel)
		}
		r.module.Calls[i].Callee = numbers[v]
	}
	r.module.Kernels = kernels.List
}
