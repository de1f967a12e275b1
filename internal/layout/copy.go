package layout

import (
	"slices"

	"npulab/npu"
)

// Region is a box of elements in storage. Its layout has three axes.
type Region struct {
	Data   []byte
	DType  npu.DType
	Layout *Layout
	Panels bool // the result of Layout.IsPanels, which is too slow to ask for each tile
	Origin [3]int
	Extent [3]int
}

// Whole returns the region of all of a layout, which gains leading axes if it has fewer than three.
func Whole(data []byte, dtype npu.DType, l Layout) Region {
	l.Axes = append(slices.Repeat([]Axis{{Size: 1}}, 3-len(l.Axes)), l.Axes...)
	return Region{Data: data, DType: dtype, Layout: &l, Panels: l.IsPanels(dtype.Bits()), Extent: [3]int(l.Shape())}
}

// Len returns the number of elements in the box.
func (r *Region) Len() int { return r.Extent[0] * r.Extent[1] * r.Extent[2] }

// Rows returns where matrix b of the box starts and how far apart its rows are,
// in elements, if each row is contiguous and the rows are evenly spaced.
func (r *Region) Rows(b int) (start, stride int, ok bool) {
	var strides [3]int
	for a, axis := range r.Layout.Axes {
		if len(axis.Digits) > 1 {
			return 0, 0, false
		}
		for _, d := range axis.Digits {
			strides[a] = d.Stride
		}
	}
	if r.Extent[1] == 1 {
		stride = r.Extent[2]
	} else {
		stride = strides[1]
	}
	start = r.Layout.Offset + (r.Origin[0]+b)*strides[0] + r.Origin[1]*strides[1] + r.Origin[2]*strides[2]
	return start, stride, len(r.Layout.Guards) == 0 && (strides[2] == 1 || r.Extent[2] == 1) && stride >= r.Extent[2]
}

// point is a position in storage with its guard coordinates. Those of the axes add up.
type point struct {
	offset int
	guards [MaxGuards]int
}

func (p point) plus(q point) point {
	p.offset += q.offset
	for i := range p.guards {
		p.guards[i] += q.guards[i]
	}
	return p
}

// run is a stretch of the inner axis, contiguous on both sides, that is all padding or none.
type run struct {
	from point
	to   int
	n    int
}

// Copier copies regions. It keeps its working space, so that it stops allocating.
type Copier struct {
	from, to [3][]point
	runs     []run
	values   []float64
}

// Copy fills dst from src, converting the type if it differs. An axis of
// extent 1 in src is repeated. dst must have no padding.
func (c *Copier) Copy(dst, src *Region) {
	if copyPanels(dst, src) {
		return
	}
	for a, n := range dst.Extent {
		c.from[a] = src.points(c.from[a], a, n)
		c.to[a] = dst.points(c.to[a], a, n)
	}
	// The last axis that moves is walked innermost.
	outer, middle, inner := 0, 1, 2
	if dst.Extent[2] == 1 {
		middle, inner = 2, 1
	}
	c.findRuns(c.from[inner], c.to[inner])
	base := point{offset: src.Layout.Offset}
	for i, g := range src.Layout.Guards {
		base.guards[i] = g.Start
	}
	for i, plane := range c.from[outer] {
		for j, row := range c.from[middle] {
			c.copyRow(dst, src, dst.Layout.Offset+c.to[outer][i].offset+c.to[middle][j].offset, base.plus(plane).plus(row))
		}
	}
}

// points lists n consecutive indices of an axis.
func (r *Region) points(points []point, axis, n int) []point {
	points = slices.Grow(points[:0], n)[:n]
	digits := r.Layout.Axes[axis].Digits
	for i := 0; i < n; {
		var p point
		var step Digit
		index, steady := r.Origin[axis]+i, n-i
		for place, d := range slices.Backward(digits) {
			value := index % d.Size
			if place == len(digits)-1 && r.Extent[axis] > 1 {
				step, steady = d, min(steady, d.Size-value)
			}
			scaled := d.scaled(0, value)
			p, index = p.plus(point{scaled.Stride, scaled.Steps}), index/d.Size
		}
		for range steady {
			points[i], p = p, p.plus(point{step.Stride, step.Steps})
			i++
		}
	}
	return points
}

func (c *Copier) findRuns(from, to []point) {
	c.runs = c.runs[:0]
	for i, p := range from {
		if i > 0 {
			last := &c.runs[len(c.runs)-1]
			if p.offset == last.from.offset+last.n && to[i].offset == last.to+last.n && p.guards == last.from.guards {
				last.n++
				continue
			}
		}
		c.runs = append(c.runs, run{p, to[i].offset, 1})
	}
}

func (c *Copier) copyRow(dst, src *Region, to int, from point) {
	width := 0 // in bytes, if elements can move as they are
	if dst.DType == src.DType {
		width = dst.DType.Bits() / 8
	}
	guards := src.Layout.Guards
	for i := range c.runs {
		r := &c.runs[i]
		padding := false
		for g := range guards {
			padding = padding || uint(from.guards[g]+r.from.guards[g]) >= uint(guards[g].Limit)
		}
		s, d := from.offset+r.from.offset, to+r.to
		switch {
		case padding || width == 0:
			c.convert(dst, src, d, s, r.n, padding)
		case r.n*width == 1:
			dst.Data[d] = src.Data[s]
		case r.n*width == 4:
			*(*[4]byte)(dst.Data[d*width:]) = [4]byte(src.Data[s*width:])
		default:
			copy(dst.Data[d*width:(d+r.n)*width], src.Data[s*width:(s+r.n)*width])
		}
	}
}

func (c *Copier) convert(dst, src *Region, to, from, n int, padding bool) {
	c.values = slices.Grow(c.values[:0], n)[:n]
	if padding {
		fill := src.DType.Round(float64(src.Layout.Fill))
		for i := range c.values {
			c.values[i] = fill
		}
	} else {
		src.DType.Decode(c.values, src.Data, from)
	}
	dst.DType.Encode(dst.Data, to, c.values)
}
