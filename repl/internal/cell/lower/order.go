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
		s := scheduler{unseen: map[ssa.Value]bool{}}
		var current ast.Node
		for _, instr := range b.Instrs {
			if pos := instr.Pos(); pos.IsValid() {
				if n := statements.innermost(pos); n != current {
					s.releaseAll()
					clear(s.unseen)
					current = n
				}
			}
			s.track(instr)
			switch {
			case current != nil && (isRead(instr) || s.fills(instr)):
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

type scheduler struct {
	done, held []ssa.Instruction
	unseen     map[ssa.Value]bool // memory that this statement made and has only been filling
}

func (s *scheduler) track(instr ssa.Instruction) {
	for _, memory := range exposedBy(instr) {
		delete(s.unseen, memory)
	}
	if memory, ok := instr.(*ssa.Alloc); ok {
		s.unseen[memory] = true
	}
}

// fills reports whether instr stores an element of a composite literal, or a
// variadic argument. That can wait until the whole is used.
func (s *scheduler) fills(instr ssa.Instruction) bool {
	store, ok := instr.(*ssa.Store)
	return ok && s.unseen[container(store.Addr)]
}

// container returns what address is a field or an element of, at any depth.
func container(address ssa.Value) ssa.Value {
	switch part := address.(type) {
	case *ssa.FieldAddr:
		return container(part.X)
	case *ssa.IndexAddr:
		return container(part.X)
	}
	return address
}

// exposedBy returns the memory whose contents instr may read or pass on.
func exposedBy(instr ssa.Instruction) (list []ssa.Value) {
	switch instr := instr.(type) {
	case *ssa.FieldAddr, *ssa.IndexAddr:
		return nil
	case *ssa.Store:
		return []ssa.Value{container(instr.Val)}
	}
	for _, operand := range instr.Operands(nil) {
		list = append(list, container(*operand))
	}
	return list
}

func (s *scheduler) releaseAll() { s.done, s.held = append(s.done, s.held...), nil }

// releaseOperands releases only what instr needs.
func (s *scheduler) releaseOperands(instr ssa.Instruction) {
	for _, operand := range instr.Operands(nil) {
		if def, ok := (*operand).(ssa.Instruction); ok {
			s.release(def)
		}
	}
	for _, memory := range exposedBy(instr) {
		if _, ok := memory.(*ssa.Alloc); !ok {
			continue
		}
		for _, held := range slices.Clone(s.held) {
			if store, ok := held.(*ssa.Store); ok && container(store.Addr) == memory {
				s.release(store)
			}
		}
	}
}

func (s *scheduler) release(instr ssa.Instruction) {
	if i := slices.Index(s.held, instr); i >= 0 {
		s.held = slices.Delete(s.held, i, i+1)
		s.releaseOperands(instr)
		s.done = append(s.done, instr)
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
	case *ssa.Slice:
		literal, ok := instr.X.(*ssa.Alloc)
		return ok && literal.Comment == "slicelit"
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
	switch instr.(type) {
	case *ssa.Call, *ssa.UnOp, *ssa.Extract, *ssa.Alloc, *ssa.Convert, *ssa.Slice, *ssa.MakeClosure, *ssa.MakeSlice, *ssa.TypeAssert:
		return true
	}
	return false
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
