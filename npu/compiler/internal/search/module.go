package search

import (
	"fmt"
	"iter"
	"reflect"
	"slices"

	"npulab/npu/compiler/internal/lower"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// Module is tile IR with the plan that each call's kernel came from.
type Module struct {
	*tile.Module
	// Plans has one for each call that the tiler made.
	Plans []*Plan
	// Edited says that a user's pass has run on the module, which may have outdated the plans.
	Edited bool
}

// Tunable yields each call's plan, or nil if it has no other tilings, or a user's pass has changed the call.
func (m *Module) Tunable() iter.Seq2[int, *Plan] {
	type pair struct {
		kernel *tile.Kernel
		plan   *Plan
	}
	same := map[pair]bool{}
	current := func(call *tile.Call, p *Plan) bool {
		key := pair{m.Kernels[call.Callee], p}
		if _, known := same[key]; !known {
			same[key] = !m.Edited || reflect.DeepEqual(key.kernel.Body, p.Kernel.Body) && reflect.DeepEqual(key.kernel.Tiles, p.Kernel.Tiles)
		}
		return same[key] && slices.Equal(call.Sizes, p.Sizes) &&
			slices.EqualFunc(call.Args, p.Layouts, func(a tile.Arg, l layout.Layout) bool { return a.Layout.Equal(&l) })
	}
	return func(yield func(int, *Plan) bool) {
		for i := range m.Calls {
			p := m.searched(i)
			if p != nil && !current(&m.Calls[i], p) {
				p = nil
			}
			if !yield(i, p) {
				return
			}
		}
	}
}

// searched returns a call's plan if that is one of several, and else nil.
func (m *Module) searched(call int) *Plan {
	if call < len(m.Plans) && m.Plans[call] != nil && m.Plans[call].candidate != nil {
		return m.Plans[call]
	}
	return nil
}

// footprint is the bytes that one run reads and writes, from which the timer knows whether a cache stays warm.
func footprint(m *tile.Module) (bytes int64) {
	for _, t := range m.Tensors {
		if t.Constant != nil {
			bytes += int64(t.Bytes())
		}
	}
	for _, port := range slices.Concat(m.Inputs, m.Outputs) {
		bytes += int64(m.Tensors[port.Tensor].Bytes())
	}
	return bytes
}

// KernelSet numbers kernels, and gives each a name of its own.
type KernelSet struct {
	List   []*tile.Kernel
	byText map[string]int
	names  map[string]bool
}

// Planned returns the number of a plan's kernel. Kernels with one text are one kernel.
func (s *KernelSet) Planned(p *Plan) int {
	if p.text == "" {
		p.text = p.Kernel.String()
	}
	id, ok := s.byText[p.text]
	if !ok {
		k := lower.Clone(p.Kernel)
		k.Name = fmt.Sprint(k.Name, len(s.List))
		id = s.add(k)
		s.byText[p.text] = id
	}
	return id
}

func (s *KernelSet) add(k *tile.Kernel) int {
	if s.names == nil {
		s.byText, s.names = map[string]int{}, map[string]bool{}
	}
	for s.names[k.Name] {
		k.Name = fmt.Sprint(k.Name, "_", len(s.List))
	}
	s.names[k.Name], s.List = true, append(s.List, k)
	return len(s.List) - 1
}
