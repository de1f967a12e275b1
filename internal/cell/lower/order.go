package lower

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// readAfterCalls moves a statement's reads of memory past its calls.
//
// The language leaves that order open and go/ssa goes left to right, but the
// Go compiler reads last, and programs have come to count on it:
//
//	return v, json.Unmarshal(data, &v)
func readAfterCalls(fn *ssa.Function) {
	statements := statementsOf(fn)
	for _, b := range fn.Blocks {
		var s scheduler
		var current ast.Node
		for _, instr := range b.Instrs {
			if pos := instr.Pos(); pos.IsValid() {
				if n := statements.innermost(pos); n != current {
					s.releaseAll()
					current = n
				}
			}
			switch {
			case current != nil && isRead(instr):
				s.held = append(s.held, instr)
				continue
			case mayOvertake(instr):
				s.releaseOperands(instr)
			default:
				s.releaseAll()
			}
			s.done = append(s.done, instr)
		}
		b.Instrs = s.done
	}
}

type scheduler struct{ done, held []ssa.Instruction }

func (s *scheduler) releaseAll() { s.done, s.held = append(s.done, s.held...), nil }

// releaseOperands releases only what instr needs.
func (s *scheduler) releaseOperands(instr ssa.Instruction) {
	for _, operand := range instr.Operands(nil) {
		if def, ok := (*operand).(ssa.Instruction); ok {
			if i := slices.Index(s.held, def); i >= 0 {
				s.held = slices.Delete(s.held, i, i+1)
				s.releaseOperands(def)
				s.done = append(s.done, def)
			}
		}
	}
}

// isRead reports whether the compiler leaves instr to the end of its statement.
func isRead(instr ssa.Instruction) bool {
	if v, ok := instr.(ssa.Value); ok && len(*v.Referrers()) == 0 {
		return false // it is there to panic, as in f(&*p)
	}
	switch instr := instr.(type) {
	case *ssa.BinOp, *ssa.ChangeType, *ssa.Field, *ssa.FieldAddr, *ssa.Index, *ssa.IndexAddr, *ssa.MakeInterface, *ssa.ChangeInterface:
		return true
	case *ssa.Lookup:
		return !instr.CommaOk
	case *ssa.UnOp:
		return instr.Op != token.ARROW
	case *ssa.Convert:
		return isBasic(instr.Type(), types.IsNumeric) && isBasic(instr.X.Type(), types.IsNumeric)
	}
	return false
}

// mayOvertake reports whether instr is part of evaluating a statement's
// operands, as opposed to carrying the statement out.
func mayOvertake(instr ssa.Instruction) bool {
	switch instr := instr.(type) {
	case *ssa.Call, *ssa.UnOp, *ssa.Extract, *ssa.Alloc, *ssa.Convert, *ssa.Slice, *ssa.MakeClosure, *ssa.MakeSlice, *ssa.TypeAssert:
		return true
	case *ssa.Store:
		return fillsArguments(instr.Addr)
	}
	return false
}

// fillsArguments reports whether address is in the list that a variadic call gets.
func fillsArguments(address ssa.Value) bool {
	element, ok := address.(*ssa.IndexAddr)
	if !ok {
		return false
	}
	list, ok := element.X.(*ssa.Alloc)
	return ok && list.Comment == "varargs"
}

// A statementList holds a function's statements, each before those inside it.
type statementList []ast.Node

func statementsOf(fn *ssa.Function) (list statementList) {
	if fn.Syntax() == nil {
		return nil
	}
	ast.Inspect(fn.Syntax(), func(n ast.Node) bool {
		switch n.(type) {
		case ast.Stmt, *ast.ValueSpec:
			list = append(list, n)
		case *ast.FuncLit:
			return n == fn.Syntax()
		}
		return true
	})
	slices.SortStableFunc(list, func(a, b ast.Node) int { return int(a.Pos() - b.Pos()) })
	return list
}

// innermost returns the last statement to start at or before pos, or nil if
// that one has ended.
func (list statementList) innermost(pos token.Pos) ast.Node {
	i, _ := slices.BinarySearchFunc(list, pos+1, func(n ast.Node, pos token.Pos) int { return int(n.Pos() - pos) })
	if i == 0 || pos >= list[i-1].End() {
		return nil
	}
	return list[i-1]
}
