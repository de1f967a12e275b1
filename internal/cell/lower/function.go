package lower

import (
	"fmt"
	"go/token"
	"go/types"
	"io"
	"reflect"
	"strconv"
	"strings"

	"github.com/traefik/yaegi/interp"
	"golang.org/x/tools/go/ssa"

	"npulab/internal/cell/machine"
	"npulab/internal/cell/rtype"
)

// A function is the text of one function being written for yaegi.
//
// In that text pN is a parameter, vN a variable and LN a label. TN is a type,
// KN a constant and FN an operation, all supplied from outside as symbols.
type function struct {
	*Program
	fn   *ssa.Function
	plan *plan

	body      strings.Builder
	symbols   map[string]reflect.Value
	typeNames map[reflect.Type]string
	locals    []local
	exprs     map[ssa.Value]expr
	tuples    map[ssa.Value][]expr
	places    map[ssa.Value]expr // what a folded address points at
	checked   map[[2]ssa.Value]*ssa.BasicBlock

	block      *ssa.BasicBlock
	rank       map[*ssa.BasicBlock]int // in the order of writing
	labelled   map[*ssa.BasicBlock]bool
	sites      []token.Pos
	pos        token.Pos // of the instruction being lowered
	marked     token.Pos // what *at is known to stand for
	pending    bool      // a label has no statement yet
	firstFresh int       // how many locals there were before this instruction
}

type local struct {
	name string
	typ  reflect.Type
}

// An expr is an expression that cannot panic and has no effect.
type expr struct {
	text     string
	typ      reflect.Type
	compound bool // not a lone name
	operator bool // needs parentheses as an operand
	constant bool
}

func (e expr) String() string { return e.text }

func (e expr) operand() string {
	if e.operator {
		return "(" + e.text + ")"
	}
	return e.text
}

func (p *Program) lower(fn *ssa.Function) *machine.Function {
	if len(fn.Blocks) == 0 {
		refuse("%s has no body", fn)
	}
	readAfterCalls(fn)
	f := &function{
		Program: p, fn: fn, plan: makePlan(fn), sites: []token.Pos{fn.Pos()},
		symbols: map[string]reflect.Value{}, typeNames: map[reflect.Type]string{},
		exprs: map[ssa.Value]expr{}, tuples: map[ssa.Value][]expr{}, places: map[ssa.Value]expr{},
		checked: map[[2]ssa.Value]*ssa.BasicBlock{}, labelled: map[*ssa.BasicBlock]bool{},
	}
	f.moveTo(fn.Pos())
	var captured []reflect.Type
	for i, v := range fn.FreeVars {
		captured = append(captured, p.erased(v.Type()))
		f.exprs[v] = expr{text: "p" + strconv.Itoa(i), typ: captured[i]}
	}
	for i, v := range fn.Params {
		f.exprs[v] = expr{text: "p" + strconv.Itoa(len(captured)+i), typ: p.erased(v.Type())}
	}
	signature := p.signature(fn.Signature, captured...)
	f.blocks()
	name, hidden := f.name()
	return &machine.Function{
		Machine: p.machine, Name: name, Type: signature, Sites: f.sites,
		Wrapper: isWrapper(fn), Hidden: hidden, Code: f.interpret(f.text(signature)),
	}
}

// name returns the function's name in tracebacks, or that it has no place there.
func (f *function) name() (name string, hidden bool) {
	outer := f.fn
	for outer.Parent() != nil {
		outer = outer.Parent()
	}
	obj, _ := outer.Object().(*types.Func)
	switch {
	case f.job.names[outer] != "":
		name = f.job.names[outer]
	case obj != nil && obj.Name() != "_cell":
		name = displayName(obj)
	}
	if outer != f.fn && f.fn.Synthetic == "" {
		name = strings.TrimSuffix("func literal in "+name, " in ")
	}
	return name, isWrapper(f.fn) || obj != nil && obj.Pkg().Path() != "main"
}

func (f *function) moveTo(pos token.Pos) {
	if !pos.IsValid() {
		return
	}
	f.pos = pos
	if origin := f.fn.Pkg; origin != nil && origin.Pkg.Path() == "main" {
		f.job.pos = pos
	}
}

func (f *function) text(signature reflect.Type) string {
	var text strings.Builder
	text.WriteString("package p\nimport . \"machine\"\nfunc F(at *int, stop *bool")
	for i := range signature.NumIn() {
		fmt.Fprintf(&text, ", p%d %s", i, f.typeName(signature.In(i)))
	}
	text.WriteString(") (")
	for result := range signature.Outs() {
		text.WriteString(f.typeName(result) + ",")
	}
	text.WriteString(") {\n")
	for _, v := range f.locals {
		fmt.Fprintf(&text, "var %s %s\n", v.name, f.typeName(v.typ))
	}
	return text.String() + f.body.String() + "}\n"
}

// interpret hands the text to a new interpreter and returns its function.
func (f *function) interpret(text string) reflect.Value {
	in := interp.New(interp.Options{Stderr: io.Discard})
	f.symbols["Stop"] = reflect.ValueOf(machine.Stop)
	err := in.Use(interp.Exports{
		"machine/machine":                f.symbols,
		"github.com/traefik/yaegi/yaegi": {"convert": reflect.ValueOf(machine.Conversion)},
	})
	if err == nil {
		_, err = in.Eval(text)
	}
	if err != nil {
		panic(fmt.Errorf("yaegi: %w", err))
	}
	return in.Symbols("p")["p"]["F"]
}

func (f *function) emit(format string, args ...any) {
	fmt.Fprintf(&f.body, format+"\n", args...)
	f.pending = false
}

func (f *function) symbol(prefix string, v reflect.Value) string {
	name := prefix + strconv.Itoa(len(f.symbols))
	f.symbols[name] = v
	return name
}

func (f *function) typeName(t reflect.Type) string {
	if t.Name() != "" && t.PkgPath() == "" {
		return t.Name()
	}
	if f.typeNames[t] == "" {
		f.typeNames[t] = f.symbol("T", reflect.Zero(reflect.PointerTo(t)))
	}
	return f.typeNames[t]
}

func (f *function) newLocal(t reflect.Type) expr {
	v := local{"v" + strconv.Itoa(len(f.locals)), t}
	f.locals = append(f.locals, v)
	return expr{text: v.name, typ: t}
}

// spill evaluates e now, into a new variable.
func (f *function) spill(e expr) expr {
	v := f.newLocal(e.typ)
	f.emit("%s = %s", v, e)
	return v
}

// variable keeps a constant from yaegi, whose folding knows no overflow,
// division by zero or rounding.
func (f *function) variable(e expr) expr {
	if e.constant {
		return f.spill(e)
	}
	return e
}

// atom returns e as a lone name.
func (f *function) atom(e expr) expr {
	if e.compound {
		return f.spill(e)
	}
	return e
}

func (f *function) constant(v reflect.Value) expr {
	// yaegi takes an addressable value for a variable.
	return expr{text: f.symbol("K", reflect.ValueOf(v.Interface())), typ: v.Type(), constant: true}
}

func (f *function) integer(n int) expr { return f.constant(reflect.ValueOf(n)) }

// mark records the current position, before something that can panic.
func (f *function) mark() {
	if f.marked != f.pos {
		f.marked, f.sites = f.pos, append(f.sites, f.pos)
		f.emit("*at = %d", len(f.sites)-1)
	}
}

// failIf emits a failure that happens if the condition holds. Its position is
// recorded only then.
func (f *function) failIf(condition string, operation any, args ...expr) {
	before := f.marked
	f.emit("if %s {", condition)
	f.call(reflect.ValueOf(operation), args...)
	f.emit("}")
	f.marked = before
}

// call emits a call of compiled code and returns its results.
func (f *function) call(operation reflect.Value, args ...expr) []expr {
	return f.callExactly(rtype.EraseFunc(operation), args...)
}

// callExactly is call for an operation whose signature is already erased.
func (f *function) callExactly(operation reflect.Value, args ...expr) []expr {
	var in, out []string
	for _, arg := range args {
		in = append(in, arg.text)
	}
	var results []expr
	for t := range operation.Type().Outs() {
		results = append(results, f.newLocal(t))
		out = append(out, results[len(results)-1].text)
	}
	f.mark()
	call := f.symbol("F", operation) + "(" + strings.Join(in, ", ") + ")"
	if out != nil {
		call = strings.Join(out, ", ") + " = " + call
	}
	f.emit("%s", call)
	return results
}
