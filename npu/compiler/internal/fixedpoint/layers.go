package fixedpoint

import (
	"math"
	"slices"

	"npulab/npu"
	"npulab/npu/affine"
)

// layer describes an operator that reads several elements of integers for each that it gives.
func (l *lowering) layer(v *npu.Value, x affine.Fixed) *linear {
	if !slices.Equal(x.Values.Shape(), v.Inputs()[0].Shape()) {
		return nil
	}
	switch name, attrs := v.Op().Name, v.Attrs(); {
	case name == "AveragePool":
		kernel, window := attrs.Ints("kernel"), attrs.Window()
		cells := float64(npu.Shape(kernel).Len())
		counts := single(cells)
		if !window.CountPads && slices.ContainsFunc(window.Pads, func(pad int) bool { return pad != 0 }) {
			ones := npu.Broadcast(npu.NewGraph("").Scalar(npu.I8, 1), append([]int{1, 1}, x.Values.Shape()[2:]...)...)
			counts = evaluate(npu.SumPool(ones, 0, kernel, window))
		}
		return total(npu.SumPool(x.Values, x.Zero, kernel, window), x.Format, cells, v.Source()).times(single(1).over(counts))
	case name == "ReduceSum" || name == "ReduceMean":
		count := float64(x.Values.Shape().Len() / v.Shape().Len())
		sums := total(l.graph.Apply("ReduceSum", attrs, npu.Cast(x.Values, npu.I32)), x.Format, count, v.Source())
		if name == "ReduceSum" {
			return sums
		}
		return sums.times(single(1 / count))
	case l.hasFloats || x.DType != npu.I8: // Floats take the rest in fewer steps.
		return nil
	case name == "Softmax":
		const fraction = 16
		return linearOf(term{affine.Probabilities(x, attrs.Int("axis"), fraction), single(1.0 / (1 << fraction)), 1 << fraction}, single(0), v.Source())
	}
	return l.norm(v, x)
}

// total describes sums of so many integers of a format.
func total(sums *npu.Value, of affine.Format, count float64, source npu.Source) *linear {
	bound := count * float64(max(-of.Least, of.Largest))
	if bound > math.MaxInt32 {
		return nil
	}
	return linearOf(term{sums, single(of.Scale), bound}, single(-count*float64(of.Zero)*of.Scale), source)
}

// norm describes LayerNorm and RMSNorm.
func (l *lowering) norm(v *npu.Value, x affine.Fixed) *linear {
	normal, scale := affine.Normalized(x, v.Op().Name == "LayerNorm", v.Attrs().Float("epsilon"))
	if normal == nil {
		return nil
	}
	width := float64(v.Shape()[len(v.Shape())-1])
	f := linearOf(term{normal, single(scale), 1.01 * math.Sqrt(width) / scale}, single(0), v.Source())
	for i, apply := range []func(*linear, numbers) *linear{(*linear).times, (*linear).plus}[:len(v.Inputs())-1] {
		n, ok := l.numbers(v.Inputs()[1+i])
		if !ok {
			return nil
		}
		f = apply(f, n)
	}
	return f
}

// softmaxByTable returns a softmax of bytes in floats, with its exponentials from a table, or nil.
func (l *lowering) softmaxByTable(v node) *npu.Value {
	// Between e^-safeExponent and its inverse, float32 has room for any row's sum.
	const safeExponent = 70
	x, ok := l.form(v.in[0]).fixed()
	if !ok || x.DType != npu.I8 || !slices.Equal(x.Values.Shape(), v.Shape()) || !l.has("Lookup", npu.I8, npu.F32) || !l.has("Div", npu.F32) {
		return nil
	}
	axis, index, top := v.Attrs().Int("axis"), x.Values, 0.0
	if x.Scale*128 > safeExponent { // Only then must each row's largest be taken from it.
		below := npu.Sub(npu.Cast(index, npu.I32), npu.Cast(npu.ReduceMax(index, axis), npu.I32))
		index, top = npu.Cast(npu.Add(below, l.number(math.MaxInt8)), npu.I8), math.MaxInt8
	}
	points := npu.TablePoints(npu.I8)
	for i, q := range points {
		points[i] = math.Exp((q - top) * x.Scale)
	}
	table, _ := npu.FromValues(npu.F32, points, len(points))
	// Reading the table twice costs less than storing what it gives.
	shares := npu.Div(l.graph.Scalar(npu.F32, 1), npu.ReduceSum(npu.Lookup(index, table), axis))
	return npu.Cast(npu.Mul(npu.Lookup(index, table), shares), v.DType())
}

// normOfBytes returns a LayerNorm or an RMSNorm in floats that reads its bytes twice or three times, and stores no floats, or nil.
func (l *lowering) normOfBytes(v node) *npu.Value {
	// The sum of a row of at most so many bytes is exact in float32.
	const widest = 1 << 16
	x, ok := l.form(v.in[0]).fixed()
	width := float64(v.Shape()[len(v.Shape())-1])
	if !ok || x.DType != npu.I8 || width > widest || !slices.Equal(x.Values.Shape(), v.Shape()) || !l.has("Sqrt", npu.F32) || !l.has("Cast", npu.I8, npu.F32) {
		return nil
	}
	number := func(x float64) *npu.Value { return l.graph.Scalar(npu.F32, x) }
	centre := number(float64(x.Zero))
	if v.Op().Name == "LayerNorm" {
		centre = npu.Div(npu.ReduceSum(npu.Cast(x.Values, npu.F32), -1), number(width))
	}
	deviations := func() *npu.Value { return npu.Sub(npu.Cast(x.Values, npu.F32), centre) }
	d := deviations()
	variance := npu.Add(npu.Div(npu.ReduceSum(npu.Mul(d, d), -1), number(width)), number(v.Attrs().Float("epsilon")/(x.Scale*x.Scale)))
	y := npu.Cast(npu.Mul(deviations(), npu.Div(number(1), npu.Sqrt(variance))), v.DType())
	for i, apply := range []func(a, b *npu.Value) *npu.Value{npu.Mul, npu.Add}[:len(v.in)-1] {
		y = apply(y, v.in[1+i])
	}
	return y
}
