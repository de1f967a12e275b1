package onnx

import (
	"slices"

	"npulab/internal/abort"
	"npulab/internal/memory"
	"npulab/npu"
)

// maxListed bounds the tables of indices and weights that loading writes out.
const maxListed = 1 << 22

// tabulate returns f(0), ..., f(count-1).
func tabulate[T any](count int, f func(i int) T) []T {
	if count < 0 || count > maxListed {
		refuse("it needs a table of %d entries, and the limit is %d", count, maxListed)
	}
	list := memory.Must[T](count)
	for i := range list {
		list[i] = f(i)
	}
	return list
}

// positions returns the I64 constant 0, 1, ..., size-1, followed by axes of size 1.
func positions(g *npu.Graph, size, trailingAxes int) *npu.Value {
	list := tabulate(size, func(i int) int { return i })
	return g.Const("", abort.Must(int64s(list, append([]int{size}, ones(trailingAxes)...)...)))
}

// take picks known places, all in range, along an axis. It uses views where it
// can, since a device addresses those and Gather runs on its host.
func take(x *npu.Value, axis int, indices []int) *npu.Value {
	const maxRuns = 8
	if runs := splitIntoRuns(indices); len(runs) <= maxRuns {
		return concatenate(axis, tabulate(len(runs), func(i int) *npu.Value { return takeRun(x, axis, runs[i]) }))
	}
	if times := len(indices) / valid(x).Shape()[axis]; times > 1 && times <= 64 {
		for skipped := range times {
			if distinct := unrepeat(indices, times, skipped); distinct != nil {
				return slice(repeat(take(x, axis, distinct), axis, times), axis, skipped, len(indices), 1)
			}
		}
	}
	return npu.Gather(x, x.Graph().Const("", abort.Must(int64s(indices, len(indices)))), axis)
}

// splitIntoRuns cuts a list where it stops rising evenly.
func splitIntoRuns(indices []int) (runs [][]int) {
	for len(indices) > 0 {
		end := 1
		for end < len(indices) && indices[1] >= indices[0] && indices[end]-indices[end-1] == indices[1]-indices[0] {
			end++
		}
		runs, indices = append(runs, indices[:end]), indices[end:]
	}
	return runs
}

func takeRun(x *npu.Value, axis int, run []int) *npu.Value {
	if len(run) == 1 || run[0] == run[1] {
		return repeat(slice(x, axis, run[0], 1, 1), axis, len(run))
	}
	return slice(x, axis, run[0], len(run), run[1]-run[0])
}

// unrepeat returns the list that gives indices when each entry is repeated and
// the first few are skipped, or nil if there is none.
func unrepeat(indices []int, times, skipped int) (distinct []int) {
	for i, index := range indices {
		if i == 0 || (i+skipped)%times == 0 {
			distinct = append(distinct, index)
		} else if index != indices[i-1] {
			return nil
		}
	}
	return distinct
}

// repeat is NumPy's: each element of the axis comes several times in a row.
func repeat(x *npu.Value, axis, times int) *npu.Value {
	if times == 1 {
		return x
	}
	shape := valid(x).Shape()
	x = valid(npu.Broadcast(npu.Reshape(x, slices.Insert(x.Shape(), axis+1, 1)...), slices.Insert(x.Shape(), axis+1, times)...))
	shape[axis] *= times
	return npu.Reshape(x, shape...)
}

// slice is [npu.Slice], but adds nothing for a whole axis.
func slice(x *npu.Value, axis, start, count, step int) *npu.Value {
	switch {
	case start == 0 && count == valid(x).Shape()[axis] && (step == 1 || count == 1):
		return x
	case count == 1:
		step = 1
	case step < 0:
		return take(x, axis, tabulate(count, func(i int) int { return start + i*step }))
	}
	return valid(npu.Slice(x, axis, start, count, step))
}

func flip(x *npu.Value, axis int) *npu.Value {
	size := valid(x).Shape()[axis]
	return slice(x, axis, size-1, size, -1)
}

func concatenate(axis int, parts []*npu.Value) *npu.Value {
	if len(parts) == 1 {
		return valid(parts[0])
	}
	return valid(npu.Concat(axis, parts...))
}
