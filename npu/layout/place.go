package layout

// Place returns where in storage the first element of a box lies, if that is no padding.
func (r *Region) Place() int {
	place := r.Layout.Offset
	for a, index := range r.Origin {
		digits := r.Layout.Axes[a].Digits
		if len(digits) == 1 {
			place += index * digits[0].Stride
			continue
		}
		for d := len(digits) - 1; d >= 0; d-- {
			place, index = place+index%digits[d].Size*digits[d].Stride, index/digits[d].Size
		}
	}
	return place
}
