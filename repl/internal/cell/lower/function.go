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

	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/cell/rtype"
)

// A function is the text of one function being written for yaegi.
//
// In that text pN is a parameter, vN a variable and LN a label. TN is a type,
// KN a constant and FN an operation, all supplied from outside as symbols.
type function struct {
	*Program
	fn   *ssa.Function
	plan *plan

	body       strings.Builder
	symbols    map[string]reflect.Value
	typeNames  map[reflect.Type]string
	locals     []expr
	frame      int // the bytes of the large values that yaegi makes room for at each call
	firstFresh int // how many locals there were before this instruction

	exprs   map[ssa.Value]expr
	tuples  map[ssa.Value][]expr
	places  map[ssa.Value]expr               // what an elided address points at
	lengths map[ssa.Value]expr               // of the slices that were measured in advance
	checked map[[2]ssa.Value]*ssa.BasicBlock // where an index was checked against a slice

	block    *ssa.BasicBlock
	rank     map[*ssa.BasicBlock]int // in reverse postorder
	labelled map[*ssa.BasicBlock]bool
	nesting  int      // open braces
	failures []func() // what follows each brace that require has left open
	pending  bool     // a label has no statement yet

	sites  []token.Pos
	pos    token.Pos // of the instruction being lowered
	marked token.Pos // what *at is known to stand for
}

// passes rewrite a function's SSA form before it is written out.
var passes = []func(*ssa.Function){
	restoreRunDefers,
	readAfterCalls,
	hoistGlobals, // moves reads away from their statements, so it comes after
}

func (p *Program) lower(fn *ssa.Function) *machine.Function {
	if len(fn.Blocks) == 0 {
		refuse("%s has no body", fn)
	}
	for _, pass := range passes {
		pass(fn)
	}
	f := &function{
		Program: p, fn: fn, plan: makePlan(fn), sites: []token.Pos{fn.Pos()},
		symbols: map[string]reflect.Value{}, typeNames: map[reflect.Type]string{},
		exprs: map[ssa.Value]expr{}, tuples: map[ssa.Value][]expr{}, places: map[ssa.Value]expr{},
		checked: map[[2]ssa.Value]*ssa.BasicBlock{}, lengths: map[ssa.Value]expr{},
		labelled: map[*ssa.BasicBlock]bool{}, rank: map[*ssa.BasicBlock]int{},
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
	needMemory(f.frame)
	lowered := &machine.Function{
		Machine: p.machine, Name: name, Type: signature, Sites: f.sites, Frame: f.frame,
		Wrapper: isWrapper(fn), Hidden: hidden, Code: f.interpret(f.text(signature)),
	}
	p.offerAsKernel(fn, lowered)
	return lowered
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
	text.WriteString("package p\nimport . \"machine\"\nfunc F(at *int, live *bool")
	for i := range signature.NumIn() {
		fmt.Fprintf(&text, ", p%d %s", i, f.typeName(signature.In(i)))
	}
	text.WriteString(") (")
	for result := range signature.Outs() {
		text.WriteString(f.typeName(result) + ",")
	}
	text.WriteString(") {\n")
	for _, v := range f.locals {
		fmt.Fprintf(&text, "var %s %s\n", v, f.typeName(v.typ))
	}
	return text.String() + f.body.String() + "}\n"
}

// interpret hands the text to a new interpreter and returns its function.
func (f *function) interpret(text string) reflect.Value {
	in := interp.New(interp.Options{Stderr: io.Discard})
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
	v := expr{text: "v" + strconv.Itoa(len(f.locals)), typ: t}
	f.locals = append(f.locals, v)
	f.count(t, 2) // the variable, and the value on its way there
	return v
}

// count adds values to the frame, if they are large.
func (f *function) count(t reflect.Type, copies int) {
	if t.Size() >= machine.LargeValue {
		f.frame += copies * int(t.Size())
	}
}

// spill evaluates e now, into a new variable.
func (f *function) spill(e expr) expr {
	v := f.newLocal(e.typ)
	f.emit("%s = %s", v, e)
	return v
}

// variable keeps a constant from yaegi, whose constant folding knows no overflow,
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

// assign emits to = e, as x op= y if it can, which is a step less.
func (f *function) assign(to, e expr) {
	if e.update != "" && e.left == to.text {
		f.emit("%s %s", to, e.update)
	} else {
		f.emit("%s = %s", to, e)
	}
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
