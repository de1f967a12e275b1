package quant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/memory"
	"npulab/internal/progress"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/quant/internal/solve"
)

// Plan is a model's quantized weights and scales. It serves every graph over
// the same weights, such as a language model's steps, from any goroutine.
type Plan struct {
	settings settings // without the data
	weights  []*weights
	byKey    map[string]*weights
	// stored has the formats of [IntegerActivations], by [storageKeys]. It is nil in a shapes-only model.
	stored map[string]*format
	ports  []Port
	// tiedHeads has the kept heads that stand in for packed tables, by the tables' names.
	tiedHeads map[string]*weights
}

// Prepare does the work of [Quantize] on one graph of a model. For shapes-only
// weights it needs no data, and a method adds only its run-time operators.
func Prepare(g *npu.Graph, scheme Scheme, opts ...Option) (_ *Plan, err error) {
	defer memory.BeginGuard().End(&err)
	s := newSettings(scheme, opts)
	p, _, err := s.plan(g, s.mixed)
	return p, err
}

// plan is [settings.prepare], and then the choices that are made by running the model.
func (s *settings) plan(g *npu.Graph, both bool) (*Plan, []npu.Feed, error) {
	p, samples, err := s.prepare(g, both)
	switch {
	case err != nil || s.scheme == None:
	case s.mixed:
		err = s.widen(p, g, samples)
	case s.triesIntegers:
		err = s.tryIntegers(p, g, samples)
	}
	if err == nil && s.integerIO {
		_, p.ports, err = p.apply(g)
	}
	if err != nil {
		return nil, nil, err
	}
	return p, samples, nil
}

// Scheme returns the scheme that the plan was prepared with. A nil plan has none.
func (p *Plan) Scheme() Scheme {
	if p == nil {
		return None
	}
	return p.settings.scheme
}

// prepare also returns the calibration samples. With both set, 4-bit layers get an 8-bit form too.
func (s *settings) prepare(g *npu.Graph, both bool) (*Plan, []npu.Feed, error) {
	if err := errors.Join(g.Err(), s.check()); err != nil {
		return nil, nil, err
	}
	if err := g.CheckWeightsFile(); err != nil && s.calibrate {
		return nil, nil, err
	} else if err != nil {
		s.timing = true // The small weights that the model does hold are no use without the rest.
	}
	layers := survey(g)
	for i := range layers {
		layers[i].shapesOnly = layers[i].shapesOnly || s.timing
	}
	if err := s.findKept(g, layers, both); err != nil {
		return nil, nil, err
	}
	if err := s.chooseRecipe(g, layers); err != nil {
		return nil, nil, err
	}
	author := g.Author()
	g, layers, err := s.surveyed(g, layers)
	if err != nil {
		return nil, nil, err
	}
	p := &Plan{settings: *s, byKey: map[string]*weights{}}
	p.settings.ctx, p.settings.feeds, p.settings.calibrate, p.settings.folded = context.Background(), nil, false, nil
	if s.scheme == None && !s.keeps {
		return p, nil, nil
	}
	if err := s.checkPatterns(layers); err != nil {
		return nil, nil, err
	}
	var cached string
	if !both {
		cached = s.cachePath(g, layers)
	}
	if s.load(p, layers, cached) {
		return p, nil, nil
	}
	hasValues := slices.ContainsFunc(layers, func(l layer) bool { return !l.shapesOnly }) || s.integerIO && len(layers) == 0 && !s.timing
	samples, err := s.calibrationSamples(g)
	if s.ownTokens > 0 && hasValues {
		samples, err = s.ownSamples(author, g)
	}
	if err != nil {
		return nil, nil, err
	}
	if user := s.dataUser(); user != "" && len(samples) == 0 && (hasValues || s.mixed) {
		return nil, nil, fmt.Errorf("%s needs sample inputs; give them with --calib (in Go, quant.Calibrate)", user)
	}
	var w *walk
	all := sites(layers)
	if len(samples) > 0 {
		dropLateSkips(g, all)
		walked := samples // Fixed ranges need every sample, even those that the weights are not fitted to.
		if s.ranging == dynamic {
			walked = samples[:min(len(samples), cmp.Or(s.mostSamples, len(samples)))]
		}
		if w = newWalk(s.ctx, g, slices.Concat(all...), walked); s.qronos {
			w.addQuantized(p, layers)
		}
	}
	task := progress.Start(s.ctx, "quantize", len(layers))
	defer task.Done()
	for _, site := range all {
		if err := s.affordable(site).prepareSite(p, site, w, both); err != nil {
			return nil, nil, err
		}
		task.Add(len(site))
	}
	if s.store(p, cached); s.keeps {
		p.addPackedTables(g)
	}
	if s.integers && hasValues {
		p.stored, err = s.newStoredRanges(p, g, layers).add(samples)
	}
	return p, samples, err
}

func (s *settings) checkPatterns(layers []layer) error {
	names := lists.Map(distinctBy(slices.Concat(products(layers), layers), byKey), layer.name)
	for _, o := range s.overrides {
		if !slices.ContainsFunc(names, o.matches) {
			return fmt.Errorf("no layer's name matches %q%s", o.pattern, spell.HintOrList(o.pattern, names[:min(len(names), 8)]))
		}
	}
	return nil
}

func byKey(l layer) string { return l.key }

// prepareSite adds the weights of one site to the plan. w is nil without calibration data.
func (s *settings) prepareSite(p *Plan, all []layer, w *walk, both bool) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	site := products(all)
	if w != nil {
		defer w.leave(site)
	}
	in := s.newInput(site)
	var members []member
	hasKept := false
	for _, l := range distinctBy(slices.Concat(site, all), byKey) { // a head comes before its table
		m := member{weights: s.newWeights(l, in, both), first: l}
		p.weights, p.byKey[l.key] = append(p.weights, m.weights), m.weights
		if l.shapesOnly || m.bits == 0 {
			continue
		}
		if m.isKept() {
			if err := m.forms[m.bits].fill(s.ctx, l); err != nil {
				return layerError(l.node, err)
			}
			hasKept = true
			continue
		}
		var err error
		if m.floats, err = readWeights(s.ctx, l); err == nil {
			err = checkFinite(m.tensor)
		}
		if err != nil {
			return layerError(l.node, fmt.Errorf("its weights %q: %w", m.stored, err))
		}
		members = append(members, m)
	}
	if len(members) == 0 && !hasKept {
		return nil
	}
	var stats *statistics
	if w != nil && len(site) > 0 {
		var err error
		if stats, err = s.calibrateSite(w, site, in, members); err != nil {
			return err
		}
	}
	return s.roundSite(members, stats)
}

// calibrateSite completes a site's input, and gives the members their moments.
func (s *settings) calibrateSite(w *walk, site []layer, in *input, members []member) (stats *statistics, err error) {
	if s.clip || s.smooth || s.bias || s.needsHessians() {
		if stats, err = s.measure(w, site); err != nil {
			return nil, err
		}
		for i, m := range members {
			members[i].moments = stats.moments[m.first.patchKey()]
		}
	}
	if in.smoothed {
		s.balance(in, members, stats)
	}
	if in.fixed != nil {
		err = s.calibrateScale(w, site, in)
	}
	return stats, err
}

func (s *settings) roundSite(members []member, stats *statistics) error {
	factors := map[string][]*solve.Factor{}
	for _, m := range members {
		key := m.first.patchKey()
		for matrix := len(factors[key]); (s.gptq || s.qronos) && matrix < len(m.moments); matrix++ {
			f, err := solve.NewFactor(s.ctx, m.input.transform(m.at, matrix).Hessian(m.moments[matrix].Hessian))
			if err != nil {
				return layerError(m.first.node, err)
			}
			factors[key] = append(factors[key], f)
		}
		for bits := range m.forms {
			if err := s.round(m, bits, factors[key], stats); err != nil {
				return layerError(m.first.node, err)
			}
		}
		memory.ReleaseMapped(m.tensor.Bytes())
	}
	return nil
}

// Apply quantizes a graph of the plan's model, at the cost of copying its nodes.
// All the graphs that it gives share their weights.
func (p *Plan) Apply(g *npu.Graph) (*npu.Graph, error) {
	q, _, err := p.apply(g)
	return q, err
}

func (p *Plan) apply(g *npu.Graph) (*npu.Graph, []Port, error) {
	q, err := p.withFloatPorts(g)
	if err != nil || !p.settings.integerIO {
		return q, nil, err
	}
	return withIntegerPorts(q, p.stored != nil)
}

func (p *Plan) withFloatPorts(g *npu.Graph) (_ *npu.Graph, err error) {
	defer memory.BeginGuard().End(&err)
	if p == nil || p.byKey == nil {
		return nil, errors.New("there is no plan; get one from quant.Prepare")
	}
	if err := g.Err(); err != nil {
		return nil, err
	}
	if p.settings.scheme == None && !p.settings.keeps {
		return p.settings.pruneFloats(g)
	}
	folded, err := p.settings.folding.apply(context.Background(), g)
	if err != nil {
		return nil, err
	}
	layers := survey(folded)
	for _, l := range products(layers) {
		if p.byKey[l.key] == nil {
			return nil, layerError(l.node, fmt.Errorf("its weights %q are not in the plan; prepare one from a graph of this model", l.root.Name()))
		}
	}
	return p.rewrite(folded, layers, inUse)
}

func inUse(w *weights) int { return w.bits }
