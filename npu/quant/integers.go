package quant

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/precision"
)

// IntegerActivations keeps every activation between the first layers and the last only as integers with
// a fixed scale, as integer accelerators do. The compiler can then do without floats there. That costs some
// accuracy and saves most of the traffic. The scales are those of [MinMax], unless an option says otherwise.
func IntegerActivations() Option { return func(s *settings) { s.integers = true } }

// inIntegers adds to a rule the rounding of each stored activation. Its readers get it dequantized, and
// layers look behind that for the integers. The graph's inputs and outputs keep their floats.
func (r *rewriter) inIntegers(p *Plan, g *npu.Graph, stored map[*npu.Value]*storage, others rule) rule {
	keys := storageKeys(g)
	formatOf := func(x *npu.Value) *format {
		if stored[x] == nil {
			return nil
		}
		switch x = cmp.Or(stored[x].like, x); {
		case x.Op().Name == "Softmax" && r.zeroPoints:
			return probabilities
		case p.stored == nil:
			return r.placeholder(x, stored[x].symmetric)
		}
		return p.stored[keys[x]]
	}
	rounded := map[*npu.Value]*npu.Value{}
	inner := func(old *npu.Value, in []*npu.Value) *npu.Value {
		r.g = in[0].Graph()
		for i, x := range old.Inputs() {
			if _, held := r.held[in[i]]; held {
				continue
			}
			if f := formatOf(x); f != nil && rounded[x] == nil {
				source := x.Source()
				if x.Op().Kind == npu.KindInput {
					source = precision.Quantizer(old.Source().Name)
				}
				rounded[x] = r.g.Within(source, func() *npu.Value { return r.hold(r.withFixedScale(in[i], f, x.Name()), x.DType()) })
			}
			in[i] = cmp.Or(rounded[x], in[i])
		}
		if q, held := r.held[in[0]]; held && keepsSteps(old) && (old.Op().Name != "MaxPool" || q.values.DType() == npu.I8) {
			attrs := old.Attrs()
			if old.Op().Name == "Pad" {
				attrs["value"] = r.zeroOf(q).Data().Float64s()[0]
			}
			q.values = r.g.ApplyNamed(old.Name(), old.Op().Name, attrs, q.values)
			return r.hold(q, old.DType())
		}
		if f := formatOf(old); f != nil && old.Op().Kind == npu.KindConcat {
			var q quantized
			for i, part := range in {
				q = r.withFixedScale(part, f, old.Name())
				in[i] = q.values
			}
			q.values = r.g.ApplyNamed(old.Name(), "Concat", old.Attrs(), in...)
			return r.hold(q, old.DType())
		}
		return others(old, in)
	}
	if !r.integerIO {
		return inner
	}
	ports := floatPorts(g)
	return func(old *npu.Value, in []*npu.Value) *npu.Value {
		y, f := inner(old, in), formatOf(old)
		if _, held := r.held[y]; held || f == nil || !slices.Contains(ports, old) {
			return y
		}
		if y == nil {
			y = r.g.ApplyNamed(old.Name(), old.Op().Name, old.Attrs(), in...)
		}
		return r.hold(r.withFixedScale(y, f, old.Name()), old.DType())
	}
}

// storageKeys names each value by its place in the model's operator. A value's own name has a number that differs between a language model's steps.
// What it reads there counts too, or the scales of an integer KV cache would be taken for the keys of a float one.
func storageKeys(g *npu.Graph) map[*npu.Value]string {
	keys, seen := map[*npu.Value]string{}, map[string]int{}
	for _, v := range g.Nodes() {
		if v.IsConstant() {
			continue
		}
		kind := v.Source().Name + " " + v.Op().Name
		for _, in := range v.Inputs() {
			if in.Source() == v.Source() && !in.IsConstant() {
				kind += " " + in.Op().Name
			}
		}
		keys[v] = fmt.Sprint(kind, " ", seen[kind])
		seen[kind]++
	}
	return keys
}

// probabilities is the format of an integer softmax.
var probabilities = &format{scales: []float32{1.0 / 256}, zero: -128}

// hold returns the floats that q stands for.
func (r *rewriter) hold(q quantized, dtype npu.DType) *npu.Value {
	x := npu.Cast(npu.DequantizeLinear(q.values, q.scales, r.zeroOf(q)), dtype)
	r.held[x] = q
	return x
}

// The default recipe gives up run-time scales for integers throughout if the outputs
// keep enoughSQNR, or lose at most affordableLoss, on trialSamples of the calibration data.
const (
	enoughSQNR, affordableLoss = 30, 3 // in dB
	trialSamples               = 32
)

// tryIntegers gives a plan with run-time scales [IntegerActivations] instead, if the model stands that.
func (s *settings) tryIntegers(p *Plan, g *npu.Graph, samples []npu.Feed) (err error) {
	// The trial has samples that the ranges have not seen, so it also shows if there are too few of them.
	layers, held := survey(g), min(trialSamples, len(samples)/4)
	if held == 0 {
		return nil
	}
	integers := *p
	integers.settings.integers, integers.settings.ranging = true, leastError
	integers.settings.ctx = s.ctx
	ranges := integers.settings.newStoredRanges(p, g, layers)
	if integers.stored, err = ranges.add(samples[held:]); errors.Is(err, errNoRange) {
		return nil
	} else if err != nil {
		return err
	}
	var sqnr [2]float64
	for i, plan := range []*Plan{p, &integers} {
		errs, err := (&trials{s, plan, g, layers, samples[:held]}).run(inUse)
		if err != nil { // as when no output is a float, so that nothing shows what integers would cost
			return s.ctx.Err()
		}
		sqnr[i] = errs[0].sqnr()
	}
	if sqnr[1] >= min(enoughSQNR, sqnr[0]-affordableLoss) {
		p.stored, err = ranges.add(samples[:held])
		p.settings.integers, p.settings.ranging = true, leastError
	}
	return err
}
