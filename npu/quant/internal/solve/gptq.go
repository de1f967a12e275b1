package solve

// GPTQ rounds one input's weights at a time, the strongest input first, and
// moves the weights that are left so as to cancel the error in the outputs.
// Scales are fixed beforehand, so groups stay consecutive whatever the order.
//
// The outputs' error is |U·E|², and row i of U·E involves only rows i and later
// of E. Going from the last row up, each is made as small as the grid allows.
// That is GPTQ's result without its inverse (Chee et al., QuIP, 2023).
// The weights that a sparsity drops are chosen beforehand too, and their loss is cancelled alike, as in SparseGPT.
func (g Grid) GPTQ(w Matrix, f *Factor) (steps, scales Matrix) {
	importance := make([]float32, w.Rows)
	for i, pivot := range f.u.Diagonal() {
		importance[f.order[i]] = pivot * pivot
	}
	kept := g.kept(w, importance)
	pruned := masked(w, kept)
	scales = g.Scales(pruned, importance)
	steps, least := g.feedBack(w, kept, scales, f)
	for _, wider := range g.otherScales(pruned, scales) {
		other, costs := g.feedBack(w, kept, wider, f)
		for j, cost := range costs {
			if cost < least[j] {
				least[j] = cost
				copyColumn(steps, other, j)
				copyColumn(scales, wider, j)
			}
		}
	}
	return steps, scales
}

// otherScales returns those that GPTQ should try beside the ones that the search found.
func (g Grid) otherScales(w, scales Matrix) (others []Matrix) {
	const fewInputs, draws = 256, 15
	if !g.Clip || g.Scale != 0 || g.Microscaled {
		return nil
	}
	if g.Bits < 8 { // the moves spread the weights, so the best scales may be wider
		others = append(others, times(scales, 1.06), times(times(scales, 1.06), 1.06))
	}
	if g.Bits < 8 && !g.Rotated {
		others = append(others, Grid{Bits: g.Bits, Float: g.Float, Group: g.Group}.Scales(w, nil))
	}
	// With few inputs, the error is a matter of luck. A scale that moves the largest weight by half a step is a new draw.
	for i := 1; g.Bits == 8 && g.Float == 0 && w.Rows <= fewInputs && i <= draws; i++ {
		others = append(others, times(scales, 1+float32(i)/(2*g.Top())))
	}
	return others
}

func times(m Matrix, factor float32) Matrix {
	m = m.Clone()
	for i := range m.Data {
		m.Data[i] *= factor
	}
	return m
}

func copyColumn(to, from Matrix, j int) {
	for ; j < len(to.Data); j += to.Cols {
		to.Data[j] = from.Data[j]
	}
}

// feedBack returns the steps, and the error of each output.
func (g Grid) feedBack(w, kept, scales Matrix, f *Factor) (steps Matrix, costs []float32) {
	snap := g.snapper()
	steps, costs = New(w.Rows, w.Cols), make([]float32, w.Cols)
	misses := New(w.Rows, w.Cols) // in the factor's order
	f.upwards(misses, func(i int, due []float32) {
		r, pivot := f.order[i], f.u.Row(i)[i]
		to, miss, own := steps.Row(r), misses.Row(i), scales.Row(r/g.Group)
		for j, v := range w.Row(r) {
			to[j] = (v + due[j]/pivot) / own[j]
		}
		if snap(to); kept.Data != nil {
			mask(to, kept.Row(r))
		}
		for j, v := range w.Row(r) {
			miss[j] = v - to[j]*own[j]
			left := pivot*miss[j] + due[j]
			costs[j] += left * left
		}
	})
	return steps, costs
}
