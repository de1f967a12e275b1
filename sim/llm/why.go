package llm

import (
	"slices"

	"npulab/sim"
)

// Why adds to each phase of a report what [sim.Why] says of its last step.
func Why() Option { return func(s *settings) { s.why = true } }

// explain follows the slowest chip of each stage, as the step's profile does.
func (d *driver) explain(phase *Phase, step *cost) error {
	var stages []*sim.Reasons
	for stage := range slices.Chunk(step.programs, len(step.programs)/max(d.divided.split.Pipeline, 1)) {
		var slowest *sim.Reasons
		for _, p := range stage {
			reasons, err := sim.Why(p, sim.WithContext(d.ctx))
			if err != nil {
				return err
			}
			if slowest == nil || reasons.TotalCycles > slowest.TotalCycles {
				slowest = reasons
			}
		}
		stages = append(stages, slowest)
	}
	profile := *phase.Profile // Other reports may share it.
	profile.Why = sim.ChainReasons(stages)
	phase.Profile, phase.Why = &profile, profile.Why
	return nil
}
