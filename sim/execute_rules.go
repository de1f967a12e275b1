package sim

import (
	"bytes"
	"context"

	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// ruledRows is how many rows go through all their groups together, so that their sums stay in the cache.
const ruledRows = 48

// ruledScratch is the working space of products that depart from exact sums.
type ruledScratch struct {
	recent       recentGroups
	steps        []int8
	rowScales    []float32
	exact        []int32
	wide         []int64
	sums, scaled []float32
	// overflows counts the additions that left the accumulator's range.
	overflows int64
}

func resized[T any](s *[]T, n int) []T {
	*s = memory.Resize(*s, n)
	return *s
}

// operation runs a statement at the given depth of loops.
func (w *worker) operation(op *tile.Op, out layout.Region, depth int) (err error) {
	w.watching = w.call.watches[op]
	before := w.ruled.overflows
	if op.Kind == tile.MatMul {
		err = w.product(op, out)
	} else if w.isPicked(op) {
		err = w.pick(op, out, depth)
	} else {
		err = w.execute(w.ctx, op, out, w.env.Fresh(op))
	}
	if depth == 0 && w.lo > 0 { // every worker repeats what comes before the shared loop
		w.ruled.overflows = before
	}
	if err == nil && w.watching != nil && op.Kind != tile.Map {
		err = w.watchResult(w.ctx, out)
	}
	return err
}

// product runs a MatMul as its unit does.
func (w *worker) product(op *tile.Op, out layout.Region) error {
	a, b := w.in[0].DType, w.in[1].DType
	var types [4]npu.DType
	for i := range op.In {
		types[i] = w.in[i].DType
	}
	rules, fresh := w.machine.Unit(op.Unit).Product(op.Product(types[:]...)), w.env.Fresh(op)
	if op.Sparsity != 0 && w.call.byHand {
		if err := w.checkSparse(op.Sparsity, w.in[1]); err != nil {
			return err
		}
	}
	if rules.Stepwise && (op.Group == 0 || out.DType != rules.Result) { // a kernel that asks for the wide sums
		rules.Stepwise = false
	}
	terms, last := w.in[0].Extent[2], !op.Adds
	for _, depth := range op.Over {
		l := w.loops[depth]
		terms, last = max(terms, l.Step)*w.env.TripCount(l), last && w.env.Iteration[depth] == w.env.TripCount(l)-1
	}
	if op.Group > 0 {
		rules = rules.Within(w.in[0].Extent[2])
	} else if !op.Adds {
		rules = rules.Within(terms)
	}
	var err error
	if rules.Bits == 0 && !rules.Quantizes && !rules.Stepwise && a != npu.I16 && (!rules.ScalesSums() || !b.IsFloat()) {
		err = w.execute(w.ctx, op, out, fresh)
	} else {
		err = w.ruledMatMul(w.ctx, rules, op.Group, out, fresh)
	}
	if err == nil && last && !rules.Stepwise && rules.Rounding != npu.NearestEven {
		err = w.roundSums(w.ctx, rules, out)
	}
	return err
}

// roundSums rounds finished sums where they lie, so that the copy that converts them is exact.
func (e *executor) roundSums(ctx context.Context, rules npu.Product, out layout.Region) error {
	return eachPiece(ctx, out.Extent, pieceElements, func(p piece) {
		to, sums := p.of(out), e.space(0, out.DType, p.extent)
		e.copier.Copy(&sums, &to)
		switch data := e.values[0].Data; out.DType {
		case npu.I32:
			update(simd.As[int32](data), func(sum int32) int32 { return int32(rules.RoundInteger(int64(sum), npu.I32)) })
		case npu.I64:
			update(simd.As[int64](data), func(sum int64) int64 { return rules.RoundInteger(sum, npu.I64) })
		default:
			update(simd.As[float32](data), rules.Round)
		}
		e.copier.Copy(&to, &sums)
	})
}

func update[T any](values []T, f func(T) T) {
	for i, v := range values {
		values[i] = f(v)
	}
}

// within returns rows and columns of one matrix of a region.
func within(r layout.Region, matrix, row, rows, column, columns int) layout.Region {
	r.Origin = [3]int{r.Origin[0] + matrix, r.Origin[1] + row, r.Origin[2] + column}
	r.Extent = [3]int{1, rows, columns}
	return r
}

func (e *executor) ruledMatMul(ctx context.Context, rules npu.Product, group int, out layout.Region, fresh bool) error {
	k, n := e.in[0].Extent[2], out.Extent[2]
	left, sums := e.in[0].DType, out.DType
	if left.IsFloat() {
		left = npu.F32
	} else if left.Bits() < 8 {
		left = npu.I8
	}
	if group > 0 {
		sums = npu.F32
	}
	return eachPiece(ctx, [3]int{out.Extent[0], out.Extent[1], 1}, min(ruledRows, out.Extent[1]), func(p piece) {
		b, m := p.origin[0], p.extent[1]
		y := within(out, b, p.origin[1], m, 0, n)
		a, _ := e.matrix(within(e.in[0], b, p.origin[1], m, 0, k), left, &e.dense[2])
		c, inPlace := matrix{stride: n}, false
		if fresh && out.DType != sums {
			c.data = e.dense[3].region(sums, y.Extent).Data
		} else {
			c, inPlace = e.matrix(y, sums, &e.dense[3])
		}
		for i := 0; fresh && i < m; i++ {
			clear(c.data[sums.Bytes(i*c.stride):][:sums.Bytes(n)])
		}
		if weights := within(e.in[1], b, 0, k, 0, n); group == 0 && left == npu.I16 {
			integerSums(e, simd.MatMulInt16, rules, simd.As[int64](c.data), c.stride, simd.As[int16](a.data), a.stride, m, weights)
		} else if group == 0 {
			integerSums(e, simd.MatMulInt, rules, simd.As[int32](c.data), c.stride, simd.As[int8](a.data), a.stride, m, weights)
		}
		for lo := 0; group > 0 && lo < k; lo += group {
			scaled := e.scaledSums(rules, matrix{a.data[left.Bytes(lo):], a.stride}, m, within(e.in[1], b, lo, min(group, k-lo), 0, n), within(e.in[2], b, lo/group, 1, 0, n))
			for i := range m {
				rules.AddGroup(simd.As[float32](c.data)[i*c.stride:], scaled[i*n:][:n], e.ruled.rowScales[i])
			}
		}
		if !inPlace {
			result := e.dense[3].region(sums, y.Extent)
			e.copier.Copy(&y, &result)
		}
	})
}

// scaledSums returns one group's sums for m rows, times the weights' scales, and sets the rows' own scales.
func (e *executor) scaledSums(rules npu.Product, a matrix, m int, weights, scales layout.Region) []float32 {
	k, n, s := weights.Extent[1], weights.Extent[2], &e.ruled
	scaled, rowScales := resized(&s.scaled, m*n), resized(&s.rowScales, m)
	clear(scaled)
	steps, stride := simd.As[int8](a.data), a.stride
	switch {
	case !rules.Quantizes:
		simd.Fill(rowScales, 1)
	case m == 1:
		steps, rowScales[0] = s.recent.quantize(scales.Origin[1], a.data[:4*k])
	default:
		steps, stride = resized(&s.steps, m*k), k
		for i := range rowScales {
			rowScales[i] = simd.Quantize(steps[i*k:], simd.As[float32](a.data)[i*a.stride:][:k])
		}
	}
	row, _ := e.matrix(scales, npu.F32, &e.dense[0])
	factors := simd.As[float32](row.data)[:n]
	switch {
	case weights.DType.IsFloat(): // widened from integers
		b, _ := e.matrix(weights, npu.F32, &e.dense[1])
		sums := resized(&s.sums, m*n)
		clear(sums)
		simd.MatMulF32(sums, n, simd.As[float32](a.data), a.stride, simd.As[float32](b.data), b.stride, m, n, k)
		for i := range m {
			simd.AddProduct.Apply(scaled[i*n:][:n], sums[i*n:], factors)
		}
	case e.in[0].DType.IsFloat() && !rules.Quantizes:
		simd.MatMulMixed(scaled, n, simd.As[float32](a.data), a.stride, m, e.weights(weights), factors, n, k)
	case e.in[0].DType == npu.I16:
		clear(resized(&s.wide, m*n))
		integerSums(e, simd.MatMulInt16, rules, s.wide, n, simd.As[int16](a.data), a.stride, m, weights)
		addScaled(scaled, s.wide, factors)
	case rules.Bits == 0:
		simd.MatMulScaled(scaled, n, steps, stride, m, e.weights(weights), factors, n, k, &e.simd)
	default:
		clear(resized(&s.exact, m*n))
		integerSums(e, simd.MatMulInt, rules, s.exact, n, steps, stride, m, weights)
		addScaled(scaled, s.exact, factors)
	}
	return scaled
}

// addScaled adds rows of sums, times a factor for each column, to y.
func addScaled[S int32 | int64](y []float32, sums []S, factors []float32) {
	for i := 0; i < len(sums); i += len(factors) {
		for j, factor := range factors {
			y[i+j] += float32(float32(sums[i+j]) * factor)
		}
	}
}

// exactProduct is [simd.MatMulInt], or its like for other types.
type exactProduct[S, A any] func(c []S, ldc int, a []A, lda, m int, w simd.Weights, s *simd.Scratch)

// integerSums adds a times the weights to c. Only the rows that might overflow
// a narrow accumulator are summed a product at a time.
func integerSums[S int32 | int64, A int8 | int16](e *executor, multiply exactProduct[S, A], rules npu.Product, c []S, ldc int, a []A, lda, m int, weights layout.Region) {
	k, n := weights.Extent[1], weights.Extent[2]
	var risky []int
	packed, safe := e.weights(weights), 0 // the first row not yet summed
	for i := 0; i <= m; i++ {
		if i < m && (rules.Bits == 0 || reach(c[i*ldc:][:n], a[i*lda:][:k], weights.DType) <= rules.Largest()) {
			continue
		}
		if i > safe {
			multiply(c[safe*ldc:], ldc, a[safe*lda:], lda, i-safe, packed, &e.simd)
		}
		if safe = i + 1; i < m {
			risky = append(risky, i)
		}
	}
	if risky == nil {
		return
	}
	plain, _ := e.matrix(weights, npu.I8, &e.dense[1])
	for _, i := range risky {
		sums := c[i*ldc:][:n]
		for p, x := range a[i*lda:][:k] {
			for j, weight := range simd.As[int8](plain.data)[p*plain.stride:][:n] {
				sum, overflowed := rules.Accumulate(int64(sums[j]), int64(x)*int64(weight))
				if sums[j] = S(sum); overflowed {
					e.ruled.overflows++
				}
			}
		}
	}
}

// reach bounds the magnitude of a row's sums while x times any weights is added to them.
func reach[S int32 | int64, A int8 | int16](sums []S, x []A, weights npu.DType) int64 {
	var start, total int64
	for _, sum := range sums {
		start = max(start, int64(sum), -int64(sum))
	}
	for _, v := range x {
		total += max(int64(v), -int64(v))
	}
	return start + total<<(weights.Bits()-1)
}

// recentGroups remembers quantized groups of activations, since a product of
// one row quantizes the same ones for every tile of its columns.
type recentGroups [128]quantizedGroup

type quantizedGroup struct {
	floats []byte
	steps  []int8
	scale  float32
}

// quantize is [simd.Quantize] of a group's float32 bytes. Its number only says where to look for it.
func (r *recentGroups) quantize(number int, floats []byte) (steps []int8, scale float32) {
	g := &r[number%len(r)]
	if !shortcuts || !bytes.Equal(g.floats, floats) {
		g.floats = append(g.floats[:0], floats...)
		g.scale = simd.Quantize(resized(&g.steps, len(floats)/4), simd.As[float32](floats))
	}
	return g.steps, g.scale
}
