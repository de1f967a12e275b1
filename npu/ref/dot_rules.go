package ref

import (
	"sync/atomic"

	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/arithmetic"
	"npulab/npu/precision"
)

// ruledDot is a product as some matrix unit works it out, in a program's graph.
func (e *evaluator) ruledDot(s *step, a strided, rules arithmetic.Rules) (strided, error) {
	integers := rules.Quantizes || !a.dtype.IsFloat()
	a, err := e.widen(a)
	if err != nil {
		return a, err
	}
	p := newProduct(s.shape, a, s.in[1].shape)
	var scales, rowScales []float32
	group := p.k
	if len(s.in) == 3 {
		if scales, err = e.groupScales(s); err != nil {
			return strided{}, err
		}
		group = min(s.attrs.Int("group"), p.k)
	}
	if rules.Quantizes {
		if a, rowScales, err = e.quantizeRows(p, group); err != nil {
			return a, err
		}
		p = newProduct(s.shape, a, s.in[1].shape)
	}
	b, err := e.remembered(s, 1, "panels", e.packPanels)
	if err != nil {
		return b, err
	}
	out, err := e.allocate(s.DType(), p.shape, ascending(len(p.shape)))
	if err != nil {
		return out, err
	}
	groups := (p.k + group - 1) / group
	var overflowed atomic.Bool
	e.eachTile(p, floats(b.store.data), func(w *workspace, t tile) {
		width := padded(t.width)
		results, row := make([]float32, len(t.rows)*width), npu.Float64sOf(w.words[:t.width])
		for g := range groups {
			sums := t.groupSums(w, g*group, min(g*group+group, p.k), integers, rules, &overflowed)
			if scales == nil {
				copy(results, sums)
				break
			}
			for i := range t.rows {
				var scaled [simd.MaxPanel]float32
				simd.AddProduct.Apply(scaled[:t.width], sums[i*width:], scales[(t.indexB*groups+g)*p.n+t.first:])
				rowScale := float32(1)
				if rules.Quantizes {
					rowScale = rowScales[(t.offsetC/p.n+i)*groups+g]
				}
				rules.AddGroup(results[i*width:], scaled[:t.width], rowScale)
			}
		}
		for i := range t.rows {
			for j := range row {
				row[j] = finished(rules, out.dtype, w.exact[i*width+j], results[i*width+j])
			}
			out.dtype.Encode(out.store.data, t.offsetC+i*p.n, row)
		}
	})
	if overflowed.Load() && !e.unchecked {
		return out, precision.ErrAccumulator
	}
	return out, nil
}

func finished(rules arithmetic.Rules, dtype npu.DType, exact int32, sum float32) float64 {
	switch rounds := rules.Result != 0 && !rules.Stepwise; {
	case dtype == npu.I32 && rounds:
		return float64(rules.RoundInteger(exact))
	case dtype == npu.I32:
		return float64(exact)
	case rounds:
		return float64(rules.Round(sum))
	}
	return float64(sum)
}

// groupSums is multiply under a unit's rules. It leaves sums of integers in w.exact too.
func (t *tile) groupSums(w *workspace, lo, hi int, integers bool, rules arithmetic.Rules, overflowed *atomic.Bool) []float32 {
	if !integers {
		return t.multiply(w, lo, hi)
	}
	width := padded(t.width)
	exact := w.exact[:len(t.rows)*width]
	clear(exact)
	for k := lo; rules.Bits == 0 && k < hi; k += exactTerms {
		for i, sum := range t.multiply(w, k, min(k+exactTerms, hi)) {
			exact[i] += int32(sum)
		}
	}
	for k := lo; rules.Bits != 0 && k < hi; k++ {
		for i, row := range t.rows {
			x, sums := t.a[row+t.columns[k]], exact[i*width:][:t.width]
			for j, weight := range t.panel[k*width:][:t.width] {
				var left bool
				if sums[j], left = rules.Accumulate(sums[j], int32(x*weight)); left && !overflowed.Load() {
					overflowed.Store(true)
				}
			}
		}
	}
	for i, sum := range exact {
		w.sums[i] = float32(sum)
	}
	return w.sums[:len(exact)]
}

// quantizeRows returns a product's left operand as whole numbers, with a scale for each group of each row.
func (e *evaluator) quantizeRows(p product, group int) (strided, []float32, error) {
	last := len(p.shape) - 1
	out, err := e.allocate(npu.F32, append(p.shape[:last:last], p.k), ascending(len(p.shape)))
	if err != nil {
		return out, nil, err
	}
	groups := (p.k + group - 1) / group
	scales := memory.Must[float32](p.stack() * p.m * groups)
	e.blocks(p.stack()*p.m, 16, 4*p.k, func(_ *workspace, lo, hi int) {
		steps := make([]int8, p.k)
		for i := lo; i < hi; i++ {
			start, _ := p.matrix(i / p.m)
			from, row := floats(p.a.store.data)[start+p.rows[i%p.m]:], floats(out.store.data)[i*p.k:][:p.k]
			for k, column := range p.columns {
				row[k] = from[column]
			}
			for g := range groups {
				scales[i*groups+g] = arithmetic.Quantize(steps[g*group:], row[g*group:min(g*group+group, p.k)])
			}
			for k, step := range steps {
				row[k] = float32(step)
			}
		}
	})
	return out, scales, nil
}
