package quant

import (
	"fmt"
	"maps"
	"slices"

	"npulab/internal/memory"
	"npulab/npu"
)

// labelNames are the arrays of a data set that may hold its classes.
var labelNames = []string{"labels", "label", "targets", "target", "y"}

// splitLabels takes the classes, if there are any, out of a data set for g.
func splitLabels(g *npu.Graph, data npu.Feed) (inputs npu.Feed, labels *npu.Tensor) {
	for _, name := range labelNames {
		isInput := slices.ContainsFunc(g.Inputs(), func(in *npu.Value) bool { return in.Name() == name })
		if data[name] != nil && !isInput && len(data) > 1 {
			inputs = maps.Clone(data)
			delete(inputs, name)
			return inputs, data[name]
		}
	}
	return data, nil
}

// sample is one run's inputs.
type sample struct {
	feed npu.Feed
	// repeated is the share of its batch, at the start, that the sample before had too.
	repeated float64
}

// calibrationSamples returns a feed for each run over the calibration data.
func (s *settings) calibrationSamples(g *npu.Graph) ([]npu.Feed, error) {
	var feeds []npu.Feed
	for i, data := range s.feeds {
		inputs, _ := splitLabels(g, data)
		samples, err := splitSamples(g, inputs)
		if err != nil && len(s.feeds) > 1 {
			return nil, fmt.Errorf("calibration feed %d: %w", i+1, err)
		} else if err != nil {
			return nil, fmt.Errorf("calibration: %w", err)
		}
		for _, one := range samples {
			feeds = append(feeds, one.feed)
		}
	}
	return feeds, nil
}

// splitSamples splits the arrays that hold several samples. One that holds a
// single sample goes with all of them, and one that fits no reading is left for
// [npu.Graph.Bind] to refuse.
func splitSamples(g *npu.Graph, feed npu.Feed) ([]sample, error) {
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
			return nil, fmt.Errorf("%q holds %d samples, but %q holds %d", stacked[0].Name(), count, in.Name(), n)
		}
		stacked, count = append(stacked, in), n
	}
	samples := make([]sample, count)
	for i := range samples {
		one := maps.Clone(feed)
		var err error
		for _, in := range stacked {
			// A short last batch is filled from the one before.
			all, n := feed[in.Name()], in.Shape().Len()
			first := min(i*n, all.Len()-n)
			if one[in.Name()], err = part(all, first, in.Shape()); err != nil {
				return nil, err
			}
			samples[i].repeated = float64(i*n-first) / float64(n)
		}
		if samples[i].feed, err = g.Bind(one); err != nil {
			return nil, err
		}
	}
	return samples, nil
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

// part returns the elements of t from first on, in the given shape.
func part(t *npu.Tensor, first int, shape npu.Shape) (*npu.Tensor, error) {
	dtype, n := t.DType(), shape.Len()
	if dtype.Bits() >= 8 {
		return npu.FromBytes(dtype, t.Bytes()[dtype.Bytes(first):][:dtype.Bytes(n)], shape...)
	}
	values := memory.Must[float64](n)
	dtype.Decode(values, t.Bytes(), first)
	return npu.FromValues(dtype, values, shape...)
}
