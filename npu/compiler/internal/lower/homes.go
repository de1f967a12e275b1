package lower

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// residence says where a tile's value is kept.
type residence struct {
	// home is the memory that has the tile's value after each write. A unit that reads another memory gets a copy there.
	home *machine.Memory
	// demands are the memories in which units read it.
	demands []*machine.Memory
	// load is its only writer, if that is a copy from a parameter. Each memory of demands is then loaded directly.
	load *tile.Stmt
	// box is its first access, and varies marks the axes on which another differs.
	box     *tile.Ref
	first   *tile.Stmt // with that access
	varies  [tile.MaxRank]bool
	writers int
	// stored says that a copy reads it, and filled that one writes it.
	stored, filled bool
}

// demand returns the memory in which an operation's unit needs its result (0) or an operand (from 1), or nil for a copy.
func demand(m *machine.Machine, op *tile.Op, position int) *machine.Memory {
	if op.Kind == tile.Copy {
		return nil
	}
	switch unit := m.Unit(op.Unit); {
	case unit.Host != nil:
		return m.Global
	case op.Kind == tile.MatMul:
		return m.Memory(unit.MatMulMemories(op)[position])
	default:
		return m.Memory(unit.VectorMemory(position))
	}
}

// residences chooses each tile's home: the memory in which a unit writes it, or else one in which a unit reads it.
func residences(m *machine.Machine, k *tile.Kernel) ([]residence, error) {
	all := make([]residence, len(k.Tiles))
	tile.Walk(k.Body, func(s *tile.Stmt, _ []*tile.Loop) {
		position := -1
		for ref := range s.Op.Refs() {
			if position++; ref.Global {
				continue
			}
			r, memory := &all[ref.ID], demand(m, s.Op, position)
			if r.box == nil {
				r.box, r.first = ref, s
			}
			for a := range ref.Origin {
				if position > 0 && r.box == &r.first.Op.Out && r.box.Origin[a].Equal(tile.Expr{}) {
					continue // a read of a part lies within what was written
				}
				r.varies[a] = r.varies[a] || !ref.Origin[a].Equal(r.box.Origin[a]) || !ref.Extent[a].Equal(r.box.Extent[a])
			}
			r.filled = r.filled || position == 0 && memory == nil
			switch {
			case position > 0 && memory != nil && !slices.Contains(r.demands, memory):
				r.demands = append(r.demands, memory)
			case position > 1 && s.Op.Pick != nil: // see demandIndices
			case position > 0:
				r.stored = r.stored || memory == nil
			case memory == nil && s.Op.In[0].Global:
				r.writers, r.load = r.writers+1, s
			default:
				// Prefer a vector unit's memory to an accumulator, since few devices can copy into one.
				if r.writers++; memory != nil && (r.home == nil || s.Op.Kind != tile.MatMul) {
					r.home = memory
				}
			}
		}
	})
	for id, t := range k.Tiles {
		// A stream is loaded again for each use, by when its indices or its tensor may have changed.
		if r := &all[id]; r.writers > 1 || t.Memory != "" ||
			r.load != nil && (r.load.Op.Pick != nil || k.Updates(&r.load.Op.In[0])) && slices.ContainsFunc(r.demands, (*machine.Memory).IsFIFO) {
			r.load = nil
		}
	}
	demandIndices(m, k, all)
	for id, t := range k.Tiles {
		r := &all[id]
		if err := r.settle(m, &t); err != nil && r.first != nil {
			return nil, atLine(r.first, err)
		} else if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// sharedSums finds the operations that accumulate over a loop away from their tile's home, while
// others in that loop use the tile. It maps each to whether those others write it.
func sharedSums(m *machine.Machine, k *tile.Kernel, residences []residence) (shared map[*tile.Op]bool) {
	tile.Walk(k.Body, func(s *tile.Stmt, around []*tile.Loop) {
		sum := s.Op
		if len(sum.Over) == 0 || sum.Out.Global || demand(m, sum, 0) == residences[sum.Out.ID].home {
			return
		}
		loop := around[slices.Min(sum.Over)]
		tile.Walk(k.Body, func(other *tile.Stmt, around []*tile.Loop) {
			if other.Op != sum && touches(other.Op, &sum.Out) && slices.Contains(around, loop) {
				if shared == nil {
					shared = map[*tile.Op]bool{}
				}
				shared[sum] = shared[sum] || sameStorage(&other.Op.Out, &sum.Out)
			}
		})
	})
	return shared
}

func (r *residence) settle(m *machine.Machine, t *tile.Tile) error {
	leaves := func(memory *machine.Memory) bool { return m.Storable(memory) }
	switch {
	case t.Memory != "":
		if r.home = m.Memory(t.Memory); r.home == nil {
			return unknownMemory(m, t)
		}
	case r.home != nil && r.filled && r.home != m.Global && !m.Loadable(r.home):
		r.home = cmp.Or(m.StagingMemory(), r.home)
	case r.home != nil || r.box == nil:
	case r.stored && slices.ContainsFunc(r.demands, leaves):
		r.home = r.demands[slices.IndexFunc(r.demands, leaves)]
	case !r.stored && (len(r.demands) == 1 || r.load != nil && len(r.demands) > 0):
		r.home = r.demands[0]
	default:
		if r.home = m.StagingMemory(); r.home == nil {
			return fmt.Errorf("device %q has no memory that tile %s can be copied both into and out of", m.Name, t.Name)
		}
	}
	return nil
}

func unknownMemory(m *machine.Machine, t *tile.Tile) error {
	names := lists.Map(m.Memories, func(memory *machine.Memory) string { return memory.Name })
	return fmt.Errorf("tile %s is pinned to %q, and device %q has no such memory%s", t.Name, t.Memory, m.Name, spell.HintOrList(t.Memory, names))
}

// cover returns the part of a tile that a move at the given depth must carry.
func (r *residence) cover(t *tile.Tile, depth int) tile.Ref {
	inScope := func(e tile.Expr) bool {
		return !slices.ContainsFunc(e.Terms, func(term tile.Term) bool { return term.Kind != tile.SizeVar && term.ID >= depth })
	}
	box := tile.Ref{Origin: slices.Clone(r.box.Origin), Extent: slices.Clone(r.box.Extent)}
	for a, axis := range t.Layout.Axes {
		if r.varies[a] || !inScope(box.Origin[a]) || !inScope(box.Extent[a]) {
			box.Origin[a], box.Extent[a] = tile.Expr{}, tile.Expr{Const: axis.Size}
		}
	}
	return box
}
