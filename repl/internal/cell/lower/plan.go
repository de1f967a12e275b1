package lower

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A plan says which values need no variable. It changes only the speed: each
// assignment that yaegi is spared is a step, and each variable an allocation.
type plan struct {
	elided  map[ssa.Value]bool // addresses that are only followed, never kept
	inlined map[ssa.Value]bool // values that are computed where their one use is
	results map[ssa.Value]int  // the named results that a recovered panic returns
}

func makePlan(fn *ssa.Function) *plan {
	p := &plan{elided: map[ssa.Value]bool{}, inlined: map[ssa.Value]bool{}, results: map[ssa.Value]int{}}
	if fn.Recover != nil {
		for i, result := range fn.Recover.Instrs[len(fn.Recover.Instrs)-1].(*ssa.Return).Results {
			if load, ok := result.(*ssa.UnOp); ok {
				p.results[load.X] = i
			}
		}
	}
	for _, b := range fn.Blocks {
		p.elideAddresses(b)
	}
	for _, b := range fn.Blocks {
		p.inlineValues(b)
	}
	return p
}

func (p *plan) elideAddresses(b *ssa.BasicBlock) {
	for _, instr := range b.Instrs {
		switch v := instr.(type) {
		case *ssa.FieldAddr, *ssa.IndexAddr:
			p.elided[v.(ssa.Value)] = onlyFollowed(v.(ssa.Value))
		case *ssa.Alloc:
			_, isResult := p.results[v]
			p.elided[v] = !isResult && staysLocal(v)
		}
	}
}

func onlyFollowed(address ssa.Value) bool {
	uses := *address.Referrers()
	return len(uses) > 0 && !slices.ContainsFunc(uses, func(use ssa.Instruction) bool {
		switch use := use.(type) {
		case *ssa.Store:
			return use.Val == address
		case *ssa.UnOp:
			return false
		case *ssa.FieldAddr, *ssa.IndexAddr:
			return !onlyFollowed(use.(ssa.Value))
		}
		return true
	})
}

// maxLocalSize keeps large arrays from being allocated on every call.
const maxLocalSize = 1024

func staysLocal(v *ssa.Alloc) bool {
	size := types.SizesFor("gc", "amd64").Sizeof(pointee(v))
	return 0 <= size && size <= maxLocalSize && onlyFollowed(v)
}

func pointee(v ssa.Value) types.Type { return v.Type().Underlying().(*types.Pointer).Elem() }

// inlineValues goes backwards, so that it knows where each use is evaluated.
func (p *plan) inlineValues(b *ssa.BasicBlock) {
	evaluatedAt := map[ssa.Instruction]int{}
	nextEffect := len(b.Instrs)
	for i, instr := range slices.Backward(b.Instrs) {
		evaluatedAt[instr] = i
		v, isValue := instr.(ssa.Value)
		if !isValue || !isPure(instr) {
			nextEffect = i
			continue
		}
		if len(*v.Referrers()) != 1 {
			continue
		}
		use := (*v.Referrers())[0]
		at, later := evaluatedAt[use]
		if phi, ok := use.(*ssa.Phi); ok {
			edge := slices.Index(phi.Edges, v)
			at, later = len(b.Instrs)-1, phi.Block().Preds[edge] == b
		}
		if load, ok := instr.(*ssa.UnOp); ok && load.Op == token.MUL {
			later = later && at <= nextEffect && p.neverNil(load.X)
		}
		if later && canInline(instr) {
			p.inlined[v], evaluatedAt[instr] = true, at
		}
	}
}

// isPure reports whether instr leaves memory as it is.
func isPure(instr ssa.Instruction) bool {
	switch instr := instr.(type) {
	case *ssa.BinOp, *ssa.Convert, *ssa.ChangeType, *ssa.Field, *ssa.FieldAddr, *ssa.IndexAddr, *ssa.Index, *ssa.Extract:
		return true
	case *ssa.UnOp:
		return instr.Op != token.ARROW
	case *ssa.Call:
		return lengthOf(instr) != nil
	}
	return false
}

// canInline reports whether a pure instruction cannot panic once its checks are made.
func canInline(instr ssa.Instruction) bool {
	switch instr := instr.(type) {
	case *ssa.BinOp:
		return instr.Op != token.QUO && instr.Op != token.REM || !isBasic(instr.Type(), types.IsInteger) || isNonZeroConstant(instr.Y)
	case *ssa.FieldAddr, *ssa.IndexAddr:
		return false
	}
	return true
}

func (p *plan) neverNil(address ssa.Value) bool {
	switch v := address.(type) {
	case *ssa.FieldAddr:
		return !p.elided[v] || p.neverNil(v.X)
	case *ssa.IndexAddr:
		_, isSlice := v.X.Type().Underlying().(*types.Slice)
		return !p.elided[v] || isSlice || p.neverNil(v.X)
	case *ssa.Alloc, *ssa.Global:
		return true
	}
	return false
}

// lengthOf returns x if v is len(x), or nil.
func lengthOf(v ssa.Value) ssa.Value {
	if call, ok := v.(*ssa.Call); ok {
		if b, ok := call.Call.Value.(*ssa.Builtin); ok && b.Name() == "len" {
			return call.Call.Args[0]
		}
	}
	return nil
}

func isBasic(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}

func isNonZeroConstant(v ssa.Value) bool {
	c, ok := v.(*ssa.Const)
	return ok && c.Value != nil && c.Value.String() != "0"
}
