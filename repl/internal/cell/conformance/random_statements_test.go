package conformance

import (
	"fmt"
	"slices"
	"strings"
)

func (g *generator) statement(depth int) string {
	kinds := []func(int) string{g.assignment, g.assignment, g.update, g.tuple, g.call, g.call, g.commaOK, g.jump, g.risk, g.deferral}
	if depth > 0 {
		kinds = append(kinds, g.ifElse, g.loop, g.loop, g.tightLoop, g.tightLoop, g.valueSwitch, g.typeSwitch, g.closure, g.deferredClosure)
	}
	return pick(g, kinds...)(depth)
}

func (g *generator) assignment(int) string {
	t := pick(g, anyType...)
	return g.place(t, true) + " = " + g.expression(t, 3)
}

func (g *generator) update(int) string {
	t := pick(g, integers...)
	switch g.IntN(6) {
	case 0:
		return g.place(t, true) + pick(g, "++", "--")
	case 1:
		return g.place(pick(g, "Inner", "Outer", "*Inner"), true) + ".Bump()"
	case 2:
		return fmt.Sprintf("%s[%s%%4] += %s", g.place("map[uint8]int", false), g.place("uint8", false), g.expression("int", 1))
	case 3:
		return fmt.Sprintf("%s %s= %s", g.place(t, true), pick(g, "<<", ">>"), g.shiftCount(1))
	}
	return fmt.Sprintf("%s %s= %s", g.place(t, true), pick(g, "+", "-", "*", "^", "|", "&", "&^"), g.expression(t, 2))
}

func (g *generator) tuple(int) string {
	t, u := pick(g, anyType...), pick(g, scalars...)
	a, b, c := g.variable(t, true), g.variable(t, true), g.variable(u, true)
	if g.IntN(2) == 0 {
		return fmt.Sprintf("%s, %s = %[2]s, %[1]s", a, b)
	}
	return fmt.Sprintf("%s, %s, %s = %s", a, c, b, g.expressions([]string{t, u, t}))
}

func (g *generator) call(depth int) string {
	if len(g.functions) == 0 {
		return g.update(depth)
	}
	f := pick(g, g.functions...)
	var targets []string
	for _, t := range f.results {
		targets = append(targets, pick(g, "_", g.variable(t, true), g.variable(t, true)))
	}
	call := f.name + "(" + g.expressions(f.params) + ")"
	if targets == nil {
		return call
	}
	return pick(g, strings.Join(targets, ", ")+" = "+call, "fmt.Println("+call+")")
}

func (g *generator) commaOK(int) string {
	ok := g.variable("bool", true)
	if t := pick(g, "Small", "Inner", "Outer", "int", "string"); g.IntN(2) == 0 {
		return fmt.Sprintf("%s, %s = %s.(%s)", g.variable(t, true), ok, g.place("any", false), t)
	}
	return fmt.Sprintf("%s, %s = %s[%s%%4]", g.variable("int", true), ok, g.place("map[uint8]int", false), g.place("uint8", false))
}

func (g *generator) jump(depth int) string {
	var jumps []string
	if g.results != nil {
		jumps = append(jumps, "return "+g.expressions(g.results))
	}
	for _, label := range g.labels {
		jumps = append(jumps, "break "+label, "continue "+label, "break", "continue")
	}
	if jumps == nil {
		return g.assignment(depth)
	}
	return fmt.Sprintf("if %s { %s }", g.expression("bool", 2), pick(g, jumps...))
}

// risk is a statement that may panic, in one way only.
func (g *generator) risk(int) string {
	t := pick(g, integers...)
	return fmt.Sprintf("if %s { %s /* risky */ }", g.expression("bool", 1), pick(g,
		"panic("+g.expression(pick(g, "string", "Small", "Inner"), 1)+")",
		fmt.Sprintf("fmt.Println(%s / (%s & 3))", g.place(t, false), g.place(t, false)),
		fmt.Sprintf("fmt.Println(%s[int(%s)%%5])", g.place(pick(g, "[]int32", "[3]int16", "string"), false), g.place(t, false)),
		fmt.Sprintf("fmt.Println(%s.(%s))", g.place("Shape", false), pick(g, "Small", "Inner", "*Inner")),
	))
}

func (g *generator) deferral(depth int) string {
	switch {
	case g.results == nil:
		return g.assignment(depth)
	case g.IntN(3) == 0:
		return "defer report()"
	case g.IntN(2) == 0 && len(g.functions) > 0:
		f := pick(g, g.functions...)
		return "defer " + f.name + "(" + g.expressions(f.params) + ")"
	}
	return pick(g, "defer fmt.Println("+g.expression(pick(g, anyType...), 1)+")", "defer "+g.place("Inner", true)+".Bump()")
}

func (g *generator) deferredClosure(depth int) string {
	if g.results == nil {
		return g.assignment(depth)
	}
	return "defer func() {\n" + indent(pick(g, "", "fmt.Println(recover())\n")+g.body([]string{}, depth-1)) + "}()"
}

func (g *generator) closure(depth int) string {
	if g.IntN(3) == 0 {
		v := g.variable(pick(g, integers...), true)
		return pick(g,
			fmt.Sprintf("later = append(later, func() int { %s++; return int(%[1]s) + %s })", v, g.expression("int", 1)),
			fmt.Sprintf("later = append(later, %s.Area)", g.place(pick(g, "Inner", "Outer", "Shape", "Small"), false)))
	}
	defer g.scope()()
	f, text := g.function(depth - 1)
	g.functions = append(g.functions, f, f, f)
	return fmt.Sprintf("if %s := func%s; %[1]s != nil %[3]s", f.name, text, g.block(depth))
}

func (g *generator) ifElse(depth int) string {
	text := "if " + g.expression("bool", 2) + " " + g.block(depth)
	if g.IntN(2) == 0 {
		text += " else " + g.block(depth)
	}
	return text
}

func (g *generator) loop(depth int) string {
	defer g.scope()()
	label, i, v := g.name("L"), variable{g.name("i"), "int", true}, variable{name: g.name("e")}
	header, declared := "", []variable{i}
	switch g.IntN(6) {
	case 0:
		header = fmt.Sprintf("%s := range %s", i.name, pick(g, "3", "upTo(3)", "int("+g.place("uint8", false)+"%4)"))
	case 1:
		header = fmt.Sprintf("%s := 0; %[1]s < 3; %[1]s++", i.name)
	case 2, 3:
		v.typ = pick(g, numbers...)
		header = fmt.Sprintf("%s, %s := 0, %s; %[1]s < 3; %[1]s, %[2]s = %[1]s+1, %[2]s+%[4]s(%[1]s)", i.name, v.name, g.place(v.typ, false), v.typ)
	default:
		over := pick(g, variable{name: "[3]int16", typ: "int16"}, variable{name: "[]int32", typ: "int32"})
		v.typ, header = over.typ, fmt.Sprintf("%s, %s := range %s", i.name, v.name, g.place(over.name, false))
	}
	if v.typ != "" {
		declared = append(declared, v)
	}
	g.labels = append(slices.Clone(g.labels), label)
	body := g.block(depth, declared...)
	if !strings.Contains(body, " "+label+" ") {
		return "for " + header + " " + body
	}
	return label + ": for " + header + " " + body
}

// tightLoop has no calls, and variables that no closure captures, which is
// where the lowering moves reads and shares variables.
func (g *generator) tightLoop(int) string {
	t := pick(g, "int32", "int32", pick(g, integers...))
	own := []string{g.name("a"), g.name("b"), g.name("c")}
	place := func() string { return pick(g, append(own, g.place(t, true), g.place(t, true))...) }
	var step func(depth int) string
	step = func(depth int) string {
		switch kind := g.IntN(8); {
		case kind < 2 && depth > 0:
			return fmt.Sprintf("if %s < %s { %s } else { %s }; %s", place(), place(), step(depth-1), pick(g, "continue", "break", step(depth-1)), step(0))
		case kind < 4 && depth > 0:
			return fmt.Sprintf("for i := range 3 { %s; %s += %s(i); %s }", step(depth-1), place(), t, step(depth-1))
		case kind == 4:
			return fmt.Sprintf("%s, %s = %s, %s", pick(g, own...), pick(g, own...), place(), place())
		case kind == 5:
			return pick(g, place()+" = "+place(), g.variable("[]int32", true)+" = "+g.variable("[]int32", false), "*p += "+place())
		}
		return fmt.Sprintf("%s = %s %s %s*3", place(), place(), pick(g, "+", "-", "^"), place())
	}
	names := strings.Join(own, ", ")
	return fmt.Sprintf("{ var %s %s = %s; p := &%s; for range 3 { %s; %s }; fmt.Println(%[1]s, *p) }",
		names, t, g.expressions([]string{t, t, t}), g.place(t, true), step(3), step(2))
}

func (g *generator) valueSwitch(depth int) string {
	t := pick(g, integers...)
	tag, cases := "("+g.place(t, false)+" & 3)", []string{"case 0", "case 1, 3", "default"}
	if g.IntN(2) == 0 {
		tag, cases = "", []string{"case " + g.expressions([]string{"bool", "bool"}), "case " + g.expression("bool", 1), "default"}
	}
	g.Shuffle(len(cases), func(i, j int) { cases[i], cases[j] = cases[j], cases[i] })
	text := "switch " + tag + " {\n"
	for i, c := range cases {
		text += c + ": " + g.block(depth-1) + "\n"
		if i < len(cases)-1 && g.IntN(3) == 0 {
			text += "fallthrough\n"
		}
	}
	return text + "}"
}

func (g *generator) typeSwitch(depth int) string {
	v := g.name("t")
	text := fmt.Sprintf("switch %s := %s.(type) {\n", v, g.place("any", false))
	candidates := []string{"Small", "Inner", "Outer", "*Inner", "Shape", "int", "string", "int16"}
	for _, i := range g.Perm(len(candidates))[:3] {
		text += "case " + candidates[i] + ": " + g.block(depth-1, variable{name: v, typ: candidates[i]}) + "\n"
	}
	return text + "default: fmt.Printf(\"%T\\n\", " + v + ")\n}"
}
