package tiletext

import (
	"slices"

	"npulab/internal/lex"
	"npulab/npu/internal/graphtext"
	"npulab/npu/program"
	"npulab/npu/tile"
)

// scope reads one kernel or routine.
type scope struct {
	*reader
	*program.Routine
	// Operands are the parameters and then the tiles. Variables are the sizes and then the enclosing loops.
	operands, tokens names
	variables        []string
}

func (r *reader) routine(l *lex.Line) {
	s := &scope{reader: r, Routine: &program.Routine{}}
	s.Signature = tile.Signature{Name: r.callees.declare(l, l.Name("a name")), Parsed: r.text.File}
	s.signature(l)
	r.manual = append(r.manual, !r.placed && l.Word("manual"))
	if r.placed && l.Word("split") {
		s.Split = r.part(l, "group", r.groups)
	}
	s.Body = s.body(l)
	r.Routines = append(r.Routines, s.Routine)
}

func (s *scope) signature(l *lex.Line) {
	l.Need("(")
	for more := l.AtName(); more; more = l.Mark(",") {
		name := s.operands.declare(l, l.Name("a parameter's name"))
		l.Need(":")
		s.Params = append(s.Params, tile.Param{Name: name, DType: graphtext.DType(l), StoredBits: storedBits(l), Memory: s.onChip(s.home(l)), Updates: updates(l), PickedBy: pickedBy(l)})
	}
	if !l.Mark(";") {
		l.Need(")")
		return
	}
	l.List(")", func() { s.Sizes = append(s.Sizes, s.declareVariable(l, "a size's name")) })
}

func (s *scope) declareVariable(l *lex.Line, what string) string {
	name := l.Variable(what)
	if slices.Contains(s.variables, name) {
		l.Failf("%q already names a size, or a loop around this one", name)
	}
	s.variables = append(s.variables, name)
	return name
}

func (s *scope) loops() []string { return s.variables[len(s.Sizes):] }

func (s *scope) body(header *lex.Line) (body []tile.Stmt) {
	for l := range s.text.Under(header) {
		switch {
		case l.Word(s.either("tile", "buffer")):
			s.buffer(l)
		case l.Word("token"):
			s.token(l)
		default:
			body = append(body, s.stmt(l))
		}
	}
	return body
}

func (s *scope) buffer(l *lex.Line) {
	b := program.Buffer{Replicas: 1}
	b.Name = s.operands.declare(l, l.Name("a name"))
	l.Need(":")
	b.DType, b.Layout = graphtext.DType(l), readLayout(l)
	if s.placed {
		s.placement(l, &b)
	} else if b.Memory = s.home(l); l.Word("slots") {
		b.Slots = l.Int("the number of slots")
	}
	s.Buffers = append(s.Buffers, b)
}

func (s *scope) placement(l *lex.Line, b *program.Buffer) {
	b.Memory, b.Addr = s.address(l)
	l.Need(",")
	b.Slots = l.Int("the number of slots")
	l.Keyword("x")
	b.Pitch = l.Int("the bytes from one slot to the next")
	if l.Keyword("B"); l.Word("for") {
		l.Keyword("each")
		l.Keyword("of")
		b.Replicas = l.Int("the number of cores")
		l.Keyword("cores")
	}
}

func (s *scope) token(l *lex.Line) {
	t := tile.Token{Name: s.tokens.declare(l, l.Name("the token's name"))}
	l.Need("=")
	t.Initial = l.Int("the token's first count")
	l.Need(",")
	t.Setter = s.part(l, "unit", s.units)
	l.Need("->")
	t.Waiter = s.part(l, "unit", s.units)
	s.Tokens = append(s.Tokens, t)
}

func (s *scope) stmt(l *lex.Line) (stmt tile.Stmt) {
	unit := s.unit(l)
	switch {
	case unit == "" && l.Word("for"):
		stmt = tile.Stmt{Kind: tile.For, Loop: s.loop(l)}
	case unit == "" && l.Word("next"):
		stmt = tile.Stmt{Kind: tile.Next, ID: s.operands.find(l, "buffer") - len(s.Params)}
		if stmt.ID < 0 {
			l.Failf("a parameter has no slots")
		}
	case unit == "" && l.Word("behind"):
		stmt.Kind = tile.Behind
	case l.Word("set"):
		stmt = s.signal(l, tile.Set, unit)
	case l.Word("wait"):
		stmt = s.signal(l, tile.Wait, unit)
	case s.placed && unit == "" && s.atBox(l):
		l.Failf("in a program an operation starts with its unit, as in `%s: ...`", s.units[0])
	default:
		stmt = tile.Stmt{Kind: tile.Do, Op: s.op(l, unit)}
	}
	if stmt.Line = l.Where(); l.Mark("@") {
		stmt.Line += ", from " + l.Name("where the statement came from")
	}
	if stmt.Kind == tile.For {
		stmt.Body = s.body(l)
		s.variables = s.variables[:len(s.variables)-1]
	}
	return stmt
}

// unit reads "UNIT:", if it comes next.
func (s *scope) unit(l *lex.Line) string {
	if ahead := *l; !ahead.AtName() || ahead.Name("") == "" || !ahead.At(":") {
		return ""
	}
	unit := s.part(l, "unit", s.units)
	l.Need(":")
	return unit
}

func (s *scope) signal(l *lex.Line, kind tile.StmtKind, unit string) tile.Stmt {
	id := s.tokens.find(l, "token")
	t := s.Tokens[id]
	if unit != "" && (kind == tile.Set && unit != t.Setter || kind == tile.Wait && unit != t.Waiter) {
		l.Failf("token %s is declared as %s -> %s, so %s cannot %s it", t.Name, t.Setter, t.Waiter, unit, kind)
	}
	return tile.Stmt{Kind: kind, ID: id}
}

// loop reads a header, and leaves the index in scope.
func (s *scope) loop(l *lex.Line) *tile.Loop {
	if len(s.loops()) == tile.MaxDepth {
		l.Failf("loops nest more than %d deep", tile.MaxDepth)
	}
	index := *l
	l.Variable("the loop's index")
	l.Keyword("in")
	loop := &tile.Loop{Step: 1}
	if ahead := *l; !function(&ahead, "min") {
		if starts := s.extreme(&ahead, "max"); ahead.Word("to") {
			*l, loop.Starts = ahead, starts
		}
	}
	if ahead := *l; function(&ahead, "max") {
		l.Failf("a loop starts from a max and stops at a min, as in `for j in max(0, i-64) to min(n, i+|i|)`")
	}
	ends := s.extreme(l, "min")
	loop.Bound, loop.Limits = ends[0], append(loop.Limits, ends[1:]...)
	loop.Name = s.declareVariable(&index, "")
	if l.Word("step") {
		loop.Step = l.Int("the loop's step")
	}
	for !l.AtEnd() && !l.At("@") {
		if loop.Independent = true; l.Keyword("independent", "across") == "across" {
			loop.Across = s.part(l, "group", s.groups)
		}
	}
	return loop
}

// extreme reads an expression, or the named function of several.
func (s *scope) extreme(l *lex.Line, name string) (of []tile.Expr) {
	if !function(l, name) {
		return []tile.Expr{s.expr(l)}
	}
	for more := true; more; more = l.Mark(",") {
		of = append(of, s.expr(l))
	}
	l.Need(")")
	return of
}

// function reads "NAME(", if it comes next. Without the bracket the name is a variable's.
func function(l *lex.Line, name string) bool {
	ahead := *l
	if !ahead.Word(name) || !ahead.Mark("(") {
		return false
	}
	*l = ahead
	return true
}
