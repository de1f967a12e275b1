package quant

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"npulab/internal/progress"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/ref"
)

// Score is the result of [Accuracy]. Shares are from 0 to 1.
type Score struct {
	Samples  int
	Labelled bool
	// Agreement is the share of samples to which both graphs give the same class.
	Agreement float64
	// SQNR compares all the float outputs, in dB.
	SQNR float64

	// These count the samples by the place of the right class: 0 for the first.
	places, floatPlaces []int
}

// Accuracy runs a quantized graph and its float original on cpu_ref. The first
// output's last axis holds the classes' scores, and each of its rows is a sample.
//
// The data hold the inputs as for [Calibrate]. They may also hold the right
// classes, as numbers or one-hot, in an array named labels, label, targets,
// target or y. Without one, the float graph's answers stand in for them.
func Accuracy(quantized, float *npu.Graph, data npu.Feed, opts ...Option) (*Score, error) {
	if err := errors.Join(quantized.Err(), float.Err()); err != nil {
		return nil, err
	}
	ctx, output := newSettings(None, opts).ctx, float.Outputs()[0]
	inputs, given := splitLabels(float, data)
	samples, err := splitSamples(float, inputs)
	if err != nil {
		return nil, err
	}
	shape := output.Value.Shape()
	classes := shape[max(len(shape)-1, 0):].Len()
	rows := shape.Len() / classes
	skipped := int(math.Round(samples[len(samples)-1].repeated * float64(rows)))
	s := &Score{Samples: rows*len(samples) - skipped, Labelled: given != nil, places: make([]int, classes), floatPlaces: make([]int, classes)}
	labels, err := readLabels(given, s.Samples, classes)
	if err != nil {
		return nil, err
	}
	task := progress.Start(ctx, "accuracy", len(samples))
	defer task.Done()
	var total energies
	for i, one := range samples {
		want, err := ref.Run(float, one.feed, ref.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		got, err := ref.Run(quantized, one.feed, ref.WithContext(ctx))
		if err == nil {
			err = total.add(got, want)
		}
		if err != nil {
			return nil, err
		}
		first := 0
		if i == len(samples)-1 {
			first = skipped * classes
		}
		labels = s.count(got[output.Name].Float32s()[first:], want[output.Name].Float32s()[first:], labels)
		task.Add(1)
	}
	s.Agreement, s.SQNR = s.Agreement/float64(s.Samples), total.sqnr()
	return s, nil
}

// count scores the rows of one run, and returns the labels that are left.
func (s *Score) count(got, want []float32, labels []int) []int {
	for n := len(s.places); len(got) > 0; got, want = got[n:], want[n:] {
		label := max(0, slices.Index(want[:n], slices.Max(want[:n])))
		if place(got[:n], label) == 0 {
			s.Agreement++
		}
		if s.Labelled {
			label, labels = labels[0], labels[1:]
		}
		s.places[place(got[:n], label)]++
		s.floatPlaces[place(want[:n], label)]++
	}
	return labels
}

// place counts the classes that come before the given one. Ties go to the lower number, and NaN loses.
func place(scores []float32, class int) (before int) {
	own := scores[class]
	for i, v := range scores {
		if i != class && (v > own || v == own && i < class || math.IsNaN(float64(own))) {
			before++
		}
	}
	return before
}

func readLabels(t *npu.Tensor, samples, classes int) ([]int, error) {
	if t == nil {
		return nil, nil
	}
	values, labels := t.Float64s(), make([]int, samples)
	if len(values) != samples && len(values) != samples*classes {
		return nil, fmt.Errorf("the labels have shape %v, but the inputs give %d samples of %d classes", t.Shape(), samples, classes)
	}
	for i := range labels {
		if len(values) > samples {
			row := values[i*classes:][:classes]
			labels[i] = max(0, slices.Index(row, slices.Max(row)))
		} else if labels[i] = int(values[i]); float64(labels[i]) != values[i] || labels[i] < 0 || labels[i] >= classes {
			return nil, fmt.Errorf("label %d is %v, but the model's classes are 0 to %d", i, values[i], classes-1)
		}
	}
	return labels, nil
}

// Top returns the share of samples whose class is among the quantized graph's best k.
func (s *Score) Top(k int) float64 { return s.share(s.places, k) }

// FloatTop is [Score.Top] for the float graph.
func (s *Score) FloatTop(k int) float64 { return s.share(s.floatPlaces, k) }

// Value is the top-1 accuracy, which without labels is the agreement.
func (s *Score) Value() float64 { return s.Top(1) }

func (s *Score) share(places []int, k int) float64 {
	sum := 0
	for _, n := range places[:max(0, min(k, len(places)))] {
		sum += n
	}
	return float64(sum) / float64(max(s.Samples, 1))
}

func (s *Score) table() table.Table {
	t := table.Table{Title: "Accuracy on " + readable.Plural(int64(s.Samples), "sample")}
	for _, k := range []int{1, 5} {
		if s.Labelled && k < len(s.places) {
			t.Add(fmt.Sprint("top-", k), fmt.Sprintf("%.2f%% (float: %.2f%%)", 100*s.Top(k), 100*s.FloatTop(k)))
		}
	}
	t.Add("agreement with float", fmt.Sprintf("%.2f%%", 100*s.Agreement))
	t.Add("SQNR", fmt.Sprintf("%.1f dB", s.SQNR))
	return t
}

// String gives the figures as a table.
func (s *Score) String() string { return table.Text(s.table()) }

// MIMEBundle gives the table as HTML, for notebooks.
func (s *Score) MIMEBundle() (map[string][]byte, error) { return table.Bundle(s.table()), nil }

// energies are sums of squares: of float outputs, and of their errors.
type energies struct{ signal, noise float64 }

func (e *energies) add(got, want npu.Feed) error {
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if got[name] == nil || !slices.Equal(got[name].Shape(), want[name].Shape()) {
			return fmt.Errorf("the quantized graph has no output %q of shape %v; compare two forms of one model", name, want[name].Shape())
		}
		if !want[name].DType().IsFloat() {
			continue
		}
		values := got[name].Float32s()
		for i, v := range want[name].Float32s() {
			if finite(float64(v)) { // not a mask's -Inf
				miss := float64(values[i]) - float64(v)
				e.signal, e.noise = e.signal+float64(v)*float64(v), e.noise+miss*miss
			}
		}
	}
	if math.IsNaN(e.noise) {
		e.noise = math.Inf(1)
	}
	return nil
}

func (e energies) sqnr() float64 {
	if e.noise == 0 {
		return math.Inf(1)
	}
	return 10 * math.Log10(e.signal/e.noise)
}
