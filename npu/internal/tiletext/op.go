package tiletext

import (
	"maps"
	"slices"
	"strings"

	"npulab/internal/lex"
	"npulab/npu"
	"npulab/npu/internal/graphtext"
	"npulab/npu/tile"
)

func (s *scope) op(l *lex.Line, unit string) *tile.Op {
	op := s.work(l, unit)
	if l.Word("shared") {
		l.Keyword("with")
		for more := true; more; more = l.Mark(",") {
			op.Sharers = append(op.Sharers, s.part(l, "unit", s.units))
		}
	}
	return op
}

func (s *scope) work(l *lex.Line, unit string) *tile.Op {
	if !s.atBox(l) {
		s.misspelt(l)
	}
	op := &tile.Op{Unit: unit, Out: s.ref(l)}
	if l.Mark("<-") {
		op.Kind, op.In = tile.Copy, []tile.Ref{s.ref(l)}
		s.pick(l, op)
		return op
	}
	if op.Adds = l.Mark("+="); !op.Adds && !l.Mark("=") {
		l.Expected("`<-`, `=` or `+=`")
	}
	if op.Kind = s.kind(l, op); op.Kind == tile.Map {
		s.formula(l, op)
	} else {
		s.arguments(l, op)
	}
	for more := l.Word("over"); more; more = l.Mark(",") {
		op.Over = append(op.Over, l.Find("loop", l.Variable("a loop's index"), s.loops()))
	}
	return op
}

// misspelt fails on a line that is no statement.
func (s *scope) misspelt(l *lex.Line) {
	if ahead := *l; slices.ContainsFunc([]string{"call", "kernel", "routine"}, ahead.Word) {
		l.Failf("this line must be indented no more than the heading of the %s above", s.either("kernel", "routine"))
	}
	if ahead := *l; ahead.AtName() && slices.Contains(s.operands.list, ahead.Name("")) {
		ahead.Expected("a box such as [:n, i+:|i|]")
	}
	l.Keyword("for", s.either("tile", "buffer"), "token", "set", "wait", "next", "behind")
	l.Failf("only an operation, a set or a wait has a unit")
}

// kind reads the operator's name, unless the operation is a Map.
func (s *scope) kind(l *lex.Line, op *tile.Op) tile.OpKind {
	if s.atBox(l) {
		l.Failf("a copy is written with `<-`")
	}
	for _, kind := range []tile.OpKind{tile.MatMul, tile.Transpose} {
		if l.Word(string(kind)) {
			return kind
		}
	}
	ahead := *l
	if !ahead.AtName() {
		return tile.Map
	}
	name := ahead.Name("")
	if _, err := npu.ParseDType(name[strings.LastIndex(name, ".")+1:]); err == nil || strings.Contains(name, ".") && npu.LookupOp(name) == nil {
		return tile.Map
	}
	operator := graphtext.Operator(l, name)
	kind, ok := map[npu.Kind]tile.OpKind{npu.KindReduce: tile.Reduce, npu.KindTensor: tile.Apply, npu.KindRows: tile.Rows}[operator.Kind]
	if !ok {
		return tile.Map
	}
	*l, op.Operator = ahead, operator.Name
	return kind
}

func (s *scope) arguments(l *lex.Line, op *tile.Op) {
	l.Need("(")
	l.List(")", func() {
		switch key, ok := l.Key(); {
		case !ok:
			op.In = append(op.In, s.ref(l))
		case op.Kind == tile.MatMul && key == "dataflow":
			op.Dataflow = l.Name("a dataflow")
		case op.Kind == tile.MatMul && key == "sparsity":
			op.Sparsity = graphtext.Sparsity(l)
		case op.Kind == tile.MatMul && key == "blocks":
			op.Blocks = l.Int("the number of blocks")
		case op.Kind == tile.MatMul && key == "channels":
			op.Channels = l.Int("the number of channels")
		case op.Kind == tile.MatMul && key == "image":
			op.Image = l.Ints()
		case op.Kind == tile.MatMul:
			l.Find("setting of a matmul", key, []string{"group", "sparsity", "blocks", "channels", "image", "dataflow"})
			op.Group = l.Int("the group's size")
		case op.Kind == tile.Reduce:
			l.Failf("a reduction works on the last axis, and has no settings")
		case op.Kind == tile.Transpose:
			l.Failf("a transpose swaps the last two axes, and has no settings")
		default:
			if graphtext.CheckKey(l, npu.LookupOp(op.Operator), key); op.Attrs == nil {
				op.Attrs = map[string][]int{}
			}
			op.Attrs[key] = l.Ints()
		}
	})
	if op.Kind == tile.Apply {
		for _, key := range slices.Sorted(maps.Keys(op.OperatorAttrs())) {
			if len(op.Attrs[key]) != 1 {
				l.Failf("%s needs one number for its attribute, as in %s=[0]", op.Operator, key)
			}
		}
	}
	for more := (op.Kind == tile.Apply || op.Kind == tile.Rows) && l.Word("shapes"); more; more = l.Mark(",") {
		op.Shapes = append(op.Shapes, l.Ints())
	}
}

func (s *scope) atBox(l *lex.Line) bool {
	ahead := *l
	if !ahead.AtName() {
		return false
	}
	ahead.Name("")
	return ahead.At("[")
}

func (s *scope) ref(l *lex.Line) (r tile.Ref) {
	r.ID = s.operands.find(l, "parameter or "+s.either("tile", "buffer"))
	if r.Global = r.ID < len(s.Params); !r.Global {
		r.ID -= len(s.Params)
	}
	l.Need("[")
	l.List("]", func() {
		var origin tile.Expr
		if !l.Mark(":") {
			if origin = s.expr(l); !l.Mark("+") || !l.Mark(":") {
				l.Expected("`+:` and the number of elements, as in i+:|i|,")
			}
		}
		r.Origin, r.Extent = append(r.Origin, origin), append(r.Extent, s.expr(l))
	})
	return r
}

func (s *scope) expr(l *lex.Line) (e tile.Expr) {
	grouped, parts := l.Mark("("), 0
	for ; parts == 0 || l.At("-") || l.At("+") && !atExtent(l); parts++ {
		s.term(l, &e)
	}
	if grouped {
		l.Need(")")
	}
	if l.Mark("/") {
		if e.Div = l.Int("a divisor"); e.Div < 1 || parts > 1 && !grouped {
			l.Failf("a whole sum is divided, by a positive number, as in (k+1)/2")
		}
	}
	return e
}

func atExtent(l *lex.Line) bool {
	ahead := *l
	return ahead.Mark("+") && ahead.At(":")
}

func (s *scope) term(l *lex.Line, e *tile.Expr) {
	times := 1
	if !l.Mark("+") && l.Mark("-") {
		times = -1
	}
	if l.AtNumber() {
		if times *= l.Int("a number"); !l.Mark("*") {
			e.Const += times
			return
		}
	}
	t := tile.Term{Kind: tile.SizeVar, Times: times}
	if l.Mark("|") {
		t.Kind, t.ID = tile.ExtentVar, l.Find("loop", l.Variable("a loop's index"), s.loops())
		l.Need("|")
	} else if function(l, "iteration") {
		t.Kind, t.ID = tile.IterationVar, l.Find("loop", l.Variable("a loop's index"), s.loops())
		l.Need(")")
	} else if t.ID = l.Find("size or loop", l.Variable("a number, a size or a loop's index"), s.variables); t.ID >= len(s.Sizes) {
		t.Kind, t.ID = tile.IndexVar, t.ID-len(s.Sizes)
	}
	if times == 1 && l.Mark("*") {
		t.Times = l.Int("a factor")
	}
	e.Terms = append(e.Terms, t)
}
