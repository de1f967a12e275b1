package timing

import (
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// site is a point in a call at which operations are costed.
type site struct {
	machine *machine.Machine
	routine *program.Routine
	call    *tile.Call
	env     tile.Env
	// core is the group that enclosing loops go across, and active is how many of its cores are at work.
	core   *machine.Group
	active int
	uneven bool           // it is inside an uneven loop
	split  *machine.Group // the routine's, or nil
	missed []float64      // by parameter; nil if nothing misses the cache, or there is none
}

func (t *Timer) site(r *program.Routine, call *tile.Call) site {
	s := site{machine: t.machine, routine: r, call: call, env: tile.Env{Sizes: call.Sizes}, core: t.machine.Groups[0], active: 1}
	if r.Split != "" {
		s.split = t.machine.Group(r.Split)
	}
	if cache := t.machine.Global.Cache; cache != nil && t.Footprint > int64(cache.Size) {
		s.missed = s.missShares(float64(cache.Size))
	}
	return s
}

// iterations returns how often the body of a grid of loops runs, over all cores.
func (s *site) iterations(grid []*tile.Loop) int {
	iterations := 1
	for _, l := range grid {
		iterations *= s.env.TripCount(l)
	}
	return iterations
}

// waves returns how often one core runs that body.
func (s *site) waves(grid []*tile.Loop) int {
	if grid[0].Across == "" {
		return s.env.TripCount(grid[0])
	}
	return layout.CeilDiv(s.iterations(grid), s.machine.Group(grid[0].Across).Copies)
}

// enterWave moves into the first or the last wave of a grid. The core with the largest tiles stands for the wave.
func (s *site) enterWave(grid []*tile.Loop, depth int, last bool) {
	left := s.iterations(grid) // from the wave's first iteration to the end
	if grid[0].Across != "" {
		s.core = s.machine.Group(grid[0].Across)
		if last {
			left = (left-1)%s.core.Copies + 1
		}
		s.active = min(s.core.Copies, left)
	} else if last {
		left = 1
	}
	for i, l := range grid {
		iteration := 0
		if left <= s.iterations(grid[i+1:]) {
			iteration = s.env.TripCount(l) - 1
		}
		s.env.Enter(l, depth+i, iteration)
	}
}

func (s *site) memoryOf(ref *tile.Ref) *machine.Memory {
	if ref.Global {
		return s.machine.Home(s.routine.Params[ref.ID].Memory)
	}
	return s.machine.Memory(s.routine.Buffers[ref.ID].Memory)
}

// shares returns among how many cores of the split group an operation's rows are shared.
func (s *site) shares(op *tile.Op) int {
	// Only a copy has operands in two memories.
	if s.split != nil && (s.split.Contains(s.memoryOf(&op.Out).Group) || len(op.In) > 0 && s.split.Contains(s.memoryOf(&op.In[0]).Group)) {
		cores := s.split.Copies / s.split.Parent.Copies
		// Cores that get no rows do nothing. One row may be one that all need.
		if rows := s.env.Box(op.Out.Extent, 1)[1]; rows > 1 {
			return layout.CeilDiv(rows, layout.CeilDiv(rows, cores))
		}
		return cores
	}
	return 1
}

// sharers returns how many cores use one copy of what owner declares, to do an operation.
func (s *site) sharers(c *cost, owner *machine.Group) int {
	n := min(s.active, s.core.Sharers(owner))
	if c.shares > 1 && !s.split.Contains(owner) {
		n *= c.shares
	}
	return n
}

// unitCycles is how long an operation holds its unit for all the cores that share it.
func (s *site) unitCycles(c *cost) Cycles {
	return ceilCycles(float64(s.sharers(c, c.unit.Group)) * float64(Cycles(c.unit.Startup)+max(c.compute, c.transfer)))
}

// linkClaim is how long an access holds a link. Links are numbered as the memories are, and the cache is last.
type linkClaim struct {
	link   int
	cycles Cycles
}

func countLinks(m *machine.Machine) int { return len(m.Memories) + 1 }

func linkName(m *machine.Machine, link int) string {
	if link == len(m.Memories) {
		return m.Global.Name + " cache"
	}
	return m.Memories[link].Name
}

// claims appends what an operation needs of shared bandwidth, for all the cores that share it.
func (s *site) claims(claims []linkClaim, c *cost) []linkClaim {
	for _, a := range c.accesses {
		if a.memory.Bandwidth.Bytes == 0 && a.memory.Cache == nil {
			continue
		}
		bytes := float64(s.sharers(c, a.memory.Group)) * float64(a.billed)
		if cache := a.memory.Cache; cache != nil {
			if cache.Bandwidth.Bytes > 0 {
				claims = append(claims, linkClaim{len(s.machine.Memories), ceilCycles(bytes / cache.Bandwidth.PerCycle(s.machine.ClockMHz))})
			}
			bytes *= a.missed
		}
		if bytes > 0 && a.memory.Bandwidth.Bytes > 0 {
			claims = append(claims, linkClaim{a.memory.ID, ceilCycles(bytes / a.memory.Bandwidth.PerCycle(s.machine.ClockMHz))})
		}
	}
	return claims
}
