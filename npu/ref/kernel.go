package ref

import (
	"slices"
	"sync/atomic"

	"npulab/internal/abort"
	"npulab/npu"
)

// kernel evaluates a user's kernel on blocks of elements, or of whole rows.
func (e *evaluator) kernel(s *step, in []strided) strided {
	k := s.Op().Kernel
	rows := k.Rows(s.Inputs())
	leading := s.shape[:len(s.shape)-len(k.Out[s.Op().Output].Axes)]
	outLength := s.shape.Len() / leading.Len()
	nests, lengths := make([][]run, len(in)), make([]int, len(in))
	for i, x := range in {
		var row npu.Shape
		if rows != nil {
			row = rows[i]
		}
		in[i], lengths[i] = x.broadcast(slices.Concat(leading, row)), row.Len()
		nests[i] = in[i].nest(ascending(len(leading) + len(row)))
	}
	out := e.allocate(s.DType(), s.shape, ascending(len(s.shape)))
	longest := max(outLength, slices.Max(lengths))
	perCall := max(2*chunk/longest, 1)
	var failure atomic.Pointer[error]
	e.blocks(leading.Len(), 16*perCall, 20*longest, func(_ *workspace, first, end int) {
		raw, results := make([]byte, 8*perCall*longest), make([]float64, perCall*outLength)
		values := make([][]float64, len(in))
		for lo := first; lo < end && failure.Load() == nil; lo += perCall {
			n := min(perCall, end-lo)
			for i, x := range in {
				values[i] = slices.Grow(values[i][:0], n*lengths[i])[:n*lengths[i]]
				held(x.dtype).Decode(values[i], x.read(nests[i], lo*lengths[i], (lo+n)*lengths[i], raw), 0)
			}
			if err := k.Run(e.ctx, s.Op().Output, results[:n*outLength], values, rows); err != nil {
				failure.CompareAndSwap(nil, &err)
				return
			}
			encode(s.DType(), out.store.data[lo*outLength*out.width():], results[:n*outLength])
		}
	})
	if err := failure.Load(); err != nil {
		abort.With(*err)
	}
	return out
}
