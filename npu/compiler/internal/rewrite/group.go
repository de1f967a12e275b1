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

	// inputs and steps give the size of the group's element-wise expression.
	inputs, steps int
}

// fusion has the optional kinds of fusion.
type fusion struct{ chains, epilogues bool }

// Groups returns the groups in an order in which they can run.
func (g *Graph) Groups() []*Group {
	if g.groups == nil {
		g.regroup()
	}
	return g.groups
}

// regroup forms the groups anew, since both kinds of fusion count against one limit on a group's size.
func (g *Graph) regroup() {
	nodes, scoring := g.Nodes(), g.scoringNodes()
	byRoot := map[*npu.Value]*Group{}
	for _, v := range nodes {
		if g.IsConstant(v) || scoring[v] {
			continue
		}
		group := &Group{Root: v, Product: g.product(v)}
		switch byRoot[v] = group; {
		case group.Product == v && v.Op().Name == OnlineAttention:
			group.Result, group.Fused = v, g.scoringPath(v.Inputs()[0])
			group.Scores = g.scoresGroup(group.Fused)
		case group.Product == v:
			group.Result = v
		case group.Product != nil:
			group.Result, group.Fused = v, []*npu.Value{group.Product}
			delete(byRoot, group.Product)
		case v.Op().Kind == npu.KindElementwise:
			g.absorbOperands(group, byRoot)
		}
	}
	// Narrow integers are the cheapest place to end a kernel, so the stretches between them are joined last, and only whole.
	for _, v := range nodes {
		if group := byRoot[v]; group != nil && v.Op().Kind == npu.KindReduce {
			g.absorbWidening(group, byRoot)
		} else if group != nil && group.steps > 0 {
			g.absorbStretches(group, byRoot)
		}
	}
	g.groups = make([]*Group, 0, len(byRoot))
	for _, v := range nodes {
		if group := byRoot[v]; group != nil {
			g.groups = append(g.groups, group)
		}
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

// absorbOperands merges into the group of an element-wise node the groups of those operands that only it uses.
func (g *Graph) absorbOperands(group *Group, byRoot map[*npu.Value]*Group) {
	v := group.Root
	operands := lists.Distinct(v.Inputs())
	group.steps = 1
	for _, in := range operands {
		if in.Shape().Len() > 1 || v.Shape().Len() == 1 { // a lone number, such as a scale, takes no room
			group.inputs++
		}
	}
	for _, in := range operands {
		if !isNarrowInteger(in) && len(g.Users(in)) == 1 {
			g.absorb(group, v, in, byRoot, maxFusedInputs)
		}
	}
}

// absorbStretches merges into a group those of the narrow integers that nothing else reads. They take less room, so it may have more inputs.
func (g *Graph) absorbStretches(group *Group, byRoot map[*npu.Value]*Group) {
	outside := func(user *npu.Value) bool {
		return user != group.Root && !slices.Contains(group.Fused, user) || user == group.Product
	}
	for i := -1; i < len(group.Fused); i++ {
		v := group.Root
		if i >= 0 {
			v = group.Fused[i]
		}
		for _, in := range lists.Distinct(v.Inputs()) {
			if isNarrowInteger(in) && !slices.ContainsFunc(g.Users(in), outside) {
				g.absorb(group, v, in, byRoot, 3*maxFusedInputs/2)
			}
		}
	}
}

// absorb merges into a group that of an operand of its node v, if one kernel can compute both.
func (g *Graph) absorb(group *Group, v, in *npu.Value, byRoot map[*npu.Value]*Group, mostInputs int) {
	part, m := byRoot[in], g.Machine
	if part == nil || !slices.Equal(in.Shape(), v.Shape()) {
		return
	}
	unit := m.UnitOf(v)
	inputs, ok := part.inputs, g.fusion.chains && in.Op().Kind == npu.KindElementwise && m.UnitOf(in) == unit
	if part.Result == in {
		inputs, ok = 1, g.fusion.epilogues && g.reaches(part.Product, in, unit)
	}
	inputs += group.inputs - 1
	fits := inputs <= mostInputs && group.steps+part.steps <= unit.MostSteps(v.DType()) && (group.Product == nil || part.Product == nil)
	if !ok || !fits || unit.ByRowScalar(v) || unit.ByRowScalar(in) || !sharesKernel(unit, in, v) {
		return
	}
	group.inputs, group.steps = inputs, group.steps+part.steps
	group.Fused = append(append(group.Fused, part.Fused...), in)
	if part.Product != nil {
		group.Product, group.Result, group.Scores = part.Product, part.Result, part.Scores
	}
	delete(byRoot, in)
}

// absorbWidening lets a reduction compute its own operand, if that is made from narrow integers and would take more room than they do.
func (g *Graph) absorbWidening(group *Group, byRoot map[*npu.Value]*Group) {
	v, in := group.Root, group.Root.Inputs()[0]
	part, unit := byRoot[in], g.Machine.UnitOf(v)
	if !g.fusion.chains || part == nil || part.steps == 0 || part.Product != nil || len(g.Users(in)) != 1 || isNarrowInteger(in) ||
		unit.Vector == nil || g.Machine.UnitOf(in) != unit || unit.ByRowScalar(in) || !sharesKernel(unit, in, v) {
		return
	}
	nodes := append(slices.Clone(part.Fused), in)
	if slices.ContainsFunc(nodes, func(node *npu.Value) bool { return isNarrowInteger(node.Inputs()[0]) }) {
		group.Fused = nodes
		delete(byRoot, in)
	}
}

// sharesKernel reports whether a unit may compute a node in the kernel of its user.
func sharesKernel(u *machine.Unit, in, user *npu.Value) bool {
	return !u.IsPrebuilt() || in.Source() == user.Source() && in.Op().Kernel == nil && user.Op().Kernel == nil
}
