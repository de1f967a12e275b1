package tile

import (
	"iter"
	"slices"
)

// Loop steps an index from 0 up to Bound. Its extent is Step, or less on the last iteration.
type Loop struct {
	Name  string `json:"name"`
	Bound Expr   `json:"bound"`
	Step  int    `json:"step"`
	// The index starts from the greatest of Starts, if there are any, and stops at the least of Bound and Limits.
	// These may read the indices of the loops around, and then the loop may have no iterations.
	Starts []Expr `json:"starts,omitempty"`
	Limits []Expr `json:"limits,omitempty"`
	// Independent says that no iteration uses what another wrote.
	Independent bool `json:"independent,omitempty"`
	// Across names the group over whose cores the iterations of an independent loop are distributed.
	// The outermost loops may share one: their iterations are then numbered together, the innermost fastest.
	Across string `json:"across,omitempty"`
}

// LoopLetters name the loops of a user's kernel that have no name of their own, by depth.
const LoopLetters = "ijprstuw"

// Bounds yields the expressions that say where the loop starts and stops.
func (l *Loop) Bounds() iter.Seq[Expr] {
	return func(yield func(Expr) bool) {
		for _, list := range [...][]Expr{{l.Bound}, l.Starts, l.Limits} {
			for _, e := range list {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// Varies reports whether the loop's bounds read another loop's variables.
func (l *Loop) Varies() bool {
	for e := range l.Bounds() {
		if e.UsesLoops() {
			return true
		}
	}
	return false
}

// MayBeEmpty reports whether the loop's bounds could leave it no iterations on some of those of the loops around it.
func (l *Loop) MayBeEmpty() bool {
	overBlock := l.Starts == nil && l.Limits == nil && len(l.Bound.Terms) == 1 && l.Bound.Is(ExtentVar, l.Bound.Terms[0].ID)
	return !overBlock && l.Varies()
}

// Follows reports whether the loop's bounds move with the loop at a depth.
func (l *Loop) Follows(depth int) bool {
	for e := range l.Bounds() {
		if slices.ContainsFunc(e.Terms, func(t Term) bool { return t.Moves() && t.ID == depth }) {
			return true
		}
	}
	return false
}

// VarKind says what a [Term] reads.
type VarKind string

// The kinds of variable.
const (
	SizeVar   VarKind = "size"   // a size parameter, by position
	IndexVar  VarKind = "index"  // an enclosing loop's index, by depth
	ExtentVar VarKind = "extent" // an enclosing loop's extent, by depth
	// IterationVar counts an enclosing loop's iterations from 0, by depth.
	IterationVar VarKind = "iteration"
)

// Term is a multiple of a variable.
type Term struct {
	Kind  VarKind `json:"kind"`
	ID    int     `json:"id"`
	Times int     `json:"times"`
}

// Moves reports whether the term changes on each iteration of its loop.
func (t Term) Moves() bool { return t.Kind == IndexVar || t.Kind == IterationVar }

// Expr is Const plus its terms; if Div is over 1, divided by it and rounded up.
type Expr struct {
	Const int    `json:"const,omitempty"`
	Terms []Term `json:"terms,omitempty"`
	Div   int    `json:"div,omitempty"`
}

// Var returns the expression that reads one variable.
func Var(kind VarKind, id int) Expr { return Expr{Terms: []Term{{kind, id, 1}}} }

// Is reports whether the expression is just the given variable.
func (e Expr) Is(kind VarKind, id int) bool {
	return e.Const == 0 && e.Div <= 1 && len(e.Terms) == 1 && e.Terms[0] == Term{kind, id, 1}
}

// Uses reports whether the expression reads the index or the extent of the loop at a depth.
func (e Expr) Uses(depth int) bool {
	for _, t := range e.Terms {
		if t.Kind != SizeVar && t.ID == depth {
			return true
		}
	}
	return false
}

// UsesLoops reports whether the expression reads any loop's index or extent.
func (e Expr) UsesLoops() bool {
	return slices.ContainsFunc(e.Terms, func(t Term) bool { return t.Kind != SizeVar })
}

// Equal reports whether two expressions are written alike.
func (e Expr) Equal(other Expr) bool {
	return e.Const == other.Const && max(e.Div, 1) == max(other.Div, 1) && slices.Equal(e.Terms, other.Terms)
}

// Env holds the variables at a point in a loop nest.
type Env struct {
	Sizes                    []int
	Index, Extent, Iteration [MaxDepth]int
}

// Eval returns the value of an expression.
func (env *Env) Eval(e Expr) int {
	v := e.Const
	for _, t := range e.Terms {
		switch t.Kind {
		case SizeVar:
			v += t.Times * env.Sizes[t.ID]
		case IndexVar:
			v += t.Times * env.Index[t.ID]
		case ExtentVar:
			v += t.Times * env.Extent[t.ID]
		case IterationVar:
			v += t.Times * env.Iteration[t.ID]
		}
	}
	if e.Div > 1 {
		v = (v + e.Div - 1) / e.Div
	}
	return v
}

// Box evaluates an origin or an extent, with lead on the axes that it lacks.
func (env *Env) Box(exprs []Expr, lead int) [MaxRank]int {
	box := [MaxRank]int{lead, lead, lead}
	for i, e := range exprs {
		box[MaxRank-len(exprs)+i] = env.Eval(e)
	}
	return box
}

// Span returns where a loop's index starts, and where it stops, which is not before that.
func (env *Env) Span(l *Loop) (start, end int) {
	for i, e := range l.Starts {
		if v := env.Eval(e); i == 0 || v > start {
			start = v
		}
	}
	end = env.Eval(l.Bound)
	for _, e := range l.Limits {
		end = min(end, env.Eval(e))
	}
	return start, max(start, end)
}

// Length returns the sum of a loop's extents.
func (env *Env) Length(l *Loop) int {
	start, end := env.Span(l)
	return end - start
}

// TripCount returns how often a loop's body runs.
func (env *Env) TripCount(l *Loop) int { return (env.Length(l) + l.Step - 1) / l.Step }

// Enter sets the variables of the loop at the given depth for one of its iterations.
func (env *Env) Enter(l *Loop, depth, iteration int) {
	start, end := env.Span(l)
	start += iteration * l.Step
	env.Index[depth], env.Extent[depth], env.Iteration[depth] = start, min(l.Step, end-start), iteration
}

// Fresh reports whether an accumulating operation starts over here.
func (env *Env) Fresh(op *Op) bool {
	for _, depth := range op.Over {
		if env.Iteration[depth] != 0 {
			return false
		}
	}
	return !op.Adds
}
