package conformance

import (
	"fmt"
	"slices"
	"strings"
)

// variable returns one of type t, most often a recent one, or "".
func (g *generator) variable(t string, writable bool) string {
	name := ""
	for _, v := range slices.Backward(g.variables) {
		if v.typ == t && (!writable || !v.readOnly) {
			if name = v.name; g.IntN(2) == 0 {
				break
			}
		}
	}
	return name
}

// place returns something addressable of type t.
func (g *generator) place(t string, writable bool) string {
	places := []string{g.variable(t, writable), g.variable(t, writable)}
	for _, holder := range []string{"Inner", "Outer", "*Inner"} {
		for _, f := range slices.Concat(g.fields["Inner"], g.fields[holder]) {
			if base := g.variable(holder, false); f.typ == t && base != "" {
				places = append(places, base+"."+f.name)
			}
		}
	}
	if holder := map[string]string{"int16": "[3]int16", "int32": "[]int32"}[t]; holder != "" {
		places = append(places, fmt.Sprintf("%s[%s]", g.place(holder, false), pick(g, "0", "2", g.variable("uint8", false)+"%3")))
	}
	if p := g.variable("*Inner", false); t == "Inner" && p != "" {
		places = append(places, "(*"+p+")")
	}
	return pick(g, places...)
}

func (g *generator) expressions(types []string) string {
	var list []string
	for _, t := range types {
		list = append(list, g.expression(t, 2))
	}
	return strings.Join(list, ", ")
}

// expression returns one of type t that is not a constant.
func (g *generator) expression(t string, depth int) string {
	if depth == 0 || g.IntN(5) == 0 {
		return g.place(t, false)
	}
	of := func(t string) string { return g.expression(t, depth-1) }
	either := func(t string) string { return pick(g, of(t), of(t), g.literal(t, 0)) }
	switch {
	case g.IntN(12) == 0:
		return "hide[" + t + "](" + either(t) + ")"
	case t == "bool":
		return g.condition(depth - 1)
	case t == "string":
		return pick(g, "clip("+of(t)+" + "+either(t)+")", "clip(fmt.Sprint("+of(pick(g, scalars...))+"))", "min("+of(t)+", "+either(t)+")")
	case slices.Contains(integers, t):
		return g.integer(t, depth-1)
	case slices.Contains(numbers, t):
		// The conversion keeps a compiler from fusing a multiply and an add.
		return t + "(" + pick(g, of(pick(g, numbers...)), of(t)+pick(g, " + ", " - ", " * ")+either(t), either(t)+" / "+of(t), "-("+of(t)+")") + ")"
	case t == "[]int32" && g.IntN(2) == 0:
		return pick(g, "append("+of(t)+"[:3:3], "+of("int32")+")[1:]", g.place(t, false)+"[:3]")
	case t == "*Inner" && g.IntN(2) == 0:
		return "(&" + g.place("Inner", true) + ")"
	}
	return g.literal(t, depth)
}

func (g *generator) integer(t string, depth int) string {
	of := func(t string) string { return g.expression(t, depth) }
	switch g.IntN(9) {
	case 0:
		return t + "(" + of(pick(g, integers...)) + ")"
	case 1:
		return "(" + pick(g, "-", "^") + "(" + of(t) + "))"
	case 2:
		return "(" + pick(g, of(t), g.literal(t, 0)) + pick(g, " << ", " >> ") + g.shiftCount(depth) + ")"
	case 3:
		return "(" + of(t) + pick(g, " / ", " % ") + pick(g, "("+of(t)+" | 1)", "7", "2") + ")"
	case 4:
		return t + "(" + pick(g, "len("+of("string")+")", "len("+of("map[uint8]int")+")", of(pick(g, "Shape", "Outer", "*Inner"))+".Area()", of("map[uint8]int")+"[1]") + ")"
	case 5:
		return pick(g, "min(", "max(") + of(t) + ", " + of(t) + ")"
	}
	operands := []string{of(t), pick(g, of(t), g.literal(t, 0))}
	first := g.IntN(2)
	return "(" + operands[first] + pick(g, " + ", " - ", " * ", " & ", " | ", " ^ ", " &^ ") + operands[1-first] + ")"
}

func (g *generator) shiftCount(depth int) string {
	return "(" + g.expression(pick(g, "uint8", "uint64", "int", "int8"), depth) + pick(g, " & 7)", " & 127)")
}

func (g *generator) condition(depth int) string {
	switch g.IntN(5) {
	case 0:
		return "(!" + g.expression("bool", depth) + ")"
	case 1:
		return "(" + g.expression("bool", depth) + pick(g, " && ", " || ", " == ", " != ") + g.expression("bool", depth) + ")"
	case 2:
		t := pick(g, "Inner", "Outer", "[3]int16", "*Inner", "Shape", "any")
		return "(" + g.expression(t, depth) + pick(g, " == ", " != ") + g.expression(t, depth) + ")"
	}
	t := pick(g, append(numbers, "string")...)
	return "(" + g.expression(t, depth) + pick(g, " < ", " <= ", " > ", " >= ", " == ", " != ") + pick(g, g.expression(t, depth), g.literal(t, 0)) + ")"
}

// literal returns a new value of type t, whose parts are literals at depth 0.
func (g *generator) literal(t string, depth int) string {
	part := func(t string) string {
		if depth == 0 {
			return g.literal(t, 0)
		}
		return g.expression(t, depth-1)
	}
	switch t {
	case "bool":
		return pick(g, "true", "false")
	case "string":
		return pick(g, `""`, `"a"`, `"tile"`, `"é"`)
	case "float32", "float64":
		return t + "(" + pick(g, "0.1", "-2.5", "1e10", "3", "1.0/3", "16777217") + ")"
	case "Inner", "Outer":
		var fields []string
		for _, f := range g.fields[t] {
			if g.IntN(4) > 0 {
				fields = append(fields, f.name+": "+part(f.typ))
			}
		}
		return "(" + t + "{" + strings.Join(fields, ", ") + "})"
	case "*Inner":
		return "(&" + g.literal("Inner", depth) + ")"
	case "[3]int16", "[]int32":
		_, elem, _ := strings.Cut(t, "]")
		return "(" + t + "{" + part(elem) + ", " + part(elem) + ", " + part(elem) + "})"
	case "map[uint8]int":
		return "(" + t + "{1: " + part("int") + "})"
	case "Shape":
		return "Shape(" + part(pick(g, "Small", "Inner", "Outer", "*Inner")) + ")"
	case "any":
		return "any(" + part(pick(g, "Small", "Inner", "Outer", "*Inner", "int", "string", "int16", "float32")) + ")"
	}
	edges := map[string]string{
		"int": "-1 << 63", "int8": "-128", "int16": "-32768", "int32": "1<<31 - 1", "int64": "1<<63 - 1",
		"uint": "1 << 63", "uint8": "255", "uint16": "65535", "uint32": "1<<32 - 1", "uint64": "1<<64 - 1", "Small": "127",
	}
	return t + "(" + pick(g, "0", "1", "3", "100", fmt.Sprint(g.IntN(128)), edges[t]) + ")"
}
