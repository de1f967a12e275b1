package precision

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"npulab/npu"
)

// These attributes of a quantizing operator say that its scale was calibrated, and how far the data reached, in steps.
const (
	CalibratedPeak  = "calibrated_peak"  // above zero
	CalibratedFloor = "calibrated_floor" // below zero, if that differs; a magnitude
)

// Calibration returns the attributes with which a Saturate of integers is watched in a quantizer's place.
// Its operand has the zero point added. An activation before the quantizer kept the steps between least and largest.
func Calibration(quantizer *npu.Value, zero int, least, largest float64) npu.Attrs {
	attrs := npu.Attrs{}
	if own := quantizer.Attrs(); own.Float(CalibratedPeak) > 0 {
		attrs = own
		attrs["calibrated_zero"], attrs["calibrated_least"], attrs["calibrated_largest"] = zero, max(least, math.MinInt32), min(largest, math.MaxInt32)
	}
	return attrs
}

// Guard checks the runs of a graph in which some arithmetic was imposed.
type Guard struct {
	graph *npu.Graph
	// narrowest is the imposed type of least range, or 0 if there is none.
	narrowest npu.DType
	imposed   map[npu.DType]bool
	// byOption says that a recipe or --dtype imposed some of those.
	byOption bool
	// calibrated has an entry for each of the model's operators that quantizes with a calibrated scale.
	calibrated map[calibrated]calibration
	// unfitWeights says that a constant is out of range, so that every run needs checking.
	unfitWeights bool
	// quantized says that some product has quantized weights.
	quantized bool
}

// NewGuard returns nil if g, which must be in primitives, has nothing to check. evaluate gives the value of a constant.
func NewGuard(g *npu.Graph, evaluate func(*npu.Value) (*npu.Tensor, error)) (_ *Guard, err error) {
	guard := &Guard{graph: g, calibrated: calibrations(g), imposed: map[npu.DType]bool{}, quantized: slices.ContainsFunc(g.Nodes(), isQuantizedProduct)}
	for _, v := range g.Nodes() {
		t, cause := imposedRounding(v)
		if cause == "" {
			continue
		}
		guard.imposed[t] = true
		guard.byOption = guard.byOption || cause == ByOption
		if guard.narrowest == 0 || t.Largest() < guard.narrowest.Largest() {
			guard.narrowest = t
		}
	}
	if len(guard.imposed) == 0 && len(guard.calibrated) == 0 && !guard.quantized {
		return nil, nil
	}
	if guard.imposed[npu.F16] {
		if guard.unfitWeights, err = hasUnfitWeights(g, evaluate); err != nil {
			return nil, err
		}
	}
	return guard, nil
}

// imposedRounding returns the type that a node rounds to, and who imposed that. The cause is "" if nobody did.
func imposedRounding(v *npu.Value) (npu.DType, Cause) {
	if result := v.Product().Result; result != 0 {
		return result, ByDevice
	}
	return v.DType(), CauseOf(v)
}

// calibrated is one of the model's operators, and whether its quantizer has become a Saturate.
type calibrated struct {
	npu.Source
	fixed bool
}

// calibrations finds each quantizer with a calibrated scale, and files it under the model's operator that it is part of.
func calibrations(g *npu.Graph) map[calibrated]calibration {
	isCalibrated := func(v *npu.Value) bool {
		return (v.Op().Quantizes() || is(v, "Saturate")) && v.Attrs().Float(CalibratedPeak) > 0
	}
	if !slices.ContainsFunc(g.Nodes(), isCalibrated) {
		return nil
	}
	found, afterLayer := map[calibrated]calibration{}, map[*npu.Value]bool{}
	for _, v := range g.Nodes() {
		afterLayer[v] = isProduct(v) || v.Op().Kind == npu.KindTensor || slices.ContainsFunc(v.Inputs(), func(in *npu.Value) bool { return afterLayer[in] })
		if !isCalibrated(v) {
			continue
		}
		attrs, key := v.Attrs(), calibrated{v.Source(), is(v, "Saturate")}
		peak := attrs.Float(CalibratedPeak)
		c := calibration{
			peak, cmp.Or(attrs.Float(CalibratedFloor), peak), !afterLayer[v] && !key.fixed,
			attrs.Int("calibrated_zero"), attrs.Float("calibrated_least"), attrs.Float("calibrated_largest"),
		}
		if other, taken := found[key]; !key.fixed {
			c = c.strictest(other)
		} else if taken && other != c { // A kernel's steps would not say which is which.
			c = calibration{}
		}
		found[key] = c
	}
	return found
}

// Saturating returns those of the sources that have a watched Saturate of integers.
func (g *Guard) Saturating(sources []npu.Source) []npu.Source {
	return slices.DeleteFunc(slices.Clone(sources), func(s npu.Source) bool { return g.calibrated[calibrated{s, true}].peakSteps == 0 })
}

// hasUnfitWeights reports whether a constant on which f16 was imposed is too large or too small for it.
func hasUnfitWeights(g *npu.Graph, evaluate func(*npu.Value) (*npu.Tensor, error)) (bool, error) {
	added := onlyAdded(g)
	for _, v := range g.Nodes() {
		if !v.IsConstant() || v.DType() != npu.F16 || CauseOf(v) == "" {
			continue
		}
		x := v.Inputs()[0]
		for is(x, "Reshape", "Transpose", "Broadcast") {
			x = x.Inputs()[0]
		}
		weights, err := evaluate(x)
		if err != nil {
			return false, err
		}
		// A tiny bias is lost in its sum in any type, so only tiny factors count.
		if peak := peakOf(weights); peak != 0 && !within(peak, npu.F16) && (peak > 1 || !added[v]) {
			return true, nil
		}
	}
	return false, nil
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

// Watch returns a watch for a primitive operator with a result of the given type, or nil if it needs none.
// varies says which of its operands depend on an input. sources are the model's operators that it was made from.
func (g *Guard) Watch(op string, result npu.DType, varies func(operand int) bool, sources ...npu.Source) *Watch {
	if g == nil {
		return nil
	}
	w := &Watch{op: op, halves: result == npu.F16 && g.narrowest == npu.F16, leastPole: float32(smallestNormal(g.narrowest))}
	switch {
	case w.halves && op == "Cast":
		w.Operands = 1 // only the operand tells true zeros from values that were rounded to zero
	case w.halves:
		w.Result = true
	}
	for _, source := range sources {
		fixed := op == "Saturate" && (!result.IsFloat() || result.IsMinifloat())
		if c := g.calibrated[calibrated{source, fixed}]; c.peakSteps > 0 && (fixed || op != "" && npu.LookupOp(op).Quantizes()) {
			w.Operands, w.calibration = min(2, npu.LookupOp(op).Arity()), c.strictest(w.calibration)
		}
	}
	if pole, ok := poles[op]; ok && g.narrowest != 0 && result.IsFloat() && varies(pole) {
		w.Operands = npu.LookupOp(op).Arity()
	}
	if !w.Result && w.Operands == 0 {
		return nil
	}
	return w
}

// Suspicious reports whether a run with these outputs needs checking, whatever its watches saw.
func (g *Guard) Suspicious(outputs npu.Feed) bool {
	return g != nil && (g.outOfRange(outputs) || g.quantized && !allFinite(outputs))
}

// outOfRange reports whether an output or a weight lies outside the narrowest imposed type.
func (g *Guard) outOfRange(outputs npu.Feed) bool {
	if g.narrowest == 0 {
		return false
	}
	for _, t := range outputs {
		if t.DType().IsFloat() && !within(peakOf(t), g.narrowest) {
			return true
		}
	}
	return g.unfitWeights
}

// Check returns an error if imposed arithmetic has spoilt a run's outputs.
// watches are that run's, by node. run evaluates another graph on the same inputs.
func (g *Guard) Check(outputs npu.Feed, watches map[*npu.Value]*Watch, run func(*npu.Graph) (npu.Feed, error)) error {
	if g == nil {
		return nil
	}
	if err := g.checkRanges(outputs, watches, run); err != nil || !g.quantized || allFinite(outputs) {
		return err
	}
	return checkQuantizedLayers(g.graph, run)
}

// checkRanges is the part of [Guard.Check] for imposed floats and calibrated scales.
func (g *Guard) checkRanges(outputs npu.Feed, watches map[*npu.Value]*Watch, run func(*npu.Graph) (npu.Feed, error)) error {
	suspicious := g.outOfRange(outputs)
	var clipping error
	for _, v := range g.graph.Nodes() {
		w := watches[v]
		if w == nil || !w.Suspicious() {
			continue
		}
		suspicious = true
		if clipping == nil && w.spoilt(1) {
			clipping = w.fault(g.graph, v)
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
		if source.Type != convertType && source.Type != quantizeType {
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
