// Package machine is a device as the compiler, the checker and the timer see it: flat
// lists of memories and units, the routes between them, and what each unit can do.
package machine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/fabric"
	"npulab/npu/tile"
)

// Machine is a validated device. Its lists have a fixed order, which settles
// ties in timing. It remembers the paths that it finds, so only one goroutine may ask for them.
type Machine struct {
	*devices.Device
	Memories []*Memory
	// Units are in the order that data flows: loads, matrix, vector, stores, links, host.
	Units  []*Unit
	Groups []*Group // the whole device first
	Global *Memory
	// Weights is where constants lie: the weight memory, or else the global one.
	Weights *Memory
	Host    *Unit
	// Fabric joins the device's chips, by the unit [devices.LinkUnit]. It is nil for one chip.
	Fabric *fabric.Network

	paths map[pathKey][]Hop
}

// Group is the whole device, or a group of cores in it.
type Group struct {
	Name   string
	Parent *Group
	Copies int // in the whole device
	// TokenLatency and Tokens are for signals that cross the group's boundary.
	TokenLatency, Tokens int
}

// Memory is a memory of a group.
type Memory struct {
	*devices.Memory
	ID    int
	Name  string
	Group *Group
}

// Unit is a unit of a group.
type Unit struct {
	*devices.Unit
	ID    int
	Name  string
	Group *Group
}

// New validates and flattens a device.
func New(d *devices.Device) (*Machine, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	m := &Machine{Device: d, paths: map[pathKey][]Hop{}}
	m.add(&Group{Copies: 1}, &devices.Group{Memories: d.Memories, Units: d.Units, Groups: d.Groups})
	m.Global, m.Weights = m.Memory(d.GlobalMemory), m.Memory(cmp.Or(d.WeightMemory, d.GlobalMemory))
	slices.SortStableFunc(m.Units, func(a, b *Unit) int { return cmp.Compare(m.stage(a), m.stage(b)) })
	if d.Chips > 1 {
		m.Fabric, m.Units = fabric.New(d), slices.Insert(m.Units, len(m.Units)-1, &Unit{Unit: &devices.Unit{}, Name: devices.LinkUnit, Group: m.Groups[0]})
	}
	for i, u := range m.Units {
		u.ID = i
	}
	m.Host = m.Units[len(m.Units)-1]
	return m, nil
}

func (m *Machine) add(group *Group, parts *devices.Group) {
	m.Groups = append(m.Groups, group)
	for _, name := range slices.Sorted(maps.Keys(parts.Memories)) {
		m.Memories = append(m.Memories, &Memory{parts.Memories[name], len(m.Memories), name, group})
	}
	for _, name := range slices.Sorted(maps.Keys(parts.Units)) {
		m.Units = append(m.Units, &Unit{Unit: parts.Units[name], Name: name, Group: group})
	}
	for _, name := range slices.Sorted(maps.Keys(parts.Groups)) {
		sub := parts.Groups[name]
		m.add(&Group{name, group, group.Copies * sub.Count, sub.TokenLatency, sub.Tokens}, sub)
	}
}

func (m *Machine) stage(u *Unit) int {
	switch {
	case u.Host != nil:
		return 6
	case u.Matrix != nil:
		return 2
	case u.Vector != nil:
		return 4
	case u.Copy[0].From == m.GlobalMemory || u.Copy[0].From == m.WeightMemory:
		return 1
	case u.Copy[0].To == m.GlobalMemory:
		return 5
	}
	return 3
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

// Memory returns the memory of that name, or nil.
func (m *Machine) Memory(name string) *Memory {
	return find(m.Memories, func(x *Memory) bool { return x.Name == name })
}

// Unit returns the unit of that name, or nil.
func (m *Machine) Unit(name string) *Unit {
	return find(m.Units, func(x *Unit) bool { return x.Name == name })
}

// Group returns the group of that name, or nil. The name "" is the whole device.
func (m *Machine) Group(name string) *Group {
	return find(m.Groups, func(x *Group) bool { return x.Name == name })
}

// Contains reports whether inner is g or lies inside it.
func (g *Group) Contains(inner *Group) bool {
	for ; inner != nil; inner = inner.Parent {
		if inner == g {
			return true
		}
	}
	return false
}

// Sees reports whether a core of g can use what other declares.
func (g *Group) Sees(other *Group) bool { return g.Contains(other) || other.Contains(g) }

// Sharers returns how many cores of g use one copy of what owner declares.
func (g *Group) Sharers(owner *Group) int { return max(g.Copies/owner.Copies, 1) }

// Alignment is the multiple at which buffers start. It is at least 8, so that any element is aligned.
func (m *Memory) Alignment() int { return max(int(m.Align), 8) }

// Route returns the unit's route between two memories, or nil.
func (u *Unit) Route(from, to *Memory) *devices.Route {
	for i, r := range u.Copy {
		if r.From == from.Name && r.To == to.Name {
			return &u.Copy[i]
		}
	}
	return nil
}

// Computes reports whether the unit runs an element-wise operator or a reduction on the types.
func (u *Unit) Computes(op *npu.Op, types ...npu.DType) bool {
	if op.Kernel != nil {
		return u.RunsKernel(op.Kernel, nil, types...)
	}
	if u.Vector == nil {
		return u.Host != nil
	}
	_, ok := u.Vector.Cycles.Of(op)
	if op.Quantizes() && len(types) > 1 {
		ok = ok && slices.Contains(u.Vector.Types, types[0]) // it divides, and then converts
	}
	return ok && !slices.ContainsFunc(types, func(t npu.DType) bool {
		return !slices.Contains(u.Vector.Types, t) && (op.Name != "Cast" && op.Name != "Saturate" && op.Name != "Lookup" && !op.Quantizes() || !slices.Contains(u.Vector.Converts, t))
	})
}

// Transposes reports whether the unit can pass elements of a type between its lanes, which takes one that users can program.
func (u *Unit) Transposes(t npu.DType) bool {
	return u.Vector != nil && u.Vector.Programmable && !u.Vector.PostProcessing && u.Computes(npu.LookupOp("Cast"), t)
}

// Lacks names the first thing that keeps the unit from running a Map, a Reduce, a Transpose or a Rows on operands of the given types, or nothing.
func (u *Unit) Lacks(op *tile.Op, in []npu.DType) string {
	if op.Kind == tile.Transpose {
		if !u.Transposes(in[0]) {
			return fmt.Sprintf("a transpose of %v", in[0])
		}
		return ""
	}
	if op.Kind == tile.Rows && u.RunsKernel(npu.LookupOp(op.Operator).Kernel, op.Shapes[1:], in...) {
		return ""
	}
	if op.Kind == tile.Rows || op.Kind != tile.Map && !u.Computes(npu.LookupOp(op.Operator), in...) {
		return fmt.Sprintf("%s on %v", op.Operator, in[0])
	}
	operands := slices.Clip(in)
	for _, s := range op.Steps {
		types := make([]npu.DType, 0, 4)
		for _, arg := range s.Args {
			types = append(types, operands[arg])
		}
		if types = append(types, s.DType); s.Op != "" && !u.Computes(npu.LookupOp(s.Op), types...) {
			switch s.Op {
			case "Cast":
				return fmt.Sprintf("Cast on %v to %v", types[0], s.DType)
			case "Where":
				return fmt.Sprintf("Where on %v", s.DType)
			}
			return fmt.Sprintf("%s on %v", s.Op, types[0])
		}
		if u.Vector != nil && slices.Contains(u.Vector.RowScalar, s.Op) && !hasRowScalar(op, s) {
			return s.Op + " by more than one number for each row"
		}
		operands = append(operands, s.DType)
	}
	return ""
}

// Costs returns the cost table of a vector unit or the host.
func (u *Unit) Costs() devices.Costs {
	if u.Host != nil {
		return u.Host.Cycles
	}
	return u.Vector.Cycles
}

// Kind names the most demanding thing that the unit does.
func (u *Unit) Kind() string {
	switch {
	case u.Host != nil:
		return "host"
	case u.Matrix != nil:
		return "matrix"
	case u.Vector != nil:
		return "vector"
	case u.IsLink():
		return "link"
	}
	return "copy"
}

// IsLink reports whether the unit is the one that runs collectives, which does nothing else.
func (u *Unit) IsLink() bool {
	return u.Host == nil && u.Matrix == nil && u.Vector == nil && len(u.Copy) == 0
}

// GlobalBandwidth returns the most bytes that can move to and from global
// memory in a cycle: what all units can carry, or less if the memory has a limit.
func (m *Machine) GlobalBandwidth() float64 {
	ports := 0.0
	for _, u := range m.Units {
		fastest := 0.0
		for _, r := range u.Copy {
			if r.From == m.GlobalMemory || r.To == m.GlobalMemory {
				fastest = max(fastest, r.Rate.PerCycle(m.ClockMHz))
			}
		}
		ports += float64(fastest * float64(u.Group.Copies))
	}
	// The host does not work while the others do.
	ports = max(ports, m.Host.Host.Rate.PerCycle(m.ClockMHz))
	bandwidth := m.Global.Bandwidth
	if cache := m.Global.Cache; cache != nil {
		bandwidth = cache.Bandwidth
	}
	if limit := bandwidth.PerCycle(m.ClockMHz); limit > 0 {
		return min(ports, limit)
	}
	return ports
}
