package chips

import (
	"cmp"
	"context"
	"slices"

	"npulab/npu"
	"npulab/npu/machine"
	"npulab/npu/parallel"
	"npulab/sim/internal/bound"
)

// held returns the type in which the machine holds values of a type.
func held(m *machine.Machine) func(npu.DType) npu.DType {
	return func(t npu.DType) npu.DType {
		if t.IsFloat() && t.Bits() >= 16 {
			return m.Float(t)
		}
		return t
	}
}

// candidate is a split, with what can be told from its graphs.
type candidate struct {
	split parallel.Split
	// cycles are each stage's lower bound, with its launch and its collectives.
	cycles float64
	// over is the bytes by which the fullest chip's weights and inputs exceed its memory.
	over int64
	err  error
}

// Choose returns the split under which a step is fastest, of those whose weights and KV cache fit, or else the one that comes nearest to fitting.
// It compiles none, but goes by each one's lower bound and collectives. Splits for which plan fails are passed over; it is called from several goroutines.
func (s *System) Choose(ctx context.Context, plan func(parallel.Split) (*parallel.Plan, error)) (parallel.Split, error) {
	var all []*candidate
	for _, split := range parallel.Splits(max(s.device.Chips, 1)) {
		all = append(all, &candidate{split: split})
	}
	var best *candidate
	for len(all) > 0 {
		stages := all[0].split.Pipeline
		next := slices.IndexFunc(all, func(c *candidate) bool { return c.split.Pipeline > stages })
		if next < 0 {
			next = len(all)
		}
		round, was := all[:next], best
		if err := each(ctx, round, func(c *candidate) error { c.err = s.estimate(ctx, c, plan); return nil }); err != nil {
			return parallel.Split{}, err
		}
		for _, c := range round {
			if best == nil || c.err == nil && (best.err != nil || cmp.Or(cmp.Compare(c.over, best.over), cmp.Compare(c.cycles, best.cycles)) < 0) {
				best = c
			}
		}
		// More stages need fewer collectives, but leave more chips idle. Once that has cost more than it saved, it will go on to.
		if all = all[next:]; best == was && best.err == nil && best.over == 0 && slices.ContainsFunc(round, func(c *candidate) bool { return c.err == nil }) {
			break
		}
	}
	return best.split, best.err
}

func (s *System) estimate(ctx context.Context, c *candidate, plan func(parallel.Split) (*parallel.Plan, error)) error {
	p, err := plan(c.split)
	if err != nil {
		return err
	}
	m, err := machine.New(s.device)
	if err != nil {
		return err
	}
	stages, err := (&parallel.Builder{ShapesOnly: true, Carried: s.builder.Carried}).Build(ctx, p, 0)
	if err != nil {
		return err
	}
	for _, chip := range stages {
		limits, err := bound.Of(ctx, chip.Graph, m)
		if err != nil {
			return err
		}
		c.cycles += float64(max(limits.ComputeCycles, limits.MemoryCycles)) + float64(m.LaunchCycles) + collectiveCycles(m, chip.Graph)
		c.over = max(c.over, storedBytes(m, chip.Graph)-int64(m.Weights.Size))
	}
	return nil
}

func collectiveCycles(m *machine.Machine, g *npu.Graph) (cycles float64) {
	for _, v := range g.Nodes() {
		if v.Op().Collective {
			x := v.Inputs()[0]
			cost := m.Fabric.Cost(v.Op().Name, v.Attrs(), held(m)(x.DType()).Bytes(x.Shape().Len()))
			cycles += cost.Transfer + cost.Latency + float64(m.CallCycles)
		}
	}
	return cycles
}

// storedBytes counts the inputs, and the constants as the other operators read them.
func storedBytes(m *machine.Machine, g *npu.Graph) (bytes int64) {
	stored := map[*npu.Value]bool{}
	for _, v := range g.Nodes() {
		for _, in := range v.Inputs() {
			if in.IsConstant() && !v.IsConstant() || in.Op().Kind == npu.KindInput && m.Weights == m.Global {
				for in.Op().Kind == npu.KindView {
					in = in.Inputs()[0]
				}
				stored[in] = true
			}
		}
	}
	for v := range stored {
		bytes += int64(held(m)(v.DType()).Bytes(v.Shape().Len()))
	}
	return bytes
}
