package lower

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// hoistGlobals reads a package-level slice or number once, before a loop that
// cannot change it. Every variable at a cell's top level is package-level.
func hoistGlobals(fn *ssa.Function) {
	for _, header := range fn.DomPreorder() { // outer loops first
		body, entry := loopOf(header)
		if entry == nil {
			continue
		}
		written, known := writtenIn(body)
		if !known {
			continue
		}
		hoisted := map[*ssa.Global]*ssa.UnOp{}
		for _, b := range body {
			b.Instrs = slices.DeleteFunc(b.Instrs, func(instr ssa.Instruction) bool {
				load, global := loadOfGlobal(instr)
				if global == nil || written[global] {
					return false
				}
				if first := hoisted[global]; first != nil {
					replaceUses(load, first)
				} else {
					hoisted[global], entry.Instrs = load, slices.Insert(entry.Instrs, len(entry.Instrs)-1, instr)
				}
				return true
			})
		}
	}
}

// loopOf returns the blocks of the loop that starts at header, and the one
// block from which it is entered. That is nil if there is no such loop.
func loopOf(header *ssa.BasicBlock) (body []*ssa.BasicBlock, entry *ssa.BasicBlock) {
	outside := slices.DeleteFunc(slices.Clone(header.Preds), header.Dominates)
	if len(outside) != 1 || len(header.Preds) == 1 {
		return nil, nil
	}
	seen := map[*ssa.BasicBlock]bool{header: true, outside[0]: true}
	body = []*ssa.BasicBlock{header}
	for i := 0; i < len(body); i++ {
		for _, b := range body[i].Preds {
			if !seen[b] {
				seen[b], body = true, append(body, b)
			}
		}
	}
	return body, outside[0]
}

// writtenIn returns the package-level slices and numbers that the blocks
// store to, if that can be known. A store to a field or element is to neither.
func writtenIn(body []*ssa.BasicBlock) (written map[*ssa.Global]bool, known bool) {
	written = map[*ssa.Global]bool{}
	for _, b := range body {
		for _, instr := range b.Instrs {
			switch instr := instr.(type) {
			case *ssa.Phi, *ssa.If, *ssa.Jump, *ssa.Alloc, *ssa.Slice:
			case *ssa.Store:
				switch address := instr.Addr.(type) {
				case *ssa.Global:
					written[address] = true
				case *ssa.FieldAddr, *ssa.IndexAddr, *ssa.Alloc:
				default:
					return nil, false
				}
			default:
				if !isPure(instr) && !callsMath(instr) {
					return nil, false
				}
			}
		}
	}
	return written, true
}

func callsMath(instr ssa.Instruction) bool {
	call, ok := instr.(*ssa.Call)
	if !ok {
		return false
	}
	callee := call.Call.StaticCallee()
	return callee != nil && callee.Pkg != nil && callee.Pkg.Pkg.Path() == "math"
}

func loadOfGlobal(instr ssa.Instruction) (*ssa.UnOp, *ssa.Global) {
	load, ok := instr.(*ssa.UnOp)
	if !ok || load.Op != token.MUL {
		return nil, nil
	}
	global, _ := load.X.(*ssa.Global)
	if _, isSlice := load.Type().Underlying().(*types.Slice); !isSlice && !isBasic(load.Type(), types.IsNumeric) {
		return nil, nil
	}
	return load, global
}

func replaceUses(old, v ssa.Value) {
	for _, use := range *old.Referrers() {
		for _, operand := range use.Operands(nil) {
			if *operand == old {
				*operand = v
			}
		}
		*v.Referrers() = append(*v.Referrers(), use)
	}
}
