package tile

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/lex"
	"npulab/internal/lists"
	"npulab/npu"
)

// Names gives the text of statements at a point in a kernel or a routine.
type Names struct {
	*Signature
	Tiles  []string
	Tokens []Token
	Loops  []string // the enclosing ones
}

// Names returns the names that the kernel's text uses: its own, with a suffix where two are alike.
func (k *Kernel) Names() Names {
	signature, operands, sizes, tokens := k.Signature, lex.Namer{}, lex.Namer{}, lex.Namer{}
	signature.Params, signature.Sizes = slices.Clone(k.Params), lists.Map(k.Sizes, sizes.Unique)
	for i, p := range k.Params {
		signature.Params[i].Name = operands.Unique(p.Name)
	}
	n := Names{Signature: &signature, Tokens: slices.Clone(k.Tokens)}
	n.Tiles = lists.Map(k.Tiles, func(t Tile) string { return operands.Unique(t.Name) })
	for i, t := range k.Tokens {
		n.Tokens[i].Name = tokens.Unique(t.Name)
	}
	return n
}

// Body returns the lines of the tokens and of the statements, each after a line break.
func (n Names) Body(body []Stmt) string {
	var b strings.Builder
	for _, t := range n.Tokens {
		fmt.Fprintf(&b, "\n  token %s = %d, %s -> %s", lex.Quote(t.Name), t.Initial, lex.Quote(t.Setter), lex.Quote(t.Waiter))
	}
	n.EachLine(body, func(s *Stmt, depth int, text string) {
		b.WriteString("\n" + strings.Repeat("  ", depth+1) + text)
		if origin := n.origin(s.Line); origin != "" {
			b.WriteString("  @ " + strconv.Quote(origin))
		}
	})
	return b.String()
}

// origin leaves out a statement's place in the text that it was read from, which says nothing in a new one.
func (n Names) origin(line string) string {
	rest, parsed := strings.CutPrefix(line, n.Parsed+":")
	if n.Parsed == "" || !parsed {
		return line
	}
	_, origin, _ := strings.Cut(rest, ", from ")
	return origin
}

// EachLine visits the statements in text order, with the number of loops around each.
func (n Names) EachLine(body []Stmt, visit func(s *Stmt, depth int, text string)) {
	for i := range body {
		s := &body[i]
		if s.Kind == For && s.Loop != nil {
			header, inner := n.Loop(s.Loop)
			visit(s, len(n.Loops), header)
			inner.EachLine(s.Body, visit)
		} else {
			visit(s, len(n.Loops), n.simple(s))
		}
	}
}

// Quote returns one statement of a body for a message, with its line if it has one.
func (n Names) Quote(body []Stmt, stmt *Stmt) (quoted string) {
	n.EachLine(body, func(s *Stmt, _ int, text string) {
		if s == stmt {
			quoted = "`" + text + "`"
		}
	})
	if stmt.Line != "" {
		quoted += " (" + stmt.Line + ")"
	}
	return quoted
}

func (n Names) simple(s *Stmt) string {
	switch {
	case s.Kind == Do && s.Op != nil:
		return n.Op(s.Op)
	case s.Kind == Set && within(s.ID, len(n.Tokens)):
		return lex.Quote(n.Tokens[s.ID].Setter) + ": set " + lex.Quote(n.Tokens[s.ID].Name)
	case s.Kind == Wait && within(s.ID, len(n.Tokens)):
		return lex.Quote(n.Tokens[s.ID].Waiter) + ": wait " + lex.Quote(n.Tokens[s.ID].Name)
	case s.Kind == Next:
		return "next " + nameAt(n.Tiles, s.ID)
	case s.Kind == Behind:
		return string(Behind)
	}
	return string(s.Kind) + " " + nameAt(nil, s.ID)
}

// Loop returns a loop's header, and the names for its body.
func (n Names) Loop(l *Loop) (string, Names) {
	taken := lex.Namer{}
	for _, name := range slices.Concat(n.Sizes, n.Loops) {
		taken[name] = true
	}
	name := taken.Unique(l.Name)
	bounds := n.extreme("min", append([]Expr{l.Bound}, l.Limits...))
	if len(l.Starts) > 0 {
		bounds = n.extreme("max", l.Starts) + " to " + bounds
	}
	text := fmt.Sprintf("for %s in %s step %d", lex.QuoteVariable(name), bounds, l.Step)
	if l.Across != "" {
		text += " across " + lex.Quote(l.Across)
	} else if l.Independent {
		text += " independent"
	}
	n.Loops = append(slices.Clip(n.Loops), name)
	return text, n
}

func (n Names) extreme(function string, of []Expr) string {
	if len(of) == 1 {
		return n.expr(of[0])
	}
	return function + "(" + strings.Join(lists.Map(of, n.expr), ", ") + ")"
}

// Expr returns an expression's text.
func (n Names) Expr(e Expr) string { return n.expr(e) }

// Op returns an operation's text, after its unit's name.
func (n Names) Op(op *Op) string {
	in, arrow := lists.Map(op.In, n.ref), " = "
	if op.Adds {
		arrow = " += "
	}
	var text string
	switch op.Kind {
	case Copy:
		if arrow, text = " <- ", strings.Join(in, ", "); op.Pick != nil {
			text = op.Pick.text(in)
		}
	case Map:
		text = n.formula(op.Steps, in)
	case MatMul, Transpose:
		text = string(op.Kind) + arguments(op, in)
	default:
		text = lex.Quote(op.Operator) + arguments(op, in)
	}
	text = n.ref(op.Out) + arrow + text + clause(" over ", lists.Map(op.Over, func(depth int) string { return variableAt(n.Loops, depth) }))
	text += clause(" shared with ", lists.Map(op.Sharers, lex.Quote))
	if op.Unit != "" {
		text = lex.Quote(op.Unit) + ": " + text
	}
	return text
}

func arguments(op *Op, in []string) string {
	for _, key := range slices.Sorted(maps.Keys(op.Attrs)) {
		in = append(in, fmt.Sprintf("%s=%v", lex.Quote(key), op.Attrs[key]))
	}
	if op.Group != 0 {
		in = append(in, fmt.Sprintf("group=%d", op.Group))
	}
	if op.Sparsity != 0 {
		in = append(in, "sparsity="+op.Sparsity.String())
	}
	if op.Blocks != 0 {
		in = append(in, fmt.Sprint("blocks=", op.Blocks))
	}
	if op.Channels != 0 {
		in = append(in, fmt.Sprint("channels=", op.Channels))
	}
	if op.Image != nil {
		in = append(in, fmt.Sprint("image=", op.Image))
	}
	if op.Dataflow != "" {
		in = append(in, "dataflow="+lex.Quote(op.Dataflow))
	}
	return "(" + strings.Join(in, ", ") + ")" + clause(" shapes ", lists.Map(op.Shapes, npu.Shape.String))
}

// ref gives each axis as origin+:extent, or as :extent if it starts at 0.
func (n Names) ref(r Ref) string {
	axes := lists.Map(r.Extent, func(e Expr) string { return ":" + n.expr(e) })
	for a := range min(len(axes), len(r.Origin)) {
		if origin := n.expr(r.Origin[a]); origin != "0" {
			axes[a] = origin + "+" + axes[a]
		}
	}
	names := n.Tiles
	if r.Global {
		names = n.paramNames()
	}
	return nameAt(names, r.ID) + "[" + strings.Join(axes, ", ") + "]"
}

func (n Names) expr(e Expr) string {
	parts := lists.Map(e.Terms, n.term)
	if e.Const != 0 || len(parts) == 0 {
		parts = append(parts, strconv.Itoa(e.Const))
	}
	text := parts[0]
	for _, part := range parts[1:] {
		if part[0] != '-' {
			text += "+"
		}
		text += part
	}
	if e.Div <= 1 {
		return text
	}
	if len(parts) > 1 {
		text = "(" + text + ")"
	}
	return text + "/" + strconv.Itoa(e.Div)
}

func (n Names) term(t Term) string {
	name := variableAt(n.Loops, t.ID)
	switch t.Kind {
	case SizeVar:
		name = variableAt(n.Sizes, t.ID)
	case ExtentVar:
		name = "|" + name + "|"
	case IterationVar:
		name = "iteration(" + name + ")"
	}
	switch t.Times {
	case 1:
		return name
	case -1:
		return "-" + name
	}
	return strconv.Itoa(t.Times) + "*" + name
}
