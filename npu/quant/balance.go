package quant

import (
	"math"
	"slices"
	"sync"

	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/quant/internal/solve"
)

// Rotations are as large as the channels allow, between these sizes.
const minRotation, maxRotation = 4, 128

type rotation struct {
	solve.Matrix
	tensor *npu.Tensor
}

var rotations = sync.OnceValue(func() map[int]rotation {
	all := map[int]rotation{}
	for n := minRotation; n <= maxRotation; n *= 2 {
		h := solve.Hadamard(n)
		t, _ := npu.FromFloat32s(h.Data, n, n) // the shape is right
		all[n] = rotation{h, t}
	}
	return all
})

// input is what is done to a site's activations before its layers multiply them.
type input struct {
	channels int
	smoothed bool
	smooth   []float32 // the divisor of each channel; nil in a shapes-only model
	rotation int       // the size of a block, or 0
	fixed    *format   // nil for scales that are computed at run time
}

// newInput decides all about a site's input that needs no data.
func (s *settings) newInput(site []layer) *input {
	if len(site) == 0 {
		return &input{}
	}
	in := &input{channels: site[0].layout().channels(), smoothed: s.smooth || s.awq}
	if s.ranging != dynamic {
		in.fixed = s.placeholder(site[0].activation.Value, false)
	}
	// A final norm can leave a few channels hundreds of times the rest, which 8
	// bits would erase. Rotating them costs little next to the head's product.
	if s.hadamard || site[0].embedding && !s.leaves(site[0]) && integerActivations[s.scheme] != 0 {
		in.rotation = maxRotation
		for _, l := range site {
			width := l.layout().width
			in.rotation = min(in.rotation, width&-width)
		}
		if in.rotation < minRotation {
			in.rotation = 0
		}
	}
	s.spare(in, site[0])
	return in
}

// transform returns the change of basis for one matrix of a layer's stack.
func (in *input) transform(l layout, matrix int) (t solve.Transform) {
	t.Smooth = l.spread(in.smooth, matrix)
	if in.rotation > 0 {
		t.Rotation = rotations()[in.rotation].Matrix
	}
	return t
}

// spread turns a value for each channel into one for each input of a matrix.
func (l layout) spread(byChannel []float32, matrix int) []float32 {
	if byChannel == nil {
		return nil
	}
	values := make([]float32, l.k)
	for i := range values {
		values[i] = byChannel[l.channel(matrix, i)]
	}
	return values
}

// member is one set of weights of a site, while it is being quantized.
type member struct {
	*weights
	floats
	first   layer // the first that uses them
	moments []*solve.Moments
}

// momentsOf returns those of a matrix of the stack. The matrices of a MatMul share theirs.
func (m member) momentsOf(matrix int) *solve.Moments { return m.moments[matrix%len(m.moments)] }

// balance sets the divisors that move range from a site's activations into its weights.
func (s *settings) balance(in *input, members []member, stats *statistics) {
	peaks, energy := make([]float32, in.channels), make([]float32, in.channels)
	for _, m := range members {
		for _, at := range m.strips() {
			w := m.read(at)
			for i := range w.Rows {
				c := m.channel(at.matrix, i)
				for _, v := range w.Row(i) {
					peaks[c], energy[c] = max(peaks[c], v, -v), energy[c]+v*v
				}
			}
		}
	}
	in.smooth = slices.Repeat([]float32{1}, in.channels)
	if s.smooth {
		in.smooth = solve.Balance(stats.peak, peaks, s.alpha, 1-s.alpha)
	}
	if s.awq {
		s.searchBalance(in, members, stats.energy, energy)
	}
}

// searchBalance is AWQ. It starts from the present divisors, and tries powers of
// the inputs' strength, with and without the weights', on a part of each layer.
func (s *settings) searchBalance(in *input, members []member, inputEnergy, weightEnergy []float32) {
	const steps = 8
	inputs, weights := make([]float32, in.channels), make([]float32, in.channels)
	for c, f := range in.smooth {
		inputs[c], weights[c] = float32(math.Sqrt(float64(inputEnergy[c])))/f, float32(math.Sqrt(float64(weightEnergy[c])))*f
	}
	var trials [][]float32
	for i := range steps {
		alpha := float64(i) / steps
		for _, beta := range []float64{0, 1 - alpha} {
			trial := solve.Balance(inputs, weights, alpha, beta)
			for c := range trial {
				trial[c] *= in.smooth[c]
			}
			trials = append(trials, trial)
		}
	}
	costs := make([]float64, len(trials))
	for _, m := range members {
		grid, strips := m.grid(m.bits), m.strips()
		stride := max(1, len(strips)/(2*m.stack))
		for j := stride / 2; j < len(strips); j += stride {
			at := strips[j]
			w := m.read(at)
			simd.Each(s.ctx, len(trials), m.k*m.k*at.n/32, func(i int) {
				t := (&input{smooth: trials[i], rotation: in.rotation}).transform(m.at, at.matrix)
				costs[i] += float64(stride) * solve.Cost(m.momentsOf(at.matrix).Hessian, t.Restore(grid.Miss(t.Weights(w.Clone()))))
			})
		}
	}
	in.smooth = trials[max(0, slices.Index(costs, slices.Min(costs)))]
}
