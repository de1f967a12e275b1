package lower

import (
	"slices"

	"npulab/npu/program"
	"npulab/npu/tile"
)

// SoftwarePipeline pipelines each loop in which a product waits for vector work on an earlier
// product. The later stages run some iterations behind, so that both units stay busy.
func SoftwarePipeline(k *Kernel) error {
	if CountOps(k.Body, tile.MatMul) > 1 {
		k.pipelineLoops(k.Body, nil)
	}
	return nil
}

func (k *Kernel) pipelineLoops(body []tile.Stmt, scope []int32) {
	for i := range body {
		s, inner := &body[i], append(slices.Clip(scope), int32(i))
		if s.Kind != tile.For {
			continue
		}
		if k.pipelineLoops(s.Body, inner); s.Loop.Across != "" || s.Loop.Independent && k.AnyContested(s.Body) {
			continue
		}
		scheduler := &stageScheduler{k, s.Body, inner, accessesOf(k, s.Body)}
		for _, stages := range scheduler.schedules() {
			if k.trySchedule(s, stages) {
				break
			}
		}
	}
}

// trySchedule sorts a loop's statements into their stages, unless the slots that this takes do not fit.
func (k *Kernel) trySchedule(s *tile.Stmt, stages []int) bool {
	plain, buffers := *s, slices.Clone(k.Buffers)
	s.Loop, s.Body, k.uses = new(*s.Loop), nil, nil
	s.Loop.Independent = false
	for stage := range slices.Max(stages) + 1 {
		if stage > 0 {
			s.Body = append(s.Body, tile.Stmt{Kind: tile.Behind})
		}
		for j, statement := range plain.Body {
			if stages[j] == stage {
				s.Body = append(s.Body, statement)
			}
		}
	}
	fits := true
	for id, u := range k.usesOf() {
		if b := &k.Buffers[id]; u.local && b.Slots <= u.lag {
			b.Slots, fits = u.lag+1, fits && !k.pinned(id)
		}
	}
	if fits = fits && k.assignAddresses(); !fits {
		*s, k.Buffers, k.uses = plain, buffers, nil
	}
	return fits
}

// stageScheduler sorts the statements of one loop's body into stages.
type stageScheduler struct {
	*Kernel
	body    []tile.Stmt
	scope   []int32
	touched [][]access
}

// schedules gives the stage of each statement, for each schedule that is worth trying, the deepest first.
// Where the units exchange tiles through global memory the latency is long, so each hand-over gets
// a stage of its own, and the one back to the matrix unit, which has the most hops, gets two.
func (s *stageScheduler) schedules() (schedules [][]int) {
	turns := handOvers(s.touched)
	if len(turns) < 3 {
		return nil
	}
	options := [][]int{{turns[2]}}
	if slices.ContainsFunc(s.Buffers, func(b program.Buffer) bool { return b.Memory == s.Machine.GlobalMemory }) {
		options = slices.Insert(options, 0, slices.Insert(slices.Clone(turns[1:]), 1, turns[2]), turns[1:])
	}
	for _, cuts := range options {
		stages, late := make([]int, len(s.body)), make([]bool, len(s.body))
		for _, cut := range slices.Backward(cuts) {
			late[cut] = true
			if s.delayDependents(late); late[turns[0]] {
				break
			}
			for i := range late {
				if late[i] {
					stages[i]++
				}
			}
		}
		if slices.Max(stages) > 0 {
			schedules = append(schedules, stages)
		}
	}
	return schedules
}

// delayDependents marks as late the statements that depend on late ones, and the copies that only feed them.
func (s *stageScheduler) delayDependents(late []bool) {
	// A loop-carried buffer has one slot, so all of its accesses must be in one stage.
	uses := s.usesOf()
	carried := func(storage int) bool {
		return storage >= len(uses) || !uses[storage].local || !uses[storage].in(s.scope)
	}
	for changed := true; changed; {
		changed = false
		for i := range late {
			if !late[i] && (mustFollow(s.touched, late, i, carried) || s.canWait(late, i)) {
				late[i], changed = true, true
			}
		}
	}
}

// handOvers returns the statements at which a dependence chain passes from one kind of unit to the other. In attention
// these are q·k, the softmax, the product with v, and the vector work on its result.
func handOvers(touched [][]access) (turns []int) {
	reached := map[int]int{} // by storage: how many turns its value has been through
	for i, accesses := range touched {
		level, multiplies, computes := 0, false, false
		for _, a := range accesses {
			if !a.writes {
				level = max(level, reached[a.storage])
			}
			multiplies, computes = multiplies || a.op.Kind == tile.MatMul, computes || a.op.Kind != tile.Copy
		}
		if computes && level == len(turns) && level < 4 && multiplies == (level%2 == 0) {
			turns, level = append(turns, i), level+1
		}
		for _, a := range accesses {
			if a.writes {
				reached[a.storage] = max(reached[a.storage], level)
			}
		}
	}
	return turns
}

// mustFollow reports whether statement i depends on a late one, in this iteration or through a loop-carried buffer.
func mustFollow(touched [][]access, late []bool, i int, carried func(storage int) bool) bool {
	for j := range touched {
		for _, a := range touched[j] {
			if late[j] && slices.ContainsFunc(touched[i], func(b access) bool { return a.conflicts(b) && (j < i || carried(a.storage)) }) {
				return true
			}
		}
	}
	return false
}

// canWait reports whether statement i is a copy that only late statements need, and is better late itself: it
// would block its queue's work for the next iteration, or it reads global memory, where extra slots cost nothing.
func (s *stageScheduler) canWait(late []bool, i int) bool {
	op, touched := s.body[i].Op, s.touched
	if s.body[i].Kind != tile.Do || op.Kind != tile.Copy || op.Out.Global || s.Buffers[op.Out.ID].Memory == s.Machine.GlobalMemory {
		return false
	}
	feedsLate, blocks := false, op.In[0].Global || s.Buffers[op.In[0].ID].Memory == s.Machine.GlobalMemory
	for j := range touched {
		for _, a := range touched[j] {
			if j != i && a.storage == op.Out.ID {
				if feedsLate = true; !late[j] {
					return false
				}
			}
			blocks = blocks || j < i && !late[j] && a.op.Unit == op.Unit
		}
	}
	return feedsLate && blocks
}
