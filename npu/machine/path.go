package machine

import "slices"

// Hop is one copy on a path.
type Hop struct {
	Unit *Unit
	To   *Memory
}

type pathKey struct {
	from, to *Memory
	core     *Group
	convert  bool
}

// Path returns the fewest copies, at least one, that take a tile between two memories, on
// a core of the given group and never by way of global memory. Among equals it
// prefers faster units. With convert, the first hop must be able to change the type.
func (m *Machine) Path(from, to *Memory, core *Group, convert bool) ([]Hop, bool) {
	key := pathKey{from, to, core, convert}
	path, known := m.paths[key]
	if !known {
		path = m.findPath(from, to, core, convert)
		m.paths[key] = path
	}
	return path, path != nil
}

// Detour is [Machine.Path], but goes through global memory if there is no other way.
func (m *Machine) Detour(from, to *Memory, core *Group, convert bool) ([]Hop, bool) {
	if path, ok := m.Path(from, to, core, convert); ok || from == m.Global || to == m.Global {
		return path, ok
	}
	out, leaves := m.Path(from, m.Global, core, convert)
	in, arrives := m.Path(m.Global, to, core, false)
	return slices.Concat(out, in), leaves && arrives
}

func (m *Machine) findPath(from, to *Memory, core *Group, convert bool) []Hop {
	seen := map[*Memory]bool{}
	for queue := [][]Hop{nil}; len(queue) > 0; queue = queue[1:] {
		path, here := queue[0], from
		if len(path) > 0 {
			here = path[len(path)-1].To
		}
		for _, next := range m.Memories {
			u := m.fastest(here, next, core, convert && len(path) == 0)
			if u == nil || seen[next] {
				continue
			}
			seen[next] = true
			longer := append(slices.Clone(path), Hop{u, next})
			if next == to {
				return longer
			}
			if next != m.Global {
				queue = append(queue, longer)
			}
		}
	}
	return nil
}

func (m *Machine) fastest(from, to *Memory, core *Group, convert bool) (best *Unit) {
	bestRate := 0.0
	for _, u := range m.Units {
		r := u.Route(from, to)
		if r != nil && core.Sees(u.Group) && core.Sees(to.Group) && (r.Converts || !convert) && r.Rate.PerCycle(m.ClockMHz) > bestRate {
			best, bestRate = u, r.Rate.PerCycle(m.ClockMHz)
		}
	}
	return best
}

// Home returns the memory that a tensor or a parameter names, which is the global one if it names none.
func (m *Machine) Home(name string) *Memory {
	if name == "" {
		return m.Global
	}
	return m.Memory(name)
}
