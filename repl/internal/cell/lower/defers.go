package lower

import (
	"slices"

	"golang.org/x/tools/go/ssa"
)

// restoreRunDefers makes a function run its deferred calls before it reads its
// results. go/ssa drops that step if every defer is in the body of a range
// over a function, which it builds as a function of its own.
func restoreRunDefers(fn *ssa.Function) {
	if fn.Recover == nil {
		return
	}
	for _, b := range fn.Blocks {
		ret, returns := b.Instrs[len(b.Instrs)-1].(*ssa.Return)
		if !returns || b == fn.Recover || slices.ContainsFunc(b.Instrs, isRunDefers) {
			continue
		}
		// The block ends with one load for each result.
		b.Instrs = slices.Insert(b.Instrs, len(b.Instrs)-1-len(ret.Results), ssa.Instruction(new(ssa.RunDefers)))
	}
}

func isRunDefers(instr ssa.Instruction) bool {
	_, ok := instr.(*ssa.RunDefers)
	return ok
}
