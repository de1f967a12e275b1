package quant

import (
	"math"

	"npulab/npu"
	"npulab/npu/quant/internal/solve"
)

// calibrateScale sets the scale of a site's transformed activations, unless they are all zero.
func (s *settings) calibrateScale(w *walk, site []layer, in *input) error {
	var h solve.Histogram
	for _, l := range distinctBy(site, byActivation) {
		probe := func(x *npu.Value) []*npu.Value {
			return []*npu.Value{newRewriter(x.Graph()).transform(x, l.activation.role, in, l.name())}
		}
		err := w.observe(l.activation.Value, probe, func(seen []*npu.Tensor) error {
			h.Add(float32s(seen[0]))
			return checkPeak(l, h.Peak)
		})
		if err != nil {
			return err
		}
	}
	limit := float64(h.Peak)
	switch {
	case h.Peak == 0:
		return nil
	case s.ranging == percentile:
		limit = h.Percentile(s.percentile)
	case s.ranging == leastError:
		limit = h.LeastError(activationTop)
	}
	in.scale = solve.ScaleFor(limit, activationTop)
	in.peakSteps = max(math.Round(float64(h.Peak/in.scale)), activationTop)
	return nil
}
