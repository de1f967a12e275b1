package tile

import (
	"cmp"
	"slices"
)

// Write is a box of a tensor, with the loops around the operation that writes it.
type Write struct {
	Loops []*Loop
	Ref   *Ref
	// Strides and Offset, if set, place the box's elements in storage. Writes through different views need them.
	Strides []int
	Offset  int
}

// InStorage gives a write the strides of its view, with an axis for each digit. It fails if an index may carry from one digit into the next.
func (env *Env) InStorage(w Write, view *Layout) (_ Write, ok bool) {
	placed := Write{Loops: w.Loops, Ref: &Ref{}, Strides: []int{}, Offset: view.Offset}
	for a, axis := range view.Axes {
		rest, extent := w.Ref.Origin[a], w.Ref.Extent[a]
		for d, digit := range slices.Backward(axis.Digits) {
			own := rest
			if d > 0 {
				own, rest = Expr{Const: own.Const % digit.Size}, Expr{Const: own.Const / digit.Size, Terms: slices.Clone(own.Terms)}
				for i, t := range rest.Terms {
					if rest.Terms[i].Times /= digit.Size; t.Times%digit.Size != 0 {
						own.Terms = append(own.Terms, Term{t.Kind, t.ID, t.Times % digit.Size})
					}
				}
				first, _ := env.Extremes(w.Loops, func() int { return env.Eval(own) })
				_, end := env.Extremes(w.Loops, func() int { return env.Eval(own) + env.Eval(extent) })
				if w.Ref.Origin[a].Div > 1 || first < 0 || end > digit.Size {
					return w, false
				}
			}
			placed.Ref.Origin, placed.Ref.Extent = append(placed.Ref.Origin, own), append(placed.Ref.Extent, extent)
			placed.Strides, extent = append(placed.Strides, digit.Stride), Expr{Const: 1}
		}
	}
	return placed, true
}

// MayMeet reports whether two writes, which may be the same one, may reach one element on different iterations of the
// loop at a depth. That loop and those around it are around both. It errs only towards true.
func (env *Env) MayMeet(a, b Write, depth int) bool {
	for _, byElement := range []bool{true, false} {
		if x, y := env.placeOf(a, depth, byElement), env.placeOf(b, depth, byElement); x != nil && y != nil && !x.mayEqual(y, depth) {
			return false
		}
	}
	return true
}

// place is a written element's index on each axis, as a sum of multiples of unknowns.
type place struct {
	fixed     equations
	variables map[Term]unknown // Times is 0
	inBox     []unknown
	// own differs between any two iterations of the loop in question.
	own Term
	// opaque marks the axes whose index is not linear.
	opaque [MaxRank]bool
}

// placeOf counts the loop in question by its iterations, or by the elements of its blocks, which also knows where a
// ragged last block ends. It returns nil if it cannot.
func (env *Env) placeOf(w Write, depth int, byElement bool) *place {
	p := &place{variables: map[Term]unknown{}, own: Term{Kind: IterationVar, ID: depth}}
	extremes := func(e Expr) (int, int) { return env.Extremes(w.Loops, func() int { return env.Eval(e) }) }
	add := func(t Term, along equations) {
		times := t.Times
		if t.Times = 0; t.Kind == IndexVar && w.Loops[t.ID].Starts == nil {
			t.Kind, times = IterationVar, times*w.Loops[t.ID].Step
		}
		u, known := p.variables[t]
		if !known {
			u.lo, u.hi = extremes(Var(t.Kind, t.ID))
		}
		u.times = u.times.plus(along, times)
		p.variables[t] = u
	}
	if least, most := extremes(Expr{}); least > most {
		p.inBox = []unknown{{lo: 1}} // it never runs
		return p
	}
	p.fixed[0] = w.Offset
	for axis, origin := range w.Ref.Origin {
		along, row := equations{}, 0
		if w.Strides != nil {
			along[0] = w.Strides[axis]
		} else {
			along[axis], row = 1, axis
		}
		if origin.Div > 1 {
			if len(origin.Terms) != 1 || origin.Terms[0].Kind != IndexVar || !origin.Equal(w.Loops[origin.Terms[0].ID].Iteration(origin.Terms[0].ID)) {
				p.opaque[row] = true
				continue
			}
			origin = Var(IterationVar, origin.Terms[0].ID)
		}
		terms, extent := slices.Clone(origin.Terms), w.Ref.Extent[axis]
		// The blocks of a loop that nothing else in the box reads make one run, as long as its bound.
		for len(extent.Terms) == 1 {
			id := extent.Terms[0].ID
			at := slices.Index(terms, Term{IndexVar, id, 1})
			if at < 0 || !extent.Is(ExtentVar, id) || id < depth || id == depth && !byElement || w.Loops[id].Starts != nil || w.reads(id) > 1 {
				break
			}
			tightest := slices.MinFunc(slices.Collect(w.Loops[id].Bounds()), func(a, b Expr) int {
				_, x := extremes(a)
				_, y := extremes(b)
				return cmp.Compare(x, y)
			})
			if terms, extent = slices.Delete(terms, at, at+1), tightest; id == depth {
				_, size := extremes(extent)
				p.own, extent = Term{ID: depth}, Expr{Const: 1}
				p.variables[p.own] = unknown{along, 0, size - 1}
			}
		}
		_, length := extremes(extent)
		p.inBox, p.fixed = append(p.inBox, unknown{along, 0, length - 1}), p.fixed.plus(along, origin.Const)
		for _, t := range terms {
			if t.Kind == SizeVar {
				p.fixed = p.fixed.plus(along, t.Times*env.Sizes[t.ID])
			} else {
				add(t, along)
			}
		}
	}
	if byElement && p.own.Kind == IterationVar {
		return nil
	} else if !byElement {
		add(p.own, equations{})
	}
	return p
}

// reads counts the terms of the box's origin that read a loop.
func (w Write) reads(depth int) (count int) {
	for _, origin := range w.Ref.Origin {
		for _, t := range origin.Terms {
			if t.Kind != SizeVar && t.ID == depth {
				count++
			}
		}
	}
	return count
}

// mayEqual asks for unknowns that make two places the same. They share those of the outer loops, and the last equation
// says by how much their own differ.
func (p *place) mayEqual(q *place, depth int) bool {
	var unknowns []unknown
	target, shared := q.fixed.plus(p.fixed, -1), map[Term]int{}
	for i, side := range []*place{p, q} {
		sign := 1 - 2*i
		for _, u := range side.inBox {
			unknowns = append(unknowns, unknown{equations{}.plus(u.times, sign), u.lo, u.hi})
		}
		for t, u := range side.variables {
			if t == side.own {
				u.times[MaxRank] = 1
			}
			u.times = equations{}.plus(u.times, sign)
			if at, ok := shared[t]; ok && t.ID < depth {
				unknowns[at].times = unknowns[at].times.plus(u.times, 1)
				continue
			}
			shared[t], unknowns = len(unknowns), append(unknowns, u)
		}
	}
	for axis := range p.opaque {
		if p.opaque[axis] || q.opaque[axis] {
			target[axis] = 0
			for i := range unknowns {
				unknowns[i].times[axis] = 0
			}
		}
	}
	most := max(p.variables[p.own].hi, q.variables[q.own].hi)
	return solvable(append(slices.Clone(unknowns), unknown{equations{MaxRank: 1}, 1, most}), target) ||
		solvable(append(unknowns, unknown{equations{MaxRank: -1}, 1, most}), target)
}
