package ref

import (
	"slices"

	"npulab/internal/simd"
	"npulab/npu"
)

var float32Folds = map[string]simd.Binary{"ReduceSum": simd.Add, "ReduceMax": simd.Max, "ReduceMin": simd.Min}

func (e *evaluator) reduce(s *step, x strided) (strided, error) {
	order, reduced := x.order(), slices.Sorted(slices.Values(s.attrs.Ints("axes")))
	out, err := e.allocate(x.dtype, s.shape, order)
	if err != nil {
		return out, err
	}
	kept := slices.DeleteFunc(slices.Clone(order), func(a int) bool { return slices.Contains(reduced, a) })
	results, terms := x.nest(kept), x.nest(reduced)
	op, length := s.Op(), count(terms)
	binary, quick := float32Folds[op.Name]
	quick = quick && x.dtype == npu.F32

	if quick && len(results) > 0 && count(results) >= 8 && (length < 32 || results[len(results)-1].stride == 1) {
		// Many results take their next term at once.
		e.blocks(count(results), chunk, length, func(w *workspace, lo, hi int) {
			sums, term := floats(out.store.data)[lo:hi], x
			for i := range sums {
				sums[i] = float32(op.Identity)
			}
			for i := range length {
				term.offset = x.offset + locate(terms, i)
				binary.Apply(sums, sums, floats(term.read(results, lo, hi, w.raw[0][:])))
			}
		})
		return out, nil
	}
	if quick && binary == simd.Add && len(terms) == 1 && terms[0].stride == 1 {
		e.sumRows(floats(out.store.data), float32(op.Identity), x, results, length)
		return out, nil
	}
	accumulator := x.dtype.Accumulator()
	e.blocks(count(results), 16, 2*length, func(w *workspace, lo, hi int) {
		for i := lo; i < hi; i++ {
			result, row := op.Identity, x
			row.offset += locate(results, i)
			for done := 0; done < length; done += chunk {
				part := row.read(terms, done, min(done+chunk, length), w.raw[0][:])
				if quick {
					result = float64(foldFloat32s(binary, float32(result), floats(part), floats(w.raw[1][:])))
					continue
				}
				xs := w.values[0][:len(part)/x.width()]
				held(x.dtype).Decode(xs, part, 0)
				for _, x := range xs {
					result = accumulator.Round(op.Binary(result, x))
				}
			}
			w.values[0][0] = result
			encode(x.dtype, out.store.data[i*x.width():], w.values[0][:1])
		}
	})
	return out, nil
}

// sumRows sums four rows at a time, since each addition waits for the one before it.
func (e *evaluator) sumRows(sums []float32, start float32, x strided, rows []run, length int) {
	e.blocks(count(rows), 16, length/2, func(_ *workspace, lo, hi int) {
		row := func(i int) []float32 { return floats(x.store.data)[x.offset+locate(rows, min(i, hi-1)):][:length] }
		for i := lo; i < hi; i += 4 {
			four := sumFour(start, row(i), row(i+1), row(i+2), row(i+3))
			copy(sums[i:hi], four[:])
		}
	})
}

func sumFour(start float32, a, b, c, d []float32) [4]float32 {
	b, c, d = b[:len(a)], c[:len(a)], d[:len(a)]
	sumA, sumB, sumC, sumD := start, start, start, start
	for i := range a {
		sumA, sumB, sumC, sumD = sumA+a[i], sumB+b[i], sumC+c[i], sumD+d[i]
	}
	return [4]float32{sumA, sumB, sumC, sumD}
}

func foldFloat32s(op simd.Binary, result float32, xs, scratch []float32) float32 {
	// The order does not matter to Max and Min, so they fold half onto half.
	for op != simd.Add && len(xs) >= 16 {
		half := ((len(xs)+1)/2 + 7) &^ 7
		op.Apply(scratch[:half], xs, xs[len(xs)-half:])
		xs = scratch[:half]
	}
	switch op {
	case simd.Add:
		for _, x := range xs {
			result += x
		}
	case simd.Max:
		result = max(result, slices.Max(xs))
	case simd.Min:
		result = min(result, slices.Min(xs))
	}
	return result
}
