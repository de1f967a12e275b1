package quant

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync"

	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/quant/internal/solve"
)

// weights are those of a layer or a table, ready for any graph of the model.
type weights struct {
	name, stored string // of the first layer, and of the constant
	at           layout
	input        *input
	bits         int           // 0 for floats
	forms        map[int]*form // by bits
	floatType    npu.DType
	sparsity     npu.Sparsity
	embedding    bool
	pinned       bool // mixed precision leaves it alone
	packedBytes  int  // of a table that stays in its file's blocks, or 0
}

// form is weights in one width. Its tensors are nil in a shapes-only model.
type form struct {
	elements, scaleType npu.DType
	group               int
	perTensor           bool
	values, scales      *npu.Tensor
	bias                []float32 // the correction of each output, or nil
	sums                []float32 // of each output's weights, if activations have zero points
	kept                *kept     // nil if it was rounded here
}

// newWeights decides all about a layer's weights that needs no values. With
// both set, a 4-bit layer gets an 8-bit form too.
func (s *settings) newWeights(l layer, in *input, both bool) *weights {
	w := &weights{
		name: l.name(), stored: l.root.Name(), at: l.layout(), input: in, forms: map[int]*form{},
		bits: weightBits[s.scheme], floatType: l.weights.DType(), sparsity: s.sparsityOf(l), embedding: l.embedding,
	}
	if l.embedding {
		w.bits = s.embeddingBits
	}
	if s.small[l.key] {
		w.bits = 8
	}
	if l.node.Source().Type == routerType {
		w.bits, w.pinned = 0, true
	}
	for _, o := range s.overrides {
		if o.matches(w.name) {
			w.bits, w.pinned = o.bits, true
		}
	}
	if s.keeps && s.keep(w, l) {
		return w
	}
	for _, bits := range []int{4, 8} {
		if bits == w.bits || both && w.bits == 4 {
			w.forms[bits] = &form{group: s.groupFor(bits, w.at.k), perTensor: s.perTensor}
			w.forms[bits].elements, w.forms[bits].scaleType = s.scheme.types(bits)
		}
	}
	return w
}

func (s *settings) groupFor(bits, k int) int {
	group := s.group
	switch {
	case s.scheme.isMicroscaled():
		return s.blockSize()
	case s.perTensor || bits == 8 && (weightBits[s.scheme] != 8 || !s.hasGroup) || s.byChannel:
		return 0
	case !s.hasGroup:
		group = defaultGroup
	}
	for away := 0; s.evenGroups && group > 0 && group < k && away <= group; away++ {
		if smaller := group - away; 2*smaller >= group && k%smaller == 0 {
			return smaller
		} else if k%(group+away) == 0 {
			return group + away
		}
	}
	return group
}

func (w *weights) grid(bits int) solve.Grid {
	f := w.forms[bits]
	grid := solve.Grid{Bits: bits, Group: cmp.Or(f.group, w.at.k), Microscaled: f.scaleType == npu.E8M0, Sparsity: w.sparsity}
	if f.elements.IsFloat() {
		grid.Float = f.elements
	}
	return grid
}

// bytes counts the weights and their scales.
func (w *weights) bytes(bits int) int64 {
	if w.packedBytes > 0 {
		return int64(w.packedBytes)
	}
	elements, scaleBytes := w.floatType, 0
	if f := w.forms[bits]; bits > 0 && f.perTensor {
		elements, scaleBytes = f.elements, 4
	} else if bits > 0 {
		elements, scaleBytes = f.elements, f.scaleType.Bytes(w.at.scaleShape(f.group).Len())+w.extraBytes(f)
	}
	return int64(math.Ceil(float64(w.at.shape.Len())*w.sparsity.StoredBits(elements)/8)) + int64(scaleBytes)
}

// eachStrip visits the member's weights on all cores.
func (s *settings) eachStrip(m member, visit func(at strip, w solve.Matrix)) {
	strips := m.strips()
	simd.Each(s.ctx, len(strips), 10*m.k*strips[0].n, func(i int) { visit(strips[i], m.read(strips[i])) })
}

// checkFinite reads the bits alone, which is much faster than decoding.
func checkFinite(t *npu.Tensor) error {
	data, width := t.Bytes(), t.DType().Bits()/8
	exponent := map[npu.DType]uint16{npu.F16: 0x7c00, npu.BF16: 0x7f80, npu.F32: 0x7f80, npu.F64: 0x7ff0}[t.DType()]
	for i := width - 2; i < len(data); i += width {
		if (uint16(data[i+1])<<8|uint16(data[i]))&exponent == exponent {
			return errors.New("NaN and infinity cannot be quantized; check how the weights were made")
		}
	}
	return nil
}

// round fills in one form of a member. factors are by matrix, and nil without GPTQ.
func (s *settings) round(m member, bits int, factors []*solve.Factor, stats *statistics) (err error) {
	f, grid := m.forms[bits], m.grid(bits)
	grid.Clip, grid.Rotated = s.clip, m.input.rotation > 0
	if f.perTensor {
		grid.Scale = s.tensorScale(m, grid)
	}
	steps, allScales := memory.Must[byte](m.at.shape.Len()), memory.Must[float32](m.at.scaleShape(f.group).Len())
	if s.bias && m.moments != nil && m.first.hasOutputAxis() {
		f.bias = make([]float32, m.stack*m.n)
	}
	if s.zeroPoints {
		f.sums = make([]float32, m.stack*m.n)
	}
	s.eachStrip(m, func(at strip, w solve.Matrix) {
		t := m.input.transform(m.at, at.matrix)
		var q, scales solve.Matrix
		switch {
		case factors == nil:
			importance := m.importance(stats, at.matrix)
			turned := grid.Prune(t.Weights(w.Clone()), importance)
			scales = grid.Scales(turned, importance)
			q = grid.Round(turned, scales)
		case s.qronos:
			factor := factors[at.matrix%len(factors)]
			q, scales = grid.GPTQ(m.momentsOf(at.matrix).Refit(w, at.first, t, factor), factor)
		default:
			q, scales = grid.GPTQ(t.Weights(w.Clone()), factors[at.matrix%len(factors)])
		}
		if f.bias != nil {
			copy(f.bias[at.matrix*m.n+at.first:], m.momentsOf(at.matrix).MeanError(w, t.Restore(grid.Values(q, scales)), at.first))
		}
		if f.sums != nil {
			grid.Values(q, scales).AddRowsTo(f.sums[at.matrix*m.n+at.first:][:at.n])
		}
		m.at.eachRun(at, scales, func(offset int, run []float32) { copy(allScales[offset:], run) })
		m.at.eachRun(at, q, func(offset int, run []float32) { storeBytes(steps[offset:][:len(run)], f.elements, run) })
	})
	if bits == 4 {
		steps = packNibbles(steps)
	}
	if f.values, err = npu.FromBytes(f.elements, steps, m.at.shape...); err != nil {
		return err
	}
	if f.perTensor {
		f.scales, err = npu.FromFloat32s([]float32{grid.Scale})
	} else if f.scales, err = npu.FromFloat32s(allScales, m.at.scaleShape(f.group)...); err == nil {
		f.scales, err = f.scales.Cast(f.scaleType)
	}
	return cmp.Or(s.ctx.Err(), err)
}

// importance is the energy of each input of a matrix, or nil if they are all
// alike, as after a rotation, or unknown.
func (m member) importance(stats *statistics, matrix int) []float32 {
	if stats == nil || m.input.rotation > 0 {
		return nil
	}
	energy := m.at.spread(stats.energy, matrix)
	floor := solve.Typical(energy) / 100
	for i := range energy {
		energy[i] += floor
	}
	for i, f := range m.at.spread(m.input.smooth, matrix) {
		energy[i] /= f * f
	}
	most := slices.Max(energy)
	for i := range energy {
		energy[i] /= most
	}
	return energy
}

func (s *settings) tensorScale(m member, grid solve.Grid) float32 {
	var h solve.Histogram
	var mu sync.Mutex
	s.eachStrip(m, func(at strip, w solve.Matrix) {
		w = m.input.transform(m.at, at.matrix).Weights(w)
		mu.Lock()
		defer mu.Unlock()
		h.Add(w.Data)
	})
	limit, top := float64(h.Peak), float64(grid.Top())
	if s.clip && grid.Float == 0 {
		limit = h.LeastError(top)
	}
	return solve.ScaleFor(limit, top)
}

// storeBytes gives each step a byte of its own, so that strips share none. A code of 4 bits is in its low half.
func storeBytes(dst []byte, elements npu.DType, steps []float32) {
	if !elements.IsFloat() {
		elements = npu.I8
	}
	if elements.StoreFloat32s(dst, 0, steps); elements.Bits() == 4 {
		for i := range slices.Backward(dst) {
			dst[i] = dst[i/2] >> (i % 2 * 4)
		}
	}
}

func packNibbles(steps []byte) []byte {
	packed := memory.Must[byte]((len(steps) + 1) / 2)
	for i, step := range steps {
		packed[i/2] |= step & 15 << (i % 2 * 4)
	}
	return packed
}
