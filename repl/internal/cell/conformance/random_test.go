package conformance

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var (
	programCount = flag.Int("programs", 40, "how many random programs to compare with go run")
	firstSeed    = flag.Int("seed", 1, "the seed of the first random program")
)

const programsPerBuild = 250

func TestRandomPrograms(t *testing.T) {
	var seeds []int
	for i := range *programCount {
		seeds = append(seeds, *firstSeed+i)
	}
	for batch := range slices.Chunk(seeds, programsPerBuild) {
		var programs []snippet
		for _, seed := range batch {
			programs = append(programs, snippet{fmt.Sprint("seed", seed), randomProgram(seed)})
		}
		compareWithGo(t, programs)
	}
}

// A generator writes a program whose output the language fixes. Expressions
// have no effects and cannot panic; statements do both. Every function burns
// fuel, so every program ends.
type generator struct {
	*rand.Rand
	fields    map[string][]variable // of the struct types
	variables []variable
	functions []function
	results   []string // the types that a return needs; nil at the top level
	labels    []string // of the enclosing loops
	names     int
}

type variable struct {
	name, typ string
	readOnly  bool
}

type function struct {
	name            string
	params, results []string
}

var (
	integers = []string{"int", "int8", "int16", "int32", "int64", "uint", "uint8", "uint16", "uint32", "uint64", "Small"}
	numbers  = append([]string{"float32", "float64"}, integers...)
	scalars  = append([]string{"bool", "string"}, numbers...)
	anyType  = append([]string{"Inner", "Outer", "[3]int16", "[]int32", "map[uint8]int", "*Inner", "Shape", "any"}, scalars...)
)

func pick[T any](g *generator, list ...T) T { return list[g.IntN(len(list))] }

func (g *generator) name(prefix string) string { g.names++; return fmt.Sprint(prefix, g.names) }

func randomProgram(seed int) string {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), fields: map[string][]variable{}}
	cells := []string{g.typeDeclarations(), g.methods(), g.globals()}
	for range 1 + g.IntN(2) {
		cells = append(cells, g.functionDeclaration())
	}
	for range 1 + g.IntN(2) {
		cells = append(cells, g.declaration()+"\nfunc() {\n\tdefer report()\n"+indent(g.body([]string{}, 1+g.IntN(2)))+"}()\n"+g.guarded(g.statement(2))+"\n")
	}
	return strings.Join(cells, cellBreak) + "for _, f := range later { fmt.Println(f()) }\n" + g.print(g.variables) + "\n"
}

func indent(text string) string {
	return "\t" + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n\t") + "\n"
}

// guarded keeps a statement at the top level, unless it might end the cell.
func (g *generator) guarded(statement string) string {
	if strings.Contains(statement, "panic") || strings.Contains(statement, "risky") || strings.Contains(statement, "fn") || strings.Contains(statement, "defer") {
		return "func() {\n\tdefer report()\n" + indent(statement) + "}()"
	}
	return "{\n" + indent(statement) + "}"
}

func (g *generator) typeDeclarations() string {
	text := "type Small " + pick(g, "int8", "uint16", "int32") + "\ntype Shape interface{ Area() int }\n"
	for _, name := range []string{"Inner", "Outer"} {
		text += "type " + name + " struct {\n"
		if name == "Outer" {
			text += "\tInner\n"
			g.fields[name] = append(g.fields[name], variable{name: "Inner", typ: "Inner"})
		}
		for i := range 2 + g.IntN(3) {
			f := variable{name: g.name(pick(g, "f", "F")), typ: pick(g, append(scalars, "[3]int16")...)}
			if i == 0 {
				f.typ = pick(g, integers...)
			}
			g.fields[name] = append(g.fields[name], f)
			text += "\t" + f.name + " " + f.typ + "\n"
		}
		text += "}\n"
	}
	return text + `var fuel = 60
var later []func() int
func report() { if r := recover(); r != nil { fmt.Println("recovered", r) } }
func clip(s string) string { return s[max(0, len(s)-12):] }
func hide[T any](v T) T { return v }
func upTo(n int) func(func(int) bool) { return func(yield func(int) bool) { for i := 0; i < n && yield(i); i++ {} } }
`
}

func (g *generator) globals() (text string) {
	for _, t := range anyType {
		v := variable{name: g.name("g"), typ: t}
		text += fmt.Sprintf("var %s %s = %s\n", v.name, t, g.literal(t, 0))
		g.variables = append(g.variables, v)
	}
	return text
}

func (g *generator) methods() string {
	field := g.fields["Inner"][0].name
	text := "func (s Small) Area() int { return int(s) * 3 }\nfunc (s Small) String() string { return fmt.Sprint(\"#\", int(s)) }\n"
	text += fmt.Sprintf("func (r *Inner) Bump() { r.%s++ }\n", field)
	return text + fmt.Sprintf("func (r Inner) Area() int { r.%s--; return int(r.%[1]s) }\n", field)
}

// scope returns the function that forgets what is declared from now on.
func (g *generator) scope() func() {
	variables, functions, results, labels := g.variables, g.functions, g.results, g.labels
	g.variables, g.functions = slices.Clone(variables), slices.Clone(functions)
	return func() { g.variables, g.functions, g.results, g.labels = variables, functions, results, labels }
}

func (g *generator) functionDeclaration() string {
	f, text := g.function(1 + g.IntN(3))
	g.functions = append(g.functions, f)
	return "func " + f.name + text + "\n"
}

// function returns a signature and a body.
func (g *generator) function(depth int) (function, string) {
	defer g.scope()()
	f := function{name: g.name("fn"), results: []string{}}
	var params, results []string
	for range g.IntN(4) {
		v := variable{name: g.name("p"), typ: pick(g, anyType...)}
		f.params, params, g.variables = append(f.params, v.typ), append(params, v.name+" "+v.typ), append(g.variables, v)
	}
	named := g.IntN(2) == 0
	var zeros []string
	for range g.IntN(3) {
		// The zero values of these are safe to use, and a recovered panic returns them.
		v := variable{name: g.name("r"), typ: pick(g, append(scalars, "Inner", "Outer", "[3]int16")...)}
		f.results, zeros = append(f.results, v.typ), append(zeros, "*new("+v.typ+")")
		if named {
			g.variables, v.typ = append(g.variables, v), v.name+" "+v.typ
		}
		results = append(results, v.typ)
	}
	body := "if fuel--; fuel < 0 { return " + strings.Join(zeros, ", ") + " }\n" + g.body(f.results, depth)
	return f, fmt.Sprintf("(%s) (%s) {\n%s}", strings.Join(params, ", "), strings.Join(results, ", "), indent(body))
}

func (g *generator) body(results []string, depth int) string {
	defer g.scope()()
	g.results, g.labels = results, nil
	return g.statements(depth) + "return " + g.expressions(results)
}

func (g *generator) statements(depth int) (text string) {
	first := len(g.variables)
	for range 1 + g.IntN(2+depth) {
		if g.IntN(3) == 0 {
			text += g.declaration() + "\n"
		}
		text += g.statement(depth) + "\n"
	}
	return text + g.print(g.variables[first:]) + "\n"
}

func (g *generator) block(depth int, declared ...variable) string {
	defer g.scope()()
	g.variables = append(g.variables, declared...)
	return "{\n" + indent(g.print(declared)+"\n"+g.statements(depth-1)) + "}"
}

func (g *generator) declaration() string {
	v := variable{name: g.name("v"), typ: pick(g, anyType...)}
	text := fmt.Sprintf("%s := (%s)(%s); _ = %[1]s", v.name, v.typ, g.expression(v.typ, 2))
	g.variables = append(g.variables, v)
	return text
}

func (g *generator) print(list []variable) string {
	if len(list) == 0 {
		list = []variable{pick(g, g.variables...)}
	}
	var names []string
	for _, v := range list {
		names = append(names, v.name)
	}
	return fmt.Sprintf("fmt.Printf(\"%s\\n\", %s)", strings.Repeat("%+v ", len(list)), strings.Join(names, ", "))
}
