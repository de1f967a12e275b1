package parallel

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
)

// cut is how a chip makes a part of a node's result.
type cut struct {
	made box
	// needs has the part of each operand, or nil for one that is left out.
	needs []box
	// uneven says that other chips' shares of the same size may need parts of other sizes.
	uneven bool
}

// cut returns the least that holds a wanted part. An operator that has no rule is made whole.
func (n *node) cut(want box) cut {
	c := cut{made: want, needs: make([]box, len(n.operands))}
	for i, operand := range n.operands {
		c.needs[i] = operand.all
	}
	if want.contains(n.all) {
		return c
	}
	switch op, axis := n.Op(), n.attrs.Int("axis"); {
	case op.Kind == npu.KindElementwise || op.Name == "Broadcast" || op.Name == "DequantizeLinear":
		c.broadcast(n)
	case op.Kind == npu.KindReduce || op.Name == "ReduceMean":
		c.keepWhole(n, n.attrs.Ints("axes")...)
	case op.Name == "Prune" || op.Name == "Softmax":
		c.keepWhole(n, axis)
	case op.Name == "RMSNorm" || op.Name == "LayerNorm":
		c.made = want.with(n.lastAxis(), n.all[n.lastAxis()])
		c.broadcast(n)
	case op.Name == "DequantizeGroups":
		c.dequantize(n)
	case op.Name == "Pad":
		var padded []int
		for a, s := range n.all {
			if s != n.operands[0].all[a] {
				padded = append(padded, a)
			}
		}
		c.keepWhole(n, padded...)
	case n.isProduct():
		c.broadcast(n)
		for i, operand := range n.operands {
			if inner, ok := n.innerAxis(i); ok {
				c.needs[i] = c.needs[i].with(inner, operand.all[inner])
			}
		}
	case op.Kind == npu.KindConcat:
		c.concat(n, axis)
	case op.Name == "Slice":
		start, step, s := n.attrs.Int("start"), n.attrs.Int("step"), want[axis]
		if c.needs[0] = want.with(axis, span{start + s.lo*step, start + (s.hi-1)*step + 1}); s == n.all[axis] {
			c.keepWhole(n, axis)
		}
	case op.Name == "Transpose":
		c.needs[0] = slices.Clone(want)
		for a, from := range n.attrs.Ints("perm") {
			c.needs[0][from] = want[a]
		}
	case op.Name == "Reshape":
		var even bool
		c.made, c.needs[0], even = want.reshaped(n.all, n.operands[0].all)
		c.uneven = !even
	case op.Name == "Gather":
		after := axis + len(n.operands[1].all)
		c.needs = []box{slices.Concat(want[:axis], n.operands[0].all[axis:axis+1], want[after:]), want[axis:after]}
	case op.Name == "Experts":
		groups, each := want[0], n.operands[0].all[0].hi/n.all[0].hi
		c.needs = []box{slices.Concat(box{{groups.lo * each, groups.hi * each}}, want[2:]), want[:2]}
	default:
		c.made = n.all
	}
	return c
}

// innerAxes has, for each operand of a product, the axis that is summed over, from the end. A scale for each row has none.
var innerAxes = map[string][]int{"Dot": {-1, -2, -2, -1}, "MatMul": {-1, -2}, "QMatMul": {-1, 0, -2, -2}}

// isProduct reports whether the node multiplies matrices.
func (n *node) isProduct() bool {
	return innerAxes[n.Op().Name] != nil && !slices.ContainsFunc(lists.Indices(n.operands), func(i int) bool { return len(n.operands[i].all) < -innerAxes[n.Op().Name][i] })
}

func (n *node) innerAxis(operand int) (axis int, ok bool) {
	fromEnd, in := innerAxes[n.Op().Name][operand], n.operands[operand]
	if fromEnd == 0 && in.DType() == npu.E8M0 { // a scale for each block of a row
		fromEnd = -1
	}
	return len(in.all) + fromEnd, fromEnd != 0
}

func (c *cut) broadcast(n *node) {
	for i, operand := range n.operands {
		c.needs[i] = c.made.broadcastFrom(operand.all)
	}
}

// dequantize takes whole groups of rows, or all rows if they are stored out of order.
func (c *cut) dequantize(n *node) {
	rows, group := n.lastAxis()-1, n.attrs.Int("group")
	s, ordered := c.made[rows], n.operands[len(n.operands)-1].DType() == npu.I32
	if ordered || s.lo%group != 0 || s.hi%group != 0 {
		c.made = c.made.with(rows, n.all[rows])
	}
	c.broadcast(n)
	for i, operand := range n.operands {
		if s := c.made[rows]; operand.all[rows] != n.all[rows] {
			c.needs[i] = c.needs[i].with(rows, span{s.lo / group, (s.hi + group - 1) / group})
		}
	}
}

// keepWhole is the rule of an operator that mixes elements only along some axes.
func (c *cut) keepWhole(n *node, axes ...int) {
	c.needs[0] = c.made
	for _, a := range axes {
		a = (a + len(n.all)) % len(n.all)
		c.made, c.needs[0] = c.made.with(a, n.all[a]), c.needs[0].with(a, n.operands[0].all[a])
	}
}

func (c *cut) concat(n *node, axis int) {
	s, start := c.made[axis], 0
	for i, operand := range n.operands {
		size := operand.all[axis].hi
		if c.needs[i] = c.made.with(axis, span{max(s.lo-start, 0), min(s.hi-start, size)}); c.needs[i][axis].len() < 1 {
			c.needs[i] = nil
		}
		start += size
	}
}

// apply adds the node to a chip's graph, on the parts of its operands that the cut needs.
func (n *node) apply(g *npu.Graph, c cut, operands []*npu.Value) *npu.Value {
	attrs := n.attrs
	switch axis := attrs.Int("axis"); {
	case c.made.contains(n.all):
	case n.Op().Name == "Reshape" || n.Op().Name == "Broadcast":
		attrs = npu.Attrs{"shape": []int(c.made.shape())}
	case n.Op().Name == "Slice" && c.made[axis] != n.all[axis]:
		attrs = npu.Attrs{"axis": axis, "count": c.made[axis].len(), "step": attrs.Int("step")}
	}
	return g.ApplyNamed(n.Name(), n.Op().Name, attrs, operands...)
}
