package tile

import "slices"

// Grid returns the loops whose iterations are distributed together, from s inwards, and
// the body of the last. For a loop that goes across no group, that is s alone.
func Grid(s *Stmt) (loops []*Loop, body []Stmt) {
	for {
		loops = append(loops, s.Loop)
		if s.Loop.Across == "" || len(s.Body) != 1 || s.Body[0].Kind != For || s.Body[0].Loop.Across != s.Loop.Across {
			return loops, s.Body
		}
		s = &s.Body[0]
	}
}

// maxStages is how many stages a software pipeline may have.
const maxStages = 5

// Stages cuts a loop's body at its Behind statements.
func Stages(body []Stmt) (stages [][]Stmt) {
	for {
		i := slices.IndexFunc(body, isBehind)
		if i < 0 {
			return append(stages, body)
		}
		stages, body = append(stages, body[:i]), body[i+1:]
	}
}

func isBehind(s Stmt) bool { return s.Kind == Behind }

// RunIterations calls run for the iterations of a loop from lo up to hi, in the order of a
// serial run. Each stage of an iteration sees the cursors as that iteration's earlier stages moved them.
func RunIterations(body []Stmt, lo, hi int, cursors []int, run func(part []Stmt, iteration int) error) error {
	if slices.ContainsFunc(body, isBehind) {
		return runPipelined(Stages(body), lo, hi, cursors, run)
	}
	for iteration := lo; iteration < hi; iteration++ {
		if err := run(body, iteration); err != nil {
			return err
		}
	}
	return nil
}

func runPipelined(stages [][]Stmt, lo, hi int, cursors []int, run func(part []Stmt, iteration int) error) error {
	// moved has, for each iteration under way, the cursors that it has moved.
	moved, latest, seen := make([]map[int]int, len(stages)), slices.Clone(cursors), slices.Clone(cursors)
	defer copy(cursors, latest)
	for round := lo; round < hi+len(stages)-1; round++ {
		moved[round%len(stages)] = map[int]int{}
		for stage, part := range stages {
			iteration := round - stage
			if iteration < lo || iteration >= hi {
				continue
			}
			own := moved[iteration%len(stages)]
			copy(cursors, latest)
			for id, slot := range own {
				cursors[id] = slot
			}
			copy(seen, cursors)
			if err := run(part, iteration); err != nil {
				return err
			}
			for id, slot := range cursors {
				if slot != seen[id] {
					own[id], latest[id] = slot, slot
				}
			}
		}
	}
	return nil
}

// Iteration returns the expression that counts the iterations of a loop at the given depth.
func (l *Loop) Iteration(depth int) Expr {
	if l.Starts != nil {
		return Var(IterationVar, depth)
	}
	return Expr{Terms: []Term{{IndexVar, depth, 1}}, Div: l.Step}
}
