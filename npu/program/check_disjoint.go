package program

import (
	"fmt"
	"slices"

	"npulab/npu/tile"
)

// checkDisjoint requires the iterations of each independent loop to write their own elements of a tensor,
// and to load from one that they update nothing that another writes.
func checkDisjoint(r *Routine, call *tile.Call) (err error) {
	type touch struct {
		stmt *tile.Stmt
		tile.Write
	}
	var touches []touch
	tile.Walk(r.Body, func(s *tile.Stmt, loops []*tile.Loop) {
		ref := &s.Op.Out
		if s.Op.Loads() && r.Updates(&s.Op.In[0]) {
			ref = &s.Op.In[0]
		}
		if !ref.Global || s.Op.Pick != nil || err != nil { // only a run shows where a pick goes
			return
		}
		a := touch{s, tile.Write{Loops: slices.Clone(loops), Ref: ref}}
		touches = append(touches, a)
		for _, b := range slices.Backward(touches) {
			if s.Op.Loads() && b.stmt.Op.Loads() {
				continue
			}
			for depth := 0; depth < min(len(loops), len(b.Loops)) && loops[depth] == b.Loops[depth] && err == nil; depth++ {
				if !loops[depth].Independent || !mayMeet(call, a.Write, b.Write, depth) {
					continue
				}
				err = fmt.Errorf("%s: race: the iterations of the independent loop %s may touch the same elements", r.quote(s), loops[depth].Name)
				if b.stmt != s {
					err = fmt.Errorf("%w, here and in %s", err, r.quote(b.stmt))
				}
			}
		}
	})
	return err
}

func mayMeet(call *tile.Call, a, b tile.Write, depth int) bool {
	x, y := &call.Args[a.Ref.ID], &call.Args[b.Ref.ID]
	if x.Tensor != y.Tensor {
		return false
	}
	env, axis, other := tile.Env{Sizes: call.Sizes}, slicedAxis(a, depth), slicedAxis(b, depth)
	if x.Layout.Equal(&y.Layout) {
		return (axis < 0 || axis != other) && env.MayMeet(a, b, depth)
	}
	a, isPlain := env.InStorage(a, &x.Layout)
	b, alsoPlain := env.InStorage(b, &y.Layout)
	if !isPlain || !alsoPlain {
		return axis < 0 || other < 0 // blocked views cannot be laid over each other
	}
	return env.MayMeet(a, b, depth)
}

// slicedAxis returns the axis of which each iteration plainly writes its own slice, as in all the compiler's kernels, or -1.
func slicedAxis(w tile.Write, depth int) int {
	for axis := range w.Ref.Origin {
		if slices.Contains(stepsAlong(w.Loops, w.Ref, axis), depth) {
			return axis
		}
	}
	return -1
}
