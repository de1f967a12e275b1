package compiler

import (
	"fmt"
	"slices"

	"npulab/npu/machine"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

// keeper decides which activations stay on chip, in the order in which they are made.
type keeper struct {
	*compilation
	variants map[variantKey]*variant
	// current is the form that each call takes so far.
	current []*variant
	// ceilings has, for each memory and call, the lowest address of a tensor that is kept there.
	ceilings map[*machine.Memory][]int
	arenas   map[*machine.Memory]*arena
}

// variant is a kernel with some of its parameters on chip.
type variant struct {
	kernel  *tile.Kernel
	routine *placed // nil if it cannot be placed
	cycles  map[string]timing.Cycles
}

type variantKey struct {
	callee   int
	memories string
}

// keepOnChip moves each activation to a memory that all cores share, if it fits
// above the buffers of every call in its lifetime, and the calls that use it get faster.
func keepOnChip(c *compilation) error {
	module, memories := c.Tiles, keepingMemories(c.machine)
	if len(memories) == 0 || slices.ContainsFunc(module.Tensors, func(t tile.Tensor) bool { return t.Memory != "" }) {
		return nil
	}
	c.expectFootprint()
	k := &keeper{c, map[variantKey]*variant{}, make([]*variant, len(module.Calls)), map[*machine.Memory][]int{}, map[*machine.Memory]*arena{}}
	for _, memory := range memories {
		k.ceilings[memory], k.arenas[memory] = slices.Repeat([]int{int(memory.Size)}, len(module.Calls)), &arena{align: memory.Alignment()}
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
				_ = slices.ContainsFunc(memories, func(memory *machine.Memory) bool { return k.keep(t, users[arg.Tensor], memory) })
				users[arg.Tensor] = nil
			}
		}
		for _, plan := range k.arenas {
			plan.release(i)
		}
	}
	k.commit()
	return c.ctx.Err()
}

// keepingMemories lists those that all cores share, and that a unit can both fill from and empty to the chip.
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
func (k *keeper) keep(t *tile.Tensor, users []int, memory *machine.Memory) bool {
	first, last := users[0], users[len(users)-1]
	plan := arena{align: memory.Alignment(), taken: slices.Clone(k.arenas[memory].taken)}
	addr := fromTheTop(memory, plan.take(t.Bytes(), last), t.Bytes())
	if addr < 0 {
		return false
	}
	before := make([]*variant, len(users))
	for j, i := range users {
		before[j] = k.variant(i)
	}
	t.Memory = memory.Name
	for _, i := range users {
		k.current[i] = nil
	}
	kept := true
	for i := first; i <= last && kept; i++ {
		kept = k.fits(i, memory, addr)
	}
	var saved timing.Cycles
	for j := 0; j < len(users) && kept; j++ {
		key := k.Tiles.Calls[users[j]].Key()
		saved += k.cycles(before[j], users[j], key) - k.cycles(k.variant(users[j]), users[j], key)
	}
	if saved <= 0 {
		t.Memory = ""
		for j, i := range users {
			k.current[i] = before[j]
		}
		return false
	}
	*k.arenas[memory] = plan
	for i := first; i <= last; i++ {
		k.ceilings[memory][i] = min(k.ceilings[memory][i], addr)
	}
	return true
}

// fits reports whether a call's buffers stay below addr in one memory, and below what is kept already in all.
func (k *keeper) fits(call int, memory *machine.Memory, addr int) bool {
	r := k.variant(call).routine
	for other, ceilings := range k.ceilings {
		if r == nil || r.end(other) > ceilings[call] {
			return false
		}
	}
	return r.end(memory) <= addr
}

// variant returns the form of a call for where its tensors lie now.
func (k *keeper) variant(i int) *variant {
	if k.current[i] != nil {
		return k.current[i]
	}
	call := &k.Tiles.Calls[i]
	key := variantKey{callee: call.Callee}
	for j, arg := range call.Args {
		if memory := k.Tiles.Tensors[arg.Tensor].Memory; memory != "" {
			key.memories += fmt.Sprint(j, memory, " ")
		}
	}
	if k.variants[key] == nil {
		v := &variant{kernel: cloneKernel(k.Tiles.Kernels[call.Callee]), cycles: map[string]timing.Cycles{}}
		movable := !v.kernel.Manual
		for j, arg := range call.Args {
			v.kernel.Params[j].Memory = k.Tiles.Tensors[arg.Tensor].Memory
		}
		for op := range tile.Ops(v.kernel.Body) {
			// Only a copy that has yet to be routed can reach another memory.
			movable = movable && (op.Unit == "" || !op.Out.Global)
		}
		if r, fits, err := k.lower(v.kernel); err == nil && fits && (movable || key.memories == "") {
			v.routine = r
		}
		k.variants[key] = v
	}
	k.current[i] = k.variants[key]
	return k.current[i]
}

func (k *keeper) cycles(v *variant, call int, key string) timing.Cycles {
	if _, known := v.cycles[key]; !known && v.routine != nil {
		// An error shows again when the program is timed.
		v.cycles[key], _ = k.timer.Call(k.ctx, k.withWaits(v.routine), &k.Tiles.Calls[call])
	}
	return v.cycles[key]
}

// commit gives each call its variant as its kernel.
func (k *keeper) commit() {
	if !slices.ContainsFunc(k.Tiles.Tensors, func(t tile.Tensor) bool { return t.Memory != "" }) {
		return
	}
	var kernels kernelSet
	numbers := map[*variant]int{}
	for i := range k.Tiles.Calls {
		v := k.variant(i)
		if _, ok := numbers[v]; !ok {
			numbers[v] = kernels.add(v.kernel)
		}
		k.Tiles.Calls[i].Callee = numbers[v]
	}
	k.Tiles.Kernels = kernels.list
}
