package lower

import (
	"go/types"
	"reflect"
	"strings"
	"unsafe"

	"golang.org/x/tools/go/ssa"

	"npulab/repl/internal/cell/library"
	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/cell/rtype"
)

const staleBindings = "the bindings of %s are out of date; run go generate ./... and build again"

// refused are the functions that would describe the interpreter, not the cell.
var refused = map[string]bool{
	"runtime.Caller": true, "runtime.Callers": true, "runtime.CallersFrames": true, "runtime.FuncForPC": true,
	"runtime.Stack": true, "runtime/debug.Stack": true, "runtime/debug.PrintStack": true,
	"runtime/debug.SetMaxStack": true, "runtime.Breakpoint": true,
}

func isInterpreted(pkg *types.Package) bool {
	return pkg != nil && (pkg.Path() == "main" || pkg.Path() == "slices" || pkg.Path() == "$ssa" || strings.HasPrefix(pkg.Path(), "shims/"))
}

// compiledType returns the type that is linked in under t's name, or nil if t
// has to be built.
func compiledType(t *types.Named) reflect.Type {
	if isInterpreted(t.Obj().Pkg()) {
		return nil
	}
	if t.TypeArgs() != nil {
		return library.Instance(t, rtype.Name(t))
	}
	r := library.Type(t.Obj())
	if r == nil {
		refuse("the type %s is not available in cells", t)
	}
	return r
}

// A callee is compiled code or an interpreted function.
type callee struct {
	compiled reflect.Value // erased
	slot     *machine.Slot
}

func (c callee) call(args []reflect.Value) []reflect.Value {
	if c.slot != nil {
		return c.slot.Load().Call(args)
	}
	return c.compiled.Call(args)
}

// signature returns the erased type of a function, receiver first.
func (p *Program) signature(s *types.Signature, first ...reflect.Type) reflect.Type {
	if s.Recv() != nil {
		first = append(first, p.erased(s.Recv().Type()))
	}
	return rtype.Signature(p.types.Real(s), first...)
}

func (p *Program) resolve(fn *ssa.Function) callee {
	obj, _ := fn.Object().(*types.Func)
	if obj != nil && !isWrapper(fn) {
		if c, ok := p.resolveDeclared(obj, fn.Signature); ok {
			return c
		}
	}
	if slot := p.shared[fn]; slot != nil {
		return callee{slot: slot}
	}
	return callee{slot: p.enqueue(fn)}
}

// isWrapper reports whether fn only passes its arguments on to a method.
func isWrapper(fn *ssa.Function) bool {
	kind, _, _ := strings.Cut(fn.Synthetic, " ")
	return kind == "bound" || kind == "thunk" || kind == "wrapper"
}

// resolveDeclared finds a function that is compiled, or that a cell declared.
// It fails for one whose SSA form has to be lowered.
func (p *Program) resolveDeclared(obj *types.Func, signature *types.Signature) (callee, bool) {
	if slot := p.slots[obj]; slot != nil {
		return callee{slot: slot}, true
	}
	name := obj.Origin().FullName()
	code, replaced := machine.Replacement(name)
	switch {
	case replaced:
	case refused[name]:
		refuse("%s is not supported in cells: it would describe the interpreter, not the cell", name)
	case isInterpreted(obj.Pkg()) || p.library.Source(obj.Pkg()) != nil:
		return callee{}, false
	case obj.Origin().Signature().RecvTypeParams() != nil:
		refuse("the generic method %s is not supported in cells", name)
	case signature.Recv() != nil:
		code = p.compiledMethod(obj)
	default:
		code = library.Value(obj)
	}
	if !code.IsValid() || rtype.Signature(code.Type()) != p.signature(signature) {
		refuse(staleBindings, name)
	}
	return callee{compiled: rtype.EraseFunc(machine.Guarded(name, library.WithContext(obj.Pkg().Path(), code, machine.Context)))}, true
}

func (p *Program) compiledMethod(obj *types.Func) reflect.Value {
	receiver := obj.Signature().Recv().Type()
	if !obj.Exported() {
		// Only the method table of a type that embeds its receiver gets here.
		return reflect.MakeFunc(p.signature(obj.Signature()), func([]reflect.Value) []reflect.Value {
			panic("the private method " + obj.FullName() + " cannot be called through a type of a cell")
		})
	}
	method, _ := p.types.Real(receiver).MethodByName(obj.Name())
	return method.Func
}

// address returns where a package-level variable is.
func (p *Program) address(g *ssa.Global) rtype.Word {
	obj := g.Object()
	if isInterpreted(obj.Pkg()) {
		return p.variable(obj).UnsafePointer()
	}
	v := library.Value(obj)
	if !v.IsValid() || rtype.Erase(v.Type().Elem()) != p.erased(obj.Type()) {
		refuse(staleBindings, obj.Pkg().Path())
	}
	return v.UnsafePointer()
}

// fieldIndex returns the place of field i in the real form of a struct type.
// A compiled struct may have other private fields than its export data.
func (p *Program) fieldIndex(t types.Type, i int) int {
	name, real := t.Underlying().(*types.Struct).Field(i).Name(), p.types.Real(t)
	if i < real.NumField() && real.Field(i).Name == name {
		return i
	}
	field, ok := real.FieldByName(name)
	if !ok || len(field.Index) > 1 {
		refuse(staleBindings, t)
	}
	return field.Index[0]
}

// method implements an entry in the method table of t: it follows embedded
// fields to the method's own receiver.
func (p *Program) method(t types.Type, selection *types.Selection) rtype.Method {
	type step struct {
		offset  uintptr
		pointer bool
	}
	var steps []step
	path := selection.Index()
	for _, i := range path[:len(path)-1] {
		s := step{offset: p.types.Real(t).Field(p.fieldIndex(t, i)).Offset}
		t = types.Unalias(t.Underlying().(*types.Struct).Field(i).Type())
		if pointer, ok := t.(*types.Pointer); ok {
			t, s.pointer = pointer.Elem(), true
		}
		steps = append(steps, s)
	}
	target, byPointer := p.ownMethod(t, selection.Obj().(*types.Func))
	receiverType := p.erased(t)
	return func(at rtype.Word, args []reflect.Value) []reflect.Value {
		for _, s := range steps {
			if at = unsafe.Add(machine.NotNil(at), s.offset); s.pointer {
				at = *(*rtype.Word)(at)
			}
		}
		receiver := reflect.ValueOf(at)
		if !byPointer {
			receiver = reflect.NewAt(receiverType, machine.NotNil(at)).Elem()
		}
		return target.call(append([]reflect.Value{receiver}, args...))
	}
}

// ownMethod resolves a method that t has without embedding.
func (p *Program) ownMethod(t types.Type, obj *types.Func) (target callee, byPointer bool) {
	if types.IsInterface(t) {
		return callee{compiled: machine.CallMethod(p.types.Real(t), obj.Name())}, false
	}
	receiver := obj.Signature().Recv().Type()
	_, byPointer = types.Unalias(receiver).(*types.Pointer)
	target, ok := p.resolveDeclared(obj, obj.Signature())
	if !ok {
		target = p.resolve(p.ssa.LookupMethod(receiver, obj.Pkg(), obj.Name()))
	}
	return target, byPointer
}

// displayName is a function's name in tracebacks.
func displayName(obj *types.Func) string {
	qualifier := ""
	if recv := obj.Signature().Recv(); recv != nil {
		qualifier = strings.TrimPrefix(types.TypeString(recv.Type(), func(*types.Package) string { return "" }), "*") + "."
	} else if obj.Pkg().Path() != "main" {
		qualifier = obj.Pkg().Name() + "."
	}
	return qualifier + obj.Name()
}
