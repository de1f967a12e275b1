package layout

import "slices"

// Blocked returns the layout of matrices, the last two axes of shape, that are
// padded and cut into blocks of rows×cols. The blocks, and the elements in one, are row-major unless stated.
func Blocked(shape []int, rows, cols int, blocksByColumn, elementsByColumn bool) Layout {
	lead, height, width := shape[:len(shape)-2], shape[len(shape)-2], shape[len(shape)-1]
	down, across := CeilDiv(height, rows), CeilDiv(width, cols)
	digits := &[4]Digit{{Size: down, Stride: across * rows * cols}, {Size: rows, Stride: cols}, {Size: across, Stride: rows * cols}, {Size: cols, Stride: 1}}
	rowDigits, colDigits := digits[:2:2], digits[2:]
	if blocksByColumn {
		rowDigits[0].Stride, colDigits[0].Stride = rows*cols, down*rows*cols
	}
	if elementsByColumn {
		rowDigits[1].Stride, colDigits[1].Stride = 1, rows
	}
	if rows == 1 && !blocksByColumn { // padded rows, which copies and products take whole
		colDigits = []Digit{{Size: across * cols, Stride: 1}}
	}
	single := func(d Digit) bool { return d.Size == 1 }
	l := Dense(append(append(make([]int, 0, 8), lead...), down*rows*across*cols, 1)...)
	l.Axes[len(lead)], l.Axes[len(lead)+1] = Axis{height, slices.DeleteFunc(rowDigits, single)}, Axis{width, slices.DeleteFunc(colDigits, single)}
	return l
}
