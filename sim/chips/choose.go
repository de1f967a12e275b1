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
	plan  *parallel.Plan
	// cycles are each stage's lower bound, with its launch and its collectives, until it is timed.
	cycles float64
	// over is the bytes by which the fullest chip's weights and inputs exceed its memory.
	over  int64
	nodes int
	err   error
}

func compareCandidates(a, b *candidate) int {
	return cmp.Or(cmp.Compare(a.over, b.over), cmp.Compare(a.cycles, b.cycles))
}

// mostTimedNodes bounds the graphs that a choice compiles. Only a small model's fit, and its time is the furthest from its bound.
const mostTimedNodes = 6000

// Choose returns the split under which a step is fastest, of those whose weights and KV cache fit, or else the one that comes nearest to fitting.
// It goes by each one's lower bound and collectives. Splits for which plan fails are passed over; it is called from several goroutines.
func (s *System) Choose(ctx context.Context, plan func(parallel.Split) (*parallel.Plan, error)) (parallel.Split, error) {
	ranked, err := s.rank(ctx, plan)
	if err != nil {
		return parallel.Split{}, err
	}
	rivals := ranked[:min(len(ranked), mostTimedNodes/ranked[0].nodes)]
	if rivals = slices.DeleteFunc(slices.Clone(rivals), func(c *candidate) bool { return c.over > 0 }); len(rivals) < 2 {
		return ranked[0].split, nil
	}
	timer := &System{device: s.device, builder: parallel.Builder{ShapesOnly: true, Carried: s.builder.Carried}, options: s.options}
	err = each(ctx, rivals, func(c *candidate) error {
		step, err := timer.Compile(ctx, c.plan)
		if err == nil {
			c.cycles = float64(step.Profile.TotalCycles)
			for _, m := range step.Profile.Memories {
				c.over = max(c.over, m.PeakBytes-m.CapacityBytes)
			}
		}
		return err
	})
	return slices.MinFunc(rivals, compareCandidates).split, err
}

// rank returns the splits that are worth a look, the likeliest first. There is at least one.
func (s *System) rank(ctx context.Context, plan func(parallel.Split) (*parallel.Plan, error)) (ranked []*candidate, err error) {
	var fault error
	for splits := parallel.Splits(max(s.device.Chips, 1)); len(splits) > 0; {
		var round []*candidate // those with so many stages
		for stages := splits[0].Pipeline; len(splits) > 0 && splits[0].Pipeline == stages; splits = splits[1:] {
			round = append(round, &candidate{split: splits[0]})
		}
		if err := each(ctx, round, func(c *candidate) error { c.err = s.estimate(ctx, c, plan); return nil }); err != nil {
			return nil, err
		}
		fault = cmp.Or(fault, round[0].err)
		round = slices.DeleteFunc(round, func(c *candidate) bool { return c.err != nil })
		ranked = append(ranked, round...)
		slices.SortStableFunc(ranked, compareCandidates)
		// More stages need fewer collectives, but leave more chips idle. Once that has cost more than it saved, it will go on to.
		if len(round) > 0 && ranked[0].over == 0 && !slices.Contains(round, ranked[0]) {
			break
		}
	}
	if len(ranked) == 0 {
		return nil, fault
	}
	return ranked, nil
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
	stages, err := (&parallel.Builder{ShapesOnly: true, Carried: s.builder.Carried}).Build(ctx, p, p.Places()[0].Place)
	if err != nil {
		return err
	}
	c.plan = p
	for _, chip := range stages {
		c.nodes += len(chip.Graph.Nodes())
		limits, err := bound.Of(ctx, chip.Graph, m)
		if err != nil {
			return err
		}
		c.cycles += float64(max(limits.ComputeCycles, limits.MemoryCycles)) + float64(m.LaunchCycles) + collectiveCycles(m, chip.Graph)
		weights, inputs := s.Stored(chip.Graph)
		if m.Weights == m.Global {
			weights += inputs
		}
		c.over = max(c.over, weights-int64(m.Weights.Size), inputs-int64(m.Global.Size))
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

// Stored returns the bytes of a graph's constants, as the other operators read them, and those of its inputs.
func (s *System) Stored(g *npu.Graph) (weights, inputs int64) {
	stored := map[*npu.Value]bool{}
	for _, v := range g.Nodes() {
		for _, in := range v.Inputs() {
			if in.IsConstant() && !v.IsConstant() || in.Op().Kind == npu.KindInput {
				for in.Op().Kind == npu.KindView {
					in = in.Inputs()[0]
				}
				stored[in] = true
			}
		}
	}
	for v := range stored {
		if bytes := int64(s.builder.Carried(v.DType()).Bytes(v.Shape().Len())); v.IsConstant() {
			weights += bytes
		} else {
			inputs += bytes
		}
	}
	return weights, inputs
}
