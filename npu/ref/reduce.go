package ref

import (
	"slices"

	"npulab/internal/simd"
	"npulab/npu"
)

func (e *evaluator) reduce(s *step, x strided) strided {
	order, reduced := x.order(), slices.Sorted(slices.Values(s.attrs.Ints("axes")))
	out := e.allocate(x.dtype, s.shape, order)
	kept := slices.DeleteFunc(slices.Clone(order), func(a int) bool { return slices.Contains(reduced, a) })
	r := reduction{s.Op(), x, out, x.nest(kept), x.nest(reduced)}
	length := count(r.terms)
	if binary, ok := acrossResults[r.op.Name]; ok && x.dtype == npu.F32 && count(r.results) >= 8 && (length < 32 || r.results[len(r.results)-1].stride == 1) {
		e.blocks(count(r.results), chunk, length, func(w *workspace, lo, hi int) { r.across(w, binary, lo, hi) })
	} else {
		e.blocks(count(r.results), 16, length, r.along)
	}
	return out
}

var acrossResults = map[string]simd.Binary{"ReduceSum": simd.Add, "ReduceMax": simd.Max, "ReduceMin": simd.Min}

type reduction struct {
	op             *npu.Op
	x, out         strided
	results, terms []run
}

// along works out results one at a time.
func (r reduction) along(w *workspace, lo, hi int) {
	dtype, length := r.x.dtype, count(r.terms)
	w.produce(dtype, r.out.store.data[lo*r.out.width():], hi-lo, func(totals npu.Elements) {
		for i := range hi - lo {
			row := r.x
			row.offset += locate(r.results, lo+i)
			for done := 0; done < length; done += chunk {
				n := min(chunk, length-done)
				r.op.Reduce(totals.Slice(i, i+1), w.elements(0, dtype, row.read(r.terms, done, done+n, w.raw[0][:]), n), done == 0)
			}
		}
	})
}

// across has many F32 results take their next term at once, in the order of [simd.Sum].
func (r reduction) across(w *workspace, op simd.Binary, lo, hi int) {
	totals, term, length := floats(r.out.store.data)[lo:hi], r.x, count(r.terms)
	lanes := simd.SumLanes
	lane := func(i int) []float32 { return w.floats[i%lanes][:hi-lo] }
	simd.Fill(totals, float32(r.op.Identity))
	for first := 0; first < length; first += simd.SumBlock {
		n := min(simd.SumBlock, length-first)
		if n < simd.ShortSum {
			lanes = 1
		}
		for i := range n {
			term.offset = r.x.offset + locate(r.terms, first+i)
			if values := floats(term.read(r.results, lo, hi, w.raw[0][:])); i < lanes {
				copy(lane(i), values)
			} else {
				op.Apply(lane(i), lane(i), values)
			}
		}
		for half := lanes / 2; half > 0; half /= 2 {
			for i := range half {
				op.Apply(lane(i), lane(i), lane(i+half))
			}
		}
		op.Apply(totals, totals, lane(0))
	}
}
