package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/tile"
)

// stop is an operation in a call.
type stop struct {
	call int
	stmt *tile.Stmt
}

// cutIterations splits "line when i=1 j=2".
func cutIterations(place string) (string, map[string]int, error) {
	line, conditions, _ := strings.Cut(place, " when ")
	iterations := map[string]int{}
	for condition := range strings.FieldsSeq(strings.ReplaceAll(conditions, ",", " ")) {
		loop, number, _ := strings.Cut(condition, "=")
		iteration, err := strconv.Atoi(number)
		if err != nil {
			return "", nil, fmt.Errorf("%q is not a loop and its iteration; write them as in %q", condition, line+" when i=1 j=2")
		}
		iterations[loop] = iteration
	}
	return strings.TrimSpace(line), iterations, nil
}

// stopsAt finds the operations that a place names, in loops that have the given iterations.
// It refuses before anything runs, so that a slip does not cost the state.
func (d *Debugger) stopsAt(place string, iterations map[string]int) (map[stop]bool, error) {
	named := func(_ *tile.Call, at listed) bool {
		// A statement of edited text has its line there, and the line that it came from.
		return at.textLine() == place || slices.ContainsFunc(strings.Split(at.source, ", from "), func(line string) bool {
			return line != "" && (line == place || strings.HasSuffix(line, ":"+place))
		})
	}
	operator := func(call *tile.Call, _ listed) bool {
		return slices.ContainsFunc(call.Sources, func(s npu.Source) bool { return s.Name == place })
	}
	quoted := func(_ *tile.Call, at listed) bool {
		return strings.Trim(place, "0123456789 ") != "" && strings.Contains(at.text, place)
	}
	for _, matches := range []func(*tile.Call, listed) bool{named, operator, quoted} {
		stops, refusal, first := map[stop]bool{}, error(nil), 0
		for i := range d.program.Calls {
			call := &d.program.Calls[i]
			for stmt, at := range d.listing[call.Callee] {
				if stmt.Kind != tile.Do || !matches(call, at) {
					continue
				}
				if err := hasIterations(at.loops, call, iterations); err == nil {
					stops[stop{i, stmt}] = true
				} else if refusal == nil || at.number < first {
					refusal, first = fmt.Errorf("%s: %w", place, err), at.number
				}
			}
		}
		if len(stops) > 0 {
			return stops, nil
		}
		if refusal != nil {
			return nil, refusal
		}
	}
	return nil, fmt.Errorf("no operation is at %q; there are some at %s", place, d.someLines())
}

// loopNamed returns the depth of a loop, or -1. A kernel's loops also answer to the letters that they have by default.
func loopNamed(loops []*tile.Loop, name string) int {
	depth := slices.IndexFunc(loops, func(l *tile.Loop) bool { return l.Name == name })
	if depth < 0 && len(name) == 1 {
		depth = strings.Index(tile.LoopLetters[:len(loops)], name)
	}
	return depth
}

func hasIterations(loops []*tile.Loop, call *tile.Call, iterations map[string]int) error {
	env := tile.Env{Sizes: call.Sizes}
	for _, name := range slices.Sorted(maps.Keys(iterations)) {
		depth := loopNamed(loops, name)
		if depth < 0 {
			names := lists.Map(loops, func(l *tile.Loop) string { return l.Name })
			return fmt.Errorf("it is in no loop named %q%s", name, spell.HintOrList(name, slices.Sorted(slices.Values(names))))
		}
		_, last := env.Extremes(loops[:depth+1], func() int { return env.Iteration[depth] })
		if iterations[name] < 0 || iterations[name] > last {
			return fmt.Errorf("loop %s has iterations 0 to %d, not %d", name, max(last, 0), iterations[name])
		}
	}
	return nil
}

// someLines lists the first lines with operations, and users' lines before the compiler's.
func (d *Debugger) someLines() string {
	var all []listed
	for _, routine := range d.listing {
		for stmt, at := range routine {
			if stmt.Kind == tile.Do {
				all = append(all, at)
			}
		}
	}
	slices.SortFunc(all, func(a, b listed) int { return a.number - b.number })
	var lines []string
	for _, users := range []bool{true, false} {
		for _, at := range all {
			if (at.source != "") == users && len(lines) < shownLines && !slices.Contains(lines, at.line()) {
				lines = append(lines, at.line())
			}
		}
	}
	return strings.Join(lines, ", ")
}
