package llm

import (
	"cmp"
	"slices"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/sim"
)

// cost is what one compiled step takes.
type cost struct {
	step    models.Step
	profile *sim.Profile
	// Bytes in global memory, on all chips. The cache includes the step's own tokens.
	weights, cache int64
	// beside is how many more chips work in step with the profile's.
	beside int
	// The units that multiply by the weights, and by the cache.
	linearUnits, attentionUnits []string
	// attention has the names of the operators of that role.
	attention map[string]bool
	serving
	// programs are those of the chips, in order. They are dropped unless [Why] needs them.
	programs []*program.Program
}

func newCost(step models.Step, p *program.Program, profile *sim.Profile) *cost {
	c := &cost{step: step, profile: profile, attention: map[string]bool{}}
	c.add(p, 1)
	return c
}

// add counts a program that so many chips have.
func (c *cost) add(p *program.Program, chips int64) {
	c.programs = append(c.programs, p)
	for _, t := range p.Tensors {
		if t.Constant != nil {
			c.weights += chips * int64(t.Bytes())
		}
	}
	for _, port := range slices.Concat(p.Inputs, p.Outputs) {
		if p.Model.PortRole(port.Name) == npu.KVCache {
			c.cache += chips * int64(p.Tensors[port.Tensor].DType.Bytes(port.Shape.Len()))
		}
	}
	for _, call := range p.Calls {
		units := &c.linearUnits
		switch source := call.Sources[0]; {
		case source.Role == npu.Attention:
			units, c.attention[source.Name] = &c.attentionUnits, true
		case source.Type != "MatMul" && source.Type != "Experts": // small products, as of a rotation
			continue
		}
		for op := range p.Routines[call.Callee].Ops() {
			if op.Kind == tile.MatMul {
				*units = union(*units, op.Unit)
			}
		}
	}
}

func union(list []string, more ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(list, more...))))
}

// share is a compiled step, and how many of a phase's steps it stands for.
type share struct {
	*cost
	steps float64
}

// Phase is the cost of prefill, or of all decode steps. Rates and tokens count the whole batch.
type Phase struct {
	Steps  int     `json:"steps"`
	Tokens int     `json:"tokens"`
	MS     float64 `json:"ms"`
	// AttentionMS is the part of MS for the scores, their softmax and the sum of values.
	AttentionMS float64 `json:"attention_ms"`
	// CollectiveMS is the part of MS for passing data between chips.
	CollectiveMS float64 `json:"collective_ms,omitzero"`
	// DraftMS and ServerMS are the parts of MS for the draft model's steps, and for [HostMS].
	DraftMS  float64 `json:"draft_ms,omitzero"`
	ServerMS float64 `json:"server_ms,omitzero"`
	// HostMS is how long the board's own host is busy with operators.
	HostMS   float64 `json:"host_ms"`
	EnergyMJ float64 `json:"energy_mj,omitzero"`
	// GlobalBytes is all traffic to global memory, and DRAMBytes the part of it that no cache holds.
	GlobalBytes float64 `json:"global_bytes"`
	DRAMBytes   float64 `json:"dram_bytes"`
	// LinearUnits multiply by the weights, and AttentionUnits by the cache.
	LinearUnits     []string `json:"linear_units"`
	AttentionUnits  []string `json:"attention_units"`
	LinearOnHost    bool     `json:"linear_on_host"`
	AttentionOnHost bool     `json:"attention_on_host"`
	// Operators add up to the phase but for ServerMS, the costliest first.
	Operators []Operator `json:"operators,omitempty"`
	// Why is nil without the option [Why].
	Why *sim.Reasons `json:"why,omitempty"`
	// Profile is that of the last step.
	Profile *sim.Profile `json:"-"`

	steps, tokens float64 // unrounded, since speculation is timed by its mean
}

// TokensPerS returns the phase's rate.
func (p Phase) TokensPerS() float64 { return ratio(1e3, p.perToken(p.MS)) }

func (p Phase) perToken(total float64) float64 {
	return ratio(total, cmp.Or(p.tokens, float64(p.Tokens)))
}

func (p Phase) exactSteps() float64 { return cmp.Or(p.steps, float64(max(p.Steps, 1))) }

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func newPhase(shares []share) Phase {
	var phase Phase
	for _, s := range shares {
		p, msPerCycle := s.profile, s.steps/s.profile.ClockMHz/1e3
		phase.steps += s.steps
		phase.MS += s.steps * p.LatencyMS
		phase.EnergyMJ += s.steps * p.EnergyMJ
		phase.CollectiveMS += msPerCycle * float64(p.Time.CollectiveCycles)
		phase.GlobalBytes += s.steps * float64(1+s.beside) * float64(p.GlobalBytes)
		phase.DRAMBytes += s.steps * float64(1+s.beside) * float64(p.DRAMBytes)
		for _, op := range p.Ops {
			if s.attention[op.Name] {
				phase.AttentionMS += msPerCycle * float64(op.Cycles)
			}
		}
		for _, u := range p.Units {
			if u.Kind == "host" {
				phase.HostMS += msPerCycle * float64(u.BusyCycles)
				phase.LinearOnHost = phase.LinearOnHost || slices.Contains(s.linearUnits, u.Name)
				phase.AttentionOnHost = phase.AttentionOnHost || slices.Contains(s.attentionUnits, u.Name)
			}
		}
		phase.LinearUnits, phase.AttentionUnits = union(phase.LinearUnits, s.linearUnits...), union(phase.AttentionUnits, s.attentionUnits...)
		phase.Profile = p
	}
	phase.Steps = max(int(phase.steps+0.5), 1)
	phase.serve(shares)
	return phase
}
