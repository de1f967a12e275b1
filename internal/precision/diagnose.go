package precision

import (
	"fmt"
	"math"

	"npulab/internal/quick"
	"npulab/npu"
)

// An output is spoilt if its largest error is over such a share of its peak. Rounding to 16 bits, with
// all in range, costs about a thousandth; in a quantized model it can flip steps, which costs more.
const (
	afterRangeFault = 1.0 / 32 // if a tensor has overflowed, or has underflowed as a whole
	afterAnyFlush   = 1.0 / 4  // if only some of its elements have underflowed, as a few always do
)

// diagnose compares the outputs with those of the model's own arithmetic. If they are spoilt, it names
// the first node that is out of range. With onlyOverflow it looks for no lesser fault.
func (g *Guard) diagnose(outputs npu.Feed, watches map[*npu.Value]*Watch, onlyOverflow bool, run func(*npu.Graph) (npu.Feed, error)) error {
	vanished := func(v *npu.Value) bool { return watches[v] != nil && watches[v].vanished() }
	own, replacements, err := widen(g.graph, func(npu.DType) bool { return false }, func(v *npu.Value, widened bool) bool {
		if v.Op().Name == "Quantize" {
			return vanished(v)
		}
		// An operator that was narrowed as a whole rounds its result with a Cast of its own.
		return CauseOf(v) != "" || widened && g.imposed[v.DType()]
	})
	if err != nil {
		return err
	}
	want, err := run(own)
	if err != nil {
		return err
	}
	worst := 0.0
	for name, got := range outputs {
		worst = max(worst, departure(got, want[name]))
	}
	if worst <= afterRangeFault && !onlyOverflow {
		return nil
	}
	narrowed, ranges, err := measure(g.graph, own, replacements, run)
	if err != nil {
		return err
	}
	for i, v := range narrowed {
		if peak := ranges[i].peak; peak > v.DType().Largest() {
			return g.rangeFault(v, fmt.Sprintf("it reaches %.3g, and %v ends at %.5g", peak, v.DType(), v.DType().Largest()))
		}
	}
	if onlyOverflow {
		return nil
	}
	for _, v := range g.graph.Nodes() {
		if vanished(v) {
			return watches[v].fault(g.graph, v)
		}
	}
	for i, v := range narrowed {
		if peak := ranges[i].peak; peak > 0 && peak < smallestNormal(v.DType()) {
			return g.rangeFault(v, fmt.Sprintf("it reaches only %.3g, and %v loses its digits below %.3g", peak, v.DType(), smallestNormal(v.DType())))
		}
	}
	for i, v := range narrowed {
		if least := ranges[i].least; worst > afterAnyFlush && least < smallestNormal(v.DType())/16 {
			return g.rangeFault(v, fmt.Sprintf("it has values as small as %.3g, and %v loses its digits below %.3g", least, v.DType(), smallestNormal(v.DType())))
		}
	}
	if math.IsInf(worst, 1) && len(narrowed) > 0 {
		return g.rangeFault(narrowed[0], fmt.Sprintf("rounding to %v, from here on, makes an output infinite or NaN", narrowed[0].DType()))
	}
	return nil
}

func (g *Guard) rangeFault(v *npu.Value, what string) error {
	source := blamed(g.graph, v)
	cure := "Rescale the model or its input"
	if g.causes[ByDevice] {
		cure += fmt.Sprintf(", or compile with --keep-f32 %q (in Go, compiler.KeepF32)", source.Name)
	}
	if g.causes[ByOption] {
		cure += ", or choose a --dtype, --quant or --kv-cache with more range"
	}
	return faultIn(source, what, cure)
}

// departure returns the largest error over the peak of want. It is infinite if the two differ in a value that is not finite.
func departure(got, want *npu.Tensor) float64 {
	var peak, worst float64
	var space [2][quick.Chunk]float64
	for first, n := 0, got.Len(); first < n; first += quick.Chunk {
		a, b := space[0][:min(quick.Chunk, n-first)], space[1][:min(quick.Chunk, n-first)]
		got.DType().Decode(a, got.Bytes(), first)
		want.DType().Decode(b, want.Bytes(), first)
		for i, x := range a {
			switch y, gap := b[i], math.Abs(x-b[i]); {
			case gap <= math.MaxFloat64:
				peak, worst = max(peak, math.Abs(y)), max(worst, gap)
			case x != y && !math.IsNaN(y):
				return math.Inf(1)
			}
		}
	}
	if worst == 0 {
		return 0
	}
	return worst / peak
}

// extent is the largest finite magnitude in a tensor, and the smallest other than zero.
type extent struct{ peak, least float64 }

// measure returns the nodes of g that are narrower than in own, and their extents in own. It adds outputs to own.
func measure(g, own *npu.Graph, replacements map[*npu.Value]*npu.Value, run func(*npu.Graph) (npu.Feed, error)) (narrowed []*npu.Value, ranges []extent, _ error) {
	present := map[*npu.Value]bool{}
	for _, v := range own.Nodes() {
		present[v] = true
	}
	key := func(end string, i int) string { return fmt.Sprint("\x00", end, i) }
	for _, v := range g.Nodes() {
		wide := replacements[v]
		if !present[wide] || !v.DType().IsFloat() || wide.DType() == v.DType() || onlyMoves(v) {
			continue
		}
		size := npu.Abs(npu.Reshape(wide, -1))
		zero, infinity := own.Scalar(wide.DType(), 0), own.Scalar(wide.DType(), math.Inf(1))
		own.Output(key("peak", len(narrowed)), npu.ReduceMax(npu.Where(npu.Less(size, infinity), size, zero)))
		own.Output(key("least", len(narrowed)), npu.ReduceMin(npu.Where(npu.Less(zero, size), size, infinity)))
		narrowed = append(narrowed, v)
	}
	ends, err := run(own)
	if err != nil {
		return nil, nil, err
	}
	for i := range narrowed {
		ranges = append(ranges, extent{ends[key("peak", i)].Float64s()[0], ends[key("least", i)].Float64s()[0]})
	}
	return narrowed, ranges, nil
}
