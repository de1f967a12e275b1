package ref

import (
	"sync/atomic"

	"npulab/internal/abort"
	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/precision"
)

// ruledDot is a product as some matrix unit works it out, in a program's graph.
func (e *evaluator) ruledDot(d *panelDot, rules npu.Product, integers bool) {
	var rowScales []float32
	if rules.Quantizes {
		a, scales := e.quantizeRows(d)
		d.product, rowScales, integers = newProduct(d.shape, a, d.shapeB), scales, true
	}
	var overflowed atomic.Bool
	e.eachTile(d, func(w *workspace, t tile) {
		width := padded(t.width)
		results, row := make([]float32, len(t.rows)*width), npu.Float64sOf(w.words[:t.width])
		for g := range d.groups {
			lo, hi := d.terms(g)
			sums := t.groupSums(w, lo, hi, integers, rules, &overflowed)
			if d.scales == nil {
				copy(results, sums)
				break
			}
			for i := range t.rows {
				var scaled [simd.MaxPanel]float32
				simd.AddProduct.Apply(scaled[:t.width], sums[i*width:], d.scalesOf(t, g))
				rowScale := float32(1)
				if rules.Quantizes {
					rowScale = rowScales[(t.offsetC/d.n+i)*d.groups+g]
				}
				rules.AddGroup(results[i*width:], scaled[:t.width], rowScale)
			}
		}
		for i := range t.rows {
			for j := range row {
				row[j] = finished(rules, d.out.dtype, w.exact[i*width+j], results[i*width+j])
			}
			d.out.dtype.Encode(d.out.store.data, t.offsetC+i*d.n, row)
		}
	})
	if overflowed.Load() && !e.unchecked {
		abort.With(precision.ErrAccumulator)
	}
}

func finished(rules npu.Product, dtype npu.DType, exact int64, sum float32) float64 {
	switch rounds := rules.Result != 0 && !rules.Stepwise; {
	case !dtype.IsFloat() && rounds:
		return float64(rules.RoundInteger(exact, dtype))
	case !dtype.IsFloat():
		return float64(exact)
	case rounds:
		return float64(rules.Round(sum))
	}
	return float64(sum)
}

// groupSums is multiply under a unit's rules. It leaves sums of integers in w.exact too.
func (t *tile) groupSums(w *workspace, lo, hi int, integers bool, rules npu.Product, overflowed *atomic.Bool) []float32 {
	if !integers {
		return t.multiply(w, lo, hi)
	}
	if rules.Bits == 0 {
		return w.rounded(t.exactSums(w, lo, hi))
	}
	width := padded(t.width)
	exact := w.exact[:len(t.rows)*width]
	clear(exact)
	for k := lo; k < hi; k++ {
		for i, row := range t.rows {
			x, sums := t.a[row+t.columns[k]], exact[i*width:][:t.width]
			for j, weight := range t.panel[k*width:][:t.width] {
				var left bool
				if sums[j], left = rules.Accumulate(sums[j], int64(x*weight)); left && !overflowed.Load() {
					overflowed.Store(true)
				}
			}
		}
	}
	return w.rounded(exact)
}

// quantizeRows returns a product's left operand as whole numbers, with a scale for each group of each row.
func (e *evaluator) quantizeRows(p *panelDot) (strided, []float32) {
	last := len(p.shape) - 1
	out := e.allocate(npu.F32, append(p.shape[:last:last], p.k), ascending(len(p.shape)))
	scales := memory.Must[float32](p.stack() * p.m * p.groups)
	e.blocks(p.stack()*p.m, 16, 4*p.k, func(_ *workspace, lo, hi int) {
		steps := make([]int8, p.k)
		for i := lo; i < hi; i++ {
			start, _ := p.matrix(i / p.m)
			from, row := floats(p.a.store.data)[start+p.rows[i%p.m]:], floats(out.store.data)[i*p.k:][:p.k]
			for k, column := range p.columns {
				row[k] = from[column]
			}
			for g := range p.groups {
				first, end := p.terms(g)
				scales[i*p.groups+g] = simd.Quantize(steps[first:], row[first:end])
			}
			for k, step := range steps {
				row[k] = float32(step)
			}
		}
	})
	return out, scales
}
