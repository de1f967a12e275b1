package tiletext

import (
	"reflect"
	"strings"

	"npulab/internal/lex"
	"npulab/npu"
	"npulab/npu/internal/graphtext"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

const maxNesting = 10_000

// node is a part of a Map's formula: a box, the name of another part, or a step.
type node struct {
	box   *tile.Ref
	named bool
	name  int
	step  tile.Step
	args  []*node
}

// formula numbers the parts that "where" names, in order, and then the rest as it meets them.
func (s *scope) formula(l *lex.Line, op *tile.Op) {
	result := s.node(l, 0, 0)
	f := numbering{line: l, op: op, names: map[int]int{}}
	for more := l.Word("where"); more; more = l.Mark(",") {
		l.Need("%")
		name := l.Int("a number")
		if _, taken := f.names[name]; taken {
			l.Failf("%%%d is given twice", name)
		}
		l.Need("=")
		f.names[name] = f.add(s.node(l, 0, 0), true)
	}
	if id := f.add(result, false); id < 0 || id != len(op.Steps)-1 {
		l.Failf("a formula's result must be its last operator, or a number")
	}
	for _, step := range op.Steps {
		for i, id := range step.Args {
			if step.Args[i] = len(op.In) + id; id < 0 {
				step.Args[i] = ^id
			}
		}
	}
}

// node gives a number that has no type of its own the type outer.
func (s *scope) node(l *lex.Line, outer npu.DType, depth int) *node {
	switch ahead := *l; {
	case depth > maxNesting:
		l.Failf("the formula nests more than %d deep", maxNesting)
	case l.Mark("%"):
		return &node{named: true, name: l.Int("a number")}
	case s.atBox(l):
		return &node{box: new(s.ref(l))}
	case l.AtNumber() || ahead.Word("exactly"):
		return number(l, outer)
	}
	name := l.Name("an operator, a box or a number")
	if dtype, err := npu.ParseDType(name); err == nil {
		l.Need("(")
		n := number(l, dtype)
		l.Need(")")
		return n
	}
	dot := strings.LastIndex(name, ".")
	if dot < 0 {
		if _, isOperand := s.operands.index[name]; isOperand {
			l.Expected("a box such as [:n, i+:|i|]")
		}
		l.Failf("an element-wise operator needs the type of its result, as in %s.f32", elementwise(l, name))
	}
	dtype, err := npu.ParseDType(name[dot+1:])
	l.Check(err)
	n := &node{step: tile.Step{DType: dtype}}
	if l.Need("("); strings.EqualFold(name[:dot], "position") {
		n.step.Position = s.position(l)
		return n
	}
	n.step.Op = elementwise(l, name[:dot])
	l.List(")", func() {
		if ahead := *l; ahead.Word("table") && ahead.Mark("=") {
			*l = ahead
			n.step.Table = l.Ints()
			return
		}
		n.args = append(n.args, s.node(l, dtype, depth+1))
	})
	return n
}

func elementwise(l *lex.Line, name string) string {
	op := graphtext.Operator(l, name)
	if op.Kind != npu.KindElementwise {
		l.Failf("%s is not element-wise, so it cannot be part of a formula", op.Name)
	}
	return op.Name
}

func number(l *lex.Line, dtype npu.DType) *node {
	exact := l.Word("exactly")
	v := l.Float()
	switch {
	case dtype == 0:
		l.Failf("this number needs a type, as in f32(%v)", v)
	case exact:
	case dtype.IsFloat():
		v = dtype.Round(v)
	case dtype.Round(v) != v:
		l.Failf("%v cannot hold %v; give the number its own type, as in f32(%[2]v)", dtype, v)
	}
	return &node{step: tile.Step{DType: dtype, Value: layout.Number(v)}}
}

func (s *scope) position(l *lex.Line) *tile.Position {
	var p tile.Position
	l.List(")", func() {
		key := l.Keyword("axis", "origin")
		if l.Need("="); key == "axis" {
			p.Axis = l.Int("an axis")
		} else {
			p.Origin = s.expr(l)
		}
	})
	return &p
}

// numbering calls step i by i, and input i by ^i until the inputs are counted.
type numbering struct {
	line    *lex.Line
	op      *tile.Op
	names   map[int]int
	unnamed []int // inputs
}

func (f *numbering) add(n *node, named bool) int {
	switch {
	case n.named:
		id, ok := f.names[n.name]
		if !ok {
			f.line.Failf("%%%d must be given after `where`, before any other name that uses it", n.name)
		}
		return id
	case n.box != nil:
		return ^f.input(*n.box, named)
	}
	for _, arg := range n.args {
		n.step.Args = append(n.step.Args, f.add(arg, false))
	}
	f.op.Steps = append(f.op.Steps, n.step)
	return len(f.op.Steps) - 1
}

// input takes like boxes that have no name for one input.
func (f *numbering) input(box tile.Ref, named bool) int {
	if !named {
		for _, i := range f.unnamed {
			if f.op.In[i].ID == box.ID && reflect.DeepEqual(f.op.In[i], box) {
				return i
			}
		}
		f.unnamed = append(f.unnamed, len(f.op.In))
	}
	f.op.In = append(f.op.In, box)
	return len(f.op.In) - 1
}
