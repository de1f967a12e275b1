package spec

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strings"

	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/ref"
)

// maxSeeded is 1 GiB of float32.
const maxSeeded = 1 << 28

// spread is the normal distribution that a seed draws a weight from.
type spread struct{ mean, deviation float32 }

var nearZero, nearOne, unit = spread{0, 0.05}, spread{1, 0.05}, spread{0, 1}

// byFanIn is LeCun's initialization, which keeps the variance of a weighted sum of so many terms.
func byFanIn(terms int) spread { return spread{0, float32(1 / math.Sqrt(float64(terms)))} }

type source interface {
	// get returns the elements of one of a layer's weights, which the caller may change, or nil if it has none.
	get(layer *site, name string, from spread, shape npu.Shape) []float32
}

type shapesOnly struct{ elements float64 }

func (s *shapesOnly) get(_ *site, _ string, _ spread, shape npu.Shape) []float32 {
	s.elements += float64(shape.Len())
	return nil
}

// seeded draws each weight by its name, so it stays as other layers come and go.
type seeded int

func (seed seeded) get(_ *site, name string, from spread, shape npu.Shape) []float32 {
	h := fnv.New64a()
	fmt.Fprint(h, int(seed), " ", name)
	values := ref.Randn(int(h.Sum64()), shape...).Float32s()
	for i, v := range values {
		values[i] = from.mean + float32(from.deviation*v) // the conversion forbids a fused multiply-add
	}
	return values
}

type stored struct {
	file   string
	arrays npu.Feed
}

func (s *stored) names() []string { return slices.Sorted(maps.Keys(s.arrays)) }

func (s *stored) get(layer *site, name string, _ spread, shape npu.Shape) []float32 {
	t := s.arrays[name]
	if t == nil {
		hint := spell.Hint(name, s.names())
		if hint == "" {
			hint = fmt.Sprintf("; name the layer after its arrays, such as %q", s.names()[:min(len(s.arrays), 4)])
		}
		layer.fail("", "%s has no array %q, of shape %v%s", s.file, name, shape, hint)
	}
	if !slices.Equal(withoutOnes(t.Shape()), withoutOnes(shape)) {
		layer.fail("", "the array %q in %s has shape %v, but the layer needs %v, in PyTorch's order", name, s.file, t.Shape(), shape)
	}
	return t.Float32s()
}

func withoutOnes(shape npu.Shape) npu.Shape {
	return slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 1 })
}

// checkAllUsed refuses an array that a layer ignores, such as a bias that is switched off.
func (s *stored) checkAllUsed(layer *site) {
	if len(layer.taken) == 0 {
		return
	}
	for _, name := range s.names() {
		part, ofLayer := strings.CutPrefix(name, layer.name+".")
		if ofLayer && !strings.Contains(part, ".") && part != "num_batches_tracked" && !slices.Contains(layer.taken, name) {
			layer.fail("", "%s has the array %q, which the layer would not use; change the layer, or remove the array", s.file, name)
		}
	}
}

// load returns the elements of one of the layer's weights, or nil if it has none.
func (s *site) load(part string, from spread, shape ...int) []float32 {
	name := join(s.name, part)
	s.taken = append(s.taken, name)
	return s.weights.get(s, name, from, shape)
}

func (s *site) constant(part string, values []float32, shape ...int) *npu.Value {
	if values == nil {
		return s.ShapeOnly(join(s.name, part), npu.F32, shape...)
	}
	t, err := npu.FromFloat32s(values, shape...)
	if err != nil {
		s.fail("", "%v", err)
	}
	return s.Const(join(s.name, part), t)
}

func (s *site) weight(part string, from spread, shape ...int) *npu.Value {
	return s.constant(part, s.load(part, from, shape...), shape...)
}

func (s *site) hasBias() bool { return s.Bias == nil || *s.Bias }

// loadBias and bias give nil for a layer that has none.
func (s *site) loadBias(part string, n int) []float32 {
	if !s.hasBias() {
		return nil
	}
	return s.load(part, nearZero, n)
}

func (s *site) bias(part string, values []float32, n int) *npu.Value {
	if !s.hasBias() {
		return nil
	}
	return s.constant(part, values, n)
}

// pick cuts values into equal parts, and joins those that are listed.
func pick(values []float32, parts int, which ...int) (picked []float32) {
	n := len(values) / parts
	for _, i := range which {
		picked = append(picked, values[i*n:(i+1)*n]...)
	}
	return picked
}

func transposed(matrix []float32, columns int) []float32 {
	out, rows := slices.Clone(matrix), len(matrix)/columns
	for i, v := range matrix {
		out[i%columns*rows+i/columns] = v
	}
	return out
}
