package llm

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/progress"
	"npulab/internal/simd"
	"npulab/npu/devices"
	"npulab/npu/models"
)

// mostTokens is the limit on a sequence, which is also that of a step's graph.
const mostTokens = 1 << 20

// Time gives the cost of a prompt, and of newTokens decode steps after it. It needs no
// weights, and accepts a model that does not fit.
//
// The first and last decode steps are compiled, with those where a window fills and where
// the context has grown fourfold. The cost of the steps between them is interpolated.
func Time(m *models.LanguageModel, device *devices.Device, promptTokens, newTokens int, opts ...Option) (*Report, error) {
	d, err := newDriver(m, device, opts)
	if err = cmp.Or(err, checkLengths(promptTokens, newTokens)); err != nil {
		return nil, err
	}
	chunk := min(cmp.Or(d.chunk, promptTokens), promptTokens)
	shares := d.sample(chunk, 0, promptTokens/chunk)
	if rest := promptTokens % chunk; rest > 0 {
		shares = append(shares, d.sample(rest, promptTokens-rest, 1)...)
	}
	prefills := len(shares)
	decodes := d.sample(1, promptTokens, newTokens)
	shares = append(shares, d.checking(decodes[len(decodes)-1], decodes...)...)
	if err := d.timeAll(shares); err != nil {
		return nil, err
	}
	return d.report(promptTokens, newTokens, shares[:prefills], shares[prefills:])
}

func checkLengths(promptTokens, newTokens int) error {
	if min(promptTokens, newTokens) < 1 || max(promptTokens, newTokens, promptTokens+newTokens) > mostTokens {
		return fmt.Errorf("cannot time %d prompt tokens and %d new ones; give at least one of each, and at most %d in all", promptTokens, newTokens, mostTokens)
	}
	return nil
}

// sample picks, of n consecutive steps, those to compile. Their shares are the trapezoidal rule's.
func (d *driver) sample(tokens, firstPast, n int) []share {
	picked := []int{0, n - 1}
	pick := func(past int) {
		if i := (past - firstPast + tokens - 1) / tokens; i > 0 && i < n {
			picked = append(picked, i)
		}
	}
	pick(1) // a step with no past has no cache to read
	for past := 4 * max(firstPast, tokens, 16); past < firstPast+n*tokens; past *= 4 {
		pick(past)
	}
	for _, window := range d.model.Windows() {
		pick(min(window, cmp.Or(d.step.Window, window)) - 1)
	}
	pick(d.step.Window + d.step.Sinks - 1)
	slices.Sort(picked)
	picked = slices.Compact(picked)

	shares, around := make([]share, len(picked)), slices.Concat([]int{-1}, picked, []int{n})
	for i, at := range picked {
		before, after := around[i], around[i+2]
		shares[i] = share{&cost{step: d.stepOf(tokens, firstPast+at*tokens)}, float64(after-before) / 2}
	}
	return shares
}

// timeAll fills in costs that have only their steps.
func (d *driver) timeAll(shares []share) error {
	if d.device == nil {
		return errNoDevice
	}
	if err := d.prepareToTime(shares[len(shares)-1].step); err != nil {
		return err
	}
	task := progress.Start(d.ctx, "time steps", len(shares))
	defer task.Done()
	const nanosecondsToCompile = 1e7
	errs := make([]error, len(shares))
	simd.Each(d.ctx, len(shares), nanosecondsToCompile, func(i int) {
		shares[i].cost, errs[i] = d.timeServed(shares[i].step)
		task.Add(1)
	})
	return cmp.Or(append(errs, d.ctx.Err())...)
}

func (d *driver) timeStep(step models.Step) (*cost, error) {
	r, err := d.load(step)
	if err != nil {
		return nil, err
	}
	if !d.why {
		r.cost.programs = nil
	}
	return r.cost, nil
}

// Curve is the speed of decoding against the length of the context. Plot it with viz.TokenRate.
type Curve struct {
	Setup
	Points []Point `json:"points"`
}

// Point is one compiled decode step. Rates count the whole batch.
type Point struct {
	// Context is the tokens of a sequence, the step's own included.
	Context          int     `json:"context"`
	TokensPerS       float64 `json:"tokens_per_s"`
	EnergyPerTokenMJ float64 `json:"energy_per_token_mj,omitzero"`
	KVCacheBytes     int64   `json:"kv_cache_bytes"`
	Fits             bool    `json:"fits"`
	OverBytes        int64   `json:"over_bytes"`
}

// mostContexts bounds a sweep, each of whose points is a compilation.
const mostContexts = 256

// Sweep times a decode step at each length of context. With none, the lengths double from 32 to the model's own.
func Sweep(m *models.LanguageModel, device *devices.Device, contexts []int, opts ...Option) (*Curve, error) {
	d, err := newDriver(m, device, opts)
	if err != nil {
		return nil, err
	}
	if len(contexts) == 0 {
		longest := min(m.Context(), mostTokens)
		for n := 32; n < longest; n *= 2 {
			contexts = append(contexts, n)
		}
		contexts = append(contexts, longest)
	}
	contexts = slices.Compact(slices.Sorted(slices.Values(contexts)))
	if len(contexts) > mostContexts || contexts[0] < 1 || contexts[len(contexts)-1] > mostTokens {
		return nil, fmt.Errorf("cannot time %d contexts of %d to %d tokens; give at most %d, of 1 to %d", len(contexts), contexts[0], contexts[len(contexts)-1], mostContexts, mostTokens)
	}
	shares := lists.Map(contexts, func(n int) share {
		plain := share{&cost{step: d.stepOf(1, n-1)}, 1}
		return d.checking(plain, plain)[0]
	})
	if err := d.timeAll(shares); err != nil {
		return nil, err
	}
	return d.curve(shares), nil
}

func (d *driver) curve(shares []share) *Curve {
	c := &Curve{Setup: d.setup(shares[0].profile.Model)}
	for _, s := range shares {
		phase := newPhase([]share{{s.cost, 1}})
		c.Points = append(c.Points, Point{
			Context: s.step.Past + s.step.Tokens, TokensPerS: phase.TokensPerS(), EnergyPerTokenMJ: phase.perToken(phase.EnergyMJ),
			KVCacheBytes: s.cache, Fits: s.profile.Fits, OverBytes: overflow(s.profile.Memories),
		})
	}
	return c
}
