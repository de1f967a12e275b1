package precision

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"npulab/internal/simd"
	"npulab/npu"
)

// Watch sees the values of one node in a run, a part at a time, from any goroutine.
// Like a processor's sticky flags it only raises suspicion, which a [Guard] follows up.
type Watch struct {
	// Result says whether the watch needs the node's results, and Operands how many of its operands.
	Result   bool
	Operands int

	op        string
	leastPole float32 // a divisor below this magnitude is suspicious
	halves    bool    // the result is f16
	calibration

	mu sync.Mutex
	sighting
}

// calibration describes a Quantize whose scale was calibrated.
type calibration struct {
	peakSteps, floorSteps float64 // see [CalibratedPeak]
	// ofInput says that no layer comes before it. Only there do tiny values mean that the input is unlike the calibration data.
	ofInput bool
	// A Saturate that stands for a quantizer sees steps with this zero point added, and before any activation has clamped them.
	zero           int
	least, largest float64
}

func (c calibration) strictest(other calibration) calibration {
	c.peakSteps, c.floorSteps = min(c.peakSteps, cmp.Or(other.peakSteps, c.peakSteps)), min(c.floorSteps, cmp.Or(other.floorSteps, c.floorSteps))
	c.ofInput = c.ofInput || other.ofInput
	return c
}

// sighting is what a [Watch] has seen.
type sighting struct {
	seen            int64
	peak            float32 // of the results, or of a Quantize's steps; NaN sticks
	nearPole        bool
	energy, clipped float64 // sums of the squares of the steps, and of their parts beyond the calibrated peak
	saturated       int64
}

// See records up to [simd.Chunk] elements of the operator's result, and the matching elements of its operands x and y.
// A slice that this operator's check does not use may be nil.
func (w *Watch) See(result, x, y []float32) {
	s := sighting{seen: int64(max(len(result), len(x)))}
	switch {
	case w.peakSteps > 0:
		s.quantize(x, y, w.calibration)
	case w.op == "Cast":
		s.peak = simd.AbsMax(x)
	case w.Operands > 0 && (w.op != "Pow" || y[0] < 1):
		for _, v := range [][]float32{x, y}[poles[w.op]] {
			if size := max(v, -v); size < w.leastPole || size > math.MaxFloat32 {
				s.nearPole = true
				break
			}
		}
	}
	if w.Result {
		s.peak = simd.AbsMax(result)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sighting = sighting{w.seen + s.seen, max(w.peak, s.peak), w.nearPole || s.nearPole, w.energy + s.energy, w.clipped + s.clipped, w.saturated + s.saturated}
}

// chunks are reused, since one that SIMD code is given cannot stay on the stack.
var chunks = sync.Pool{New: func() any { return new([simd.Chunk]float32) }}

func (s *sighting) quantize(x, scale []float32, c calibration) {
	space := chunks.Get().(*[simd.Chunk]float32)
	defer chunks.Put(space)
	steps := space[:len(x)]
	if c.least < c.largest {
		simd.Sub.ApplyScalar(steps, x, float32(c.zero))
		simd.Max.ApplyScalar(steps, steps, float32(c.least))
		simd.Min.ApplyScalar(steps, steps, float32(c.largest))
	} else if scale == nil { // a Saturate of floats
		copy(steps, x)
	} else {
		simd.Div.Apply(steps, x, scale)
	}
	s.peak = simd.AbsMax(steps)
	if float64(s.peak) <= min(c.peakSteps, c.floorSteps)+1 ||
		float64(simd.Max.Extreme(0, steps)) <= c.peakSteps+1 && float64(-simd.Min.Extreme(0, steps)) <= c.floorSteps+1 {
		simd.Mul.Apply(steps, steps, steps)
		s.energy = float64(simd.Sum(0, steps))
		return
	}
	for _, step := range steps {
		size, limit := min(math.Abs(float64(step)), math.MaxFloat32), c.peakSteps
		if step < 0 {
			limit = c.floorSteps
		}
		if s.energy += size * size; size > limit+1 {
			s.clipped, s.saturated = s.clipped+(size-limit)*(size-limit), s.saturated+1
		}
	}
}

// spoilt reports whether a Quantize has met a NaN, or clipped too much: many values, or a few that hold most of the
// energy (the sum of squares). Normal data get there at about 2.5 times the calibrated size. slack multiplies the energy limits.
func (w *Watch) spoilt(slack float64) bool {
	many := float64(w.saturated) > 0.01*float64(w.seen) && w.clipped > slack*0.05*w.energy
	return w.peakSteps > 0 && (math.IsNaN(float64(w.peak)) || many || w.clipped > slack*0.5*w.energy)
}

// vanished reports whether a Quantize of the model's input saw no value as large as two steps.
func (w *Watch) vanished() bool { return w.ofInput && w.peak > 0 && w.peak < 2 }

// keepsZeros has the operators for which a result of all zeros is exact, and no sign of underflow.
var keepsZeros = []string{"Cast", "Add", "Sub", "Neg", "Abs", "Relu", "Min", "Max", "Where", "ReduceSum", "ReduceMin", "ReduceMax", "ReduceAbsMax"}

// Suspicious reports whether the run needs checking.
func (w *Watch) Suspicious() bool {
	outside := w.halves && w.seen > 0 && !within(float64(w.peak), npu.F16) && (w.peak != 0 || !slices.Contains(keepsZeros, w.op))
	// Back ends add up the energy in different orders, so one that is near the limit counts.
	return outside || w.nearPole || w.spoilt(0.99) || w.vanished()
}

// Reset readies the watch for another run.
func (w *Watch) Reset() { w.sighting = sighting{} }

// within reports whether a tensor with this peak has kept all the digits of the type.
func within(peak float64, t npu.DType) bool { return peak >= smallestNormal(t) && peak < t.Largest() }

// peakOf returns a tensor's largest magnitude as a float32, or NaN if it has one.
func peakOf(t *npu.Tensor) float64 {
	var peak float32
	var space [simd.Chunk]float32
	for first, n := 0, t.Len(); first < n; first += len(space) {
		part := space[:min(len(space), n-first)]
		t.DType().LoadFloat32s(part, t.Bytes(), first)
		peak = max(peak, simd.AbsMax(part))
	}
	return float64(peak)
}
