package tile

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lex"
	"npulab/internal/lists"
	"npulab/npu"
)

// formula is a Map's inputs and steps, numbered together. Its text nests them,
// and names some after "where". A reader numbers the named ones first, and then
// the rest as it meets them, so the text names just enough to keep the order.
type formula struct {
	Names
	inputs []string
	steps  []Step
	named  []bool
}

func (n Names) formula(steps []Step, inputs []string) string {
	f := formula{n, inputs, steps, make([]bool, len(inputs)+len(steps))}
	uses := make([]int, len(f.named))
	for i, s := range steps {
		for _, arg := range s.Args {
			if !within(arg, len(inputs)+i) {
				return nameAt(nil, arg)
			}
			uses[arg]++
		}
	}
	if len(steps) == 0 {
		return "?"
	}
	for i := range len(f.named) - 1 {
		f.named[i] = uses[i] == 0 || i >= len(inputs) && uses[i] > 1
	}
	for i := f.misplaced(); i >= 0; i = f.misplaced() {
		f.named[i] = true
	}
	return f.text()
}

// misplaced returns the first input or step that a reader would number wrongly, or -1.
func (f *formula) misplaced() int {
	var inputs, steps []int
	var read func(i int)
	read = func(i int) {
		if i < len(f.inputs) {
			// Like boxes that have no name are one input.
			if f.named[i] || !slices.ContainsFunc(inputs, func(j int) bool { return !f.named[j] && f.inputs[j] == f.inputs[i] }) {
				inputs = append(inputs, i)
			}
			return
		}
		for _, arg := range f.steps[i-len(f.inputs)].Args {
			if !f.named[arg] {
				read(arg)
			}
		}
		steps = append(steps, i)
	}
	for i, named := range f.named {
		if named || i == len(f.named)-1 {
			read(i)
		}
	}
	for _, part := range []struct {
		order    []int
		from, to int
	}{{steps, len(f.inputs), len(f.named) - 1}, {inputs, 0, len(f.inputs)}} {
		for i := part.from; i < part.to; i++ {
			if at := i - part.from; at >= len(part.order) || part.order[at] != i {
				// A named one is out of place only because an earlier one has no name.
				if f.named[i] {
					return part.from + slices.Index(f.named[part.from:], false)
				}
				return i
			}
		}
	}
	return -1
}

func (f *formula) text() string {
	texts := slices.Concat(f.inputs, make([]string, len(f.steps)))
	var bindings []string
	for i := range texts {
		if i >= len(f.inputs) {
			texts[i] = f.step(&f.steps[i-len(f.inputs)], texts)
		}
		if f.named[i] {
			name := "%" + strconv.Itoa(len(bindings))
			bindings, texts[i] = append(bindings, name+" = "+texts[i]), name
		}
	}
	return texts[len(texts)-1] + clause(" where ", bindings)
}

func (f *formula) step(s *Step, texts []string) string {
	switch {
	case s.Position != nil:
		return fmt.Sprintf("position.%v(axis=%d, origin=%s)", s.DType, s.Position.Axis, f.expr(s.Position.Origin))
	case s.Op == "":
		return fmt.Sprintf("%v(%s)", s.DType, number(s.DType, float64(s.Value)))
	}
	args := lists.Map(s.Args, func(i int) string {
		// A number needs no type where it has its operator's.
		if at := i - len(f.inputs); at >= 0 && !f.named[i] && f.steps[at].Op == "" && f.steps[at].Position == nil && f.steps[at].DType == s.DType {
			return number(s.DType, float64(f.steps[at].Value))
		}
		return texts[i]
	})
	if s.Table != nil {
		args = append(args, "table=["+strings.Join(lists.Map(s.Table, strconv.Itoa), ", ")+"]")
	}
	return lex.Quote(s.Op+"."+s.DType.String()) + "(" + strings.Join(args, ", ") + ")"
}

// number marks a value that its type cannot hold, since a reader rounds the others.
func number(dtype npu.DType, v float64) string {
	if dtype.Bits() == 0 || dtype.Round(v) != v && (!math.IsNaN(v) || !dtype.IsFloat()) {
		return "exactly " + lex.Float(v, false)
	}
	return lex.Float(v, dtype.IsFloat() && dtype != npu.F64)
}
