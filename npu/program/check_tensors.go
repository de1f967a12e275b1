package program

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

func overlap(t, other *Tensor) bool {
	return t.Memory == other.Memory && t.Addr < other.Addr+other.Bytes() && other.Addr < t.Addr+t.Bytes()
}

func describe(t *Tensor) string {
	return fmt.Sprintf("%s (%#x..%#x)", t.Name, t.Addr, t.Addr+t.Bytes())
}

// checkTensors checks the map of each memory, in which only activations may share addresses.
func (p *Program) checkTensors() error {
	var byAddr []*Tensor
	for i := range p.Tensors {
		t := &p.Tensors[i]
		if t.Addr < 0 || t.Addr > maxAddress || t.Addr%8 != 0 {
			return fmt.Errorf("tensor %s needs an address that is a multiple of 8", t.Name)
		}
		if t.Constant == nil && t.Memory != "" && t.Memory == p.Device.WeightMemory {
			return fmt.Errorf("tensor %s lies in %s, which holds only constants", t.Name, t.Memory)
		}
		byAddr = append(byAddr, t)
	}
	slices.SortFunc(byAddr, func(a, b *Tensor) int { return cmp.Or(cmp.Compare(a.Memory, b.Memory), a.Addr-b.Addr) })
	var furthest *Tensor
	for _, t := range byAddr {
		if furthest != nil && overlap(t, furthest) && (t.Constant != nil || furthest.Constant != nil) {
			return fmt.Errorf("tensors %s and %s overlap, and one is a constant", describe(furthest), describe(t))
		}
		if furthest == nil || t.Memory != furthest.Memory || t.Addr+t.Bytes() > furthest.Addr+furthest.Bytes() {
			furthest = t
		}
	}
	for _, port := range slices.Concat(p.Inputs, p.Outputs) {
		if t := &p.Tensors[port.Tensor]; t.Memory != "" {
			return fmt.Errorf("input or output %q must lie in global memory, not in %s", port.Name, t.Memory)
		}
	}
	return nil
}

// checkLifetimes follows the calls, and requires each tensor that is read to still hold its data.
func (p *Program) checkLifetimes() (err error) {
	defer abort.Catch(&err)
	intact, overwriter := make([]bool, len(p.Tensors)), make([]*Tensor, len(p.Tensors))
	held := map[string][]int{} // by memory, the intact tensors in the order of their addresses
	// overwrite returns the place among those where t belongs, which is now clear.
	overwrite := func(t *Tensor) int {
		ids := held[t.Memory]
		first := sort.Search(len(ids), func(i int) bool { return p.Tensors[ids[i]].Addr+p.Tensors[ids[i]].Bytes() > t.Addr })
		end := first
		for ; end < len(ids) && overlap(&p.Tensors[ids[end]], t); end++ {
			intact[ids[end]], overwriter[ids[end]] = false, t
		}
		held[t.Memory] = slices.Delete(ids, first, end)
		return first
	}
	write := func(id int) {
		t := &p.Tensors[id]
		at := overwrite(t)
		intact[id], held[t.Memory] = true, slices.Insert(held[t.Memory], at, id)
	}
	read := func(reader string, id int) {
		switch t := &p.Tensors[id]; {
		case intact[id] || t.Constant != nil:
		case overwriter[id] != nil:
			abort.Withf("%q reads tensor %s, which %s overlaps and has overwritten", reader, describe(t), describe(overwriter[id]))
		default:
			abort.Withf("%q reads tensor %s, which nothing has written", reader, describe(t))
		}
	}
	for _, port := range p.Inputs {
		write(port.Tensor)
	}
	buffers, writes := p.routineUses()
	for _, call := range p.Calls {
		written, name := writes[call.Callee], call.Sources[0].Name
		for _, c := range call.When {
			read(name, c.Flag)
		}
		for _, b := range buffers[call.Callee] {
			overwrite(b)
		}
		for i, arg := range call.Args {
			r := p.Routines[call.Callee]
			if written[i] {
				p.checkWritable(name, r, call.Args, i, buffers[call.Callee])
			}
			if !written[i] || r.Params[i].Updates != "" {
				read(name, arg.Tensor)
			}
		}
		for i, arg := range call.Args {
			if !written[i] {
				continue
			}
			// To write a part does not bring back the other parts.
			t, spoiler := &p.Tensors[arg.Tensor], overwriter[arg.Tensor]
			if !intact[arg.Tensor] && spoiler != nil && npu.Shape(arg.Layout.Shape()).Len() < t.Len {
				abort.Withf("%q writes a part of tensor %s, which %s overlaps and has overwritten", name, describe(t), describe(spoiler))
			}
			write(arg.Tensor)
		}
	}
	for _, port := range p.Outputs {
		read(port.Name, port.Tensor)
	}
	return nil
}

// routineUses gives, for each routine, the space of those buffers that share a memory with tensors, and the parameters that it writes.
func (p *Program) routineUses() (buffers [][]*Tensor, written [][]bool) {
	shared, constants := map[string]bool{}, map[string][]*Tensor{}
	for i, t := range p.Tensors {
		if shared[t.Memory] = true; t.Constant != nil {
			constants[t.Memory] = append(constants[t.Memory], &p.Tensors[i])
		}
	}
	for _, r := range p.Routines {
		var spaces []*Tensor
		for _, b := range r.Buffers {
			space := &Tensor{Name: "buffer " + b.Name, DType: npu.U8, Len: b.End() - b.Addr, Memory: b.Memory, Addr: b.Addr}
			if b.Memory == p.Device.GlobalMemory {
				space.Memory = ""
			}
			for _, t := range constants[space.Memory] {
				if overlap(t, space) {
					abort.Withf("%s of routine %s overlaps the constant %s", describe(space), r.Name, describe(t))
				}
			}
			if shared[space.Memory] {
				spaces = append(spaces, space)
			}
		}
		buffers, written = append(buffers, spaces), append(written, r.WrittenParams())
	}
	return buffers, written
}

func (p *Program) checkWritable(writer string, r *Routine, args []tile.Arg, i int, buffers []*Tensor) {
	t := &p.Tensors[args[i].Tensor]
	if j := slices.IndexFunc(buffers, func(b *Tensor) bool { return overlap(t, b) }); j >= 0 {
		abort.Withf("race: %q writes tensor %s while it uses %s, which overlaps it", writer, describe(t), describe(buffers[j]))
	}
	for j, arg := range args {
		if other := &p.Tensors[arg.Tensor]; r.Storage(j) != r.Storage(i) && overlap(t, other) && !apart(t, &args[i], &arg) {
			abort.Withf("race: %q writes tensor %s while it uses %s, which overlaps it", writer, describe(t), describe(other))
		}
	}
}

// apart reports whether two views take different bytes of one tensor.
func apart(t *Tensor, a, b *tile.Arg) bool {
	return a.Tensor == b.Tensor && t.Ring == 0 && t.DType.Bits() >= 8 && layout.Apart(&a.Layout, &b.Layout)
}
