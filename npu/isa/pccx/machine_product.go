package pccx

import (
	"cmp"
	"math"

	"npulab/internal/abort"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
)

// stripColumns is how many columns of weights are unpacked at a time.
const stripColumns = 64

// stream is a weight descriptor, with its names looked up.
type stream struct {
	values view
	scales *view
}

func (p *processor) queueStream(w *weights) {
	s := stream{values: p.resolve(w.values)}
	if s.values.dtype != npu.I4 {
		abort.Withf("weights must be i4, and %s holds %v", s.values.name, s.values.dtype)
	}
	if w.scales != nil {
		scales := p.resolve(*w.scales)
		if n := s.values.extent[2]; !scales.elementType().IsFloat() || scales.len() != n && scales.len() != 1 {
			abort.Withf("the scales must be one float, or one for each of the %d columns", n)
		}
		s.scales = &scales
	}
	p.streams = append(p.streams, s)
}

// product is a GEMM or a GEMV, with its tables and its descriptor read.
type product struct {
	*engine
	stream
	m, n, k             int
	srcPitch, destPitch int // in elements
	src, dest           rows
	cores               int // at work
}

func (p *processor) product(in instruction) {
	x := p.decodeProduct(in)
	p.operands(x.src, x.dest, in.has(fAccm))
	a, y := make([][]float32, x.m), make([][]float32, x.m)
	for i := range x.m {
		a[i], y[i] = p.floats(x.src.start*wordElements+i*x.srcPitch, x.k), make([]float32, x.n)
		if in.has(fAccm) {
			y[i] = p.floats(x.dest.start*wordElements+i*x.destPitch, x.n)
		}
	}
	p.multiply(x, a, y)
	largest := float32(math.Inf(-1))
	for i, row := range y {
		p.setFloats(x.dest.start*wordElements+i*x.destPitch, row)
		for _, v := range row {
			largest = max(largest, v)
		}
	}
	if in.has(fFindEMax) {
		p.emax = largest
	}
	p.mark(x.dest, npu.BF16)
	p.schedule.product(x, in.has(fFindEMax))
}

func (p *processor) decodeProduct(in instruction) (x product) {
	size := p.entry(1, in.f[fSize])
	x.engine, x.m, x.n, x.k = p.engines[in.op], size[0], size[1], size[2]
	switch {
	case x.engine == nil:
		abort.Withf("device %q has no unit for it", p.Name)
	case in.op == opGEMV && x.m != 1:
		abort.Withf("a GEMV takes one row, and its size (M, N, K) is %v; use GEMM", size)
	case len(p.streams) == 0:
		abort.Withf("no descriptor is left for it; put a .weights line before it")
	}
	x.stream, p.streams = p.streams[0], p.streams[1:]
	switch {
	case x.values.extent != [3]int{1, x.k, x.n}:
		abort.Withf("its size (M, N, K) is %v, so its weights must be K by N, [%d %d], not %v", size, x.k, x.n, x.values.extent[1:])
	case !in.has(fWScale):
		x.scales = nil
	case x.scales == nil:
		abort.Withf("it has w_scale, but its descriptor has no scales; write `.weights W SCALES`")
	}
	x.srcPitch, x.destPitch = x.k, x.n
	if whole := p.tables[0][in.f[fShape]]; whole[0] >= x.m && whole[1] >= x.n && whole[2] >= x.k {
		x.srcPitch, x.destPitch = whole[2], whole[1]
	}
	x.src, x.dest = matrixRows(in.f[fSrc], x.m, x.k, x.srcPitch), matrixRows(in.f[fDest], x.m, x.n, x.destPitch)
	if x.cores = x.Matrix.Cols; in.op == opGEMV && in.has(fLanes) {
		x.cores = 0
		for core := range min(x.Matrix.Cols, 8) {
			x.cores += in.f[fLanes] >> core & 1
		}
	}
	if x.cores == 0 {
		abort.Withf("lanes is a mask of the %d cores, or 0 for all", x.Matrix.Cols)
	}
	return x
}

// matrixRows returns the words under a matrix: its rows' own if each starts on a word, or else all from first to last.
func matrixRows(start, m, columns, pitch int) rows {
	if pitch%wordElements == 0 {
		return rows{start, m, wordsOf(npu.BF16, columns), pitch / wordElements}
	}
	return run(start, wordsOf(npu.BF16, (m-1)*pitch+columns))
}

// multiply adds a times the weights to y, as the engine does.
func (p *processor) multiply(x product, a, y [][]float32) {
	scales := make([]float32, x.n)
	given := []float32{1}
	if x.scales != nil {
		given = simd.As[float32](p.gather(*x.scales, npu.F32))
	}
	for j := range scales {
		scales[j] = given[j%len(given)]
	}
	steps, rowScales := make([][]int8, x.m), make([]float32, x.m)
	for i := range a {
		if rowScales[i] = 1; x.product.Quantizes {
			steps[i] = make([]int8, x.k)
			rowScales[i] = simd.Quantize(steps[i], a[i])
		}
	}
	for first := 0; first < x.n && p.ctx.Err() == nil; first += stripColumns {
		part := x.values
		part.origin[2], part.extent[2] = part.origin[2]+first, min(stripColumns, x.n-first)
		s := newStrip(x.engine, p.gather(part, npu.I8), x.k, part.extent[2])
		for i := range a {
			sums := s.sums(a[i], steps[i])
			for j, sum := range sums {
				sums[j] = 0 + float32(sum*scales[first+j]) // the sum makes -0 into 0, as in npu.Dot
			}
			x.product.AddGroup(y[i][first:], sums, rowScales[i])
		}
	}
}

// strip is some columns of weights, as an engine's multipliers hold them.
type strip struct {
	product npu.Product
	weights []byte
	n       int
	pairs   []int64 // if two share a DSP
}

func newStrip(e *engine, weights []byte, k, n int) strip {
	s := strip{product: e.product.Within(min(k, cmp.Or(e.Matrix.MaxGroup, k))), weights: weights, n: n}
	if s.product.Quantizes && s.product.Bits == 0 && e.Pair(npu.BF16, npu.I4).ColPacking == 2 {
		for row := range k {
			for j := 0; j < n; j += 2 {
				hi, lo := weights[row*n+j], weights[row*n+min(j+1, n-1)]
				s.pairs = append(s.pairs, packWeights(int8(hi), int8(lo)))
			}
		}
	}
	return s
}

// sums multiplies a row by the strip: its integer steps if it has them, or else its floats.
func (s strip) sums(floats []float32, steps []int8) []float32 {
	sums, exact := make([]float32, s.n), make([]int32, s.n)
	if s.pairs != nil {
		packedProduct(exact, steps, s.pairs, make([]int64, layout.CeilDiv(s.n, 2)))
	}
	for k := 0; s.pairs == nil && k < len(floats); k++ {
		for j, w := range s.weights[k*s.n:][:s.n] {
			switch {
			case steps == nil:
				sums[j] += float32(floats[k] * float32(int8(w)))
			case s.product.Bits == 0:
				exact[j] += int32(steps[k]) * int32(int8(w))
			default:
				sum, _ := s.product.Accumulate(int64(exact[j]), int64(steps[k])*int64(int8(w)))
				exact[j] = int32(sum)
			}
		}
	}
	for j := 0; steps != nil && j < s.n; j++ {
		sums[j] = float32(exact[j])
	}
	return sums
}
