package machine

import (
	"reflect"
	"slices"

	"npulab/npu/tile"
)

// Core returns the group whose cores each run a kernel on the unit. That is the unit's own, unless it has nothing but arrays:
// those had better share one tile than each take room for its own in the memory around them.
func (m *Machine) Core(u *Unit) *Group {
	g := u.Group
	if g.Parent == nil || slices.ContainsFunc(m.Units, func(other *Unit) bool { return g.Contains(other.Group) && (other.Matrix == nil || other.Group != g) }) ||
		slices.ContainsFunc(m.Memories, func(memory *Memory) bool { return g.Contains(memory.Group) }) {
		return g
	}
	return g.Parent
}

// CanShare reports whether other is a second unit of u's group that does an operation just as u does,
// so that each can take a share. For a copy, from and to are its memories.
func (u *Unit) CanShare(other *Unit, op *tile.Op, from, to *Memory) bool {
	if other == u || other.Group != u.Group || other.Startup != u.Startup || other.Latency != u.Latency || u.Host != nil {
		return false
	}
	switch {
	case op.Kind == tile.Apply || op.Pick != nil:
		return false
	case op.Kind == tile.Copy:
		own, theirs := u.Route(from, to), other.Route(from, to)
		return own != nil && theirs != nil && reflect.DeepEqual(own, theirs)
	case op.Kind == tile.MatMul && u.Matrix != nil:
		return reflect.DeepEqual(u.Matrix, other.Matrix)
	}
	return u.Vector != nil && reflect.DeepEqual(u.Vector, other.Vector)
}
