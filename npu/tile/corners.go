package tile

import (
	"fmt"
	"math"
	"slices"
)

// MaxSteered is the most iterations, taken together, of the nested loops whose indices set other loops' bounds.
const MaxSteered = 1 << 20

// maxDealt is the most iterations of the independent loops around such bounds. The timer deals each to its core.
const maxDealt = 1 << 26

// Steers reports whether the index of the loop at a depth sets the bounds of a loop in its body.
func Steers(body []Stmt, depth int) bool {
	for i := range body {
		if s := &body[i]; s.Kind == For && (s.Loop.Follows(depth) || Steers(s.Body, depth)) {
			return true
		}
	}
	return false
}

// nextCorner goes from the first iteration to the last whole one and the last. Expressions are linear, so their extremes
// lie there. But the trip counts of the loops that a loop steers are rounded, so any of its iterations may hold one.
func nextCorner(iteration, trips int, steers bool) int {
	if steers {
		return iteration + 1
	}
	return max(iteration+1, trips-2)
}

// Corners visits each operation on the iterations at which an expression may be least or greatest, with env set for
// those. A loop with no iterations is itself visited, unless its bounds vary.
func (env *Env) Corners(body []Stmt, visit func(*Stmt) error) error {
	return env.corners(body, 0, MaxSteered, maxDealt, visit)
}

func (env *Env) corners(body []Stmt, depth, allowed, dealt int, visit func(*Stmt) error) (err error) {
	for i := 0; i < len(body) && err == nil; i++ {
		switch s := &body[i]; {
		case s.Kind == Do || s.Kind == For && env.TripCount(s.Loop) < 1 && !s.Loop.Varies():
			err = visit(s)
		case s.Kind == For:
			trips, steers, left := env.TripCount(s.Loop), Steers(s.Body, depth), allowed
			if steers {
				if left /= max(trips, 1); left == 0 {
					return fmt.Errorf("at loop %s, the loops whose indices set other loops' bounds have over %d iterations; use larger steps", s.Loop.Name, MaxSteered)
				}
			}
			undealt := dealt
			if s.Loop.Independent {
				undealt /= max(trips, 1)
			}
			if steers && undealt == 0 {
				return fmt.Errorf("at loop %s, the independent loops around uneven work have over %d iterations; use larger steps", s.Loop.Name, maxDealt)
			}
			for n := 0; n < trips && err == nil; n = nextCorner(n, trips, steers) {
				env.Enter(s.Loop, depth, n)
				err = env.corners(s.Body, depth+1, left, undealt, visit)
			}
		}
	}
	return err
}

// Extremes returns the least and the greatest that a linear measure of env comes to inside a nest of loops.
// If nothing there ever runs, the least is the greater.
func (env *Env) Extremes(loops []*Loop, measure func() int) (least, most int) {
	least, most = math.MaxInt, math.MinInt
	env.EachCorner(loops, nil, func() {
		v := measure()
		least, most = min(least, v), max(most, v)
	})
	return least, most
}

// EachCorner is [Env.Corners] for a nest of loops. It also takes each iteration that sets the bounds of a loop inside, if one is given.
func (env *Env) EachCorner(loops []*Loop, inside *Loop, visit func()) {
	var enter func(depth int)
	enter = func(depth int) {
		if depth == len(loops) {
			visit()
			return
		}
		steers := inside != nil && inside.Follows(depth) || slices.ContainsFunc(loops[depth+1:], func(l *Loop) bool { return l.Follows(depth) })
		for n, trips := 0, env.TripCount(loops[depth]); n < trips; n = nextCorner(n, trips, steers) {
			env.Enter(loops[depth], depth, n)
			enter(depth + 1)
		}
	}
	enter(0)
}
