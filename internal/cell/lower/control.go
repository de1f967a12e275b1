package lower

import (
	"go/token"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"npulab/internal/cell/machine"
)

// blocks writes the function's body, each block after those that dominate it.
func (f *function) blocks() {
	order := reversePostorder(f.fn)
	f.rank = map[*ssa.BasicBlock]int{}
	for i, b := range order {
		f.rank[b] = i
		for _, phi := range phis(b) {
			f.exprs[phi] = f.newLocal(f.erased(phi.Type()))
		}
	}
	for _, b := range order {
		f.block, f.marked = b, token.NoPos
		if len(b.Preds) > 1 || len(b.Preds) == 1 && f.labelled[b] {
			f.emit("L%d:", b.Index)
			f.pending = true
		}
		for _, instr := range b.Instrs {
			f.moveTo(instr.Pos())
			f.firstFresh = len(f.locals)
			f.instruction(instr)
		}
	}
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
	before := f.marked
	f.emit("if %s {", f.variable(f.value(instr.Cond)))
	f.jump(0, false)
	f.emit("}")
	f.marked = before
	f.jump(1, true)
}

// jump takes the block's i'th way out.
func (f *function) jump(i int, mayFallThrough bool) {
	from, to := f.block, f.block.Succs[i]
	edge := slices.Index(to.Preds, from)
	if i == 1 && from.Succs[0] == to {
		edge += 1 + slices.Index(to.Preds[edge+1:], from)
	}
	f.assignPhis(phis(to), edge)
	if f.rank[to] <= f.rank[from] {
		f.pollStop()
	}
	if !mayFallThrough || f.pending || f.rank[to] != f.rank[from]+1 {
		f.labelled[to] = true
		f.emit("goto L%d", to.Index)
	}
}

// pollStop lets an interrupt end a loop, or a call that it could not end.
func (f *function) pollStop() { f.failIf("*stop", machine.Stop) }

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
		f.emit("%s = %s", moves[free].to, moves[free].from)
		moves = slices.Delete(moves, free, free+1)
	}
}

func (e expr) reads(variable expr) bool {
	isSeparator := func(r rune) bool { return r != 'v' && (r < '0' || r > '9') }
	return slices.Contains(strings.FieldsFunc(e.text, isSeparator), variable.text)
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
