package viz

import (
	"math"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/ref"
)

func array(values ...float64) *npu.Tensor { return must(npu.FromValues(npu.F32, values, len(values))) }

// wantTexts checks what a plot's SVG form says, and that its text form fits a terminal.
func wantTexts(t *testing.T, p *Plot, want ...string) {
	t.Helper()
	texts := strings.Join(svgTexts(t, p), "\n") + "\n"
	for _, text := range want {
		if !strings.Contains(texts, text) {
			t.Errorf("%q is not in %q", text, texts)
		}
	}
	for line := range strings.SplitSeq(p.text(), "\n") {
		if len([]rune(line)) > 80 {
			t.Errorf("the text form has the line %q", line)
		}
	}
}

func TestBarsAndLines(t *testing.T) {
	nan := math.NaN()
	wantTexts(t, Bars("Latency", "ms", []string{"a", "b"}, Series{"old", []float64{12.5, nan}}, Series{"new", []float64{-3, 0}}), "12.5", "none", "-3", "old")
	wantTexts(t, Lines("Speed", "n", "ms", []float64{64, 512, 4096}, Series{"a", []float64{0.01, nan, 70}}), "\n128\n", "\n0.1\n")
	for _, values := range [][]float64{{0, 0}, {5, 5}, {-1e100, 1e100}, {1e-100, 1e100}, {1e15, 1e15 + 1}, {-2, -1}} {
		wantTexts(t, Bars("odd", "", []string{"", ""}, Series{Values: values}), "odd")
		wantTexts(t, Lines("odd", "", "", values, Series{Values: values}), "odd")
	}
	one := []float64{1}
	for want, p := range map[string]*Plot{
		"0 series":             Bars("", "", nil),
		"1 value for 2 labels": Bars("", "", []string{"a", "b"}, Series{Values: one}),
		"the limit is 120":     Bars("", "", make([]string, 121), Series{Values: make([]float64, 121)}),
		"holds +Inf":           Lines("", "", "", one, Series{Values: []float64{math.Inf(1)}}),
		"hold no value":        Lines("", "", "", one, Series{Values: []float64{nan}}),
		"x[0] is NaN":          Lines("", "", "", []float64{nan}, Series{Values: one}),
	} {
		wantRefusal(t, p, want)
	}
}

func TestHistogram(t *testing.T) {
	h := must(newHistogram(npu.Feed{"a": array(-1, 0, 0, 2, math.NaN()), "b": array(1)}))
	if !slices.Equal(h.series[0].counts, []int64{1, 2, 0, 1}) || !slices.Equal(h.series[1].counts, []int64{0, 0, 1, 0}) {
		t.Errorf("whole numbers are counted as %v", h.series)
	}
	counts := must(newHistogram(npu.Feed{"a": array(0, 0.251, 0.251, 1)})).series[0].counts
	if counts[0] != 1 || counts[histogramBins/4] != 2 || counts[histogramBins-1] != 1 {
		t.Errorf("fractions are counted as %v", counts)
	}
	wantTexts(t, Histogram(npu.Feed{"a": array(3, -4, math.Inf(1))}), "2 values from -4 to 3, RMS 3.54; 1 not finite")
	for _, values := range [][]float64{{0}, {0.5, 0.5}, {3e38}, {-3e38, 3e38}, {1e-44}} {
		wantTexts(t, Histogram(npu.Feed{"a": array(values...)}), "Histogram of a")
	}
	wantRefusal(t, Histogram(nil), "0 arrays")
	wantRefusal(t, Histogram(npu.Feed{"a": nil}), `"a" is nil`)
	wantRefusal(t, Histogram(npu.Feed{"a": array(math.NaN())}), "no finite value")
}

func TestLayerErrors(t *testing.T) {
	report := func(sqnr ...float64) *ref.LayerReport {
		r := &ref.LayerReport{}
		for i, v := range sqnr {
			r.Layers = append(r.Layers, ref.Layer{Source: npu.Source{Name: string(rune('a' + i%26))}, Comparison: ref.Comparison{SQNR: v}})
		}
		return r
	}
	r := report(math.Inf(1), math.Inf(1), 40, 39.5, 20, 22, 20, 15)
	if drops := newErrorTrace(r.Layers).drops(); !slices.Equal(drops, []int{2, 4, 7}) {
		t.Errorf("the steepest falls are at %v", drops)
	}
	wantTexts(t, LayerErrors(r), "e, at 20.0 dB", "the worst, h, is at 15.0 dB")
	wantTexts(t, LayerErrors(report(-20, math.NaN())), "the last is all error")
	wantTexts(t, LayerErrors(report(slices.Repeat([]float64{math.Inf(1)}, 500)...)), "the last is exact")
	wantRefusal(t, LayerErrors(nil), "no layers")
}
