package lower

import (
	"go/constant"
	"go/token"
	"go/types"
	"math"
	"reflect"

	"golang.org/x/tools/go/ssa"

	"npulab/repl/internal/cell/machine"
)

// index checks that i is within x, and returns it as an int. Left to itself,
// yaegi would panic in reflect's words, with no index, length or position.
func (f *function) index(x, i ssa.Value, length expr) expr {
	index := f.variable(f.atom(f.asInt(i)))
	key, block := [2]ssa.Value{x, i}, f.block
	if earlier := f.checked[key]; earlier != nil && earlier.Dominates(block) {
		return index
	}
	f.checked[key] = block
	if lowerBound(i, map[ssa.Value]bool{}) < 0 {
		f.require(index.text+" >= 0", machine.BadIndex, index, length)
	}
	if !knownBelowLength(i, x, block) {
		f.require(index.text+" < "+length.text, machine.BadIndex, index, length)
	}
	return index
}

// length returns len(x), where e is the slice or string x.
func (f *function) length(x ssa.Value, e expr) expr {
	if kept, ok := f.lengths[x]; ok {
		return kept
	}
	return callExpr(intType, "len", f.variable(e))
}

// keepLength measures a slice once, where it is made, if other blocks index it.
func (f *function) keepLength(v ssa.Value) {
	e, ok := f.exprs[v]
	if _, isPhi := v.(*ssa.Phi); !ok || isPhi || e.typ.Kind() != reflect.Slice {
		return
	}
	for _, use := range *v.Referrers() {
		if _, indexes := use.(*ssa.IndexAddr); indexes && use.Block() != f.block {
			f.lengths[v] = f.spill(f.length(v, e))
			return
		}
	}
}

// arrayIndex is index for an array, where a constant needs no check.
func (f *function) arrayIndex(x, i ssa.Value, array reflect.Type) expr {
	if c, ok := i.(*ssa.Const); ok && 0 <= c.Int64() && c.Int64() < int64(array.Len()) {
		return expr{text: c.Value.ExactString()}
	}
	return f.index(x, i, f.integer(array.Len()))
}

const (
	unbounded = math.MinInt64
	// maxStep is small enough that a counter would take centuries to overflow.
	maxStep = 16
)

// lowerBound returns a number that the int v is never below. A loop's counter
// that only grows is bounded by where it starts.
func lowerBound(v ssa.Value, open map[ssa.Value]bool) int64 {
	if !types.Identical(v.Type().Underlying(), types.Typ[types.Int]) {
		return unbounded
	}
	switch v := v.(type) {
	case *ssa.Const:
		if n, exact := constant.Int64Val(v.Value); exact && n < math.MaxInt32 {
			return n
		}
	case *ssa.BinOp:
		if step, ok := v.Y.(*ssa.Const); ok && v.Op == token.ADD && 0 <= step.Int64() && step.Int64() <= maxStep {
			if bound := lowerBound(v.X, open); bound != unbounded {
				return bound + step.Int64()
			}
		}
	case *ssa.Phi:
		bound := int64(math.MaxInt32)
		if open[v] {
			return bound
		}
		if len(open) > 4 {
			break
		}
		open[v] = true
		defer delete(open, v)
		for _, edge := range v.Edges {
			bound = min(bound, lowerBound(edge, open))
		}
		return bound
	}
	return unbounded
}

// knownBelowLength reports whether b is reached only after i < len(x) held.
func knownBelowLength(i, x ssa.Value, b *ssa.BasicBlock) bool {
	for ; b != nil; b = b.Idom() {
		if len(b.Preds) != 1 || b.Preds[0].Succs[0] != b {
			continue
		}
		if branch, ok := b.Preds[0].Instrs[len(b.Preds[0].Instrs)-1].(*ssa.If); ok {
			if less, ok := branch.Cond.(*ssa.BinOp); ok && less.Op == token.LSS && less.X == i && lengthOf(less.Y) == x {
				return true
			}
		}
	}
	return false
}
