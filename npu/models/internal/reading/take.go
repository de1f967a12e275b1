package reading

import (
	"slices"

	"npulab/internal/abort"
	"npulab/internal/memory"
	"npulab/npu"
)

// MaxListed bounds the tables of indices and weights that loading writes out.
const MaxListed = 1 << 22

// Tabulate returns f(0), ..., f(count-1).
func Tabulate[T any](count int, f func(i int) T) []T {
	if count < 0 || count > MaxListed {
		abort.Withf("it needs a table of %d entries, and the limit is %d", count, MaxListed)
	}
	list := memory.Must[T](count)
	for i := range list {
		list[i] = f(i)
	}
	return list
}

// Take picks known places, all in range, along an axis. It uses views where it
// can, since a device addresses those and Gather runs on its host.
func Take(x *npu.Value, axis int, indices []int) *npu.Value {
	const maxRuns = 8
	if runs := splitIntoRuns(indices); len(runs) <= maxRuns {
		return Concat(axis, Tabulate(len(runs), func(i int) *npu.Value { return takeRun(x, axis, runs[i]) }))
	}
	// With aligned corners, the last element comes only once.
	for _, size := range []int{Valid(x).Shape()[axis], max(1, x.Shape()[axis]-1)} {
		times := len(indices) / size
		if times < 2 || times > 64 {
			continue
		}
		for skipped := range times {
			if distinct := unrepeat(indices, times, skipped); distinct != nil {
				return Slice(Repeat(Take(x, axis, distinct), axis, times), axis, skipped, len(indices), 1)
			}
		}
	}
	return npu.Gather(x, x.Graph().Const("", abort.Must(Int64s(indices, len(indices)))), axis)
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
		return Repeat(Slice(x, axis, run[0], 1, 1), axis, len(run))
	}
	return Slice(x, axis, run[0], len(run), run[1]-run[0])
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

// Repeat is NumPy's: each element of the axis comes several times in a row.
func Repeat(x *npu.Value, axis, times int) *npu.Value {
	if times == 1 {
		return x
	}
	shape := Valid(x).Shape()
	x = Valid(npu.Broadcast(npu.Reshape(x, slices.Insert(x.Shape(), axis+1, 1)...), slices.Insert(x.Shape(), axis+1, times)...))
	shape[axis] *= times
	return npu.Reshape(x, shape...)
}

// Slice is [npu.Slice], but adds nothing for a whole axis.
func Slice(x *npu.Value, axis, start, count, step int) *npu.Value {
	switch {
	case start == 0 && count == Valid(x).Shape()[axis] && (step == 1 || count == 1):
		return x
	case count == 1:
		step = 1
	case step < 0:
		return Take(x, axis, Tabulate(count, func(i int) int { return start + i*step }))
	}
	return Valid(npu.Slice(x, axis, start, count, step))
}

// Flip reverses an axis.
func Flip(x *npu.Value, axis int) *npu.Value {
	size := Valid(x).Shape()[axis]
	return Slice(x, axis, size-1, size, -1)
}

// Concat is [npu.Concat], but adds nothing for one part.
func Concat(axis int, parts []*npu.Value) *npu.Value {
	if len(parts) == 1 {
		return Valid(parts[0])
	}
	return Valid(npu.Concat(axis, parts...))
}
