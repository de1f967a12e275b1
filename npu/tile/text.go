package tile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Names gives the text of loops and operations at a point in a kernel or a routine.
type Names struct {
	*Signature
	Tiles []string
	Loops []string // the enclosing ones
}

// Loop returns a loop's header, and the names for its body.
func (n Names) Loop(l *Loop) (string, Names) {
	text := fmt.Sprintf("for %s in %s step %d", l.Name, n.expr(l.Bound), l.Step)
	if l.Across != "" {
		text += " across " + l.Across
	} else if l.Independent {
		text += " independent"
	}
	n.Loops = append(slices.Clip(n.Loops), l.Name)
	return text, n
}

// Op returns an operation's text, after its unit's name.
func (n Names) Op(op *Op) string {
	in := mapped(op.In, n.ref)
	var text string
	switch op.Kind {
	case Map:
		text = n.ref(op.Out) + " = " + formula(op.Steps, in)
	case Copy:
		text = n.ref(op.Out) + " <- " + strings.Join(in, ", ")
	default:
		name := cmp.Or(op.Operator, string(op.Kind))
		for _, key := range slices.Sorted(maps.Keys(op.Attrs)) {
			in = append(in, fmt.Sprintf("%s=%v", key, op.Attrs[key]))
		}
		if len(op.Shapes) > 0 {
			in = append(in, fmt.Sprintf("shapes=%v", op.Shapes))
		}
		if op.Group > 0 {
			in = append(in, fmt.Sprintf("group=%d", op.Group))
		}
		text = fmt.Sprintf("%s = %s(%s)", n.ref(op.Out), name, strings.Join(in, ", "))
	}
	if len(op.Over) > 0 {
		text += " over " + strings.Join(mapped(op.Over, func(depth int) string { return n.Loops[depth] }), ", ")
	}
	if op.Unit != "" {
		text = op.Unit + ": " + text
	}
	return text
}

// formula nests the steps, and names those that are used more than once.
func formula(steps []Step, operands []string) string {
	uses := map[int]int{}
	for _, s := range steps {
		for _, arg := range s.Args {
			uses[arg]++
		}
	}
	var named []string
	for _, s := range steps {
		args := mapped(s.Args, func(i int) string { return operands[i] })
		text := fmt.Sprintf("%s.%v(%s)", s.Op, s.DType, strings.Join(args, ", "))
		if s.Op == "" {
			text = strconv.FormatFloat(float64(s.Value), 'g', -1, 64)
		} else if uses[len(operands)] > 1 {
			name := fmt.Sprintf("%%%d", len(named))
			named, text = append(named, name+" = "+text), name
		}
		operands = append(operands, text)
	}
	if len(named) > 0 {
		return operands[len(operands)-1] + " where " + strings.Join(named, ", ")
	}
	return operands[len(operands)-1]
}

// ref gives each axis as origin+:extent, or as :extent if it starts at 0.
func (n Names) ref(r Ref) string {
	axes := make([]string, len(r.Origin))
	for a := range axes {
		if origin := n.expr(r.Origin[a]); origin != "0" {
			axes[a] = origin + "+"
		}
		axes[a] += ":" + n.expr(r.Extent[a])
	}
	box := "[" + strings.Join(axes, ", ") + "]"
	if r.Global {
		return n.Params[r.ID].Name + box
	}
	return n.Tiles[r.ID] + box
}

func (n Names) expr(e Expr) string {
	parts := mapped(e.Terms, n.term)
	if e.Const != 0 || len(parts) == 0 {
		parts = append(parts, strconv.Itoa(e.Const))
	}
	text := strings.Join(parts, "+")
	if e.Div <= 1 {
		return text
	}
	if len(parts) > 1 {
		text = "(" + text + ")"
	}
	return text + "/" + strconv.Itoa(e.Div)
}

func (n Names) term(t Term) string {
	var name string
	switch t.Kind {
	case SizeVar:
		name = n.Sizes[t.ID]
	case IndexVar:
		name = n.Loops[t.ID]
	case ExtentVar:
		name = "|" + n.Loops[t.ID] + "|"
	}
	if t.Times != 1 {
		return fmt.Sprintf("%d*%s", t.Times, name)
	}
	return name
}

// Heading returns the form "matmul0(a: i8, b: i4; m, n)".
func (s *Signature) Heading() string {
	params := mapped(s.Params, func(p Param) string { return fmt.Sprintf("%s: %v", p.Name, p.DType) })
	return fmt.Sprintf("%s(%s; %s)", s.Name, strings.Join(params, ", "), strings.Join(s.Sizes, ", "))
}

// Text returns a call of the given callee, with a line for each view.
func (c *Call) Text(callee *Signature, tensorName func(int) string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "call %s", callee.Name)
	for i, size := range c.Sizes {
		fmt.Fprintf(&b, " %s=%d", callee.Sizes[i], size)
	}
	b.WriteString("  #")
	for _, s := range c.Sources {
		b.WriteString(" " + s.Name)
	}
	for i, arg := range c.Args {
		fmt.Fprintf(&b, "\n  %s = %s%v", callee.Params[i].Name, tensorName(arg.Tensor), arg.Layout)
	}
	return b.String()
}

// String prints the kernel.
func (k *Kernel) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "kernel %s", k.Heading())
	for _, t := range k.Tiles {
		fmt.Fprintf(&b, "\n  tile %s: %v%v", t.Name, t.DType, t.Layout)
	}
	writeBody(&b, k.Body, Names{Signature: &k.Signature, Tiles: mapped(k.Tiles, func(t Tile) string { return t.Name })})
	return b.String()
}

func writeBody(b *strings.Builder, body []Stmt, names Names) {
	indent := "\n" + strings.Repeat("  ", len(names.Loops)+1)
	for _, s := range body {
		if s.Loop == nil {
			b.WriteString(indent + names.Op(s.Op))
			continue
		}
		header, inner := names.Loop(s.Loop)
		b.WriteString(indent + header)
		writeBody(b, s.Body, inner)
	}
}

// String prints the kernels, then the calls.
func (m *Module) String() string {
	if m == nil {
		return "<no tile IR>"
	}
	parts := append([]string{"module " + m.Name}, mapped(m.Kernels, (*Kernel).String)...)
	calls := mapped(m.Calls, func(c Call) string {
		return c.Text(&m.Kernels[c.Callee].Signature, func(i int) string { return m.Tensors[i].Name })
	})
	return strings.Join(append(parts, strings.Join(calls, "\n")), "\n\n")
}

func mapped[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}
