package tl

import (
	"slices"

	"npulab/internal/lists"
	"npulab/npu/internal/traced"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// lowering turns a kernel's nodes into tile IR.
type lowering struct {
	*Kernel
	ir    *tile.Kernel
	users map[*node][]*node // of the nodes that some store needs
	tiles map[*node]int
	named map[int]claim
	moves map[*tile.Op]bool // that start and update carried values
}

func (k *Kernel) lower(name string) *tile.Kernel {
	l := &lowering{
		Kernel: k, ir: &tile.Kernel{Signature: tile.Signature{Name: name}, Manual: k.manual, Tiles: k.buffers, Tokens: k.tokens},
		tiles: map[*node]int{}, named: map[int]claim{}, moves: map[*tile.Op]bool{},
	}
	l.foldViews()
	l.findUsers()
	if !k.manual {
		l.accumulate()
		l.findUsers()
	}
	body, _ := l.body(k.nodes)
	for _, p := range slices.Backward(k.programs) {
		body = []tile.Stmt{{Kind: tile.For, Loop: &p.Loop, Body: body, Line: p.line}}
	}
	l.ir.Body = body
	if !k.manual {
		l.coalesce()
	}
	l.nameApart()
	return l.ir
}

func (l *lowering) findUsers() {
	l.users = map[*node][]*node{}
	var visit func(n *node)
	visit = func(n *node) {
		for _, arg := range n.args {
			if l.users[arg] = append(l.users[arg], n); len(l.users[arg]) == 1 {
				visit(arg)
			}
		}
	}
	for _, n := range l.nodes {
		if n.kind == store {
			visit(n)
		}
	}
}

// body lowers nodes up to the end of their loop, and returns those after it.
func (l *lowering) body(nodes []*node) (body []tile.Stmt, rest []*node) {
	do := func(line string, op *tile.Op) { body = append(body, tile.Stmt{Kind: tile.Do, Op: op, Line: line}) }
	var carrying []*node // into the next loop
	for len(nodes) > 0 {
		n := nodes[0]
		switch nodes = nodes[1:]; {
		case n.kind == leave:
			return body, nodes
		case n.kind == enter:
			loop := tile.Stmt{Kind: tile.For, Loop: &n.loop.Loop, Line: n.line}
			loop.Body, nodes = l.body(nodes)
			for _, v := range carrying {
				loop.Body = append(loop.Body, tile.Stmt{Kind: tile.Do, Op: l.move(v, v.args[1]), Line: v.args[1].line})
			}
			if carrying = nil; len(loop.Body) > 0 {
				body = append(body, loop)
			}
		case n.kind == signal:
			body = append(body, tile.Stmt{Kind: n.signal.Kind, ID: n.signal.ID, Line: n.line})
		case n.kind == store:
			do(n.line, l.withPick(l.store(n), n))
		case !slices.ContainsFunc(l.users[n], func(user *node) bool { return !l.inlines(user, n) }):
		case l.isView(n):
		case n.kind == joinedBlocks && l.joinOf(n.args[0]) == n:
			l.checkWhole(n)
		case n.kind == join && !l.manual:
			body = append(body, l.join(n)...)
		case n.kind == carried && l.manual:
			failAt(n.args[1].line, "a manual kernel carries values through its buffers, not in Go variables")
		case n.kind == carried:
			carrying = append(carrying, n)
			do(n.line, l.move(n, n.args[0]))
		case !l.manual:
			do(n.line, l.compute(n, l.ref(n)))
		}
	}
	return body, nil
}

// inlines reports whether arg is computed in the Map of its user, and has no tile.
// A statement covers one line at most, so that profiles and the debugger can name it.
func (l *lowering) inlines(user, arg *node) bool {
	pinned := arg.pins != pins{}
	switch {
	case l.manual:
		return user.kind == each && (arg.kind == each || arg.kind == number || arg.kind == position)
	case user.kind == join:
		return l.madeInPlace(arg, user)
	case arg.kind == number:
		return user.kind == carried || user.kind == each && !pinned
	case user.kind != each || pinned:
		return false
	case arg.kind == position:
		// A lone index may be broadcast along its own axis.
		return arg.shape[arg.axis] != one && arg.within.encloses(user.within)
	}
	return arg.kind == each && len(l.users[arg]) == 1 && arg.line == user.line && arg.within == user.within && arg.shape == user.shape
}

func (l *lowering) store(n *node) *tile.Op {
	value, out := n.args[0], l.access(n.access)
	if !l.manual {
		return &tile.Op{Kind: tile.Copy, Unit: n.unit, Out: out, In: []tile.Ref{l.ref(value)}}
	}
	if n.unit == "" {
		failAt(n.line, `each Store of a manual kernel needs its unit; add .On("name")`)
	}
	op := l.compute(value, out)
	op.Unit, op.Over = n.unit, n.over
	return op
}

func (l *lowering) compute(n *node, out tile.Ref) *tile.Op {
	op := &tile.Op{Unit: n.unit, Out: out, Over: n.over}
	switch n.kind {
	case load:
		op.Kind, op.In = tile.Copy, []tile.Ref{l.access(n.access)}
		l.withPick(op, n)
	case dot:
		op.Kind, op.In, op.Group = tile.MatMul, lists.Map(n.args, l.ref), n.group
	case transpose:
		op.Kind, op.In = tile.Transpose, []tile.Ref{l.ref(n.args[0])}
	case slice:
		return l.copied(out, l.sliced(n), n)
	case joinedBlocks:
		return l.joinBlock(n, out)
	case join:
		failAt(n.line, "in a manual kernel, Store each part of a Concat to its place")
	case reduce:
		op.Kind, op.Operator, op.In = tile.Reduce, n.operator, []tile.Ref{l.ref(n.args[0])}
	default:
		l.expression(op, n)
	}
	return op
}

// expression makes op the Map that computes root and all that is inlined in it.
func (l *lowering) expression(op *tile.Op, root *node) {
	var leaves, steps []*node
	var visit func(n *node)
	visit = func(n *node) {
		for _, arg := range n.args {
			switch {
			case slices.Contains(leaves, arg) || slices.Contains(steps, arg):
			case l.inlines(n, arg):
				visit(arg)
			default:
				leaves, op.In = append(leaves, arg), append(op.In, l.ref(arg))
			}
		}
		steps = append(steps, n)
	}
	visit(root)
	op.Kind = tile.Map
	operands := slices.Concat(leaves, steps)
	for _, n := range steps {
		step := tile.Step{Op: n.operator, DType: n.dtype, Value: layout.Number(n.value)}
		if n.kind == position {
			step.Position = l.position(n, root)
		}
		step.Args = lists.Map(n.args, func(arg *node) int { return slices.Index(operands, arg) })
		op.Steps = append(op.Steps, step)
	}
}

// position picks the axis for an Arange. A single index is broadcast, so it must count along an axis where the result has length 1.
func (l *lowering) position(n, root *node) *tile.Position {
	axis := n.axis
	if root.shape[axis] != n.shape[axis] {
		if axis = slices.Index(root.shape[:], one); axis < 0 {
			failAt(n.line, "store this lone index to a buffer before it is broadcast over three axes")
		}
	}
	return &tile.Position{Axis: axis, Origin: n.origin}
}

// move gives a carried value's tile a new value.
func (l *lowering) move(to, from *node) *tile.Op {
	op := &tile.Op{Out: l.ref(to)}
	if from.kind == number {
		l.expression(op, from)
		return op
	}
	op.Kind, op.In, op.Steps = tile.Map, []tile.Ref{l.ref(from)}, []tile.Step{{Op: "Cast", DType: to.dtype, Args: []int{0}}}
	l.moves[op] = !l.isView(from)
	return op
}

// ref returns where a value is read: its tile, or in a manual kernel its buffer.
func (l *lowering) ref(n *node) tile.Ref {
	if l.isView(n) {
		return l.sliced(n)
	}
	if joined := l.joinOf(n); joined != nil {
		return blockOf(l.ref(joined), joined)
	}
	if l.manual {
		if n.kind != load || n.access.pick != nil {
			failAt(n.line, "in a manual kernel a Store is one instruction, so %s must be stored to a buffer of its own first", n.describe())
		}
		return l.access(n.access)
	}
	id, ok := l.tiles[n]
	if !ok {
		chosen := n.pins
		if n.kind == carried && n.args[0].kind == number {
			chosen = n.args[0].pins
		}
		name, strength := l.nameOf(n)
		if chosen.name != "" {
			name, strength = chosen.name, byNamed
		}
		id = len(l.ir.Tiles)
		l.tiles[n], l.named[id] = id, strength
		l.ir.Tiles = append(l.ir.Tiles, tile.Tile{Name: name, DType: n.dtype, Layout: layout.Dense(n.shape.largest()...), Memory: chosen.memory, Slots: chosen.slots})
	}
	return tile.Ref{ID: id, Origin: make([]tile.Expr, tile.MaxRank), Extent: n.shape.extents()}
}

func (l *lowering) access(a *access) tile.Ref {
	ref := *a.ref()
	if ref.Global {
		if ref.ID = slices.IndexFunc(l.trace.Views, func(v traced.View) bool { return v == a.view }); ref.ID < 0 {
			ref.ID, l.trace.Views = len(l.trace.Views), append(l.trace.Views, a.view)
			l.ir.Params = append(l.ir.Params, tile.Param{Name: a.operand.Name, DType: a.DType(), Updates: a.updates})
		}
	}
	return ref
}
