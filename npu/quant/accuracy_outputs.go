package quant

import (
	"math"
	"slices"

	"npulab/npu"
)

// OutputScore says how close an output is to the float graph's.
type OutputScore struct {
	Name string
	// Discrete says that it holds indices, classes or truth values, which are either right or wrong.
	Discrete bool
	// Similarity is the share of equal values if it is Discrete. Otherwise it is the cosine similarity, as a
	// mean over the samples if each is a vector, and else over the channels. So a detector's
	// scores count as much as its boxes, whose values are far larger.
	Similarity float64
	// SQNR is in dB, and 0 if it is Discrete.
	SQNR float64
}

// angle adds up what a cosine needs.
type angle struct{ cross, got, want float64 }

func (a angle) cosine() float64 {
	switch c := a.cross / math.Sqrt(a.got*a.want); {
	case a.got == 0 && a.want == 0:
		return 1
	case math.IsNaN(c):
		return 0
	default:
		return max(-1, min(1, c))
	}
}

// outputMeter compares one output over all runs.
type outputMeter struct {
	name     string
	discrete bool
	// Element i is in angles[i/stride%channels]. With no channels, each sample has an angle of its own.
	stride, channels int
	angles           []angle
	seen, equal      int
	energies
}

// isDiscrete leaves out the narrow integers, which are quantized scores.
func isDiscrete(t npu.DType) bool { return t == npu.Bool || !t.IsFloat() && t.Bits() > 16 }

// sampleShape is the shape of one sample's part of an output, without its axes of size 1.
func sampleShape(shape npu.Shape, batch int) npu.Shape {
	shape = slices.Clone(shape)
	if len(shape) > 0 && shape[0]%batch == 0 {
		shape[0] /= batch
	}
	return slices.DeleteFunc(shape, func(n int) bool { return n == 1 })
}

func newOutputMeter(name string, v *npu.Value, batch int) *outputMeter {
	m := &outputMeter{name: name, discrete: isDiscrete(v.DType()), stride: 1, channels: 1}
	shape := sampleShape(v.Shape(), batch)
	switch last := len(shape) - 1; {
	case last == 0:
		m.stride, m.channels = shape[0], 0
	case last > 0:
		// Channels are the first axis or the last. Two equal axes are an image's sides; failing that, channels are the shorter axis.
		if last > 1 && shape[last] == shape[last-1] || (last == 1 || shape[0] != shape[1]) && shape[0] < shape[last] {
			m.stride, m.channels = shape[1:].Len(), shape[0]
		} else {
			m.channels = shape[last]
		}
	}
	return m
}

func (m *outputMeter) add(got, want []float64) {
	for i, w := range want {
		at, g := m.seen/m.stride, got[i]
		if m.seen++; m.discrete {
			if g == w {
				m.equal++
			}
			continue
		}
		if m.channels > 0 {
			at %= m.channels
		}
		if at == len(m.angles) {
			m.angles = append(m.angles, angle{})
		}
		if m.addPair(g, w); finite(w) {
			a := &m.angles[at]
			a.cross, a.got, a.want = a.cross+float64(g*w), a.got+float64(g*g), a.want+float64(w*w)
		}
	}
}

func (m *outputMeter) score() OutputScore {
	if m.discrete {
		return OutputScore{Name: m.name, Discrete: true, Similarity: float64(m.equal) / float64(max(m.seen, 1))}
	}
	sum := 0.0
	for _, a := range m.angles {
		sum += a.cosine()
	}
	return OutputScore{Name: m.name, Similarity: sum / float64(max(len(m.angles), 1)), SQNR: m.sqnr()}
}
