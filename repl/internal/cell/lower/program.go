// Package lower turns checked cells into code that yaegi runs correctly.
//
// yaegi gets a good deal of valid Go wrong without a word, so it is given very
// little. go/ssa first reduces a cell to basic blocks: that settles closures,
// loop variables, named results, tuple assignment, switches, range loops,
// method values, constants and generics. Each function is then written out as
// assignments and gotos over erased types (see package rtype), and everything
// else is a call of an operation from package machine.
//
// A function gets an interpreter of its own. All state lives outside it, so a
// cell costs the same however many came before, and replaced code is freed.
package lower

import (
	"context"
	"fmt"
	"go/token"
	"go/types"
	"reflect"

	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"

	"npulab/internal/memory"
	"npulab/repl/internal/cell/check"
	"npulab/repl/internal/cell/library"
	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/cell/rtype"
)

// A Program holds the variables and functions of one session.
type Program struct {
	library *library.Library
	machine *machine.Machine
	ssa     *ssa.Program
	types   *rtype.Builder

	variables map[types.Object]reflect.Value  // their addresses
	slots     map[types.Object]*machine.Slot  // of the functions that cells declare
	shared    map[*ssa.Function]*machine.Slot // of instances and of library source
	pinned    map[types.Object]bool           // used by generic code, which may yet be instantiated

	job job
}

// A job is the state of lowering one cell.
type job struct {
	slots   map[*ssa.Function]*machine.Slot
	names   map[*ssa.Function]string
	queue   []*ssa.Function
	dropped map[token.Pos]bool // see check.Unit
	pos     token.Pos          // in the cell, of what is being lowered
}

// NewProgram returns an empty Program whose code runs on m.
func NewProgram(lib *library.Library, m *machine.Machine) *Program {
	return &Program{
		library: lib, machine: m,
		ssa:       ssa.NewProgram(lib.Fset, ssa.InstantiateGenerics|ssa.BareInits),
		types:     rtype.NewBuilder(compiledType),
		variables: map[types.Object]reflect.Value{}, slots: map[types.Object]*machine.Slot{},
		shared: map[*ssa.Function]*machine.Slot{}, pinned: map[types.Object]bool{},
	}
}

// Add compiles a cell and puts its functions in place. It returns those that
// run the cell. If it fails, with [check.Problems] or ctx's error, it has
// changed nothing and has abandoned the unit.
func (p *Program) Add(ctx context.Context, u *check.Unit) (entries []*machine.Function, err error) {
	p.job = job{slots: map[*ssa.Function]*machine.Slot{}, names: map[*ssa.Function]string{}, dropped: u.Dropped}
	defer func() {
		if r := recover(); r != nil {
			err = p.explain(r)
		}
		if err != nil {
			p.abandon(u)
		}
		p.job = job{}
	}()
	if u.Extended != nil {
		p.ssa.MethodSets = typeutil.MethodSetCache{}
	}
	pkg := p.buildSource(&u.Source)
	publish := p.rebuildTypes(u)
	bodies := p.place(u)
	starts := []*machine.Slot{}
	// A cell's variable may be named init. That hides the initializer, which only whole files need.
	if initializer := pkg.Func("init"); initializer != nil && len(initializer.Blocks[0].Instrs) > 1 {
		starts = append(starts, p.enqueue(initializer))
	}
	if u.Entry != nil {
		starts = append(starts, p.enqueue(p.ssa.FuncValue(u.Entry)))
	}
	if err := p.drain(ctx); err != nil {
		return nil, err
	}
	publish()
	p.commit(u, bodies)
	for _, slot := range starts {
		entries = append(entries, slot.Load())
	}
	return entries, nil
}

// place gives the cell's variables and functions their storage. It returns the
// slots in which the functions wait until the whole cell has compiled.
func (p *Program) place(u *check.Unit) map[types.Object]*machine.Slot {
	bodies := map[types.Object]*machine.Slot{}
	for _, d := range u.Definitions {
		p.job.pos = d.Object.Pos()
		switch obj := d.Object.(type) {
		case *types.Var:
			if d.Replaces != nil {
				p.variables[obj] = p.variables[d.Replaces]
			} else {
				p.variable(obj)
			}
		case *types.Func:
			if obj.Signature().TypeParams() != nil || obj.Signature().RecvTypeParams() != nil {
				continue
			}
			if d.Replaces != nil {
				p.slots[obj] = p.slots[d.Replaces]
			} else if p.slots[obj] == nil {
				p.slots[obj] = new(machine.Slot)
			}
			body := p.ssa.FuncValue(d.Body)
			bodies[obj], p.job.names[body] = p.enqueue(body), displayName(obj)
		}
	}
	return bodies
}

func (p *Program) variable(v types.Object) reflect.Value {
	if _, ok := p.variables[v]; !ok {
		p.variables[v] = newVariable(p.erased(v.Type()))
	}
	return p.variables[v]
}

// newVariable is reflect.New, with room for the copy that is made of a constant or an initial value.
func newVariable(t reflect.Type) reflect.Value {
	needMemory(2 * int(t.Size()))
	return reflect.New(t)
}

func needMemory(size int) {
	if err := memory.Check(size); err != nil {
		refuse("%v", err)
	}
}

func (p *Program) rebuildTypes(u *check.Unit) (publish func()) {
	var all []func()
	for _, t := range u.Extended {
		all = append(all, p.types.Rebuild(t))
	}
	return func() {
		for _, publish := range all {
			publish()
		}
		if all == nil {
			return
		}
		var variables []reflect.Value
		for v, address := range p.variables {
			variables = append(variables, reflect.NewAt(p.types.Real(v.Type()), address.UnsafePointer()).Elem())
		}
		rtype.Refresh(variables, machine.Idle())
	}
}

func (p *Program) enqueue(fn *ssa.Function) *machine.Slot {
	if p.job.slots[fn] == nil {
		p.job.slots[fn], p.job.queue = new(machine.Slot), append(p.job.queue, fn)
	}
	return p.job.slots[fn]
}

// drain lowers the queued functions, and the methods of the types that they use.
func (p *Program) drain(ctx context.Context) error {
	for p.types.Link(p.method); len(p.job.queue) > 0; p.types.Link(p.method) {
		if err := ctx.Err(); err != nil {
			return err
		}
		fn := p.job.queue[0]
		p.job.queue = p.job.queue[1:]
		p.job.slots[fn].Store(p.lower(fn))
	}
	return nil
}

func (p *Program) commit(u *check.Unit, bodies map[types.Object]*machine.Slot) {
	p.types.Commit()
	for obj, body := range bodies {
		p.slots[obj].Store(body.Load())
	}
	for fn, slot := range p.job.slots {
		if fn.Parent() == nil && (fn.Origin() != nil || fn.Pkg != nil && fn.Pkg.Pkg.Path() != "main") {
			p.shared[fn] = slot
		} else if fn.Pkg != nil && fn.Pkg.Pkg == u.Package {
			fn.Blocks, fn.Locals, fn.AnonFuncs = nil, nil, nil // the ssa.Program would keep them for ever
		}
	}
	for _, d := range u.Definitions {
		if address, ok := p.variables[d.Object]; ok && u.WholeFile {
			address.Elem().SetZero()
		}
	}
	for _, obj := range u.UsedByGenerics() {
		p.pinned[obj] = true
	}
}

func (p *Program) abandon(u *check.Unit) {
	u.Abandon()
	p.ssa.MethodSets = typeutil.MethodSetCache{}
	p.types.Discard()
	for _, d := range u.Definitions {
		if d.Object.Pkg() == u.Package {
			p.Forget(d.Object)
		}
	}
}

// Forget frees objects that no later cell can name. Code that uses them keeps them.
func (p *Program) Forget(objects ...types.Object) {
	for _, obj := range objects {
		if !p.pinned[obj] {
			delete(p.variables, obj)
			delete(p.slots, obj)
		}
	}
}

// A refusal is the panic by which lowering gives up on a cell.
type refusal string

func refuse(format string, args ...any) { panic(refusal(fmt.Sprintf(format, args...))) }

func (p *Program) explain(reason any) error {
	message := fmt.Sprint("internal error while compiling this: ", reason)
	switch reason := reason.(type) {
	case refusal:
		message = string(reason)
	case rtype.Unsupported:
		message = string(reason) + " is not supported in cells"
	}
	return check.Problems{{Pos: p.job.pos, Message: message}}
}

// buildSource makes the SSA form of a package, and of those that it uses.
func (p *Program) buildSource(source *library.Source) *ssa.Package {
	pkg := p.ssa.CreatePackage(source.Package, source.Files, source.Info, false)
	for _, obj := range source.Info.Uses {
		home := obj.Pkg()
		if _, isPackage := obj.(*types.PkgName); isPackage || home == nil || home.Path() == "main" || p.ssa.Package(home) != nil {
			continue
		}
		if other := p.library.Source(home); other != nil {
			p.buildSource(other)
		} else if obj.Parent() == home.Scope() && home.Complete() {
			p.ssa.CreatePackage(home, nil, nil, false)
		}
	}
	pkg.Build()
	return pkg
}

func (p *Program) erased(t types.Type) reflect.Type { return rtype.Erase(p.types.Real(t)) }
