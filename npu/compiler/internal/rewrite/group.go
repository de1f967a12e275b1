package rewrite

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/machine"
)

// maxFusedInputs limits a group's operands, so that their tiles stay large.
const maxFusedInputs = 6

// A Group is the nodes that one kernel computes. Each node that is no constant is in exactly one.
type Group struct {
	// Root is the node whose value is stored.
	Root *npu.Value
	// Fused are the other nodes, whose values are never stored.
	Fused []*npu.Value
	// Product is the group's Dot or attention, if it has one. Result is its value as that leaves
	// the matrix unit: Product itself, or a cast of it that is done on the way out.
	Product, Result *npu.Value
	// Scores is the part of an attention's group that computes the input of the softmax.
	Scores *Group

	// Parts, if set, are groups that work on the same rows, and may share a kernel on Unit. Root is then the last one's. See [FuseRows].
	Parts []*Group
	Unit  *machine.Unit

	// steps are the nodes of the group's element-wise expression, and inputs the tensors that it reads.
	inputs, steps []*npu.Value
	// operands caches [Group.Operands].
	operands []*npu.Value
	// row has the axes that one row spans, in a group that is among Parts.
	row axisSet
}

// fusion has the optional kinds of fusion.
type fusion struct{ chains, epilogues, rows bool }

// Groups returns the groups in an order in which they can run.
func (g *Graph) Groups() []*Group {
	if g.groups == nil {
		g.regroup()
	}
	return g.groups
}

// regroup forms all groups at once, since all kinds of fusion count against one limit on a group's size.
func (g *Graph) regroup() {
	nodes, scoring := g.Nodes(), g.scoringNodes()
	byRoot := make([]*Group, len(nodes)) // by index
	for _, v := range nodes {
		if g.IsConstant(v) || scoring[v] {
			continue
		}
		group := &Group{Root: v, Product: g.product(v)}
		switch byRoot[v.Index()] = group; {
		case group.Product == v && v.Op().Name == OnlineAttention:
			group.Result, group.Fused = v, g.scoringPath(v.Inputs()[0])
			group.Scores = g.scoresGroup(group.Fused)
		case group.Product == v:
			group.Result = v
		case group.Product != nil:
			group.Result, group.Fused = v, []*npu.Value{group.Product}
			byRoot[group.Product.Index()] = nil
		case v.Op().Kind == npu.KindElementwise:
			group.startExpression()
			g.absorbOperands(group, byRoot, false)
		}
	}
	// Narrow integers are the cheapest place to end a kernel, so the stretches between them are joined last, and only whole.
	for _, v := range nodes {
		if group := byRoot[v.Index()]; group != nil && v.Op().Kind == npu.KindReduce {
			g.absorbWidening(group, byRoot)
		} else if group != nil {
			g.absorbOperands(group, byRoot, true)
		}
	}
	g.groups = make([]*Group, 0, len(byRoot))
	for _, v := range nodes {
		if group := byRoot[v.Index()]; group != nil {
			g.groups = append(g.groups, group)
		}
	}
	if g.fusion.rows {
		g.groups = g.joinRows(g.groups, len(nodes))
	}
}

// scoresGroup takes the path from an attention's scores down to their product.
func (g *Graph) scoresGroup(path []*npu.Value) *Group {
	result := path[slices.IndexFunc(path, func(v *npu.Value) bool { return g.product(v) != nil })]
	return &Group{Root: path[0], Fused: slices.Clip(path[1:]), Product: path[len(path)-1], Result: result}
}

// product returns the Dot or the attention whose result v is as it leaves its unit, or nil.
func (g *Graph) product(v *npu.Value) *npu.Value {
	switch op := v.Op(); {
	case op.Kind == npu.KindDot || op.Name == OnlineAttention:
		return v
	case op.Name == "Cast":
		if dot := v.Inputs()[0]; dot.Op().Kind == npu.KindDot && len(g.Users(dot)) == 1 && g.leavesAs(dot, v.DType()) {
			return dot
		}
	}
	return nil
}

func isNarrowInteger(v *npu.Value) bool {
	return !v.DType().IsFloat() && v.DType() != npu.Bool && v.DType().Bits() <= 16
}

// startExpression makes a group of one element-wise node.
func (group *Group) startExpression() {
	v := group.Root
	group.steps = []*npu.Value{v}
	group.inputs = slices.DeleteFunc(lists.Distinct(v.Inputs()), func(in *npu.Value) bool {
		return in.Shape().Len() == 1 && v.Shape().Len() > 1 // a lone number, such as a scale, takes no room
	})
}

// absorbOperands merges into the group of an element-wise node the groups of those operands that nothing
// outside it reads. Narrow integers are among those only if narrowToo.
func (g *Graph) absorbOperands(group *Group, byRoot []*Group, narrowToo bool) {
	outside := func(user *npu.Value) bool { return !slices.Contains(group.steps, user) }
	for i := 0; i < len(group.inputs); i++ {
		in := group.inputs[i]
		if byRoot[in.Index()] != nil && (narrowToo || !isNarrowInteger(in)) && !slices.ContainsFunc(g.Users(in), outside) && g.absorb(group, byRoot[in.Index()]) {
			byRoot[in.Index()] = nil
			i = -1 // An earlier operand may have lost its last reader outside.
		}
	}
}

// absorb merges into a group that of one of its operands, and reports whether one kernel can compute both.
func (g *Graph) absorb(group, part *Group) bool {
	in, m := part.Root, g.Machine
	users := g.Users(in)
	if !slices.Equal(in.Shape(), group.Root.Shape()) || group.Product != nil && part.Product != nil || len(part.steps) == 0 && part.Result != in {
		return false
	}
	if g.fusion.rows && part.Product != nil && len(group.steps) == 1 && widensForSeveral(g, group.Root) {
		return false // The kernel of its readers can widen it, and then half as much is stored.
	}
	unit, inputs, mostInputs := m.UnitOf(users[0]), group.inputs, maxFusedInputs
	if isNarrowInteger(in) { // They take less room.
		mostInputs = 3 * maxFusedInputs / 2
	}
	if part.Result != in {
		inputs = slices.DeleteFunc(lists.Distinct(slices.Concat(inputs, part.inputs)), func(x *npu.Value) bool { return x == in })
	}
	apart := func(user *npu.Value) bool { return unit.ByRowScalar(user) || !sharesKernel(unit, in, user) }
	switch {
	case len(inputs) > mostInputs || len(group.steps)+len(part.steps) > unit.MostSteps(users[0].DType()),
		unit.ByRowScalar(in) || slices.ContainsFunc(users, apart),
		part.Result == in && (!g.fusion.epilogues || !g.reaches(part.Product, in, unit)),
		part.Result != in && (!g.fusion.chains || m.UnitOf(in) != unit):
		return false
	}
	group.inputs, group.steps = inputs, append(group.steps, part.steps...)
	group.Fused = append(append(group.Fused, part.Fused...), in)
	if part.Product != nil {
		group.Product, group.Result, group.Scores = part.Product, part.Result, part.Scores
	}
	return true
}

func widensForSeveral(g *Graph, v *npu.Value) bool {
	return v.Op().Name == "Cast" && v.DType().Bits() > v.Inputs()[0].DType().Bits() && len(g.Users(v)) > 1
}

// absorbWidening lets a reduction compute its own operand, if that is made from narrow integers and would take more room than they do.
func (g *Graph) absorbWidening(group *Group, byRoot []*Group) {
	v, in := group.Root, group.Root.Inputs()[0]
	part, unit := byRoot[in.Index()], g.Machine.UnitOf(v)
	if !g.fusion.chains || part == nil || len(part.steps) == 0 || part.Product != nil || len(g.Users(in)) != 1 || isNarrowInteger(in) ||
		unit.Vector == nil || g.Machine.UnitOf(in) != unit || unit.ByRowScalar(in) || !sharesKernel(unit, in, v) {
		return
	}
	nodes := append(slices.Clone(part.Fused), in)
	if slices.ContainsFunc(nodes, func(node *npu.Value) bool { return isNarrowInteger(node.Inputs()[0]) }) {
		group.Fused = nodes
		byRoot[in.Index()] = nil
	}
}

// sharesKernel reports whether a unit may compute a node in the kernel of its user.
func sharesKernel(u *machine.Unit, in, user *npu.Value) bool {
	return !u.IsPrebuilt() || in.Source() == user.Source() && in.Op().Kernel == nil && user.Op().Kernel == nil
}
