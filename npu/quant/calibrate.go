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
	// hessians are by [layer.patchKey]: one for each group of a Conv, and one for a MatMul.
	hessians map[string][]solve.Matrix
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
	n, ones := len(kernel), slices.Repeat([]int{1}, len(kernel))
	if len(window.Pads) > 0 {
		x = npu.Pad(x, 0, slices.Concat([]int{0, 0}, window.Pads[:n], []int{0, 0}, window.Pads[n:])...)
	}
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

// measure takes the samples through a site's layers.
func (s *settings) measure(w *walk, site []layer) (*statistics, error) {
	channels := site[0].layout().channels()
	stats := &statistics{make([]float32, channels), make([]float32, channels), map[string][]solve.Matrix{}}
	for _, first := range distinctBy(site, byActivation) {
		var forms []layer
		if s.gptq || s.awq {
			forms = distinctBy(slices.DeleteFunc(slices.Clone(site), func(l layer) bool { return l.activation != first.activation }), layer.patchKey)
		}
		if i := slices.IndexFunc(forms, func(l layer) bool { return l.layout().k > maxHessian }); i >= 0 {
			return nil, layerError(forms[i].node, fmt.Errorf("it sums %d inputs, over the limit of %d for GPTQ and AWQ; use the other methods", forms[i].layout().k, maxHessian))
		}
		for _, l := range forms {
			matrices := 1
			if l.weights.role == ofConv {
				matrices = l.layout().stack
			}
			if s.gptq {
				matrices++ // for the factor
			}
			if err := memory.Check(memory.Size(matrices, l.layout().k, l.layout().k, 4)); err != nil {
				return nil, layerError(l.node, fmt.Errorf("GPTQ and AWQ need the products of its %d inputs, and the other methods do not: %w", l.layout().k, err))
			}
		}
		probe := func(x *npu.Value) []*npu.Value {
			rows := npu.Reshape(channelsLast(x, first.activation.role), -1, channels)
			probes := []*npu.Value{npu.ReduceAbsMax(rows, 0), npu.ReduceSum(npu.Mul(rows, rows), 0)}
			for _, l := range forms {
				probes = append(probes, l.patches(x))
			}
			return probes
		}
		err := w.observe(first.activation.Value, probe, func(seen []*npu.Tensor) error {
			for c, peak := range float32s(seen[0]) {
				if err := checkPeak(first, peak); err != nil {
					return err
				}
				stats.peak[c], stats.energy[c] = max(stats.peak[c], peak), min(stats.energy[c]+float32s(seen[1])[c], math.MaxFloat32)
			}
			for i, l := range forms {
				s.addPatches(stats, l.patchKey(), seen[2+i])
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, stack := range stats.hessians {
		for _, h := range stack {
			solve.Complete(h)
		}
	}
	return stats, nil
}

func (s *settings) addPatches(stats *statistics, key string, patches *npu.Tensor) {
	shape := patches.Shape()
	rows, k := shape[1], shape[2]
	for i := range shape[0] {
		if i == len(stats.hessians[key]) {
			stats.hessians[key] = append(stats.hessians[key], solve.New(k, k))
		}
		solve.AddGram(s.ctx, stats.hessians[key][i], solve.Matrix{Rows: rows, Cols: k, Data: float32s(patches)[i*rows*k:][:rows*k]})
	}
}

func checkPeak(l layer, peak float32) error {
	if !finite(float64(peak)) {
		return layerError(l.node, fmt.Errorf("its input reaches %v; check the data, and the weights before it", peak))
	}
	return nil
}
