package compiler

import (
	"slices"

	"npulab/npu/program"
	"npulab/npu/tile"
)

// skewLoops pipelines each loop in which a product waits for vector work on an
// earlier one. Later work falls trips behind, so that both units stay busy.
func (c *compilation) skewLoops(r *placed) {
	if countOps(r.Body, tile.MatMul) > 1 {
		c.skewIn(r, r.Body, nil)
	}
}

func (c *compilation) skewIn(r *placed, body []tile.Stmt, scope []int32) {
	for i := range body {
		s, inner := &body[i], append(slices.Clip(scope), int32(i))
		if s.Kind != tile.For {
			continue
		}
		if c.skewIn(r, s.Body, inner); s.Loop.Across != "" {
			continue
		}
		k := &skewer{r, c.machine.GlobalMemory, s.Body, inner, accessesOf(r, s.Body)}
		for _, stages := range k.schedules() {
			if c.trySkew(r, s, stages) {
				break
			}
		}
	}
}

// trySkew sorts a loop's statements into their stages, unless the slots that this takes do not fit.
func (c *compilation) trySkew(r *placed, s *tile.Stmt, stages []int) bool {
	plain, buffers := *s, slices.Clone(r.Buffers)
	s.Loop, s.Body, r.uses = new(*s.Loop), nil, nil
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
	for id, u := range r.usesOf() {
		if b := &r.Buffers[id]; u.local && b.Slots <= u.lag {
			b.Slots, fits = u.lag+1, fits && !r.pinned(id)
		}
	}
	if fits = fits && r.assignAddresses(c.machine); !fits {
		*s, r.Buffers, r.uses = plain, buffers, nil
	}
	return fits
}

type skewer struct {
	*placed
	global  string
	body    []tile.Stmt
	scope   []int32
	touched [][]access
}

// schedules gives the stage of each statement, for each schedule that is worth trying, the deepest first.
// Where the units meet in global memory the way is long, so each hand-over gets a trip of its own,
// and the way back to the matrix unit, which has the most hops, gets two.
func (k *skewer) schedules() (schedules [][]int) {
	turns := handOvers(k.touched)
	if len(turns) < 3 {
		return nil
	}
	options := [][]int{{turns[2]}}
	if slices.ContainsFunc(k.Buffers, func(b program.Buffer) bool { return b.Memory == k.global }) {
		options = slices.Insert(options, 0, slices.Insert(slices.Clone(turns[1:]), 1, turns[2]), turns[1:])
	}
	for _, cuts := range options {
		stages, late := make([]int, len(k.body)), make([]bool, len(k.body))
		for _, cut := range slices.Backward(cuts) {
			late[cut] = true
			if k.close(late); late[turns[0]] {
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

// close marks all else that must, or had better, fall behind with the late statements.
func (k *skewer) close(late []bool) {
	// What is carried from trip to trip cannot be used on both sides.
	uses := k.usesOf()
	tied := func(storage int) bool {
		return storage >= len(uses) || !uses[storage].local || !uses[storage].in(k.scope)
	}
	for changed := true; changed; {
		changed = false
		for i := range late {
			if !late[i] && (mustFollow(k.touched, late, i, tied) || k.canWait(late, i)) {
				late[i], changed = true, true
			}
		}
	}
}

// handOvers finds the first product, the first vector work on its result, a product that needs that, and vector work on its result in turn.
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

// mustFollow reports whether statement i depends on a late one, in this trip or through what is tied.
func mustFollow(touched [][]access, late []bool, i int, tied func(storage int) bool) bool {
	for j := range touched {
		for _, a := range touched[j] {
			if late[j] && slices.ContainsFunc(touched[i], func(b access) bool { return a.conflicts(b) && (j < i || tied(a.storage)) }) {
				return true
			}
		}
	}
	return false
}

// canWait reports whether statement i is a copy for late statements only, that would hold
// up its queue's early work for the next trip, or reads global memory, where slots cost nothing.
func (k *skewer) canWait(late []bool, i int) bool {
	op, touched := k.body[i].Op, k.touched
	if k.body[i].Kind != tile.Do || op.Kind != tile.Copy || op.Out.Global || k.Buffers[op.Out.ID].Memory == k.global {
		return false
	}
	feedsLate, blocks := false, op.In[0].Global || k.Buffers[op.In[0].ID].Memory == k.global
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
