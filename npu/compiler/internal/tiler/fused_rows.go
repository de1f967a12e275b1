package tiler

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler/internal/rewrite"
	"npulab/npu/compiler/internal/search"
	"npulab/npu/tile"
	"npulab/npu/timing"
)

// fusedRowsProblem is Maps and Reduces that pass tiles of the same rows to each other. Its views are [batch, rows, elements].
type fusedRowsProblem struct {
	// tiles has the type and the width of each. Those of loads are not among them.
	tiles  []rowTile
	loads  []operand
	ops    []rowOp
	stores []operand
	stored []piece // one for each store
	// anyWidth says that all work is element by element, so that a tile need not hold whole rows.
	anyWidth bool
}

type rowTile struct {
	dtype npu.DType
	width int
}

// piece is some columns of a tile or of a load.
type piece struct {
	loaded           bool
	id, start, width int
}

type rowOp struct {
	op  tile.Op // with no operands yet
	out piece
	in  []piece
}

// fusedRows gives a group's parts one kernel, unless their rows do not fit or they are faster apart.
func (t *tiler) fusedRows(group *rewrite.Group) (err error) {
	key := t.partsKey(group)
	fuses, known := t.fuses[string(key)]
	if !known {
		if fuses, err = t.isFasterFused(group); err != nil {
			return err
		}
		t.fuses[string(key)] = fuses
	}
	if !fuses {
		return t.groups(group.Parts)
	}
	_, err = t.rowsKernel(group)
	return err
}

func (t *tiler) isFasterFused(group *rewrite.Group) (bool, error) {
	trial := t.trial()
	if together, err := trial.rowsKernel(group); err != nil || !together {
		return false, err
	}
	fused, err := trial.cyclesSince(t)
	if err != nil {
		return false, err
	}
	trial = t.trial()
	if err := trial.groups(group.Parts); err != nil {
		return false, err
	}
	apart, err := trial.cyclesSince(t)
	return fused <= apart, err
}

// partsKey has all that the trials of a group's parts depend on: its nodes, where their operands lie, and how their results are read.
func (t *tiler) partsKey(group *rewrite.Group) key {
	k := newKey(group.Unit.Name)
	nodes := make([]*npu.Value, 0, 64)
	for _, part := range group.Parts {
		nodes = append(append(nodes, part.Fused...), part.Root)
		k = k.ints(len(part.Fused), part.RowAxes())
	}
	computed := len(nodes)
	for _, v := range nodes[:computed] {
		for _, in := range v.Inputs() {
			at := slices.Index(nodes, in)
			if at < 0 {
				at, nodes = len(nodes), append(nodes, in)
			}
			k = k.ints(at)
		}
		readOutside := slices.ContainsFunc(t.graph.Users(v), func(user *npu.Value) bool { return !slices.Contains(nodes[:computed], user) })
		k = key(v.AppendKey(k)).flag(readOutside).flag(t.graph.IsOutput(v)).ints(t.orderFor(v, lists.Indices(v.Shape()))...)
		if v.Op().Kind == npu.KindTensor || len(t.sides[v]) > 0 { // Its indices, or its branch, are its own.
			k = k.ints(v.Index())
		}
	}
	var tensors []int
	for _, in := range nodes[computed:] {
		number, isNumber := t.number(in)
		k = k.ints(int(in.DType())).ints(in.Shape()...).flag(isNumber).float(number).flag(t.graph.IsConstant(in))
		if view, ok := t.views[in]; ok {
			tensors = append(tensors, view.tensor)
			k = key(view.AppendKey(k)).ints(slices.Index(tensors, view.tensor)).text(t.module.Tensors[t.baseOf(view.tensor).tensor].Memory)
		}
	}
	return k
}

// trial returns a tiler that goes on from where t is, and whose calls are thrown away. It leaves views, which t then replaces.
func (t *tiler) trial() *tiler {
	trial, module, tiles := *t, *t.module, *t.module.Module.Module
	module.Module.Module, module.weights = &tiles, map[*tile.Constant]*npu.Value{}
	trial.module, trial.tensors, trial.names, trial.kernels = &module, map[storedValue]int{}, map[string]bool{}, search.KernelSet{}
	trial.concats, trial.joins = nil, map[*npu.Value]*joining{}
	return &trial
}

// cyclesSince estimates the calls that a trial has added, with the tiles that the search will give them.
func (t *tiler) cyclesSince(before *tiler) (total timing.Cycles, err error) {
	for i := len(before.module.Jobs); i < len(t.module.Jobs); i++ {
		plan, call := t.module.Jobs[i].Plan, &t.module.Calls[i]
		if call.Lacking != nil { // The host has no tiles to search.
			lowered, err := t.searcher.Lowering.Lower(plan.Kernel)
			if err != nil {
				return 0, err
			}
			total += t.searcher.Timer.Estimate(lowered.Routine, call).Likely
			continue
		}
		if t.WillSearch {
			if plan, err = t.searcher.Improve(plan, nil); err != nil {
				return 0, err
			}
		}
		total += plan.Estimate(nil)
	}
	return total, nil
}

// rowsKernel calls one kernel for a group's parts, and reports whether there is one that fits.
func (t *tiler) rowsKernel(group *rewrite.Group) (ok bool, err error) {
	w := &rowsWriter{tiler: t, parts: group.Parts, unit: group.Unit, pieces: map[*npu.Value]piece{}}
	if !w.write() {
		return false, nil
	}
	p := &w.fusedRowsProblem
	p.splitRows()
	plan, err := t.start(p.key(), func() []search.Space {
		sizes := p.sizes()
		width := search.Only("n", sizes[2])
		if p.anyWidth {
			width = search.TileSizes("n", sizes[2], vectorGranule, true)
		}
		return []search.Space{{
			Unit: w.unit, Build: func(steps []int, _ string) *search.Plan { return p.build(steps) },
			Choices: []search.Choice{search.TileSizes("batch", sizes[0], 1, true), search.TileSizes("m", sizes[1], 1, true), width, t.distributedLoops(w.unit.Group)},
		}}
	})
	if err != nil || !plan.Fits() {
		return false, err
	}
	t.call(plan, w.tensors, nil, w.nodes...)
	return true, nil
}

func (p *fusedRowsProblem) key() key {
	k := newKey("rows").flag(p.anyWidth).operands(p.loads...).operands(p.stores...).ints(len(p.tiles), len(p.ops))
	addPieces := func(pieces ...piece) {
		k = k.ints(len(pieces))
		for _, part := range pieces {
			k = k.flag(part.loaded).ints(part.id, part.start, part.width)
		}
	}
	for _, t := range p.tiles {
		k = k.ints(int(t.dtype), t.width)
	}
	for i := range p.ops {
		k = k.op(&p.ops[i].op)
		addPieces(p.ops[i].out)
		addPieces(p.ops[i].in...)
	}
	addPieces(p.stored...)
	return k
}

// sizes returns the batch, the rows and the width of the widest tile.
func (p *fusedRowsProblem) sizes() [3]int {
	widest := slices.MaxFunc(p.tiles, func(a, b rowTile) int { return a.width - b.width })
	return [3]int{p.stores[0].Axes[0].Size, p.stores[0].Axes[1].Size, widest.width}
}

// splitRows takes a batch axis out of the rows where a load starts or stops repeating, as RoPE's angles do
// for each head, so that a tile holds them once. It then drops the axes along which a load only repeats.
func (p *fusedRowsProblem) splitRows() {
	for _, o := range p.loads {
		digits, rows := o.Axes[1].Digits, 1
		for i := len(digits) - 1; i >= 0 && (digits[i].Stride == 0) == (digits[len(digits)-1].Stride == 0); i-- {
			rows *= digits[i].Size
		}
		if batch := o.Axes[1].Size / rows; batch > 1 && p.sizes()[0] == 1 {
			all, fits := slices.Concat(p.loads, p.stores), true
			for i := 0; i < len(all) && fits; i++ {
				all[i].Layout, fits = all[i].Reshape(batch, rows, all[i].Axes[2].Size)
			}
			if fits {
				p.loads, p.stores = all[:len(p.loads):len(p.loads)], all[len(p.loads):]
				break
			}
		}
	}
	for i, o := range p.loads {
		// A reduction repeats nothing by itself.
		if !slices.ContainsFunc(p.ops, func(r rowOp) bool { return r.op.Kind == tile.Reduce && r.in[0].loaded && r.in[0].id == i }) {
			p.loads[i].Layout = o.Unrepeat()
		}
	}
}

// build takes a step for each axis, and then the number of loops to distribute.
func (p *fusedRowsProblem) build(steps []int) *search.Plan {
	var axes []*axis
	for a, size := range p.sizes() {
		axes = append(axes, &axis{index: "hij"[a : a+1], size: vectorAxes[a], n: size, step: steps[a]})
	}
	across := func(width int) *axis {
		if width == 1 && !p.anyWidth {
			return nil
		}
		at := slices.IndexFunc(axes[2:], func(a *axis) bool { return a.n == width }) + 2
		if at < 2 {
			at, axes = len(axes), append(axes, &axis{size: fmt.Sprint("n", len(axes)-2), n: width, step: width})
		}
		return axes[at]
	}
	for _, r := range p.ops { // A nest takes all of its axes at once.
		for _, part := range append([]piece{r.out}, r.in...) {
			across(part.width)
		}
	}
	for _, part := range p.stored {
		across(part.width)
	}
	for _, t := range p.tiles {
		across(t.width)
	}
	for _, o := range p.loads {
		if width := o.Axes[2].Size; width > 1 {
			across(width)
		}
	}
	n := newNest("rows", axes, axes, steps[3])
	rowsOf := func(width int) []span { return spans(axes[0], axes[1], across(width)) }
	var loaded, tiles []tile.Ref
	for _, o := range p.loads {
		covered := along(o.Layout, axes[0], axes[1], axes[2])
		if width := o.Axes[2].Size; width > 1 {
			covered[2].axis = across(width)
		} else {
			covered[2].axis = nil
		}
		loaded = append(loaded, n.load(o, covered))
	}
	for i, t := range p.tiles {
		tiles = append(tiles, n.tile(fmt.Sprint("t", i), t.dtype, rowsOf(t.width)))
	}
	refer := func(part piece) tile.Ref {
		from := tiles
		if part.loaded {
			from = loaded
		}
		ref := from[part.id]
		if !part.loaded || p.loads[part.id].Axes[2].Size > 1 {
			ref.Origin, ref.Extent = []tile.Expr{{}, {}, {Const: part.start}}, []tile.Expr{ref.Extent[0], ref.Extent[1], span{axis: across(part.width)}.extent()}
		}
		return ref
	}
	for _, r := range p.ops {
		op := r.op
		op.Out, op.In = refer(r.out), lists.Map(r.in, refer)
		n.do(len(n.loops), &op)
	}
	for i, o := range p.stores {
		n.copy(len(n.loops), n.param(o, rowsOf(p.stored[i].width)), refer(p.stored[i]))
	}
	return n.finish()
}
