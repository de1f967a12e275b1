package triton

import (
	"cmp"
	"math"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/tl"
)

// emitter writes nodes in the tile language.
type emitter struct {
	*lowering
	k       *tl.Kernel
	tensors map[*array]*tl.Tensor
	ranges  map[*loop]tl.Range
	tiles   map[*node]*tl.Tile
	scans   map[*node][]*tl.Tile
}

func (l *lowering) emit(k *tl.Kernel, tensors map[*array]*tl.Tensor) {
	e := &emitter{l, k, tensors, map[*loop]tl.Range{}, map[*node]*tl.Tile{}, map[*node][]*tl.Tile{}}
	for _, p := range l.programs {
		k.At(p.line, "")
		e.enter(p, k.Program(cmp.Or(p.size, p.most+1), cmp.Or(p.block, 1)))
	}
	e.body(nil)
}

func (e *emitter) enter(l *loop, r tl.Range) {
	if e.ranges[l] = r; traced.IsName(l.name) {
		r.Named(l.name)
	}
}

func (e *emitter) body(l *loop) {
	for _, n := range e.bodies[l] {
		switch e.k.At(n.line, n.name); n.kind {
		case repeat:
			e.loop(n.loop)
		case carried:
		case store:
			e.store(n, e.needed[n])
		default:
			e.tiles[n] = e.compute(n, e.needed[n])
		}
	}
}

func (e *emitter) loop(l *loop) {
	kept := slices.DeleteFunc(slices.Clone(e.bodies[l]), func(n *node) bool { return n.kind != carried })
	carry := func(arg int) {
		for i, t := range lists.Map(kept, func(c *node) *tl.Tile {
			e.k.At(c.args[arg].line, c.name)
			t := e.exactly(operand{c.args[arg], e.needed[c]})
			if arg == 0 {
				return t
			}
			return e.tiles[c].Becomes(t)
		}) {
			e.tiles[kept[i]] = t
		}
	}
	if carry(0); l.neverRuns() {
		return
	}
	start, end, step := tl.Int(0), tl.Int(cmp.Or(l.size, l.most+1)), cmp.Or(l.block, 1)
	if l.limits != nil {
		end, step = e.extreme(l.limits, tl.Index.Min), l.stride
	}
	if l.starts != nil {
		start, step = e.extreme(l.starts, tl.Index.Max), l.step
	}
	e.k.At(l.line, "")
	for r := range e.k.LoopFrom(start, end, step) {
		e.enter(l, r)
		e.body(l)
		carry(1)
	}
}

func (e *emitter) extreme(forms []form, choose func(tl.Index, any) tl.Index) tl.Index {
	x := e.index(forms[0])
	for _, f := range forms[1:] {
		x = choose(x, e.index(f))
	}
	return x
}

// index returns the part of an affine form that is the same for a whole tile.
func (e *emitter) index(f form) tl.Index {
	x := tl.Int(f.constant)
	for _, t := range f.terms {
		l := t.of.loop
		r, step := e.ranges[l], cmp.Or(l.block, 1)
		if l.limits != nil {
			step = l.stride
		}
		if t.times%step == 0 {
			x = x.Plus(r.Start().Times(t.times / step))
		} else {
			x = x.Plus(r.Iteration().Times(t.times))
		}
	}
	return x
}

// span returns the range of an extent that starts at an origin.
func (e *emitter) span(length extent, origin form) tl.Range {
	if length.loop == nil {
		return tl.Span(0, length.n).Shift(e.index(origin))
	}
	r := e.ranges[length.loop]
	return r.Shift(e.index(origin).Minus(r.Start()))
}

func (e *emitter) sizes(lengths extents) []any {
	return lists.Map(lengths[:], func(length extent) any {
		if length.loop != nil {
			return e.ranges[length.loop]
		}
		return length.n
	})
}

// read returns an operand's tile, which may have 1 on axes along which it does not vary.
func (e *emitter) read(o operand) *tl.Tile {
	switch lengths := o.on(o.shape); {
	case o.kind == number:
		return e.number(o.node, whole(scalar))
	case e.isFormula(o.node):
		return e.sum(e.forms.of(o.node), lengths, npu.I32).Cast(o.dtype)
	case lengths != e.needed[o.node]:
		return e.tiles[o.node].Head(e.sizes(lengths)...)
	}
	return e.tiles[o.node]
}

// exactly returns an operand's tile with all of its extents.
func (e *emitter) exactly(o operand) *tl.Tile {
	if o.kind == number {
		return e.number(o.node, o.extents)
	}
	return e.read(o).Broadcast(e.sizes(o.extents)...)
}

func (e *emitter) number(n *node, lengths extents) *tl.Tile {
	if !n.dtype.IsFloat() && n.dtype.Word(n.value()) != n.word {
		n.failf("the integer %d has more than 53 bits, which a tile's constants cannot hold; load it from an array", int64(n.word))
	}
	return e.k.Full(n.value(), n.dtype, e.sizes(lengths)...)
}

// sum computes a form, in the given type if that is sure to hold it.
func (e *emitter) sum(f form, lengths extents, dtype npu.DType) (total *tl.Tile) {
	uniform := form{constant: f.constant, terms: slices.DeleteFunc(slices.Clone(f.terms), func(t term) bool { return t.of.kind != iteration })}
	if affine := (form{f.constant, f.lanes, uniform.terms}); !lengths.within(affine, math.MinInt32, math.MaxInt32) || !lengths.within(uniform, math.MinInt32, math.MaxInt32) {
		dtype = npu.I64
	}
	add := func(t *tl.Tile, times int) {
		if t = t.Cast(dtype); times != 1 {
			t = t.Mul(e.k.Full(float64(times), dtype))
		}
		if total != nil {
			t = total.Add(t)
		}
		total = t
	}
	for axis, step := range f.lanes {
		if step == 1 && dtype == npu.I32 {
			add(e.k.ArangeAlong(axis, e.span(lengths[axis], uniform)), 1)
			uniform = form{}
		} else if step != 0 {
			add(e.k.ArangeAlong(axis, e.span(lengths[axis], form{})), step)
		}
	}
	for _, t := range f.terms {
		if t.of.kind != iteration {
			add(e.read(operand{t.of, lengths}), t.times)
		}
	}
	if len(uniform.terms) > 0 && dtype == npu.I32 {
		add(e.k.Arange(e.index(uniform)), 1)
		return total
	}
	for _, t := range uniform.terms {
		add(e.k.Arange(e.index(just(t.of))), t.times)
	}
	if uniform.constant != 0 || total == nil {
		add(e.k.Full(float64(uniform.constant), dtype), 1)
	}
	return total
}

func (e *emitter) compute(n *node, lengths extents) *tl.Tile {
	in := e.operands(n, lengths)
	switch n.kind {
	case load:
		return e.load(n, lengths)
	case final:
		if c := n.args[0]; in[0].node != c { // it grows by a step, but its trips are not affine, or it wraps round
			step, _ := e.forms.step(c)
			trips := e.k.Full(float64(c.loop.most+1), n.dtype)
			if limits := c.loop.limits; limits != nil {
				trips = e.k.Arange(e.extreme(limits, tl.Index.Min)).Maximum(0).Add(c.loop.stride - 1).Div(c.loop.stride)
			}
			return e.exactly(in[0]).Add(trips.Cast(n.dtype).Mul(e.k.Full(float64(step), n.dtype)))
		}
		return e.exactly(in[0])
	case transposed:
		return e.exactly(in[0]).T()
	case dot:
		return tl.Dot(e.exactly(in[0]), e.exactly(in[1]))
	case reduced:
		return reducers[n.operator](e.exactly(in[0]))
	case scanned:
		e.scans[n] = e.scan(n.combiner, lists.Map(in, e.exactly))
		return e.scans[n][0]
	case further:
		return e.scans[n.args[0]][n.length].Head(e.sizes(lengths)...)
	}
	if len(in) < len(n.args) { // a mask that always holds
		return e.read(in[0]).Broadcast(e.sizes(lengths)...)
	}
	read := e.read
	if _, comparesFormulas := e.forms.margin(n); comparesFormulas { // which few vector units can do in 64 bits
		read = func(o operand) *tl.Tile { return e.sum(e.forms.of(o.node), lengths, npu.I32) }
	}
	return elementwise(n, lists.Map(in, read)).Broadcast(e.sizes(lengths)...)
}

func elementwise(n *node, in []*tl.Tile) *tl.Tile {
	switch n.operator {
	case "Cast":
		return in[0].Cast(n.dtype)
	case "Where":
		return tl.Where(in[0], in[1], in[2])
	}
	return in[0].Apply(n.operator, lists.Map(in[1:], func(t *tl.Tile) any { return t })...)
}

func (e *emitter) scan(c *combiner, in []*tl.Tile) []*tl.Tile {
	return tl.Scan(func(earlier, later []*tl.Tile) []*tl.Tile {
		tiles := map[*node]*tl.Tile{}
		for i, t := range slices.Concat(earlier, later) {
			tiles[c.params[i]] = t
		}
		var evaluate func(n *node) *tl.Tile
		evaluate = func(n *node) *tl.Tile {
			switch {
			case tiles[n] != nil:
			case n.kind == number:
				return e.number(n, whole(scalar))
			case n.kind == each:
				tiles[n] = elementwise(n, lists.Map(n.args, evaluate))
			default:
				n.failf("a combining function may only compute on its arguments and on constants")
			}
			return tiles[n]
		}
		return lists.Map(c.results, evaluate)
	}, in[0], in[1:]...)
}
