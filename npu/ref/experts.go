package ref

import (
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu"
)

// experts touches only the entries that are picked, and leaves their elements in the order that they have in the stack.
func (e *evaluator) experts(s *step) strided {
	var stack strided
	if s.DType().Bits() == 4 { // it would be unpacked in each run
		stack = e.remembered(s, 0, "unpacked", func(x strided) strided { return e.arrange(x, x.order()) })
	} else {
		stack = e.evenlySpaced(e.operand(s, 0), 0)
	}
	ids, _ := e.tensor(e.operand(s, 1))
	picks := abort.Must(npu.Picks(ids.Float64s(), s.shape[0], count(stack.axes[0])))
	inner := slices.DeleteFunc(stack.order(), func(a int) bool { return a == 0 })
	out := e.allocate(s.DType(), s.shape, slices.Concat([]int{0, 1}, lists.Map(inner, func(a int) int { return a + 1 })))
	for i, pick := range picks {
		to := out.slice(0, i/s.shape[1], 1, 1).slice(1, i%s.shape[1], 1, 1)
		to.axes = to.axes[1:]
		e.copyInto(to, stack.slice(0, pick, 1, 1))
	}
	return out
}
