package viz

import (
	"math"
	"slices"
	"strings"
	"testing"

	"npulab/npu/devices"
	"npulab/sim"
)

func TestPointsLieOnTheRoofThatLimitsThem(t *testing.T) {
	p := sample(0, 0) // 40 bytes and 2,048 MACs a cycle
	p.Ops, p.TotalCycles = []sim.OpProfile{
		{Name: "peak", Cycles: 400, MACs: 400 * 2048, Bytes: 100},
		{Name: "ridge", Cycles: 100, MACs: 100 * 2048, Bytes: 100 * 40},
		{Name: "twin", Cycles: 25, MACs: 1000, Bytes: 25 * 40},
		{Name: "twin 2", Cycles: 25, MACs: 1000, Bytes: 25 * 40},
	}, 550
	r := must(newRoofline(p))
	peak, ridge, twins := r.points[0], r.points[1], r.points[2]
	foot, corner := r.roof.outline[0], r.roof.outline[1]
	for what, miss := range map[string]float64{
		"the peak from the ceiling": float64(peak.centre.Y - corner.Y),
		"the ridge from the corner": float64(distance(ridge.centre, corner)),
		"the twins from the slope":  float64(distance(foot, twins.centre) + distance(twins.centre, corner) - distance(foot, corner)),
		"area from time":            float64(peak.radius/ridge.radius) - 2,
		"the twins' share":          twins.share - 50.0/550,
	} {
		if !(math.Abs(miss) < 1e-6) {
			t.Errorf("%s: off by %v", what, miss)
		}
	}
	texts := svgTexts(t, Roofline(p))
	for _, want := range []string{"global memory, 16 GB/s", "array", "819 GMAC/s", "gemv", "51.2 GMAC/s", "cpu", "4.8 GMAC/s", "twin and 1 alike"} {
		if !slices.Contains(texts, want) {
			t.Errorf("%q is not among %q", want, texts)
		}
	}
}

func TestLabelsKeepClear(t *testing.T) {
	profiles := []*sim.Profile{sample(1000, 9)}
	for ops := 1; ops < 40; ops++ {
		profiles = append(profiles, sample(ops, 9))
	}
	for _, device := range devices.Names() {
		profiles = append(profiles, simulated(device, 8, 256, 64))
	}
	for _, p := range profiles {
		r := must(newRoofline(p))
		if len(r.labels) < min(len(r.points), 8) {
			t.Errorf("%d of %d points have a label", len(r.labels), len(r.points))
		}
		for i, l := range r.labels {
			if !contains(r.frame, l.box) ||
				slices.ContainsFunc(r.labels[:i], func(other label) bool { return overlap(l.box, other.box) }) ||
				slices.ContainsFunc(r.points, func(p point) bool { return p.gapTo(l.box) < 0 }) {
				t.Errorf("of %d points, %q leaves the frame or covers something", len(r.points), l.text)
			}
		}
		for _, point := range r.points {
			if !contains(r.frame, square(point.centre, point.radius)) {
				t.Errorf("of %d points, %q leaves the frame", len(r.points), point.name)
			}
		}
	}
}

func TestCloseCeilingsKeepTheirNamesApart(t *testing.T) {
	p := sample(1, 9)
	p.Units[2].PeakMACsPerCycle, p.Units[3].PeakMACsPerCycle = 2000, 2048
	c := must(newRoofline(p)).roof.ceilings
	if len(c) != 2 || c[0].units != "array, cpu" || c[0].nameY-c[1].nameY < ceilingNameHeight-1e-9 {
		t.Errorf("the ceilings are %+v", c)
	}
}

func TestRooflineSaysWhatItLeavesOut(t *testing.T) {
	tooBig := sample(1, 8)
	tooBig.Fits = false
	for p, want := range map[*sim.Profile]string{sample(0, 0): "no operator has MACs", sample(1, 8): "without MACs takes 5.9%", tooBig: "does not fit"} {
		if texts := strings.Join(svgTexts(t, Roofline(p)), "\n"); !strings.Contains(texts, want) {
			t.Errorf("%q is not in %q", want, texts)
		}
	}
}
