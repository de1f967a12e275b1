package tile

import (
	"encoding/binary"
	"slices"
)

// Kinds sorts the iterations of a grid of loops by the work that they do: those of one kind have the same extents, and
// the same lengths of the loops in their body. Kinds are numbered as they are met.
type Kinds struct {
	// Trips, if set, maps an inner loop's trip count to all that matters of it.
	Trips func(int) int

	env    Env
	grid   []*Loop
	body   []Stmt
	depth  int
	trips  []int
	steers []bool
	// byPlace goes by the iterations of the loops that steer, and by whether the others are on their last.
	byPlace map[int]int
	byKey   map[string]int
	key     []byte
}

// KindsOf returns nil if no loop of the grid, which starts at a depth, steers. Only its last iterations can then differ.
func (env *Env) KindsOf(grid []*Loop, body []Stmt, depth int) *Kinds {
	var steers [MaxDepth]bool
	for i := range grid {
		steers[i] = Steers(body, depth+i)
	}
	if steers == [MaxDepth]bool{} {
		return nil
	}
	k := &Kinds{env: *env, grid: grid, body: body, depth: depth, steers: slices.Clone(steers[:]), byPlace: map[int]int{}, byKey: map[string]int{}}
	for _, l := range grid {
		k.trips = append(k.trips, env.TripCount(l))
	}
	return k
}

// Of returns the kind of an iteration. They are numbered together, the innermost loop's fastest.
func (k *Kinds) Of(iteration int) int {
	place, rest := 0, iteration
	for i, trips := range slices.Backward(k.trips) {
		if place *= trips; k.steers[i] || rest%trips == trips-1 {
			place += rest % trips
		}
		rest /= trips
	}
	kind, known := k.byPlace[place]
	if !known {
		k.env.EnterGrid(k.grid, k.depth, iteration)
		k.key = k.key[:0]
		for i := range k.grid {
			k.put(k.env.Extent[k.depth+i])
		}
		k.describe(k.body, k.depth+len(k.grid))
		if kind, known = k.byKey[string(k.key)]; !known {
			kind = len(k.byKey)
			k.byKey[string(k.key)] = kind
		}
		k.byPlace[place] = kind
	}
	return kind
}

func (k *Kinds) put(n int) { k.key = binary.AppendUvarint(k.key, uint64(n)) }

func (k *Kinds) describe(body []Stmt, depth int) {
	for i := range body {
		s := &body[i]
		if s.Kind != For {
			continue
		}
		trips, steers := k.env.TripCount(s.Loop), Steers(s.Body, depth)
		if k.Trips == nil {
			k.put(trips)
		} else {
			k.put(k.Trips(trips))
		}
		for n := 0; n < trips; n = nextCorner(n, trips, steers) {
			k.env.Enter(s.Loop, depth, n)
			k.put(k.env.Extent[depth])
			k.describe(s.Body, depth+1)
		}
	}
}

// EnterGrid is [Env.Enter] for nested loops whose iterations are numbered together, the innermost fastest.
func (env *Env) EnterGrid(grid []*Loop, depth, iteration int) {
	for i, l := range slices.Backward(grid) {
		trips := env.TripCount(l)
		env.Enter(l, depth+i, iteration%trips)
		iteration /= trips
	}
}
