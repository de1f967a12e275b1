package ref

import (
	"encoding/binary"

	"npulab/internal/simd"
	"npulab/npu"
)

// exactTerms is how many products of two int8 values float32 sums exactly: 1024 * 128 * 128 is 2^24.
const exactTerms = 1024

// integerDot works in float32, a stretch short enough to be exact at a time.
// It thus shares nothing with the simulator's integer kernels, which it checks.
func (e *evaluator) integerDot(s *step, a strided) (strided, error) {
	a, err := e.widen(a)
	if err != nil {
		return a, err
	}
	p := newProduct(s.shape, a, s.in[1].shape)
	var scales []float32
	group := p.k
	if len(s.in) == 3 {
		if scales, err = e.groupScales(s); err != nil {
			return strided{}, err
		}
		group = s.attrs.Int("group")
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
	e.eachTile(p, floats(b.store.data), func(w *workspace, t tile) {
		if scales != nil && min(group, p.k) <= exactTerms {
			addScaledGroups(w, t, p, floats(out.store.data), scales, group)
			return
		}
		for g := range groups {
			exact := w.exact[:len(t.rows)*padded(t.width)]
			clear(exact)
			for k, end := g*group, min(g*group+group, p.k); k < end; k += exactTerms {
				for i, sum := range t.multiply(w, k, min(k+exactTerms, end)) {
					exact[i] += int32(sum)
				}
			}
			for i := range t.rows {
				sums, row := exact[i*padded(t.width):][:t.width], out.store.data[4*(t.offsetC+i*p.n):][:4*t.width]
				if out.dtype == npu.I32 {
					for j, sum := range sums {
						binary.LittleEndian.PutUint32(row[4*j:], uint32(sum))
					}
					continue
				}
				if g == 0 {
					clear(row)
				}
				converted := w.sums[:t.width]
				for j, sum := range sums {
					converted[j] = float32(sum)
				}
				simd.AddProduct.Apply(floats(row), converted, scales[(t.indexB*groups+g)*p.n+t.first:])
			}
		}
	})
	return out, nil
}

// addScaledGroups is for groups so short that their sums need not leave float32.
func addScaledGroups(w *workspace, t tile, p product, out, scales []float32, group int) {
	groups := (p.k + group - 1) / group
	for g := range groups {
		sums := t.multiply(w, g*group, min(g*group+group, p.k))
		for i := range t.rows {
			row := out[t.offsetC+i*p.n:][:t.width]
			if g == 0 {
				clear(row)
			}
			simd.AddProduct.Apply(row, sums[i*padded(t.width):], scales[(t.indexB*groups+g)*p.n+t.first:])
		}
	}
}
