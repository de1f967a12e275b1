package lower

import (
	"slices"

	"npulab/npu/machine"
	"npulab/npu/tile"
)

// site is an operation with the loops around it.
type site struct {
	*tile.Stmt
	around []*tile.Loop
}

// follows reports whether the site lies in all of another's loops.
func (s site) follows(other site) bool {
	return len(s.around) >= len(other.around) && slices.Equal(s.around[:len(other.around)], other.around)
}

// useInPlace returns the kernel with its units reading and writing, where they lie, the parameters that are in their own memories.
func useInPlace(m *machine.Machine, k *tile.Kernel) *tile.Kernel {
	if !slices.ContainsFunc(k.Params, func(p tile.Param) bool { return p.Memory != "" }) {
		return k
	}
	k = Clone(k)
	touching, written := make([][]site, len(k.Tiles)), make([]bool, len(k.Params))
	tile.Walk(k.Body, func(s *tile.Stmt, around []*tile.Loop) {
		s.Op.In = slices.Clone(s.Op.In)
		for ref := range s.Op.Refs() {
			if ref.Global {
				written[ref.ID] = written[ref.ID] || ref == &s.Op.Out
			} else if sites := touching[ref.ID]; len(sites) == 0 || sites[len(sites)-1].Stmt != s {
				touching[ref.ID] = append(sites, site{s, slices.Clone(around)})
			}
		}
	})
	for id, sites := range touching {
		if t := &k.Tiles[id]; len(sites) < 2 || t.Memory != "" || t.Slots > 0 {
			continue
		}
		first, last := sites[0].Op, sites[len(sites)-1].Op
		if first.Loads() && first.Pick == nil && !k.Updates(&first.In[0]) && !written[first.In[0].ID] && readInPlace(m, k, sites) {
			sites[0].Kind = ""
		} else if last.Stores() && !k.Updates(&last.Out) && writeInPlace(m, k, sites) {
			sites[len(sites)-1].Kind = ""
		}
	}
	k.Body = withoutDropped(k.Body)
	return k
}

// readInPlace takes the accesses of a tile, of which the first loads it. It reports whether that load is now needless.
func readInPlace(m *machine.Machine, k *tile.Kernel, sites []site) (needless bool) {
	load := sites[0].Op
	param := k.Params[load.In[0].ID]
	memory := m.Home(param.Memory)
	if param.DType != k.Tiles[load.Out.ID].DType || param.StoredBits != 0 ||
		slices.ContainsFunc(sites[1:], func(s site) bool { return sameStorage(&s.Op.Out, &load.Out) }) {
		return false
	}
	needless = true
	for _, s := range sites[1:] {
		for i := range s.Op.In {
			if in := &s.Op.In[i]; !sameStorage(in, &load.Out) {
				continue
			} else if in.Equal(&load.Out) && s.follows(sites[0]) && reaches(m, k, s.Op, 1+i, memory) {
				*in = load.In[0]
			} else {
				needless = false
			}
		}
	}
	return needless
}

// reaches reports whether an operation can take an operand from a memory. A copy to a parameter can if one hop does it.
func reaches(m *machine.Machine, k *tile.Kernel, op *tile.Op, position int, memory *machine.Memory) bool {
	if op.Kind != tile.Copy {
		return memory != m.Global && demand(m, op, position) == memory
	}
	if !op.Out.Global || op.Pick != nil || k.Params[op.Out.ID].DType != k.Tiles[op.In[0].ID].DType {
		return false
	}
	to := m.Home(k.Params[op.Out.ID].Memory)
	path, _ := m.Path(memory, to, CoreOf(m, k.Body), false)
	return to != nil && len(path) == 1
}

// writeInPlace takes the accesses of a tile, of which the last stores it. It reports whether the one before now writes the parameter instead.
func writeInPlace(m *machine.Machine, k *tile.Kernel, sites []site) bool {
	store, writer := sites[len(sites)-1], sites[len(sites)-2]
	param, op := k.Params[store.Op.Out.ID], writer.Op
	memory := m.Home(param.Memory)
	if op.Kind == tile.Copy || op.Adds || memory == m.Global || demand(m, op, 0) != memory ||
		!op.Out.Equal(&store.Op.In[0]) || param.DType != k.Tiles[op.Out.ID].DType || !writer.follows(store) {
		return false
	}
	// Partial sums are not sent to other cores. Otherwise the tile must be working space that no iteration leaves to the next.
	inner := len(writer.around) - len(store.around)
	if len(op.Over) > 0 && (len(sites) > 2 || memory.Multicast.Bytes > 0 || slices.Min(op.Over) < len(store.around)) ||
		inner != len(op.Over) || len(sites[0].around) < len(store.around) || reads(sites[0].Op, &op.Out) {
		return false
	}
	op.Out = store.Op.Out
	return true
}

func withoutDropped(body []tile.Stmt) []tile.Stmt {
	for i := range body {
		body[i].Body = withoutDropped(body[i].Body)
	}
	return slices.DeleteFunc(body, func(s tile.Stmt) bool { return s.Kind == "" })
}

// Ends returns, for each parameter of a kernel whose operations have units, the memories
// in which they read it or write it. It is nil if the kernel is bound to where its parameters are.
func Ends(m *machine.Machine, k *tile.Kernel) [][]*machine.Memory {
	residences, err := residences(m, k)
	if k.Manual || err != nil {
		return nil
	}
	ends := make([][]*machine.Memory, len(k.Params))
	for op := range tile.Ops(k.Body) {
		in := slices.IndexFunc(op.In, func(ref tile.Ref) bool { return ref.Global })
		switch {
		case in < 0 && !op.Out.Global:
		case op.Unit != "" || op.Pick != nil || k.Updates(&op.Out) || in >= 0 && op.Out.Global:
			return nil
		case in >= 0:
			ends[op.In[0].ID] = append(ends[op.In[0].ID], residences[op.Out.ID].demands...)
		case residences[op.In[0].ID].load == nil:
			ends[op.Out.ID] = append(ends[op.Out.ID], residences[op.In[0].ID].home)
		}
	}
	return ends
}
