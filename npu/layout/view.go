package layout

import (
	"math"
	"slices"
)

// The methods here return a new view of the same storage. Those that return
// false cannot express it; the caller then copies the tensor and tries again.

// Transpose makes axis perm[i] axis i.
func (l Layout) Transpose(perm []int) Layout {
	axes := make([]Axis, len(perm))
	for i, a := range perm {
		axes[i] = l.Axes[a]
	}
	l.Axes = axes
	return l
}

// Reshape keeps the row-major order. It fails if a new axis would cut a digit unevenly.
func (l Layout) Reshape(shape ...int) (Layout, bool) {
	digits := l.flatten()
	l.Axes = make([]Axis, len(shape))
	for a, size := range slices.Backward(shape) {
		var taken []Digit
		for need := size; need > 1; need /= taken[0].Size {
			last := &digits[len(digits)-1]
			part := *last
			switch {
			case need%last.Size == 0:
				digits = digits[:len(digits)-1]
			case last.Size%need == 0:
				part.Size, *last = need, last.scaled(last.Size/need, need)
			default:
				return l, false
			}
			taken = slices.Insert(taken, 0, part)
		}
		l.Axes[a] = Axis{size, taken}
	}
	return l, true
}

// Merge makes each group of axes one axis. Axes that no group lists must have size 1.
func (l Layout) Merge(groups ...[]int) Layout {
	axes := make([]Axis, len(groups))
	for i, group := range groups {
		part := l.Transpose(group)
		axes[i] = Axis{1, part.flatten()}
		for _, axis := range part.Axes {
			axes[i].Size *= axis.Size
		}
	}
	l.Axes = axes
	return l
}

// Broadcast repeats the axes of size 1, and adds leading axes, to fill shape.
func (l Layout) Broadcast(shape []int) Layout {
	own, added := l.Axes, len(shape)-len(l.Axes)
	l.Axes = make([]Axis, len(shape))
	for a := range added {
		l.Axes[a].Size = 1
	}
	copy(l.Axes[added:], own)
	for a, size := range shape {
		if l.Axes[a].Size != size {
			l.Axes[a] = Axis{size, []Digit{{Size: size}}}
		}
	}
	return l
}

// Unrepeat shrinks to size 1 each axis that only repeats one element.
func (l Layout) Unrepeat() Layout {
	l.Axes = slices.Clone(l.Axes)
	for a, axis := range l.Axes {
		if !slices.ContainsFunc(axis.Digits, func(d Digit) bool { return !d.repeats() }) {
			l.Axes[a] = Axis{Size: 1}
		}
	}
	return l
}

// Pad puts fill before and after an axis.
func (l Layout) Pad(axis, before, after int, fill float64) (Layout, bool) {
	d, ok := l.onlyDigit(axis)
	sameFill := math.Float64bits(fill) == math.Float64bits(float64(l.Fill))
	if !ok || len(l.Guards) == MaxGuards || len(l.Guards) > 0 && !sameFill {
		return l, false
	}
	added := Guard{-before, d.Size, l.unguardedStride(d)}
	l.Guards = slices.Clone(l.Guards)
	for i := range l.Guards {
		l.Guards[i].Start -= before * d.Steps[i]
	}
	d.Steps[len(l.Guards)] = 1
	d.Size += before + after
	l.Guards, l.Fill = append(l.Guards, added), Number(fill)
	l.Offset -= before * d.Stride
	l.Axes = slices.Clone(l.Axes)
	l.Axes[axis] = d.axis()
	return l, true
}

// Slice keeps count elements of an axis, from start on, step apart.
func (l Layout) Slice(axis, start, count, step int) (Layout, bool) {
	d, ok := l.onlyDigit(axis)
	l.Offset += start * d.Stride
	l.Guards, l.Axes = slices.Clone(l.Guards), slices.Clone(l.Axes)
	for i := range l.Guards {
		l.Guards[i].Start += start * d.Steps[i]
	}
	l.Axes[axis] = d.scaled(count, step).axis()
	return l, ok
}

// Unfold replaces an axis by count windows of size elements.
func (l Layout) Unfold(axis, count, size, stride, dilation int) (Layout, bool) {
	d, ok := l.onlyDigit(axis)
	l.Axes = slices.Replace(slices.Clone(l.Axes), axis, axis+1, d.scaled(count, stride).axis(), d.scaled(size, dilation).axis())
	return l, ok
}

func (l *Layout) onlyDigit(axis int) (Digit, bool) {
	one := Layout{Axes: l.Axes[axis : axis+1]}
	digits := append(one.flatten(), Digit{Size: 1})
	return digits[0], len(digits) <= 2
}

// flatten lists all digits in row-major order, joining neighbours that count as one.
func (l *Layout) flatten() []Digit {
	var digits []Digit
	for _, axis := range l.Axes {
		for _, d := range axis.Digits {
			if last := len(digits) - 1; last >= 0 && digits[last] == d.scaled(digits[last].Size, d.Size) {
				digits[last] = d.scaled(digits[last].Size*d.Size, 1)
			} else if d.Size > 1 {
				digits = append(digits, d)
			}
		}
	}
	return digits
}

// scaled returns a digit of the given size, one step of which is factor steps of d.
func (d Digit) scaled(size, factor int) Digit {
	d.Size, d.Stride = size, d.Stride*factor
	for i := range d.Steps {
		d.Steps[i] *= factor
	}
	return d
}

func (d Digit) repeats() bool { return d == Digit{Size: d.Size} }

func (d Digit) axis() Axis {
	if d.Size == 1 {
		return Axis{Size: 1}
	}
	return Axis{d.Size, []Digit{d}}
}
