package solve

import "math"

// binShift leaves a float's exponent and 7 bits more, so a bin is under 0.8% wide at any magnitude.
const binShift = 16

// Histogram counts magnitudes. It needs no range beforehand.
type Histogram struct {
	Peak   float32
	counts [1 << (31 - binShift)]int64
}

// Add counts finite values.
func (h *Histogram) Add(values []float32) {
	peak := math.Float32bits(h.Peak)
	for _, v := range values {
		bits := math.Float32bits(v) &^ (1 << 31)
		h.counts[bits>>binShift]++
		peak = max(peak, bits)
	}
	h.Peak = math.Float32frombits(peak)
}

// edge returns the upper end of a bin.
func (h *Histogram) edge(bin int) float64 {
	return float64(min(math.Float32frombits(uint32(bin+1)<<binShift), h.Peak))
}

// Percentile returns the magnitude that p percent of the values other than zero do not exceed.
func (h *Histogram) Percentile(p float64) float64 {
	var total, seen int64
	for _, n := range h.counts[1:] {
		total += n
	}
	for bin, n := range h.counts[1:] {
		if seen += n; n > 0 && float64(seen) >= p/100*float64(total) {
			return h.edge(bin + 1)
		}
	}
	return float64(h.Peak)
}

// LeastError returns the limit at which clipping, and rounding to top steps, have the least squared error.
func (h *Histogram) LeastError(top float64) float64 {
	best, least := 0.0, math.Inf(1)
	var bins []int
	for bin, n := range h.counts {
		if n > 0 && bin > 0 {
			bins = append(bins, bin)
		}
	}
	for limit, trial := float64(h.Peak), 0; trial < 256; limit, trial = limit*0.98, trial+1 {
		sum, rounding := 0.0, limit*limit/(top*top*12)
		for _, bin := range bins {
			v := h.edge(bin)
			over := max(v-limit, 0)
			sum += float64(h.counts[bin]) * (min(v*v, rounding) + over*over)
		}
		if sum < least {
			best, least = limit, sum
		}
	}
	return best
}
