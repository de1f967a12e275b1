package lower

import (
	"fmt"
	"slices"

	"npulab/internal/lists"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// splitMaps returns the kernel with one operator in each Map whose unit has no registers to fuse in, or may not use them.
func splitMaps(target Target, k *tile.Kernel) *tile.Kernel {
	tooLong := func(op *tile.Op) bool {
		if op.Kind != tile.Map || op.Out.Global || op.Operators() < 2 {
			return false
		}
		vector := target.Machine.Unit(op.Unit).Vector
		return vector != nil && vector.Parameters == "" && (vector.Unfused || !target.FusesRegisters)
	}
	needed := false
	for op := range tile.Ops(k.Body) {
		needed = needed || tooLong(op)
	}
	if !needed {
		return k
	}
	split := *k
	split.Tiles = slices.Clone(k.Tiles)
	var rewrite func(body []tile.Stmt) []tile.Stmt
	rewrite = func(body []tile.Stmt) (out []tile.Stmt) {
		for _, s := range body {
			if s.Kind == tile.Do && tooLong(s.Op) {
				out = append(out, splitMap(&split, s)...)
				continue
			}
			s.Body = rewrite(s.Body)
			out = append(out, s)
		}
		return out
	}
	split.Body = rewrite(k.Body)
	return &split
}

// splitMap computes each step into a tile whose value is no longer needed: the result's own if it can, or else a temporary.
func splitMap(k *tile.Kernel, s tile.Stmt) (parts []tile.Stmt) {
	op := s.Op
	values := append(slices.Clone(op.In), make([]tile.Ref, len(op.Steps))...)
	lastUse := make([]int, len(values))
	for i, step := range op.Steps {
		for _, arg := range step.Args {
			lastUse[arg] = i
		}
	}
	// scratch are the tiles that steps may write, and busyUntil the last step that reads what each holds.
	scratch, busyUntil := []tile.Ref{op.Out}, []int{0}
	for i := range op.In {
		if sameStorage(&op.In[i], &op.Out) {
			busyUntil[0] = max(busyUntil[0], lastUse[i])
		}
	}
	for i, step := range op.Steps {
		last := i == len(op.Steps)-1
		if step.Op == "" && step.Position == nil && !last {
			continue
		}
		at := 0
		for !last && at < len(scratch) && (busyUntil[at] > i || k.Tiles[scratch[at].ID].DType != step.DType) {
			at++
		}
		if at == len(scratch) {
			result := k.Tiles[op.Out.ID]
			scratch = append(scratch, tile.Ref{ID: len(k.Tiles), Origin: make([]tile.Expr, len(op.Out.Extent)), Extent: op.Out.Extent})
			k.Tiles = append(k.Tiles, tile.Tile{Name: fmt.Sprint(result.Name, "_part", at), DType: step.DType, Layout: layout.Dense(result.Layout.Shape()...)})
			busyUntil = append(busyUntil, 0)
		}
		values[len(op.In)+i], busyUntil[at] = scratch[at], lastUse[len(op.In)+i]
		s.Op = oneStep(op, step, values, scratch[at])
		parts = append(parts, s)
	}
	return parts
}

// oneStep returns a Map of one of op's steps, with the numbers that it reads.
func oneStep(op *tile.Op, step tile.Step, values []tile.Ref, out tile.Ref) *tile.Op {
	part := &tile.Op{Kind: tile.Map, Unit: op.Unit, Out: out}
	isNumber := func(arg int) bool {
		return arg >= len(op.In) && op.Steps[arg-len(op.In)].Op == "" && op.Steps[arg-len(op.In)].Position == nil
	}
	order := slices.DeleteFunc(lists.Distinct(step.Args), isNumber)
	for _, arg := range order {
		part.In = append(part.In, values[arg])
	}
	for _, arg := range lists.Distinct(step.Args) {
		if isNumber(arg) {
			order, part.Steps = append(order, arg), append(part.Steps, op.Steps[arg-len(op.In)])
		}
	}
	step.Args = slices.Clone(step.Args)
	for i, arg := range step.Args {
		step.Args[i] = slices.Index(order, arg)
	}
	part.Steps = append(part.Steps, step)
	return part
}
