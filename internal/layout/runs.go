package layout

// Runs describes the storage under a box of the given extents, wherever the box
// lies: how many elements it reads, and how many of them are contiguous.
// Elements that merely repeat another are read once; padding counts as read.
func (l *Layout) Runs(extent []int) (elements, run int) {
	var space [12]Digit
	covered := space[:0]
	elements = 1
	for a, axis := range l.Axes {
		left, read := extent[a], extent[a]
		for i := len(axis.Digits) - 1; i >= 0 && left > 1; i-- {
			d := axis.Digits[i]
			d.Size, left = min(d.Size, left), (left+d.Size-1)/d.Size
			if d.repeats() {
				read = (read + d.Size - 1) / d.Size
			} else if d.Size > 1 {
				covered = append(covered, d)
			}
		}
		elements *= read
	}
	return elements, min(longestRun(covered, 1), elements)
}

// longestRun extends a contiguous run by the digit that carries on where it
// ends. Overlapping windows offer more than one.
func longestRun(digits []Digit, run int) int {
	best := run
	for _, d := range digits {
		if d.Stride == run {
			best = max(best, longestRun(digits, run*d.Size))
		}
	}
	return best
}
