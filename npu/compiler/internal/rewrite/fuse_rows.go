package rewrite

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/internal/branch"
	"npulab/npu/machine"
)

const (
	// mostParts limits the groups in one kernel, each of which takes a tile.
	mostParts = 32
	// mostPieces limits a Concat within rows. A wider one is better written in place.
	mostPieces = 4
)

// FuseRows joins the groups of one vector unit that work on the same rows: element-wise operators, reductions,
// and the reshapes, slices, joins and resizings that keep each row to itself. No pattern is matched, so it finds a
// norm, a softmax or a rotation however that is spelt. The tiler gives each such set one kernel, if that is faster.
func FuseRows(g *Graph) error {
	g.fusion.rows, g.groups = true, nil
	return nil
}

// axisSet has a bit for each axis, from the last, so that it holds for operands that broadcast too.
type axisSet uint64

const (
	lastAxis axisSet = 1
	// noAxis says that each element is a row. Zero says that the rows are not known.
	noAxis axisSet = 1 << 63
)

func (s axisSet) has(shape npu.Shape, axis int) bool { return s>>(len(shape)-1-axis)&1 == 1 }

// within drops the axes on which a shape has one element, since those belong to a row or not as one pleases.
func (s axisSet) within(shape npu.Shape) (kept axisSet) {
	for a, size := range shape {
		if size > 1 && s.has(shape, a) {
			kept |= 1 << (len(shape) - 1 - a)
		}
	}
	return kept
}

// rows returns how many rows a shape has, if each spans these axes.
func (s axisSet) rows(shape npu.Shape) int {
	count := 1
	for a, size := range shape {
		if !s.has(shape, a) {
			count *= size
		}
	}
	return count
}

// reshaped returns the axes that span the same rows after a reshape, or 0 if there are none. Only trailing axes can.
func (s axisSet) reshaped(from, to npu.Shape) axisSet {
	trailing := func(shape npu.Shape) axisSet {
		for set := lastAxis; s != 0 && set>>len(shape) == 0; set = set<<1 | 1 {
			if set.rows(shape) == s.rows(from) {
				return set
			}
		}
		if s != 0 && shape.Len() == s.rows(from) {
			return noAxis
		}
		return 0
	}
	if own := trailing(from); own == 0 || own.within(from) != s.within(from) {
		return 0
	}
	return trailing(to)
}

// Axes sorts the axes of a value that a part reads or gives into those that number the rows, and those that a row spans.
func (group *Group) Axes(shape npu.Shape) [][]int {
	axes := make([][]int, 2)
	for a := range shape {
		if group.row.has(shape, a) {
			axes[1] = append(axes[1], a)
		} else {
			axes[0] = append(axes[0], a)
		}
	}
	return axes
}

// RowAxes is equal for parts whose rows span the same axes.
func (group *Group) RowAxes() int { return int(group.row) }

// Operands returns what a group's nodes read from outside it. The list must not be changed.
func (group *Group) Operands() []*npu.Value {
	if group.operands == nil {
		for _, v := range append([]*npu.Value{group.Root}, group.Fused...) {
			for _, in := range v.Inputs() {
				if !slices.Contains(group.Fused, in) {
					group.operands = append(group.operands, in)
				}
			}
		}
		if len(group.operands) > 1 {
			group.operands = lists.Distinct(group.operands)
		}
	}
	return group.operands
}

// rowIn returns the axes that a group takes for a row of an operand.
func (group *Group) rowIn(operand *npu.Value) axisSet {
	if group.Root.Op().Name == "Reshape" {
		return group.row.reshaped(group.Root.Shape(), operand.Shape())
	}
	return group.row
}

// isRowWork reports whether a group could be a part.
func isRowWork(group *Group) bool {
	v := group.Root
	switch op := v.Op(); {
	case group.Product != nil || len(v.Shape()) > 60:
		return false
	case op.Kind == npu.KindConcat:
		return len(v.Inputs()) <= mostPieces && v.Attrs().Int("axis") == len(v.Shape())-1
	case op.Name == "Gather":
		return Runs(v) != nil
	case op.Name == "Slice":
		return v.Attrs().Int("axis") == len(v.Shape())-1 && v.Attrs().Int("step") == 1
	default:
		return op.Kind == npu.KindElementwise || op.Kind == npu.KindReduce || op.Name == "Reshape"
	}
}

// findRows decides what a row is in each group. A reduction, a Concat or a Gather says so, and the rest follow their neighbours.
func findRows(groups []*Group, byRoot []*Group) {
	for _, group := range groups {
		switch v := group.Root; v.Op().Kind {
		case npu.KindConcat:
			group.row = lastAxis
		case npu.KindTensor:
			group.row = 1 << (len(v.Shape()) - 1 - v.Attrs().Int("axis"))
		case npu.KindReduce:
			for _, a := range v.Attrs().Ints("axes") {
				group.row |= 1 << (len(v.Shape()) - 1 - a)
			}
		default:
			for _, in := range group.Operands() {
				if from := byRoot[in.Index()]; from != nil && group.row == 0 {
					if group.row = from.row; v.Op().Name == "Reshape" {
						group.row = from.row.reshaped(in.Shape(), v.Shape())
					}
				}
			}
		}
	}
	for _, group := range slices.Backward(groups) {
		for _, in := range group.Operands() {
			if from := byRoot[in.Index()]; from != nil && from.row == 0 {
				from.row = group.rowIn(in)
			}
		}
	}
}

// readsRowsOf reports whether a group can take another's result from a tile of the same rows.
func (group *Group) readsRowsOf(from *Group) bool {
	v, in, row := group.Root, from.Root.Shape(), group.rowIn(from.Root)
	whole := v.Shape()
	switch op := v.Op(); {
	case op.Name == "Reshape" && row == 0, op.Name == "Slice" && row != lastAxis:
		return false
	case op.Kind == npu.KindReduce:
		whole = v.Inputs()[0].Shape()
	case op.Kind != npu.KindElementwise:
		whole = in
	}
	rows := row.rows(whole)
	return row.within(in) == from.row.within(in) && row.rows(in) == rows && (in.Len() == rows || in.Len() == whole.Len())
}

// rowKernel is a set of parts in the making, from the last back.
type rowKernel struct {
	parts []*Group
	// unit is nil until a part computes.
	unit *machine.Unit
	// position is that of the last part's root, where the kernel will run.
	position int
}

// joinRows lets each group join the kernel of its first reader. All other readers then run later, so the order stays valid.
func (g *Graph) joinRows(groups []*Group, nodes int) (joined []*Group) {
	candidates, byRoot := slices.DeleteFunc(slices.Clone(groups), func(group *Group) bool { return !isRowWork(group) }), make([]*Group, nodes)
	for _, group := range candidates {
		byRoot[group.Root.Index()] = group
	}
	findRows(candidates, byRoot)
	kernels, readers, sides := make([]*rowKernel, nodes), make([][]*Group, nodes), branch.Of(g.Graph)
	for _, group := range slices.Backward(groups) {
		var first *rowKernel
		for _, reader := range readers[group.Root.Index()] {
			if k := kernels[reader.Root.Index()]; first == nil || k.position < first.position {
				first = k
			}
		}
		// Work stays in its branch, and a condition ahead of its branches.
		stays := first == nil || !slices.Equal(sides[group.Root], sides[first.parts[0].Root]) || g.isCondition(group.Root)
		if stays || byRoot[group.Root.Index()] == nil || !g.joins(group, first, readers[group.Root.Index()]) {
			first = &rowKernel{position: group.Root.Index()}
			if byRoot[group.Root.Index()] != nil {
				first.unit = g.unitOf(group)
			}
		}
		kernels[group.Root.Index()], first.parts = first, append(first.parts, group)
		for _, in := range group.Operands() {
			readers[in.Index()] = append(readers[in.Index()], group)
		}
	}
	for _, group := range groups {
		if k := kernels[group.Root.Index()]; k.parts[0] == group {
			joined = append(joined, k.groups()...)
		}
	}
	return joined
}

func (g *Graph) isCondition(v *npu.Value) bool {
	return slices.ContainsFunc(g.Users(v), func(user *npu.Value) bool { return user != nil && branch.Forks(user) && user.Inputs()[0] == v })
}

// unitOf returns the unit that would run a part, or nil for a view or a Concat, which any may.
func (g *Graph) unitOf(part *Group) *machine.Unit {
	switch v := part.Root; v.Op().Kind {
	case npu.KindElementwise, npu.KindReduce:
		return g.Machine.UnitOf(v)
	case npu.KindTensor:
		return g.Machine.VectorUnit(npu.LookupOp("Cast"), v.DType())
	}
	return nil
}

// keepsTiles reports whether a unit can apply any of its operators to a tile that it has made.
func keepsTiles(u *machine.Unit) bool {
	return u.Vector != nil && !u.Vector.PostProcessing && len(u.Vector.RowScalar) == 0
}

// joins reports whether a group can be a part of a kernel, and gives the kernel its unit if it has none yet.
func (g *Graph) joins(group *Group, k *rowKernel, readers []*Group) bool {
	last := k.parts[0]
	if len(k.parts) == mostParts || last.row == 0 && !isRowWork(last) || last.Root.Op().Kind == npu.KindView ||
		slices.ContainsFunc(readers, func(reader *Group) bool { return slices.Contains(k.parts, reader) && !reader.readsRowsOf(group) }) {
		return false
	}
	u := g.unitOf(group)
	if u == nil {
		return (group.Root.Op().Name != "Slice" || group.row == lastAxis) && (k.unit == nil || sharesKernel(k.unit, group.Root, last.Root))
	}
	if k.unit != nil && k.unit != u || !keepsTiles(u) || !sharesKernel(u, group.Root, last.Root) {
		return false
	}
	k.unit = u
	return true
}

// groups returns the kernel as one group, after the views that it takes of values from outside, which cost nothing.
func (k *rowKernel) groups() (groups []*Group) {
	var parts []*Group
	working := 0
	for _, part := range slices.Backward(k.parts) {
		isView := part.Root.Op().Kind == npu.KindView
		if isView && !slices.ContainsFunc(parts, func(p *Group) bool { return p.Root == part.Root.Inputs()[0] }) {
			groups = append(groups, part)
			continue
		}
		if parts = append(parts, part); part.Root.Op().Name == "Gather" {
			working += 2 // Even alone it gains, since it leaves the host.
		} else if !isView {
			working++
		}
	}
	if working < 2 || k.unit == nil || !keepsTiles(k.unit) {
		return append(groups, parts...)
	}
	return append(groups, &Group{Root: k.parts[0].Root, Parts: parts, Unit: k.unit})
}
