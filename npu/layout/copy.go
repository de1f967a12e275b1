package layout

import (
	"npulab/internal/simd"
	"npulab/npu"
)

// stretch is consecutive indices of an axis that are evenly spaced in storage.
type stretch struct {
	n, offset, stride int
	// The guards' coordinates at the first index, and their change with each.
	guards, steps [MaxGuards]int
}

// run is a stretch of the source, and where it goes.
type run struct {
	stretch
	to, toStride int
}

// row is what the outer axes add to each run of the innermost.
type row struct {
	from, to int
	guards   [MaxGuards]int
}

// Copier copies regions. It keeps its working space, so that it stops allocating.
type Copier struct {
	dst, src Region
	width    int // of an element in bytes, or 0 if it cannot move as bytes
	fill     [8]byte
	runs     [3][]run
	values   []npu.Word
	floats   []float32
	row      []byte
}

// Copy fills dst from src, converting the type if it differs. An axis of
// extent 1 in src is repeated. dst must have no padding.
func (c *Copier) Copy(dst, src *Region) {
	c.dst, c.src, c.width = *dst, *src, 0
	if dst.DType == src.DType {
		c.width = dst.DType.Bits() / 8
	}
	if c.copyStrided() {
		return
	}
	start := row{from: src.Layout.Offset, to: dst.Layout.Offset}
	for i, g := range src.Layout.Guards {
		start.guards[i] = g.Start
		src.DType.Encode(c.fill[:], 0, []float64{float64(src.Layout.Fill)})
	}
	order := [3]int{0, 1, 2}
	for a := range order {
		c.findRuns(a)
	}
	for a := range 2 {
		if c.speed(order[a]) > c.speed(order[2]) {
			order[a], order[2] = order[2], order[a]
		}
	}
	c.walk(order[:], &start)
}

// speed rates an axis as the innermost: long runs are good, and contiguous ones better.
func (c *Copier) speed(axis int) int {
	speed, first := c.dst.Extent[axis]/len(c.runs[axis]), &c.runs[axis][0]
	if first.stride == 1 && first.toStride == 1 {
		return 8 * speed
	}
	return speed
}

// stretch sets s to the longest one that starts i indices into the box, up to limit.
func (r *Region) stretch(s *stretch, axis, i, limit int) {
	*s = stretch{n: limit}
	index, repeated := r.Origin[axis], r.Extent[axis] == 1
	if !repeated {
		index += i
	}
	digits := r.Layout.Axes[axis].Digits
	for place := len(digits) - 1; place >= 0; place-- {
		d := &digits[place]
		value := index % d.Size
		if place == len(digits)-1 && !repeated {
			s.n, s.stride, s.steps = min(limit, d.Size-value), d.Stride, d.Steps
		}
		s.offset, index = s.offset+value*d.Stride, index/d.Size
		for g := range r.Layout.Guards {
			s.guards[g] += value * d.Steps[g]
		}
	}
}

func (c *Copier) findRuns(axis int) {
	c.runs[axis] = c.runs[axis][:0]
	var to stretch
	for i, n := 0, c.dst.Extent[axis]; i < n; {
		c.dst.stretch(&to, axis, i, n-i)
		c.runs[axis] = append(c.runs[axis], run{to: to.offset, toStride: to.stride})
		from := &c.runs[axis][len(c.runs[axis])-1].stretch
		c.src.stretch(from, axis, i, to.n)
		i += from.n
	}
}

func (c *Copier) walk(axes []int, at *row) {
	for i := range c.runs[axes[0]] {
		r := &c.runs[axes[0]][i]
		if len(axes) == 1 {
			c.copyRun(r, at)
			continue
		}
		var inner row
		for j := range r.n {
			inner.from, inner.to = at.from+r.offset+j*r.stride, at.to+r.to+j*r.toStride
			for g := range c.src.Layout.Guards {
				inner.guards[g] = at.guards[g] + r.guards[g] + j*r.steps[g]
			}
			c.walk(axes[1:], &inner)
		}
	}
}

func (c *Copier) copyRun(r *run, at *row) {
	// Padding can only be at the ends of a run.
	lo, hi := 0, r.n
	for g := range c.src.Layout.Guards {
		first, limit := at.guards[g]+r.guards[g], uint(c.src.Layout.Guards[g].Limit)
		for lo < hi && uint(first+lo*r.steps[g]) >= limit {
			lo++
		}
		for lo < hi && uint(first+(hi-1)*r.steps[g]) >= limit {
			hi--
		}
	}
	to := at.to + r.to
	if lo > 0 || hi < r.n {
		c.move(to, r.toStride, c.fill[:], 0, 0, lo)
		c.move(to+hi*r.toStride, r.toStride, c.fill[:], 0, 0, r.n-hi)
	}
	c.move(to+lo*r.toStride, r.toStride, c.src.Data, at.from+r.offset+lo*r.stride, r.stride, hi-lo)
}

// move copies n evenly spaced elements of the source's type.
func (c *Copier) move(to, toStride int, src []byte, from, fromStride, n int) {
	dst, width, contiguous := c.dst.Data, c.width, toStride == 1 && fromStride == 1
	switch {
	case n == 0:
	case contiguous && width > 0:
		copy(dst[to*width:(to+n)*width], src[from*width:(from+n)*width])
	case contiguous:
		c.convert(to, src, from, n)
	case toStride == 1 && fromStride == 0 && c.dst.DType.Bits() >= 8:
		c.repeat(to, src, from, n)
	case toStride == 1 && width == 0 && c.src.DType.Bits() == 16:
		c.gatherHalves(to, src, from, fromStride, n)
	case width == 0 && c.src.DType == c.dst.DType:
		for i := range n {
			setNibble(dst, to+i*toStride, simd.Nibble(src, from+i*fromStride))
		}
	case c.src.DType == npu.I4 && c.dst.DType == npu.I8:
		for i := range n {
			dst[to+i*toStride] = byte(simd.Nibble(src, from+i*fromStride))
		}
	case width == 1:
		moveStrided(dst, to, toStride, src, from, fromStride, n)
	case width == 2:
		moveStrided(simd.As[uint16](dst), to, toStride, simd.As[uint16](src), from, fromStride, n)
	case width == 4:
		moveStrided(simd.As[int32](dst), to, toStride, simd.As[int32](src), from, fromStride, n)
	default:
		for i := range n {
			c.move(to+i*toStride, 1, src, from+i*fromStride, 1, 1)
		}
	}
}

func moveStrided[T any](dst []T, to, toStride int, src []T, from, fromStride, n int) {
	for i := range n {
		dst[to+i*toStride] = src[from+i*fromStride]
	}
}
