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
	last  *parallel.Chip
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

const (
	// mostTimedNodes bounds the graphs that a choice compiles whole. Only a small model's fit, and its time is the furthest from its bound.
	mostTimedNodes = 6000
	// Of a larger model, a sample is timed under the mostSampled likeliest splits, if their estimates are within a factor of the best.
	mostSampled, withinReach = 4, 1.5
)

// Choose returns the split under which a step is fastest, of those whose weights and KV cache fit, or else the one that comes nearest to fitting.
// It goes by each one's lower bound and collectives, and then times the likeliest. Splits for which plan fails are passed over; it is called from several goroutines.
func (s *System) Choose(ctx context.Context, plan func(parallel.Split) (*parallel.Plan, error)) (parallel.Split, error) {
	ranked, err := s.rank(ctx, plan)
	if err != nil {
		return parallel.Split{}, err
	}
	best, timer := ranked[0], &System{device: s.device, builder: parallel.Builder{ShapesOnly: true, Carried: s.builder.Carried}, options: s.options}
	rivals, time := slices.DeleteFunc(ranked, func(c *candidate) bool { return c.over > 0 }), timer.timeWhole
	most := mostTimedNodes / best.nodes
	if most < min(len(rivals), mostSampled) {
		rivals = slices.DeleteFunc(rivals, func(c *candidate) bool { return c.cycles > withinReach*best.cycles })
		most, time = mostSampled, timer.timeSample
	}
	if rivals = rivals[:min(len(rivals), most)]; len(rivals) < 2 {
		return best.split, nil
	}
	err = each(ctx, rivals, func(c *candidate) error { return time(ctx, c) })
	return slices.MinFunc(rivals, compareCandidates).split, err
}

func (s *System) timeWhole(ctx context.Context, c *candidate) error {
	step, err := s.Compile(ctx, c.plan)
	if err != nil {
		return err
	}
	c.cycles = float64(step.Profile.TotalCycles)
	for _, m := range step.Profile.Memories {
		c.over = max(c.over, m.PeakBytes-m.CapacityBytes)
	}
	return nil
}

// timeSample adds to the estimate, for all layers, what the last ones take beyond theirs. A narrow share of a product can be far from its bound.
func (s *System) timeSample(ctx context.Context, c *candidate) error {
	g, times := c.plan.Sample(c.last)
	if len(g.Outputs()) == 0 { // the graph's layers are not named as a step's
		return nil
	}
	m, err := machine.New(s.device)
	if err != nil {
		return err
	}
	chip := &Chip{Chip: &parallel.Chip{Graph: g}}
	least, err := leastCycles(ctx, m, g)
	if err = cmp.Or(err, s.compile(ctx, chip)); err == nil {
		c.cycles += times * (float64(chip.Session.Profile().TotalCycles) - least)
	}
	return err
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
	c.plan, c.last = p, stages[len(stages)-1]
	for _, chip := range stages {
		c.nodes += len(chip.Graph.Nodes())
		cycles, err := leastCycles(ctx, m, chip.Graph)
		if err != nil {
			return err
		}
		c.cycles += cycles
		weights, inputs := s.Stored(chip.Graph)
		if m.Weights == m.Global {
			weights += inputs
		}
		c.over = max(c.over, weights-int64(m.Weights.Size), inputs-int64(m.Global.Size))
	}
	return nil
}

// leastCycles is a graph's lower bound, with its launch and its collectives.
func leastCycles(ctx context.Context, m *machine.Machine, g *npu.Graph) (float64, error) {
	limits, err := bound.Of(ctx, g, m)
	cycles := float64(max(limits.ComputeCycles, limits.MemoryCycles)) + float64(m.LaunchCycles)
	for _, v := range g.Nodes() {
		if v.Op().Collective {
			x := v.Inputs()[0]
			cost := m.Fabric.Cost(v.Op().Name, v.Attrs(), held(m)(x.DType()).Bytes(x.Shape().Len()))
			cycles += cost.Transfer + cost.Latency + float64(m.CallCycles)
		}
	}
	return cycles, err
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
