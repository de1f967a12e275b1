package quant

import (
	"fmt"
	"maps"
	"slices"

	"npulab/internal/progress"
	"npulab/npu"
	"npulab/npu/ref"
)

// measurePeaks returns the largest magnitude of each layer's activation over the calibration feeds.
func (s settings) measurePeaks(g *npu.Graph, layers map[*npu.Value]layer) (map[*npu.Value]float64, error) {
	if !s.calibrate {
		return nil, nil
	}
	probed, probes, err := withProbes(g, layers)
	if err != nil {
		return nil, err
	}
	peaks := map[*npu.Value]float64{}
	task := progress.Start(s.ctx, "calibrate", 0)
	defer task.Done()
	measure := func(sample npu.Feed) error {
		defer task.Add(1)
		outputs, err := ref.Run(probed, sample, ref.WithContext(s.ctx))
		if err != nil {
			return err
		}
		for _, p := range probes {
			peak := outputs[p.output].Float64s()[0]
			if !finite(peak) {
				return layerError(p.layer, fmt.Errorf("its input reaches %v; check the data, and the weights before it", peak))
			}
			peaks[p.activation] = max(peaks[p.activation], peak)
		}
		return nil
	}
	for i, feed := range s.feeds {
		if err := eachSample(g, feed, measure); err != nil {
			if len(s.feeds) > 1 {
				return nil, fmt.Errorf("calibration feed %d: %w", i+1, err)
			}
			return nil, fmt.Errorf("calibration: %w", err)
		}
	}
	return peaks, nil
}

// probe is an output that gives the peak of a layer's activation.
type probe struct {
	layer, activation *npu.Value // in the original graph
	output            string
}

// withProbes returns a copy of g with a probe on each layer.
func withProbes(g *npu.Graph, layers map[*npu.Value]layer) (*npu.Graph, []probe, error) {
	var probes []probe
	var copies []*npu.Value
	probed, err := g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
		if l, ok := layers[old]; ok {
			probes = append(probes, probe{old, old.Inputs()[l.activation], fmt.Sprintf("\x00peak %d", len(probes))})
			copies = append(copies, in[l.activation])
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	for i, p := range probes {
		probed.Output(p.output, npu.ReduceAbsMax(copies[i]))
	}
	return probed, probes, nil
}

// eachSample splits the arrays that hold several samples. One that holds a
// single sample goes with all of them, and one that fits no reading is left for
// [npu.Graph.Bind] to refuse.
func eachSample(g *npu.Graph, feed npu.Feed, visit func(npu.Feed) error) error {
	inputs := g.Inputs()
	if len(inputs) == 1 && len(feed) == 1 {
		feed = npu.Feed{inputs[0].Name(): slices.Collect(maps.Values(feed))[0]}
	}
	var stacked []*npu.Value
	count := 1
	for _, in := range inputs {
		n := sampleCount(feed[in.Name()], in.Shape())
		if n == 0 {
			continue
		}
		if len(stacked) > 0 && n != count {
			return fmt.Errorf("%q holds %d samples, but %q holds %d", stacked[0].Name(), count, in.Name(), n)
		}
		stacked, count = append(stacked, in), n
	}
	sample := maps.Clone(feed)
	for i := range count {
		for _, in := range stacked {
			var err error
			if sample[in.Name()], err = sampleAt(feed[in.Name()], in.Shape(), i); err != nil {
				return err
			}
		}
		if err := visit(sample); err != nil {
			return err
		}
	}
	return nil
}

// sampleCount returns how many tensors of the given shape cover t, or 0 if t is no stack of them.
func sampleCount(t *npu.Tensor, shape npu.Shape) int {
	if t == nil || len(t.Shape()) == 0 {
		return 0
	}
	all := t.Shape()
	switch {
	case slices.Equal(all[1:], shape):
		return all[0]
	case len(shape) > 0 && slices.Equal(all[1:], shape[1:]) && all[0] > shape[0]:
		return (all[0] + shape[0] - 1) / shape[0]
	}
	return 0
}

// sampleAt returns sample i. A short last batch is filled from the one before, which moves no peak.
func sampleAt(t *npu.Tensor, shape npu.Shape, i int) (*npu.Tensor, error) {
	dtype, n := t.DType(), shape.Len()
	values := make([]float64, n)
	dtype.Decode(values, t.Bytes(), min(i*n, t.Len()-n))
	return npu.FromValues(dtype, values, shape...)
}
