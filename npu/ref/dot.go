package ref

import (
	"fmt"
	"slices"

	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
)

// rowsPerBlock is how many rows of a product meet a panel between looks at the context.
const rowsPerBlock = 96

// product is a stack of [m, k] by [k, n] products. The left operand is read
// where it lies, so a convolution's im2col matrix is never stored.
type product struct {
	a             strided
	matrices      []run // of a, broadcast to the whole stack
	rows, columns []int // offsets in a matrix of a
	shape, shapeB npu.Shape
	m, k, n       int
}

func newProduct(shape npu.Shape, a strided, shapeB npu.Shape) product {
	last := len(shape) - 1
	a = a.broadcast(append(slices.Clone(shape[:last]), shapeB[last-1]))
	return product{a, a.nest(ascending(last - 1)), offsets(a.axes[last-1]), offsets(a.axes[last]), shape, shapeB, shape[last-1], shapeB[last-1], shape[last]}
}

func (p *product) stack() int { return p.shape.Len() / (p.m * p.n) }

// matrix returns where matrix i of the stack starts in a, and which matrix of b it meets.
func (p *product) matrix(i int) (offsetA, indexB int) {
	offsetA = p.a.offset + locate(p.matrices, i)
	for a, stride := len(p.shape)-3, 1; a >= 0; a-- {
		indexB += i % p.shape[a] % p.shapeB[a] * stride
		i, stride = i/p.shape[a], stride*p.shapeB[a]
	}
	return offsetA, indexB
}

// dot fetches its own operands, since weights that are packed already need not be worked out.
func (e *evaluator) dot(s *step) strided {
	a := e.widen(e.operand(s, 0))
	if len(s.in) == 4 {
		a = e.timesScales(a, e.operand(s, 3), len(a.axes)-1, s.Product().Group)
	}
	integers := !s.in[0].DType().IsFloat()
	p, rules := newProduct(s.shape, a, s.in[1].shape), s.Product()
	if integers && rules.Bits == 0 { // A long sum may overflow its type.
		rules.Bits = rules.Sum().Bits()
		rules = rules.Within(p.k)
	}
	plain := rules == rules.Exact() && !rules.ScalesSums()
	if plain && len(s.in) == 2 && !integers && p.n == 1 && len(p.shape) > 2 && a.step(0) == 1 && len(a.axes[0]) == 1 && p.shapeB.Len() == p.shape[0]*p.k && p.shapeB[0] > 1 {
		return e.depthwiseDot(s, p)
	}
	d := e.newPanelDot(s, p)
	if s.in[0].DType() == npu.I16 {
		d.high, d.low = splitBytes(floats(a.store.data))
	}
	switch {
	case rules != rules.Exact():
		e.ruledDot(d, rules, integers)
	case !plain:
		e.eachTile(d, func(w *workspace, t tile) { d.addScaledGroups(w, t, integers) })
	case d.out.dtype == npu.I32:
		e.eachTile(d, func(w *workspace, t tile) { storeTile[int32](d, t, t.exactSums(w, 0, d.k)) })
	case integers:
		e.eachTile(d, func(w *workspace, t tile) { storeTile[int64](d, t, t.exactSums(w, 0, d.k)) })
	default:
		e.eachTile(d, d.floatTile)
	}
	return d.out
}

// panelDot is a product whose right operand is packed in panels, with its result.
type panelDot struct {
	product
	panels []float32
	// high and low are the two bytes of each element in the memory of an I16 left operand.
	high, low []float32
	// scales is row-major, with a row for each group of terms. Without it all terms are one group.
	scales        []float32
	group, groups int
	out           strided
}

func (e *evaluator) newPanelDot(s *step, p product) *panelDot {
	d := &panelDot{product: p, group: p.k, groups: 1}
	form, pack := "panels", e.packPanels
	if s.Product().Microscaled() {
		scales, group := s.in[2], s.Product().Group
		form, pack = fmt.Sprint(form, scales.recipe, group), func(b strided) strided {
			return e.packPanels(e.timesScales(b, e.value(scales), len(b.axes)-2, group))
		}
	} else if len(s.in) == 3 {
		scales := e.remembered(s, 2, "row-major", func(x strided) strided { return e.arrange(e.widen(x), ascending(len(x.axes))) })
		d.scales, d.group = floats(scales.store.data), min(s.Product().Group, p.k)
		d.groups = (p.k + d.group - 1) / d.group
	}
	if len(s.in) > 2 && !s.in[2].constant && s.Product().Microscaled() {
		d.panels = floats(pack(e.operand(s, 1)).store.data)
	} else {
		d.panels = floats(e.remembered(s, 1, form, pack).store.data)
	}
	d.out = e.allocate(s.DType(), p.shape, ascending(len(p.shape)))
	return d
}

// timesScales returns the values of an MX operand in F32. A scale serves group places along the axis.
func (e *evaluator) timesScales(x, scales strided, axis, group int) strided {
	shape, rowMajor := x.shape(), ascending(len(x.axes))
	x, scales = e.arrange(e.widen(x), rowMajor), e.arrange(e.widen(scales), rowMajor)
	length, inner, groups := shape[axis], shape[axis+1:].Len(), scales.shape()[axis]
	e.blocks(shape[:axis].Len()*groups, 64, min(group, length)*inner, func(_ *workspace, lo, hi int) {
		for i := lo; i < hi; i++ {
			first := i % groups * group
			block := floats(x.store.data)[(i/groups*length+first)*inner:][:min(group, length-first)*inner]
			factors := floats(scales.store.data)[i*inner:][:inner]
			if inner == 1 {
				simd.Mul.ApplyScalar(block, block, factors[0])
				continue
			}
			for row := range slices.Chunk(block, inner) {
				simd.Mul.Apply(row, row, factors)
			}
		}
	})
	return x
}

// terms returns the range of terms in a group.
func (d *panelDot) terms(group int) (lo, hi int) { return group * d.group, min((group+1)*d.group, d.k) }

func (d *panelDot) scalesOf(t tile, group int) []float32 {
	return d.scales[(t.indexB*d.groups+group)*d.n+t.first:]
}

// widen converts the memory under x to F32.
func (e *evaluator) widen(x strided) strided {
	if x.dtype == npu.F32 {
		return x
	}
	extent := 1
	for _, r := range slices.Concat(x.axes...) {
		extent += (r.size - 1) * r.stride
	}
	flat, order := []strided{{x.dtype, x.store, x.offset, [][]run{oneRun(extent, 1)}}}, []int{0}
	wide := e.allocate(npu.F32, npu.Shape{extent}, order)
	e.eachChunk(wide, order, stage{in: flat, dtype: npu.F32, cost: 1, apply: operatorFunction(npu.LookupOp("Cast"), npu.F32, flat)})
	wide.axes = x.axes
	return wide
}

func padded(columns int) int { return (columns + simd.PanelWidth - 1) &^ (simd.PanelWidth - 1) }

// packPanels lays each matrix of b out in F32, as panels of columns one after
// another. The last panel's rows are padded with zeros.
func (e *evaluator) packPanels(b strided) strided {
	b = e.widen(b)
	last := len(b.axes) - 1
	matrices, rows, columns := b.nest(ascending(last-1)), offsets(b.axes[last-1]), offsets(b.axes[last])
	k, n := len(rows), len(columns)
	out := e.allocate(npu.F32, npu.Shape{count(matrices) * k * padded(n)}, []int{0})
	panels, neighbours := (n+simd.MaxPanel-1)/simd.MaxPanel, len(b.axes[last]) == 1 && b.step(last) == 1
	e.blocks(count(matrices)*panels, 1, k*min(n, simd.MaxPanel), func(_ *workspace, item, _ int) {
		matrix, first := item/panels, item%panels*simd.MaxPanel
		own := columns[first:min(first+simd.MaxPanel, n)]
		from, to := floats(b.store.data)[b.offset+locate(matrices, matrix):], floats(out.store.data)[(matrix*padded(n)+first)*k:]
		for i, row := range rows {
			line := to[i*padded(len(own)):][:padded(len(own))]
			if neighbours {
				copy(line[:len(own)], from[row+first:])
			} else {
				for j, column := range own {
					line[j] = from[row+column]
				}
			}
			clear(line[len(own):])
		}
	})
	return out
}

// tile is the part of a product where a band of a's rows meets a panel of b.
type tile struct {
	a, panel      []float32
	high, low     []float32
	rows, columns []int
	first, width  int // its columns in the result
	offsetC       int
	indexB        int
}

// multiply returns the sums of terms lo to hi, in padded rows.
func (t *tile) multiply(w *workspace, lo, hi int) []float32 { return t.multiplyFrom(t.a, w, lo, hi) }

func (t *tile) multiplyFrom(a []float32, w *workspace, lo, hi int) []float32 {
	width := padded(t.width)
	sums := w.sums[:len(t.rows)*width]
	simd.MatMulPanel(sums, width, a, t.rows, t.columns[lo:hi], t.panel[lo*width:], width)
	return sums
}

// exactTerms is how many products of two values within ±128 float32 sums exactly: 1024 * 128 * 128 is 2^24.
const exactTerms = 1024

// splitBytes writes each 16-bit integer as 256*high + low, with both within ±128.
func splitBytes(x []float32) (high, low []float32) {
	high, low = memory.Must[float32](len(x)), memory.Must[float32](len(x))
	for i, v := range x {
		low[i] = float32(int8(int32(v)))
		high[i] = (v - low[i]) / 256
	}
	return high, low
}

// exactSums is multiply for integers. It works in float32, a stretch short enough to be exact at
// a time, and so shares nothing with the simulator's integer kernels, which it checks.
func (t *tile) exactSums(w *workspace, lo, hi int) []int64 {
	exact := w.exact[:len(t.rows)*padded(t.width)]
	clear(exact)
	add := func(a []float32, weight int64) {
		for k := lo; k < hi; k += exactTerms {
			for i, sum := range t.multiplyFrom(a, w, k, min(k+exactTerms, hi)) {
				exact[i] += weight * int64(sum)
			}
		}
	}
	if t.high == nil {
		add(t.a, 1)
	} else {
		add(t.high, 256)
		add(t.low, 1)
	}
	return exact
}

// rounded converts exact sums.
func (w *workspace) rounded(exact []int64) []float32 {
	for i, sum := range exact {
		w.sums[i] = float32(sum)
	}
	return w.sums[:len(exact)]
}

func (e *evaluator) eachTile(p *panelDot, visit func(w *workspace, t tile)) {
	panels, bands := (p.n+simd.MaxPanel-1)/simd.MaxPanel, (p.m+rowsPerBlock-1)/rowsPerBlock
	cost := min(p.m+4, rowsPerBlock) * p.k * padded(min(p.n, simd.MaxPanel)) / 64
	e.blocks(p.stack()*panels*bands, 1, cost, func(w *workspace, item, _ int) {
		// The larger operand is walked once, and the smaller stays in the cache.
		matrix, panel, band := item/(panels*bands), item/bands%panels, item%bands
		if p.m > p.n {
			panel, band = item%panels, item/panels%bands
		}
		top, first := band*rowsPerBlock, panel*simd.MaxPanel
		offsetA, indexB := p.matrix(matrix)
		t := tile{
			a: floats(p.a.store.data)[offsetA:], panel: p.panels[(indexB*padded(p.n)+first)*p.k:],
			rows: p.rows[top:min(top+rowsPerBlock, p.m)], columns: p.columns,
			first: first, width: min(simd.MaxPanel, p.n-first), offsetC: (matrix*p.m+top)*p.n + first, indexB: indexB,
		}
		if p.high != nil {
			t.high, t.low = p.high[offsetA:], p.low[offsetA:]
		}
		visit(w, t)
	})
}

func (d *panelDot) floatTile(w *workspace, t tile) {
	if t.width == padded(t.width) {
		simd.MatMulPanel(floats(d.out.store.data)[t.offsetC:], d.n, t.a, t.rows, t.columns, t.panel, t.width)
	} else {
		storeTile[float32](d, t, t.multiply(w, 0, d.k))
	}
}

// storeTile copies sums in padded rows to the result.
func storeTile[T float32 | int32 | int64, S float32 | int64](d *panelDot, t tile, sums []S) {
	for i := range t.rows {
		row := simd.As[T](d.out.store.data)[t.offsetC+i*d.n:][:t.width]
		for j, sum := range sums[i*padded(t.width):][:len(row)] {
			row[j] = T(sum)
		}
	}
}

// addScaledGroups multiplies by integer weights that have scales.
func (d *panelDot) addScaledGroups(w *workspace, t tile, integers bool) {
	for g := range d.groups {
		var sums []float32
		if lo, hi := d.terms(g); integers && (hi-lo > exactTerms || t.high != nil) {
			sums = w.rounded(t.exactSums(w, lo, hi))
		} else {
			sums = t.multiply(w, lo, hi)
		}
		for i := range t.rows {
			row := floats(d.out.store.data)[t.offsetC+i*d.n:][:t.width]
			if g == 0 {
				clear(row)
			}
			simd.AddProduct.Apply(row, sums[i*padded(t.width):], d.scalesOf(t, g))
		}
	}
}

// depthwiseDot is for products with one column, whose first axis is the
// innermost in a's memory: it works on that whole axis at once.
func (e *evaluator) depthwiseDot(s *step, p product) strided {
	order := append(ascending(len(p.shape))[1:], 0)
	b := e.remembered(s, 1, "first axis last", func(b strided) strided { return e.arrange(e.widen(b), order) })
	out := e.allocate(npu.F32, p.shape, order)
	channels, pixels := p.shape[0], p.a.nest(order[:len(order)-2])
	e.blocks(count(pixels), 16, p.k*(8+channels/8), func(_ *workspace, lo, hi int) {
		for i := lo; i < hi; i++ {
			sums, x := floats(out.store.data)[i*channels:][:channels], floats(p.a.store.data)[p.a.offset+locate(pixels, i):]
			clear(sums)
			for k, column := range p.columns {
				simd.MulAdd.Apply(sums, x[column:], floats(b.store.data)[k*channels:])
			}
		}
	})
	return out
}
