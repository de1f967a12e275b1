package quant

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"npulab/internal/memory"
	"npulab/internal/progress"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/ref"
)

// maxTrialMACs bounds the runs that try each layer alone, to about a minute of one core.
const maxTrialMACs = 2e12

// Report is the result of [Sensitivity].
type Report struct {
	Model, Recipe string
	Samples       int     // of the calibration data that were used
	SQNR          float64 // of the outputs in dB, with all layers quantized
	Layers        []Effect
	Plan          *Plan // as [Prepare] gives it
}

// Effect is what quantizing one layer alone does to the model's outputs.
type Effect struct {
	Layer
	SQNR  float64 // in dB
	SQNR8 float64 // with 8 bits instead
}

// Sensitivity quantizes one layer at a time, and compares the model's float
// outputs on the calibration data. That is two runs for each layer and sample,
// so a large model uses only the first samples.
func Sensitivity(g *npu.Graph, scheme Scheme, opts ...Option) (_ *Report, err error) {
	defer memory.BeginGuard().End(&err)
	s := newSettings(scheme, opts)
	if scheme == None || !s.calibrate {
		return nil, errors.New("a sensitivity report needs a scheme such as w4a8, and sample inputs from quant.Calibrate")
	}
	p, samples, err := s.plan(g, true)
	if err != nil {
		return nil, err
	}
	t := s.newTrials(p, g, samples)
	alone, err := t.eachAlone()
	if err != nil {
		return nil, err
	}
	all, err := t.run(inUse)
	if err != nil {
		return nil, err
	}
	r := &Report{Model: g.Name(), Recipe: p.settings.recipe(), Samples: len(t.samples), SQNR: all[0].sqnr(), Plan: p}
	for _, w := range p.weights {
		if w.bits > 0 {
			r.Layers = append(r.Layers, Effect{w.layer(), alone[choice{w, w.bits}].sqnr(), alone[choice{w, 8}].sqnr()})
		}
	}
	return r, nil
}

// choice is a width for one set of weights.
type choice struct {
	*weights
	width int
}

// trials measure forms of a plan against the float graph.
type trials struct {
	*settings
	plan    *Plan
	g       *npu.Graph
	layers  []layer
	samples []npu.Feed
}

func (s *settings) newTrials(p *Plan, g *npu.Graph, samples []npu.Feed) *trials {
	if s.folded != nil {
		g = s.folded.Graph
	}
	layers, macs := survey(g), 1.0
	for _, l := range products(layers) {
		macs += float64(l.node.Shape().Len()) * float64(l.layout().k)
	}
	affordable := maxTrialMACs / (macs * float64(2*len(p.weights)+1))
	return &trials{s, p, g, layers, samples[:int(max(1, min(affordable, float64(len(samples)))))]}
}

// run returns the error of each way to choose the widths.
func (t *trials) run(ways ...func(*weights) int) ([]energies, error) {
	task := progress.Start(t.ctx, "sensitivity", len(ways)*len(t.samples))
	defer task.Done()
	graphs, errs := make([]*npu.Graph, len(ways)), make([]energies, len(ways))
	for i, bits := range ways {
		var err error
		if graphs[i], err = t.plan.rewrite(t.g, t.layers, bits); err != nil {
			return nil, err
		}
	}
	for _, feed := range t.samples {
		want, err := ref.Run(t.g, feed, ref.WithContext(t.ctx))
		if err != nil {
			return nil, err
		}
		for i, q := range graphs {
			got, err := runQuantized(t.ctx, q, feed, want)
			if err != nil {
				return nil, err
			}
			errs[i].add(got, want)
			task.Add(1)
		}
	}
	if len(errs) > 0 && errs[0].signal == 0 {
		return nil, fmt.Errorf("graph %q has no float output but zeros on the calibration data, so its error cannot be measured", t.g.Name())
	}
	return errs, nil
}

// eachAlone returns the error of each form of each layer, among float ones.
func (t *trials) eachAlone() (map[choice]energies, error) {
	var choices []choice
	var ways []func(*weights) int
	for _, w := range t.plan.weights {
		for bits := range w.forms {
			choices = append(choices, choice{w, bits})
			ways = append(ways, func(other *weights) int { return map[*weights]int{w: bits}[other] })
		}
	}
	errs, err := t.run(ways...)
	alone := map[choice]energies{}
	for i, e := range errs {
		alone[choices[i]] = e
	}
	return alone, err
}

// widen gives more bits to the fewest layers that meet the error budget, taking them in the order
// of [Plan.moves]. Layers' errors do not simply add, so it runs the model in a binary search.
func (s *settings) widen(p *Plan, g *npu.Graph, samples []npu.Feed) error {
	t := s.newTrials(p, g, samples)
	alone, err := t.eachAlone()
	if err != nil {
		return err
	}
	moves := p.moves(alone)
	after := func(n int) func(*weights) int {
		moved := map[*weights]int{}
		for _, m := range moves[:n] {
			moved[m.weights] = m.width
		}
		return func(w *weights) int {
			if bits, ok := moved[w]; ok {
				return bits
			}
			return w.bits
		}
	}
	short, enough, best := -1, len(moves)+1, math.Inf(-1)
	for n := 0; enough-short > 1; n = (short + enough) / 2 {
		errs, err := t.run(after(n))
		if err != nil {
			return err
		}
		if best = max(best, errs[0].sqnr()); errs[0].sqnr() >= s.minSQNR {
			enough = n
		} else {
			short = n
		}
	}
	if enough > len(moves) {
		return fmt.Errorf("the layers whose bits are set allow only %.1f dB, short of %g dB; lower the budget, or widen them", best, s.minSQNR)
	}
	bits := after(enough)
	for _, w := range p.weights {
		w.bits = bits(w)
	}
	return nil
}

// moves lists the ways to widen a layer, by the error that each removes for a
// byte. Floats come after all else, since an integer array cannot run them.
func (p *Plan) moves(alone map[choice]energies) (moves []choice) {
	for _, step := range [][2]int{{4, 8}, {8, 0}} {
		from, to := step[0], step[1]
		merit := func(w *weights) float64 {
			return (alone[choice{w, from}].noise - alone[choice{w, to}].noise) / float64(max(1, w.bytes(to)-w.bytes(from)))
		}
		free := slices.DeleteFunc(slices.Clone(p.weights), func(w *weights) bool { return w.pinned || w.forms[from] == nil })
		slices.SortStableFunc(free, func(a, b *weights) int { return cmp.Compare(merit(b), merit(a)) })
		for _, w := range free {
			moves = append(moves, choice{w, to})
		}
	}
	return moves
}

func (r *Report) table() table.Table {
	t := table.New(fmt.Sprintf("%s in %s: %.1f dB on %s. Each layer alone, the worst first", r.Model, r.Recipe, r.SQNR, readable.Plural(int64(r.Samples), "sample")),
		"layer", ">bits", ">bytes", ">SQNR dB", ">in 8 bits", ">share of error")
	noise := func(e Effect) float64 { return math.Pow(10, -e.SQNR/10) }
	total := 0.0
	for _, e := range r.Layers {
		total += noise(e)
	}
	for _, e := range slices.SortedStableFunc(slices.Values(r.Layers), func(a, b Effect) int { return cmp.Compare(a.SQNR, b.SQNR) }) {
		t.Add(readable.Name(e.Name, longestName), bitsText(e.Bits), readable.Count(e.Bytes),
			fmt.Sprintf("%.1f", e.SQNR), fmt.Sprintf("%.1f", e.SQNR8), readable.Percent(noise(e), total))
	}
	t.Shorten("layers", "The field Layers")
	return t
}

// String gives a row for each layer.
func (r *Report) String() string { return table.Text(r.table()) }

// MIMEBundle gives the table as HTML, for notebooks.
func (r *Report) MIMEBundle() (map[string][]byte, error) { return table.Bundle(r.table()), nil }
