package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/fabric"
	"npulab/npu/models"
	"npulab/npu/parallel"
	"npulab/npu/program"
	"npulab/sim/chips"
)

// Chips spreads the model over n chips of the device, in place of the device's own `chips`. Without [Parallel], the split is the one that
// decodes fastest, of those that fit.
func Chips(n int) Option { return func(s *settings) { s.spread.chips = n } }

// Parallel says how the model is split. It needs no [Chips].
func Parallel(split parallel.Split) Option { return func(s *settings) { s.spread.split = split } }

// AllReduce has chips that share tensors add up partial sums, as most servers do. See [parallel.AllReduce].
func AllReduce() Option { return func(s *settings) { s.spread.allReduce = true } }

// spread is the settings for several chips. The split is zero if it is to be chosen.
type spread struct {
	chips     int
	split     parallel.Split
	allReduce bool
}

func (s spread) isGiven() bool { return s.split != (parallel.Split{}) }

// divided is what a driver keeps for a model on several chips.
type divided struct {
	// decisive is the step for which the split is chosen. If it is zero, the first step is.
	decisive models.Step
	split    parallel.Split
	system   *chips.System
	settling sync.Once
	err      error
	// graphs has those of the decisive step, which the choice needs for many splits.
	graphs sync.Map
}

// countChips gives the driver's device the number of chips that the options ask for.
func (d *driver) countChips() error {
	n, split := d.spread.chips, d.spread.split
	switch given := d.spread.isGiven(); {
	case n < 0:
		return fmt.Errorf("a model cannot run on %d chips", n)
	case given && min(split.Tensor, split.Pipeline, split.Expert) < 0:
		return fmt.Errorf("%v has a negative count", split)
	case given && n > 0 && n != split.Chips():
		return fmt.Errorf("%v takes %d chips, their product, and not %d", split, split.Chips(), n)
	case given:
		n = split.Chips()
	}
	if d.device == nil && n > 1 {
		return errors.New("several chips need a device, whose links join them")
	}
	if d.device != nil && n > 0 {
		d.device = d.device.Clone()
		d.device.Chips = n
	}
	return nil
}

func (d *driver) onSeveralChips() bool { return d.device != nil && d.device.Chips > 1 }

// divide plans a step under a split.
func (d *driver) divide(step models.Step, split parallel.Split) (*parallel.Plan, error) {
	isDecisive := step == d.divided.decisive
	if experts := d.model.Experts(); split.Expert > 1 && experts == 0 {
		return nil, fmt.Errorf("ep=%d needs a mixture of experts, and the model is dense; use tp or pp", split.Expert)
	} else if experts%split.Expert != 0 {
		return nil, fmt.Errorf("ep=%d does not divide the model's %d experts", split.Expert, experts)
	}
	step.ExpertGroups = split.Expert
	prepare := sync.OnceValues(func() (*parallel.Graph, error) {
		g, err := d.graph(step)
		if err != nil {
			return nil, err
		}
		return parallel.Prepare(g)
	})
	if isDecisive {
		kept, _ := d.divided.graphs.LoadOrStore(step, prepare)
		prepare = kept.(func() (*parallel.Graph, error))
	}
	g, err := prepare()
	if err != nil {
		return nil, err
	}
	if d.spread.allReduce {
		return g.Plan(split, parallel.AllReduce())
	}
	return g.Plan(split)
}

func (d *driver) settleSplit(first models.Step) (err error) {
	v := &d.divided
	v.decisive = cmp.Or(v.decisive, first)
	if v.system, err = chips.New(d.device, d.onlyTimes, slices.Concat([]compiler.Option{compiler.AllowOverflow()}, d.compilerOptions)...); err != nil {
		return err
	}
	if v.split = d.spread.split.Normal(); !d.spread.isGiven() {
		v.split, err = v.system.Choose(d.ctx, func(split parallel.Split) (*parallel.Plan, error) { return d.divide(v.decisive, split) })
	}
	return err
}

// loadOnChips is [driver.load] for several chips.
func (d *driver) loadOnChips(step models.Step) (*runnable, error) {
	v := &d.divided
	if v.settling.Do(func() { v.err = d.settleSplit(step) }); v.err != nil {
		return nil, v.err
	}
	plan, err := d.divide(step, v.split)
	if err != nil {
		return nil, err
	}
	compiled, err := v.system.Compile(d.ctx, plan)
	if err != nil {
		return nil, err
	}
	c := &cost{step: step, profile: compiled.Profile, beside: plan.Width() - 1, attention: map[string]bool{}}
	for _, chip := range compiled.Chips {
		c.add(chip.Program, int64(chip.StandsFor))
	}
	var p *program.Program
	whole := func() (_ *program.Program, err error) {
		if p == nil { // An error is not kept, since the next turn may follow one that was interrupted.
			p, err = d.compile(step)
		}
		return p, err
	}
	return &runnable{step: step, cost: c, run: func(feed npu.Feed) (npu.Feed, error) { return d.runOnChips(compiled, whole, feed) }}, nil
}

// runOnChips runs a step. If a chip suspects an overflow, the guard of the whole step on one chip decides.
func (d *driver) runOnChips(step *chips.Step, whole func() (*program.Program, error), feed npu.Feed) (npu.Feed, error) {
	run := func(guarded bool) (npu.Feed, error) {
		return step.Run(d.ctx, feed, func(ctx context.Context, chip *chips.Chip, feed npu.Feed) (npu.Feed, error) {
			return d.runProgram(ctx, chip.Program, chip.Session, feed, guarded)
		})
	}
	before := slices.Clone(d.overflows)
	if outputs, err := run(!d.allowOverflow); !errors.Is(err, fabric.ErrRepeated) {
		return outputs, err
	}
	p, err := whole()
	if err == nil {
		_, err = d.runGraph(d.ctx, p.Graph, feed, true)
	}
	if d.overflows = before; err != nil {
		return nil, err
	}
	return run(false)
}

// undivided returns the bytes of a step's weights and cache with any draft's, without the copies that several chips keep.
func (d *driver) undivided(step *cost) (weights, cache int64, _ error) {
	if !d.onSeveralChips() {
		return step.weights, step.cache, nil
	}
	for each := d; each != nil; each = each.drafter {
		g, err := each.graph(each.stepOf(1, step.step.Past))
		if err != nil {
			return 0, 0, err
		}
		w, inputs := d.divided.system.Stored(g)
		weights, cache = weights+w, cache+inputs
	}
	return weights, cache, nil
}

// chipsNeeded gives [Report.ChipsNeeded] from the last decode step, since a prompt can be taken in chunks that need little more.
func (d *driver) chipsNeeded(last *cost) (int, error) {
	if overflow(last.profile.Memories) == 0 {
		return 0, nil
	}
	weights, cache, err := d.undivided(last)
	now, needed := int64(max(d.device.Chips, 1)), int64(0)
	for _, m := range last.profile.Memories {
		var once, copies int64
		if m.Name == cmp.Or(d.device.WeightMemory, d.device.GlobalMemory) {
			once, copies = weights, last.weights
		}
		if m.Name == d.device.GlobalMemory {
			once, copies = once+cache, copies+last.cache
		}
		if others := m.PeakBytes - copies/now; m.PeakBytes > m.CapacityBytes && others >= m.CapacityBytes {
			return 0, err
		} else if once > 0 {
			needed = max(needed, (once+m.CapacityBytes-1)/m.CapacityBytes)
		}
	}
	if needed <= now && now > 1 && d.spread.isGiven() {
		return 0, err
	}
	return int(max(needed, now+1)), err
}
