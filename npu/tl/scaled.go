package tl

import "npulab/npu"

// DotScaled is [Dot] with a scale for each group of terms, as [npu.Dot] defines it, and gives F32.
// b's scales are [k/group, n], rounded up: scales.Load(p.Div(group), j) goes with b.Load(p, j).
// Those of F32 multiply the sums of their groups, as in W4A8. Those of E8M0 make an MX product,
// and only then may a have scales too, [m, k/group]; otherwise aScales is nil.
func DotScaled(a, aScales, b, bScales *Tile, group int) *Tile {
	k := a.kernel()
	x, y := a.node, b.use(k)
	if x.shape[0] != y.shape[0] || x.shape[2] != y.shape[1] {
		fail("DotScaled cannot multiply %v by %v", x.shape, y.shape)
	}
	if bScales == nil || group < 1 {
		fail("DotScaled needs scales for its right operand, and a positive group; Dot takes no scales")
	}
	groups := x.shape[2].inGroups(group)
	n := &node{kind: dot, group: group, args: []*node{x, y}, shape: shape{x.shape[0], x.shape[1], y.shape[2]}}
	scale := func(scales *Tile, of *node, want shape) {
		if n.args = append(n.args, scales.use(k)); scales.node.shape != want {
			fail("%v in groups of %d needs scales of %v, not %v", of.shape, group, want, scales.node.shape)
		}
	}
	if scale(bScales, y, shape{y.shape[0], groups, y.shape[2]}); aScales != nil {
		scale(aScales, x, shape{x.shape[0], x.shape[1], groups})
	}
	n.dtype = resultType("Dot", npu.Product{Group: group}.Attrs(), n.args)
	return k.add(n)
}

// inGroups returns how many groups of so many elements cover an axis.
func (d dim) inGroups(size int) dim {
	switch n := (d.n-1)/size + 1; {
	case d.loop == nil || n == 1:
		return dim{n: n}
	case size > 1:
		d.n, d.div = n, max(d.div, 1)*size
	}
	return d
}

// Quantize returns t / scale as I8, rounded to nearest even and clamped to ±127, as [npu.Quantize] does.
func (t *Tile) Quantize(scale any) *Tile { return t.Apply("Quantize", scale) }

// Round rounds floats to the nearest integer, and ties to the even one.
func (t *Tile) Round() *Tile { return t.Apply("Round") }

// Saturate is a [Tile.Cast] that stops at the ends of the new type, as [npu.Saturate] does.
func (t *Tile) Saturate(to npu.DType) *Tile {
	checkType(to)
	x := t.use(nil)
	args := []*node{x}
	return t.k.add(&node{kind: each, operator: "Saturate", args: args, dtype: resultType("Saturate", npu.Attrs{"to": to}, args), shape: x.shape})
}
