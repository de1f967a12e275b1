package llm

import (
	"cmp"
	"slices"

	"npulab/npu/models"
)

// HostMS adds the time that a server's software takes for each step of the model, while the device waits.
// A draft model's steps are part of the step that checks them.
func HostMS(ms float64) Option { return func(s *settings) { s.serverMS = ms } }

// serving is what a server does around one step of the model.
type serving struct {
	serverMS float64
	// drafts are the draft model's steps before it.
	drafts []share
	// yield is the mean number of tokens that a sequence keeps of it, or 0 for all that it takes.
	yield float64
}

// served returns the cost of a step with what surrounds it. The draft model's memory is added to its own.
func (d *driver) served(step *cost, drafts []share, yield float64) *cost {
	c := *step
	if c.serving = (serving{d.serverMS, drafts, yield}); len(drafts) == 0 {
		return &c
	}
	profile, largest := *c.profile, slices.MaxFunc(drafts, func(a, b share) int { return cmp.Compare(a.cache, b.cache) })
	profile.Memories = slices.Clone(profile.Memories)
	kept := func(c *cost) int64 { return (c.weights + c.cache) / int64(max(d.device.Chips, 1)) }
	for i, own := range c.profile.Memories {
		for _, draft := range drafts {
			other := draft.profile.Memories[i].PeakBytes
			need := max(own.PeakBytes, other)
			if own.Name == d.device.GlobalMemory || own.Name == d.device.WeightMemory { // one's weights and cache stay while the other runs
				need = max(own.PeakBytes+min(other, kept(draft.cost)), other+min(own.PeakBytes, kept(step)))
			}
			profile.Memories[i].PeakBytes = max(profile.Memories[i].PeakBytes, need)
		}
	}
	profile.Fits = profile.Fits && overflow(profile.Memories) == 0
	c.profile, c.weights, c.cache = &profile, c.weights+largest.weights, c.cache+largest.cache
	return &c
}

// timeServed is timeStep with what surrounds the step. One that gives every token's logits checks drafts.
func (d *driver) timeServed(step models.Step) (*cost, error) {
	c, err := d.timeStep(step)
	if err != nil {
		return nil, err
	}
	drafts, err := d.timeDrafts(step)
	if err != nil || step.LastOnly {
		return d.served(c, drafts, 0), err
	}
	return d.served(c, drafts, d.speculation.yield()), nil
}

// serve adds to a phase what surrounds its steps.
func (p *Phase) serve(shares []share) {
	var drafts []share
	for _, s := range shares {
		ms := s.steps * s.serverMS
		p.ServerMS, p.MS = p.ServerMS+ms, p.MS+ms
		for _, part := range s.profile.Energy {
			p.EnergyMJ += ms * ratio(part.StaticMJ, s.profile.LatencyMS)
		}
		p.tokens += s.steps * float64(s.step.Batch) * cmp.Or(s.yield, float64(s.step.Tokens))
		for _, draft := range s.drafts {
			drafts = append(drafts, share{draft.cost, s.steps * draft.steps})
		}
	}
	if p.Tokens = int(p.tokens + 0.5); drafts == nil {
		return
	}
	draft := newPhase(drafts)
	p.DraftMS, p.MS, p.EnergyMJ = draft.MS, p.MS+draft.MS, p.EnergyMJ+draft.EnergyMJ
	p.AttentionMS, p.HostMS, p.CollectiveMS = p.AttentionMS+draft.AttentionMS, p.HostMS+draft.HostMS, p.CollectiveMS+draft.CollectiveMS
	p.GlobalBytes, p.DRAMBytes = p.GlobalBytes+draft.GlobalBytes, p.DRAMBytes+draft.DRAMBytes
}
