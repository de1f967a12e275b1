package lower

import (
	"go/token"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"npulab/repl/internal/cell/machine"
)

// Every goto, label and closing brace that yaegi passes is a step. So a block
// with one way in is written where that way leads, inside its if, and only the
// others get labels.

// maxNesting bounds the braces; yaegi looks a name up through all of them.
const maxNesting = 24

// blocks writes the function's body, each block after those that dominate it.
func (f *function) blocks() {
	order := reversePostorder(f.fn)
	leaders := f.plan.sharePhiVariables(f.fn)
	for i, b := range order {
		f.rank[b] = i
		for _, phi := range phis(b) {
			if _, ok := f.exprs[leaders[phi]]; !ok {
				f.exprs[leaders[phi]] = f.newLocal(f.erased(phi.Type()))
			}
			f.exprs[phi] = f.exprs[leaders[phi]]
		}
	}
	f.block = order[0]
	for _, param := range f.fn.Params {
		f.keepLength(param)
	}
	f.writeBlock(order[0])
	for _, b := range order {
		if f.labelled[b] {
			f.emit("L%d:", b.Index)
			f.marked, f.pending = token.NoPos, true
			f.writeBlock(b)
		}
	}
}

func (f *function) writeBlock(b *ssa.BasicBlock) {
	open := len(f.failures)
	for _, instr := range b.Instrs {
		f.moveTo(instr.Pos())
		f.block, f.firstFresh = b, len(f.locals)
		f.instruction(instr)
		if v, ok := instr.(ssa.Value); ok {
			f.keepLength(v)
		}
	}
	for _, fail := range slices.Backward(f.failures[open:]) {
		f.nesting--
		f.emit("}")
		fail()
	}
	f.failures = f.failures[:open]
}

// require goes on only if the condition holds, and otherwise calls an
// operation that does not return. The rest of the block becomes the if's body.
func (f *function) require(condition string, failure any, args ...expr) {
	pos, marked := f.pos, f.marked
	fail := func() {
		f.pos, f.marked = pos, marked
		f.call(reflect.ValueOf(failure), args...)
		f.marked = marked
	}
	if f.nesting >= maxNesting {
		f.emit("if %s {\n} else {", condition)
		fail()
		f.emit("}")
		return
	}
	f.emit("if %s {", condition)
	f.nesting, f.failures = f.nesting+1, append(f.failures, fail)
}

func reversePostorder(fn *ssa.Function) (order []*ssa.BasicBlock) {
	seen := map[*ssa.BasicBlock]bool{}
	var visit func(*ssa.BasicBlock)
	visit = func(b *ssa.BasicBlock) {
		seen[b] = true
		for _, next := range slices.Backward(b.Succs) {
			if !seen[next] {
				visit(next)
			}
		}
		order = append(order, b)
	}
	visit(fn.Blocks[0])
	slices.Reverse(order)
	return order
}

func phis(b *ssa.BasicBlock) (list []*ssa.Phi) {
	for _, instr := range b.Instrs {
		phi, ok := instr.(*ssa.Phi)
		if !ok {
			break
		}
		list = append(list, phi)
	}
	return list
}

func (f *function) branch(instr *ssa.If) {
	f.emit("if %s {", f.variable(f.value(instr.Cond)))
	pos, marked := f.pos, f.marked
	f.nesting++
	f.jump(instr.Block(), 0)
	f.nesting--
	f.emit("}")
	f.pos, f.marked = pos, marked
	f.jump(instr.Block(), 1)
}

// jump takes a block's i'th way out.
func (f *function) jump(from *ssa.BasicBlock, i int) {
	to := from.Succs[i]
	edge := slices.Index(to.Preds, from)
	if i == 1 && from.Succs[0] == to {
		edge += 1 + slices.Index(to.Preds[edge+1:], from)
	}
	f.assignPhis(phis(to), edge)
	switch {
	case len(to.Preds) == 1 && f.nesting < maxNesting:
		f.writeBlock(to)
	case f.rank[to] > f.rank[from]:
		f.labelled[to] = true
		f.emit("goto L%d", to.Index)
	default: // a loop, which an interrupt must be able to end
		f.emit("if *live {\ngoto L%d\n}", to.Index)
		f.call(reflect.ValueOf(machine.Stop))
	}
}

// assignPhis makes assignments that are meant to be simultaneous, one by one.
func (f *function) assignPhis(list []*ssa.Phi, edge int) {
	type move struct{ to, from expr }
	var moves []move
	for _, phi := range list {
		if m := (move{f.exprs[phi], f.value(phi.Edges[edge])}); m.to.text != m.from.text {
			moves = append(moves, m)
		}
	}
	for len(moves) > 0 {
		free := slices.IndexFunc(moves, func(m move) bool {
			return !slices.ContainsFunc(moves, func(other move) bool { return other.to != m.to && other.from.reads(m.to) })
		})
		if free < 0 {
			for i := range moves {
				moves[i].from = f.spill(moves[i].from)
			}
			continue
		}
		f.assign(moves[free].to, moves[free].from)
		moves = slices.Delete(moves, free, free+1)
	}
}

func (f *function) ret(instr *ssa.Return) {
	var results []string
	for _, v := range instr.Results {
		results = append(results, f.atom(f.value(v)).text)
	}
	if f.pending && results == nil {
		f.emit("*at = 0") // yaegi loops for ever if two jumps lead straight to a bare return
	}
	f.emit("return %s", strings.Join(results, ", "))
}

func (f *function) panic(instr *ssa.Panic) {
	if instr.Pos().IsValid() {
		f.call(reflect.ValueOf(machine.Panic), f.value(instr.X))
	} else {
		f.call(reflect.ValueOf(machine.BadIterator), f.value(instr.X))
	}
	f.emit("panic(0)") // never reached; it ends the block
}
