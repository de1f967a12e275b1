package lower

import (
	"go/constant"
	"go/token"
	"go/types"
	"reflect"

	"golang.org/x/tools/go/ssa"

	"npulab/repl/internal/cell/machine"
	"npulab/repl/internal/cell/rtype"
)

func (f *function) real(v ssa.Value) reflect.Type { return f.types.Real(v.Type()) }

func (f *function) instruction(instr ssa.Instruction) {
	switch instr := instr.(type) {
	case *ssa.Phi:
	case *ssa.Jump:
		f.jump(instr.Block(), 0)
	case *ssa.If:
		f.branch(instr)
	case *ssa.Return:
		f.ret(instr)
	case *ssa.Panic:
		f.panic(instr)
	case *ssa.RunDefers:
		f.call(reflect.ValueOf(machine.RunDefers))
	case *ssa.Go:
		operation, args := f.callOperation(&instr.Call)
		f.call(machine.Go(operation), args...)
	case *ssa.Defer:
		f.deferCall(instr)
	case *ssa.Call:
		f.callInstruction(instr)
	case *ssa.Store:
		f.store(instr)
	case *ssa.Alloc:
		f.alloc(instr)
	case *ssa.FieldAddr:
		f.defineAddress(instr, f.field(f.place(instr.X), pointee(instr.X), instr.Field))
	case *ssa.IndexAddr:
		f.defineAddress(instr, f.element(instr))
	case *ssa.Send:
		f.call(machine.Send(f.real(instr.Chan)), f.values(instr.Chan, instr.X)...)
	case *ssa.MapUpdate:
		f.call(machine.Update(f.real(instr.Map)), f.values(instr.Map, instr.Key, instr.Value)...)
	case ssa.Value:
		f.define(instr, f.compute(instr)...)
	default:
		refuse("%T is not supported in cells", instr)
	}
}

// compute returns the value, or the tuple, of an instruction.
func (f *function) compute(v ssa.Value) []expr {
	switch v := v.(type) {
	case *ssa.BinOp:
		return []expr{f.binary(v)}
	case *ssa.UnOp:
		if v.Op == token.ARROW {
			return f.call(machine.Receive(f.real(v.X), v.CommaOk), f.value(v.X))
		}
		return []expr{f.unary(v)}
	case *ssa.Convert:
		return []expr{f.convert(f.value(v.X), f.erased(v.Type()))}
	case *ssa.ChangeType:
		if types.IsInterface(v.Type()) { // the method table names the interface
			return f.call(machine.ToInterface(f.real(v.X), f.real(v)), f.value(v.X))
		}
		return []expr{f.retype(f.value(v.X), f.erased(v.Type()))}
	case *ssa.MakeInterface:
		return f.call(machine.ToInterface(f.real(v.X), f.real(v)), f.value(v.X))
	case *ssa.ChangeInterface:
		return f.call(machine.ToInterface(f.real(v.X), f.real(v)), f.value(v.X))
	case *ssa.TypeAssert:
		return f.call(machine.Assert(f.real(v.X), f.types.Real(v.AssertedType), v.CommaOk), f.value(v.X))
	case *ssa.Extract:
		return f.tuples[v.Tuple][v.Index : v.Index+1]
	case *ssa.Field:
		return []expr{f.retype(f.field(f.variable(f.value(v.X)), v.X.Type(), v.Field), f.erased(v.Type()))}
	case *ssa.Index:
		return []expr{f.retype(f.indexValue(v.X, v.Index), f.erased(v.Type()))}
	case *ssa.Slice:
		return f.slice(v)
	case *ssa.SliceToArrayPointer:
		return f.call(reflect.ValueOf(machine.ArrayPointer), f.retype(f.value(v.X), anySlice), f.integer(f.real(v).Elem().Len()))
	case *ssa.MakeClosure:
		return []expr{f.funcValue(v.Fn.(*ssa.Function), f.values(v.Bindings...))}
	case *ssa.MakeSlice:
		return f.call(machine.MakeSlice(f.erased(v.Type())), f.atom(f.asInt(v.Len)), f.asInt(v.Cap))
	case *ssa.MakeChan:
		return f.call(machine.MakeChan(f.real(v)), f.asInt(v.Size))
	case *ssa.MakeMap:
		size := f.integer(0)
		if v.Reserve != nil {
			size = f.asInt(v.Reserve)
		}
		return f.call(machine.MakeMap(f.real(v)), size)
	case *ssa.Lookup:
		if f.real(v.X).Kind() == reflect.String {
			return []expr{f.indexValue(v.X, v.Index)}
		}
		return f.call(machine.Lookup(f.real(v.X), v.CommaOk), f.values(v.X, v.Index)...)
	case *ssa.Range:
		return f.call(machine.Range(f.real(v.X)), f.value(v.X))
	case *ssa.Next:
		return f.call(machine.Next(f.real(v.Iter.(*ssa.Range).X)), f.value(v.Iter))
	case *ssa.Select:
		return f.selectStatement(v)
	}
	refuse("%T is not supported in cells", v)
	return nil
}

// define records what an instruction gave.
func (f *function) define(v ssa.Value, results ...expr) {
	if _, isTuple := v.Type().(*types.Tuple); isTuple {
		f.tuples[v] = results
		return
	}
	e := results[0]
	// A lone name may be a loop's variable, which changes while v does not.
	if _, isAlias := v.(*ssa.Extract); !f.plan.inlined[v] && !isAlias && (e.compound || !f.justAssigned(e)) {
		e = f.spill(e)
	}
	f.exprs[v] = e
}

// justAssigned reports whether e was made for the current instruction.
func (f *function) justAssigned(e expr) bool {
	return len(f.locals) > f.firstFresh && f.locals[len(f.locals)-1].text == e.text
}

func (f *function) value(v ssa.Value) expr {
	switch v := v.(type) {
	case *ssa.Const:
		return f.constant(constantValue(v, f.erased(v.Type())))
	case *ssa.Global:
		return f.constant(reflect.ValueOf(f.address(v)))
	case *ssa.Function:
		return f.funcValue(v, nil)
	}
	e, ok := f.exprs[v]
	if !ok {
		panic("no value for " + v.Name())
	}
	return e
}

func (f *function) values(list ...ssa.Value) (exprs []expr) {
	for _, v := range list {
		exprs = append(exprs, f.value(v))
	}
	return exprs
}

func constantValue(c *ssa.Const, t reflect.Type) reflect.Value {
	v := newVariable(t).Elem()
	switch {
	case c.Value == nil:
	case v.CanInt():
		v.SetInt(c.Int64())
	case v.CanUint():
		v.SetUint(c.Uint64())
	case t.Kind() == reflect.Float32:
		x, _ := constant.Float32Val(constant.ToFloat(c.Value))
		v.SetFloat(float64(x))
	case v.CanFloat():
		v.SetFloat(c.Float64())
	case v.CanComplex():
		v.SetComplex(c.Complex128())
	case t.Kind() == reflect.Bool:
		v.SetBool(constant.BoolVal(c.Value))
	case t == rtype.WordType:
		return rtype.As(reflect.ValueOf(uintptr(c.Uint64())), t)
	default:
		v.SetString(constant.StringVal(c.Value))
	}
	if v.CanFloat() && v.Float() == 0 {
		v.SetZero() // no constant is -0, however small
	}
	return v
}

func (f *function) selectStatement(v *ssa.Select) []expr {
	var cases []machine.SelectCase
	var args []expr
	for _, state := range v.States {
		cases = append(cases, machine.SelectCase{Chan: f.real(state.Chan), Send: state.Dir == types.SendOnly})
		if args = append(args, f.value(state.Chan)); state.Send != nil {
			args = append(args, f.value(state.Send))
		}
	}
	return f.call(machine.Select(cases, v.Blocking), args...)
}
