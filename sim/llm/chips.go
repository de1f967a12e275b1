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
	"npulab/npu/models"
	"npulab/npu/parallel"
	"npulab/sim/chips"
)

// Chips spreads the model over n chips of the device, in place of the device's own `chips`. Without [Parallel], the split is the one that
// decodes fastest, of those that fit.
func Chips(n int) Option { return func(s *settings) { s.spread.chips = n } }

// Parallel says how the model is split. It needs no [Chips].
func Parallel(split parallel.Split) Option { return func(s *settings) { s.spread.split = split } }

// AllReduce has chips that share tensors add up partial sums, as most servers do. See [parallel.AllReduce].
func AllReduce() Option {
	return func(s *settings) { s.spread.options = []parallel.Option{parallel.AllReduce()} }
}

// spread is the settings for several chips. The split is zero until it is given or chosen.
type spread struct {
	chips   int
	split   parallel.Split
	options []parallel.Option
}

// divided is what a driver keeps for a model on several chips.
type divided struct {
	// decisive is the step for which the split is chosen. If it is zero, the first step is.
	decisive models.Step
	system   *chips.System
	settling sync.Once
	err      error
	// graphs has those of the decisive step, which the choice needs for many splits.
	graphs sync.Map
}

// countChips gives the driver's device the number of chips that the options ask for.
func (d *driver) countChips() error {
	n, split := d.spread.chips, d.spread.split
	switch given := split != (parallel.Split{}); {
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
	return g.Plan(split, d.spread.options...)
}

func (d *driver) settleSplit(first models.Step) (err error) {
	v := &d.divided
	v.decisive = cmp.Or(v.decisive, first)
	if v.system, err = chips.New(d.device, d.onlyTimes, slices.Concat([]compiler.Option{compiler.AllowOverflow()}, d.compilerOptions)...); err != nil {
		return err
	}
	if d.spread.split == (parallel.Split{}) {
		d.spread.split, err = v.system.Choose(d.ctx, func(split parallel.Split) (*parallel.Plan, error) { return d.divide(v.decisive, split) })
	}
	d.spread.split = d.spread.split.Normal()
	return err
}

// loadOnChips is [driver.load] for several chips.
func (d *driver) loadOnChips(step models.Step) (*runnable, error) {
	v := &d.divided
	if v.settling.Do(func() { v.err = d.settleSplit(step) }); v.err != nil {
		return nil, v.err
	}
	plan, err := d.divide(step, d.spread.split)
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
	return &runnable{step: step, cost: c, run: func(feed npu.Feed) (npu.Feed, error) {
		return compiled.Run(d.ctx, feed, func(ctx context.Context, chip *chips.Chip, feed npu.Feed) (npu.Feed, error) {
			return d.runProgram(ctx, chip.Program, chip.Session, feed)
		})
	}}, nil
}

// chipsNeeded returns the fewest chips whose memory holds a step's weights and KV cache, divided evenly, beside what else each chip needs.
// It is 0 if the step fits, or if more chips would not help.
func (d *driver) chipsNeeded(r *Report) int {
	now, divisible := int64(max(d.device.Chips, 1)), r.WeightBytes+r.KVCacheBytes
	for _, m := range r.Memories {
		if m.Name != cmp.Or(d.device.WeightMemory, d.device.GlobalMemory) || m.PeakBytes <= m.CapacityBytes {
			continue
		}
		if room := m.CapacityBytes - max(m.PeakBytes-divisible/now, 0); room > 0 {
			return int(max((divisible+room-1)/room, now+1))
		}
	}
	return 0
}
