// Package quant turns the float layers of a graph into integer ones.
//
// A layer is a MatMul or a Conv with one operand, its weights, that depends
// only on constants. Weights and activations are rounded to the nearest
// integer step, symmetrically about zero. All other operators, biases included,
// stay in floating point.
package quant

import (
	"context"
	"errors"
	"fmt"
	"math"

	"npulab/npu"
)

// Option is a setting of [Quantize].
type Option func(*settings)

type settings struct {
	ctx       context.Context
	weights   npu.DType
	group     int
	calibrate bool
	feeds     []npu.Feed
}

// Calibrate fixes one scale for each activation, from the largest magnitude
// that it reaches on the feeds. Without it, scales are computed at run time:
// one for each row of a MatMul, and one for each sample of a Conv.
//
// An array may hold many samples, along the input's leading axis or along a new
// one before it. An activation that stays at zero keeps its run-time scales.
func Calibrate(feeds ...npu.Feed) Option {
	return func(s *settings) { s.calibrate, s.feeds = true, append(s.feeds, feeds...) }
}

// GroupSize sets how many consecutive weights of an output channel share a
// scale; the last group may be short. With 0, the whole channel shares one.
func GroupSize(n int) Option { return func(s *settings) { s.group = n } }

// WithContext stops the work, with the context's error, when ctx ends.
func WithContext(ctx context.Context) Option {
	return func(s *settings) {
		if ctx != nil {
			s.ctx = ctx
		}
	}
}

// Quantize returns a graph with g's inputs and outputs, in which each layer is
// a [npu.QMatMul] or a [npu.QConv]. It does not change g.
func Quantize(g *npu.Graph, scheme Scheme, opts ...Option) (*npu.Graph, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	if !scheme.valid() {
		return nil, fmt.Errorf("%v is not a quantization scheme; use quant.W4A8 or quant.W8A8", scheme)
	}
	s := settings{ctx: context.Background(), weights: schemes[scheme].weights, group: schemes[scheme].group}
	for _, opt := range opts {
		if opt != nil {
			opt(&s)
		}
	}
	switch {
	case s.group < 0 || s.group > math.MaxInt32:
		return nil, fmt.Errorf("a group size of %d is out of range; give one such as 128, or 0 for a scale per output channel", s.group)
	case s.calibrate && scheme == None:
		return nil, errors.New("calibration data need a quantization scheme; choose w8a8 or w4a8")
	case s.calibrate && len(s.feeds) == 0:
		return nil, errors.New("there are no calibration data; give Calibrate at least one feed")
	case scheme == None:
		return g, nil
	}
	layers := findLayers(g)
	peaks, err := s.measurePeaks(g, layers)
	if err != nil {
		return nil, err
	}
	return s.rewrite(g, layers, peaks)
}

// layer says which operand of a MatMul or a Conv is which.
type layer struct {
	activation, weights int
	shapesOnly          bool
}

func findLayers(g *npu.Graph) map[*npu.Value]layer {
	layers := map[*npu.Value]layer{}
	varies, shapesOnly := map[*npu.Value]bool{}, map[*npu.Value]bool{}
	for _, v := range g.Nodes() {
		op, in := v.Op(), v.Inputs()
		varies[v], shapesOnly[v] = op.Kind == npu.KindInput, op.Kind == npu.KindConst && v.Data() == nil
		for _, operand := range in {
			varies[v], shapesOnly[v] = varies[v] || varies[operand], shapesOnly[v] || shapesOnly[operand]
		}
		switch {
		case op.Name != "MatMul" && op.Name != "Conv" || !v.DType().IsFloat():
		case varies[in[0]] && !varies[in[1]]:
			layers[v] = layer{0, 1, shapesOnly[in[1]]}
		case op.Name == "MatMul" && varies[in[1]] && !varies[in[0]]:
			layers[v] = layer{1, 0, shapesOnly[in[0]]}
		}
	}
	return layers
}

func layerError(v *npu.Value, err error) error {
	return fmt.Errorf("graph %q: node %q (%s): %w", v.Graph().Name(), v.Source().Name, v.Source().Type, err)
}
