package precision

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"npulab/npu"
)

// CalibratedPeak is the attribute of a Quantize whose scale was calibrated: the largest magnitude of the calibration data, in steps.
const CalibratedPeak = "calibrated_peak"

// Guard checks the runs of a graph in which some arithmetic was imposed.
type Guard struct {
	graph *npu.Graph
	// narrowest is the imposed type of least range, or 0 if there is none.
	narrowest npu.DType
	imposed   map[npu.DType]bool
	// byOption says that a recipe or --dtype imposed some of those.
	byOption bool
	// calibrated is by the model's operators that have such a Quantize.
	calibrated map[npu.Source]calibration
	// unfitWeights says that a constant is out of range, so that every run needs checking.
	unfitWeights bool
}

// NewGuard returns nil if g, which must be in primitives, has nothing to check. evaluate gives the value of a constant.
func NewGuard(g *npu.Graph, evaluate func(*npu.Value) (*npu.Tensor, error)) (*Guard, error) {
	if !slices.ContainsFunc(g.Nodes(), func(v *npu.Value) bool {
		return CauseOf(v) != "" || v.Op().Name == "Quantize" && len(v.Attrs()) > 0 || v.Op().Kind == npu.KindDot && v.Attrs().DType("result") != 0
	}) {
		return nil, nil
	}
	guard, constant := &Guard{graph: g, calibrated: map[npu.Source]calibration{}, imposed: map[npu.DType]bool{}}, Constants(g)
	added, afterLayer := onlyAdded(g), map[*npu.Value]bool{}
	impose := func(t npu.DType, cause Cause) {
		guard.imposed[t], guard.byOption = true, guard.byOption || cause == ByOption
		if guard.narrowest == 0 || t.Largest() < guard.narrowest.Largest() {
			guard.narrowest = t
		}
	}
	for _, v := range g.Nodes() {
		afterLayer[v] = isProduct(v) || v.Op().Kind == npu.KindTensor || slices.ContainsFunc(v.Inputs(), func(in *npu.Value) bool { return afterLayer[in] })
		switch name := v.Op().Name; {
		case name == "Quantize" && v.Attrs().Float(CalibratedPeak) > 0:
			c := calibration{v.Attrs().Float(CalibratedPeak), !afterLayer[v]}
			guard.calibrated[v.Source()] = c.strictest(guard.calibrated[v.Source()])
		case name == "Dot" && v.Attrs().DType("result") != 0:
			impose(v.Attrs().DType("result"), ByDevice)
		case CauseOf(v) != "":
			if impose(v.DType(), CauseOf(v)); !constant[v] || v.DType() != npu.F16 || guard.unfitWeights {
				continue
			}
			x := v.Inputs()[0]
			for x.Op().Name == "Reshape" || x.Op().Name == "Transpose" || x.Op().Name == "Broadcast" {
				x = x.Inputs()[0]
			}
			weights, err := evaluate(x)
			if err != nil {
				return nil, err
			}
			// A small bias loses nothing that its sum would keep, but small factors matter.
			peak := peakOf(weights)
			guard.unfitWeights = peak != 0 && !within(peak, npu.F16) && (peak > 1 || !added[v])
		}
	}
	return guard, nil
}

// onlyAdded returns the nodes that are only ever a term of an Add.
func onlyAdded(g *npu.Graph) map[*npu.Value]bool {
	added := map[*npu.Value]bool{}
	for _, v := range slices.Backward(g.Nodes()) {
		for _, in := range v.Inputs() {
			soFar, read := added[in]
			added[in] = (soFar || !read) && (v.Op().Name == "Add" || onlyMoves(v) && added[v])
		}
	}
	return added
}

// Watch returns a watch for an operator with a result of the given type, or nil if it needs none.
// The operator is part of some of the model's, and varies says which of its operands depend on an input.
func (g *Guard) Watch(op string, result npu.DType, varies func(operand int) bool, sources ...npu.Source) *Watch {
	if g == nil {
		return nil
	}
	w := &Watch{op: op, halves: result == npu.F16 && g.narrowest == npu.F16, leastPole: float32(smallestNormal(g.narrowest))}
	if w.Result = w.halves && op != "Cast"; w.halves && op == "Cast" {
		w.Operands = 1 // which tells zeros from what was rounded to zero
	}
	for _, source := range sources {
		if c, ok := g.calibrated[source]; ok && op == "Quantize" {
			w.Operands, w.calibration = 2, c.strictest(w.calibration)
		}
	}
	if pole := Pole(op); pole >= 0 && g.narrowest != 0 && result.IsFloat() && varies(pole) {
		w.Operands = npu.LookupOp(op).Arity()
	}
	if !w.Result && w.Operands == 0 {
		return nil
	}
	return w
}

// Suspicious reports whether a run with these outputs needs checking, whatever its watches saw.
func (g *Guard) Suspicious(outputs npu.Feed) bool {
	if g == nil || g.narrowest == 0 {
		return false
	}
	for _, t := range outputs {
		if t.DType().IsFloat() && !within(peakOf(t), g.narrowest) {
			return true
		}
	}
	return g.unfitWeights
}

// Check returns an error if imposed arithmetic has spoilt a run's outputs. watches has those of the run, and run evaluates a graph on its feed.
func (g *Guard) Check(outputs npu.Feed, watches map[*npu.Value]*Watch, run func(*npu.Graph) (npu.Feed, error)) error {
	if g == nil {
		return nil
	}
	suspicious := g.Suspicious(outputs)
	var clipping error
	for _, v := range g.graph.Nodes() {
		if w := watches[v]; w != nil && w.Suspicious() {
			if suspicious = true; w.spoilt(1) && clipping == nil {
				clipping = w.fault(g.graph, v)
			}
		}
	}
	if !suspicious || g.narrowest == 0 && clipping != nil {
		return clipping
	}
	// An overflow comes first, since it may be what a later scale could not take.
	if err := g.diagnose(outputs, watches, clipping != nil, run); err != nil {
		return err
	}
	return clipping
}

const seeDamage = "To study the damage instead, pass --allow-overflow (in Go, the option AllowOverflow)"

func (w *Watch) fault(g *npu.Graph, quantize *npu.Value) error {
	const cure = "Calibrate on data like this input, or use --activations dynamic (in Go, quant.Dynamic)"
	source := blamed(g, quantize)
	switch {
	case math.IsNaN(float64(w.peak)):
		return faultIn(source, "its input has a NaN, which its calibrated scale would turn into 0", "Check the data, and the operators before this one")
	case w.vanished():
		return faultIn(source, fmt.Sprintf("its input fills only %.2g%% of its calibrated range, so it rounds to next to nothing", 100*float64(w.peak)/w.peakSteps), cure)
	}
	return faultIn(source, fmt.Sprintf("its input reaches %.3g times its calibrated range, and %.3g%% of the values saturate", float64(w.peak)/w.peakSteps, 100*float64(w.saturated)/float64(w.seen)), cure)
}

// ErrAccumulator says that a node's integer sums left their accumulator's range.
var ErrAccumulator = errors.New("its sums overflow the accumulator. Quantize it in shorter groups (--group; in Go, quant.GroupSize), " +
	"or widen the device's accumulator_bits. " + seeDamage)

func faultIn(source npu.Source, what, cure string) error {
	return fmt.Errorf("node %q (%s): %s. %s. %s", source.Name, source.Type, what, cure, seeDamage)
}

// blamed returns the model's operator that a node works for. A conversion works for the operator that reads it.
func blamed(g *npu.Graph, v *npu.Value) npu.Source {
	source, reached := v.Source(), map[*npu.Value]bool{v: true}
	for _, next := range g.Nodes() {
		if source.Type != ConvertType && source.Type != "Quantize" {
			break
		}
		for _, in := range next.Inputs() {
			if reached[in] {
				if reached[next] = true; !onlyMoves(next) {
					source = next.Source()
				}
			}
		}
	}
	return source
}
