package quant

import (
	"fmt"
	"math"
	"slices"

	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/quant/internal/solve"
)

// maxHessian is the most inputs that a layer may have for the methods that need their products: 4 GiB of them.
const maxHessian = 1 << 15

// statistics describe the inputs of a site's layers.
type statistics struct {
	peak, energy []float32 // by channel: the largest magnitude, and the sum of squares
	// moments are by [layer.patchKey]: one for each group of a Conv or each expert, and one for a MatMul.
	moments map[string][]*solve.Moments
}

// patchKey is the same for the layers of a site that multiply the same rows.
func (l layer) patchKey() string {
	if l.weights.role != ofConv {
		return ""
	}
	return fmt.Sprint(l.weights.Shape()[1:], l.node.Attrs())
}

// patches returns the rows that the layer multiplies by its weights, [groups, rows, inputs].
func (l layer) patches(x *npu.Value) *npu.Value {
	at := l.layout()
	if l.weights.role != ofConv {
		return npu.Reshape(channelsLast(x, l.activation.role), 1, -1, at.k)
	}
	window, kernel := l.node.Attrs().Window(), l.weights.Shape()[2:]
	ones := slices.Repeat([]int{1}, len(kernel))
	x = padded(x, 0, window)
	var pixels, taps []int
	for i, size := range kernel {
		x = npu.Unfold(x, 2+2*i, size, slices.Concat(window.Strides, ones)[i], slices.Concat(window.Dilations, ones)[i])
		pixels, taps = append(pixels, 3+2*i), append(taps, 4+2*i)
	}
	shape := x.Shape()
	x = npu.Reshape(x, slices.Concat([]int{shape[0], at.stack, at.width}, shape[2:])...)
	return npu.Reshape(npu.Transpose(x, slices.Concat([]int{1, 0}, pixels, taps, []int{2})...), at.stack, -1, at.k)
}

// float32s returns the storage of an F32 tensor.
func float32s(t *npu.Tensor) []float32 { return simd.As[float32](t.Bytes()) }

// distinctBy keeps the first layer for each key.
func distinctBy[K comparable](layers []layer, key func(layer) K) []layer {
	seen := map[K]bool{}
	return slices.DeleteFunc(slices.Clone(layers), func(l layer) bool {
		defer func() { seen[key(l)] = true }()
		return seen[key(l)]
	})
}

func byActivation(l layer) operand { return l.activation }

func (s *settings) needsHessians() bool { return s.gptq || s.qronos || s.awq }

// checkHessians refuses a layer whose inputs' products would not fit.
func (s *settings) checkHessians(l layer) error {
	k, matrices := l.layout().k, l.stack()
	if l.ids != nil {
		matrices = 2 * l.layout().stack // each with its factor
	}
	switch {
	case !s.needsHessians():
		return nil
	case k > maxHessian:
		return fmt.Errorf("it sums %d inputs, over the limit of %d for GPTQ, Qronos and AWQ; use the other methods", k, maxHessian)
	case s.qronos:
		matrices *= 4 // the factor, and both halves' drift
	case s.gptq:
		matrices++ // the factor
	}
	if err := memory.Check(memory.Size(matrices, k, k, 4)); err != nil {
		return fmt.Errorf("GPTQ, Qronos and AWQ need the products of its %d inputs, and the other methods do not: %w", k, err)
	}
	return nil
}

// measure takes the samples through a site's layers.
func (s *settings) measure(w *walk, site []layer) (*statistics, error) {
	channels := site[0].layout().channels()
	stats := &statistics{make([]float32, channels), make([]float32, channels), map[string][]*solve.Moments{}}
	for _, first := range distinctBy(site, byActivation) {
		var forms []layer
		if s.needsHessians() || s.bias {
			forms = distinctBy(slices.DeleteFunc(slices.Clone(site), func(l layer) bool { return l.activation != first.activation }), layer.patchKey)
		}
		for _, l := range forms {
			if err := s.checkHessians(l); err != nil {
				return nil, layerError(l.node, err)
			}
		}
		if err := s.measureActivation(w, first, forms, stats); err != nil {
			return nil, err
		}
	}
	centred := s.bias && !slices.ContainsFunc(site, func(l layer) bool { return !l.hasOutputAxis() })
	for _, stack := range stats.moments {
		if site[0].ids != nil && s.needsHessians() {
			solve.Pool(stack, site[0].readsOwnChannels())
		}
		for _, m := range stack {
			m.Complete(centred)
			if s.doubt > 0 {
				m.Doubt(s.doubt)
			}
		}
	}
	return stats, nil
}

// measureActivation adds the first layer's activation to the statistics, with the patches of each of the forms.
func (s *settings) measureActivation(w *walk, first layer, forms []layer, stats *statistics) error {
	probe := func(copyOf func(*npu.Value) *npu.Value) []*npu.Value {
		x := copyOf(first.activation.Value)
		rows := npu.Reshape(channelsLast(x, first.activation.role), -1, len(stats.peak))
		probes := []*npu.Value{rows}
		for _, l := range forms {
			probes = append(probes, l.patches(x))
		}
		if s.qronos && first.skip != nil {
			probes = append(probes, npu.Reshape(channelsLast(copyOf(first.skip), first.activation.role), 1, -1, first.layout().n))
		}
		if first.ids != nil {
			probes = append(probes, copyOf(first.ids))
		}
		return probes
	}
	return observeAll(w.both(), first.node.Graph().Name(), probe, func(sample int, seen [][]*npu.Tensor) error {
		exact, actual := seen[0], seen[len(seen)-1]
		if err := stats.addRows(first, float32s(exact[0])); err != nil || s.mostSamples > 0 && sample >= s.mostSamples {
			return err
		}
		if first.ids != nil && len(forms) > 0 {
			return s.addBlocks(stats, first, actual[1], actual[len(actual)-1])
		}
		for i, l := range forms {
			var drift [][2]*npu.Tensor
			if s.qronos {
				drift = append(drift, [2]*npu.Tensor{exact[1+i], actual[1+i]})
				if skip := 1 + len(forms); skip < len(exact) {
					drift = append(drift, [2]*npu.Tensor{exact[skip], actual[skip]})
				}
			}
			s.addPatches(stats, l.patchKey(), actual[1+i], drift, sample, w.samples)
		}
		return nil
	})
}

// addRows takes an activation, with its channels last, into the peaks and the energies.
func (stats *statistics) addRows(l layer, rows []float32) error {
	channels := len(stats.peak)
	lowest := make([]float32, channels)
	for row := range slices.Chunk(rows, channels) {
		simd.Max.Apply(stats.peak, stats.peak, row)
		simd.Min.Apply(lowest, lowest, row)
		simd.AddProduct.Apply(stats.energy, row, row)
	}
	for c, low := range lowest {
		stats.peak[c], stats.energy[c] = max(stats.peak[c], -low), min(stats.energy[c], math.MaxFloat32)
	}
	return checkPeak(l, simd.AbsMax(stats.peak))
}

// matrixOf returns one matrix of a stack of them.
func matrixOf(stack *npu.Tensor, i int) solve.Matrix {
	rows, cols := stack.Shape()[1], stack.Shape()[2]
	return solve.Matrix{Rows: rows, Cols: cols, Data: float32s(stack)[i*rows*cols:][:rows*cols]}
}

// addPatches adds one sample to the moments. The drift is the differences of its pairs, side by side.
func (s *settings) addPatches(stats *statistics, key string, patches *npu.Tensor, drift [][2]*npu.Tensor, sample, samples int) {
	width := 0
	for _, pair := range drift {
		width += pair[0].Shape()[2]
	}
	lost := solve.New(patches.Shape()[1], width)
	for i := range patches.Shape()[0] {
		x, at := matrixOf(patches, i), 0
		for _, pair := range drift {
			exact, actual := matrixOf(pair[0], i), matrixOf(pair[1], i)
			for r := range x.Rows {
				simd.Sub.Apply(lost.Row(r)[at:at+exact.Cols], exact.Row(r), actual.Row(r))
			}
			at += exact.Cols
		}
		if i == len(stats.moments[key]) {
			stats.moments[key] = append(stats.moments[key], solve.NewMoments(x.Cols, width, s.needsHessians()))
		}
		if m, half := stats.moments[key][i], x.Rows/2; samples > 1 {
			m.Add(s.ctx, sample%2, x, lost)
		} else {
			m.Add(s.ctx, 0, x.Band(0, half), lost.Band(0, half))
			m.Add(s.ctx, 1, x.Band(half, x.Rows), lost.Band(half, x.Rows))
		}
	}
}

func checkPeak(l layer, peak float32) error {
	if !finite(float64(peak)) {
		return layerError(l.node, fmt.Errorf("its input reaches %v; check the data, and the weights before it", peak))
	}
	return nil
}
