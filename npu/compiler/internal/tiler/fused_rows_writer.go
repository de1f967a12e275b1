package tiler

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// rowsWriter writes a group's parts as a problem.
type rowsWriter struct {
	*tiler
	fusedRowsProblem
	parts []*rewrite.Group
	unit  *machine.Unit
	// groups has the axes of each value that make up the kernel's. It is nil if each part has its own.
	groups [][]int
	// order is that of the operands' axes in storage, if groups is set.
	order []int
	// pieces has the place of each value that the kernel computes.
	pieces map[*npu.Value]piece
	// tensors has those of the loads and then of the stores, and nodes all that are computed.
	tensors []int
	nodes   []*npu.Value
}

// write reports whether the unit has all that the kernel needs.
func (w *rowsWriter) write() bool {
	charged := w.parts[len(w.parts)-1].Root
	for _, part := range slices.Backward(w.parts) {
		switch v := part.Root; v.Op().Kind {
		case npu.KindReduce, npu.KindTensor:
			charged = v
		case npu.KindConcat:
			w.placePieces(part)
		}
	}
	if slices.ContainsFunc(w.parts, func(part *rewrite.Group) bool { return !w.canCut(part.Root) }) {
		return false
	}
	w.nodes = []*npu.Value{charged}
	w.chooseAxes()
	for _, part := range w.parts {
		w.compute(part)
	}
	for _, part := range w.parts {
		if slices.ContainsFunc(w.graph.Users(part.Root), func(user *npu.Value) bool { return !slices.Contains(w.nodes, user) }) {
			w.store(part)
		}
	}
	return true
}

// canCut is false for a Slice, a Concat or a Gather whose columns the unit cannot address or move.
func (w *rowsWriter) canCut(v *npu.Value) bool {
	return v.Op().Name != "Slice" && v.Op().Kind != npu.KindConcat && v.Op().Kind != npu.KindTensor ||
		v.DType().Bits() >= 8 && w.memoryOf(w.unit).Fractal == nil && w.unit.Computes(npu.LookupOp("Cast"), v.DType())
}

func (w *rowsWriter) isPart(v *npu.Value) bool {
	return slices.ContainsFunc(w.parts, func(part *rewrite.Group) bool { return part.Root == v })
}

// operandViews returns what the parts of a shape read from outside, and the order of the axes in the first that fills it, or nil.
func (w *rowsWriter) operandViews(shape npu.Shape) (views []layout.Layout, order []int) {
	for _, part := range w.parts {
		v := part.Root
		if !slices.Equal(domain(part), shape) || v.Op().Kind == npu.KindConcat {
			continue
		}
		if x := v.Inputs()[0]; v.Op().Kind == npu.KindTensor {
			if order == nil && !w.isPart(x) {
				order = storageOrder(w.view(x).Layout, lists.Indices(shape))
			}
			continue
		}
		for _, in := range part.Operands() {
			if _, isNumber := w.number(in); isNumber || w.isPart(in) {
				continue
			}
			views = append(views, w.view(in).Broadcast(shape))
			if order == nil && in.Shape().Len() == shape.Len() {
				order = storageOrder(views[len(views)-1], lists.Indices(shape))
			}
		}
	}
	return views, order
}

// domain returns the shape of the elements that a part works on.
func domain(part *rewrite.Group) npu.Shape {
	if part.Root.Op().Kind == npu.KindReduce {
		return part.Root.Inputs()[0].Shape()
	}
	return part.Root.Shape()
}

// chooseAxes follows the order in which the operands are stored, unless a reshape ties the rows to row-major order.
func (w *rowsWriter) chooseAxes() {
	shape, row := domain(w.parts[0]), []int(nil)
	w.anyWidth = true
	for _, part := range w.parts {
		v := part.Root
		if v.Op().Name == "Reshape" || len(v.Shape()) != len(shape) {
			w.anyWidth = false
			return
		}
		w.anyWidth = w.anyWidth && v.Op().Kind == npu.KindElementwise && slices.Equal(v.Shape(), shape)
		row = append(row, part.Axes(v.Shape())[1]...)
	}
	views, order := w.operandViews(shape)
	if order == nil {
		order = lists.Indices(shape)
	}
	if w.order = order; w.anyWidth {
		w.groups = groupAxes(shape, order, views)
		return
	}
	// The axes that are stored inside a row's are kept apart from the rest, so that a tile can cover them whole.
	slices.Sort(row)
	w.groups = [][]int{nil, nil, slices.Compact(row)}
	inside := 0
	for _, a := range order {
		if slices.Contains(w.groups[2], a) {
			inside = 1
		} else if shape[a] > 1 {
			w.groups[inside] = append(w.groups[inside], a)
		}
	}
	if w.groups[1] == nil {
		w.groups[0], w.groups[1] = nil, w.groups[0]
	}
}

// arranged gives the kernel's axes to a view that has a part's own.
func (w *rowsWriter) arranged(l layout.Layout, part *rewrite.Group) layout.Layout {
	groups := w.groups
	if groups == nil {
		groups = part.Axes(l.Shape())
	}
	return l.Merge(slices.Concat(make([][]int, tile.MaxRank-len(groups)), groups)...)
}

func (w *rowsWriter) newPiece(part *rewrite.Group, v *npu.Value) piece {
	width := w.arranged(layout.Dense(v.Shape()...), part).Axes[2].Size
	w.tiles = append(w.tiles, rowTile{v.DType(), width})
	return piece{id: len(w.tiles) - 1, width: width}
}

// pieceOf returns where a part puts a value: in its place within a Concat, or else in a tile of its own.
func (w *rowsWriter) pieceOf(part *rewrite.Group, v *npu.Value) piece {
	if _, placed := w.pieces[v]; !placed {
		w.pieces[v] = w.newPiece(part, v)
	}
	return w.pieces[v]
}

// joinedPieces returns the columns of a Concat that each of its operands fills.
func (w *rowsWriter) joinedPieces(concat *rewrite.Group) (pieces []piece) {
	at := w.pieceOf(concat, concat.Root)
	for _, in := range concat.Root.Inputs() {
		at.width = in.Shape()[len(in.Shape())-1]
		pieces, at.start = append(pieces, at), at.start+at.width
	}
	return pieces
}

// placePieces has a Concat's operands computed in place, if nothing else reads them: no operation may read a tile that it fills.
func (w *rowsWriter) placePieces(concat *rewrite.Group) {
	for i, place := range w.joinedPieces(concat) {
		in := concat.Root.Inputs()[i]
		once := len(w.graph.Users(in)) == 1 && !slices.Contains(slices.Delete(concat.Root.Inputs(), i, i+1), in)
		if once && w.isPart(in) && in.Op().Kind != npu.KindView {
			w.pieces[in] = place
		}
	}
}

// read returns an operand that broadcasts to a shape, and loads it if it comes from outside.
func (w *rowsWriter) read(part *rewrite.Group, v *npu.Value, shape npu.Shape) piece {
	if known, ok := w.pieces[v]; ok {
		return known
	}
	view := w.view(v)
	o := operand{fmt.Sprint("x", len(w.loads)), v.DType(), w.arranged(view.Broadcast(shape), part)}
	for id, known := range w.loads {
		if w.tensors[id] == view.tensor && known.Equal(&o.Layout) {
			return piece{true, id, 0, o.Axes[2].Size}
		}
	}
	w.loads, w.tensors = append(w.loads, o), append(w.tensors, view.tensor)
	return piece{true, len(w.loads) - 1, 0, o.Axes[2].Size}
}

func (w *rowsWriter) add(op tile.Op, out piece, in ...piece) {
	op.Unit = w.unit.Name
	w.ops = append(w.ops, rowOp{op, out, in})
}

// move copies columns, or repeats one.
func (w *rowsWriter) move(to, from piece, dtype npu.DType) {
	w.add(tile.Op{Kind: tile.Map, Steps: []tile.Step{{Op: "Cast", DType: dtype, Args: []int{0}}}}, to, from)
}

func (w *rowsWriter) mapped(part *rewrite.Group, root *npu.Value) piece {
	e := w.expression(&rewrite.Group{Root: root, Fused: part.Fused})
	in := lists.Map(e.leaves, func(leaf *npu.Value) piece { return w.read(part, leaf, root.Shape()) })
	w.add(tile.Op{Kind: tile.Map, Steps: e.steps}, w.pieceOf(part, root), in...)
	return w.pieces[root]
}

func (w *rowsWriter) compute(part *rewrite.Group) {
	v := part.Root
	w.nodes = append(append(w.nodes, part.Fused...), v)
	switch x := v.Inputs()[0]; {
	case v.Op().Kind == npu.KindElementwise:
		w.mapped(part, v)
	case v.Op().Kind == npu.KindReduce:
		if len(part.Fused) > 0 {
			w.mapped(part, x)
		}
		in := w.read(part, x, x.Shape())
		w.add(tile.Op{Kind: tile.Reduce, Operator: v.Op().Name}, w.pieceOf(part, v), in)
	case v.Op().Kind == npu.KindConcat:
		for i, place := range w.joinedPieces(part) {
			if in := w.read(part, v.Inputs()[i], v.Inputs()[i].Shape()); in != place {
				w.move(place, in, v.DType())
			}
		}
	case v.Op().Kind == npu.KindTensor:
		whole, to := w.read(part, x, x.Shape()), w.pieceOf(part, v)
		for _, run := range rewrite.Runs(v) {
			from := piece{whole.loaded, whole.id, whole.start + run.From, run.Count}
			if to.width = run.Count; run.Repeats {
				from.width = 1
			}
			w.move(to, from, v.DType())
			to.start += run.Count
		}
	case v.Op().Name == "Slice":
		whole := w.pieces[x]
		w.pieces[v] = piece{id: whole.id, start: whole.start + v.Attrs().Int("start"), width: v.Attrs().Int("count")}
	default:
		w.pieces[v] = w.pieces[x]
	}
}

// store gives a part's result a tensor, in the order of an operand like it, so that neither is walked against its strides.
func (w *rowsWriter) store(part *rewrite.Group) {
	v := part.Root
	order := w.order
	if w.graph.IsOutput(v) {
		order = nil
	} else if order == nil {
		_, order = w.operandViews(v.Shape())
	}
	w.views[v] = w.newTensor(v, order)
	w.stores = append(w.stores, operand{fmt.Sprint("y", len(w.stores)), v.DType(), w.arranged(w.views[v].Layout, part)})
	w.stored, w.tensors = append(w.stored, w.pieces[v]), append(w.tensors, w.views[v].tensor)
}
