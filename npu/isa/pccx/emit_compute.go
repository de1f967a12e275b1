package pccx

import (
	"slices"

	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/tile"
)

// maxRun is the most rows or columns of one product: what an entry holds, in whole words.
const maxRun = maxEntry &^ (wordElements - 1)

func (e *emitter) matMul(op *tile.Op) {
	code := slices.IndexFunc(e.engines[:], func(u *engine) bool { return u != nil && u.Name == op.Unit })
	if code < 0 || op.Group == 0 || e.dtype(op.In[0]) != npu.BF16 || e.dtype(op.In[1]) != npu.I4 || e.dtype(op.Out) != npu.BF16 {
		abort.Withf("a product must be of bf16 by i4 with scales, into bf16, on the array or the GEMV cores")
	}
	a, y := e.reads(op.In[0]), e.writes(op.Out)
	w, scales := e.inDDR(e.operand(op.In[1]), 0), e.inDDR(e.operand(op.In[2]), 1)
	m, n, k := y.extent[1], y.extent[2], a.extent[2]
	for b := range y.extent[0] {
		for i := 0; i < m; i += maxRun {
			for j := 0; j < n; j += maxRun {
				for p := 0; p < k; p += op.Group {
					size := [3]int{min(maxRun, m-i), min(maxRun, n-j), min(op.Group, k-p)}
					whole := [3]int{size[0], min(y.rowWords*wordElements, maxEntry), min(a.rowWords*wordElements, maxEntry)}
					if size[0] > 1 && max(y.rowWords, a.rowWords)*wordElements > maxEntry {
						abort.Withf("its tiles have rows of more than %d elements", maxRun)
					}
					in := [fields]int{fDest: e.word(y, b, i, j), fSrc: e.word(a, b, i, p), fWScale: 1, fSize: e.entry(1, size), fShape: e.entry(0, whole)}
					if p > 0 || !e.env.Fresh(op) {
						in[fAccm] = 1
					}
					e.add(step{weights: &weights{
						w.part([3]int{b, p, j}, [3]int{1, size[2], size[1]}), new(scales.part([3]int{b, p / op.Group, j}, [3]int{1, 1, size[1]})),
					}})
					e.issue(opcode(code), in)
				}
			}
		}
	}
}

func (e *emitter) cvo(f Func, src, dst, length, recip int) {
	e.issue(opCVO, [fields]int{fFunc: int(f), fSrc: src, fDest: dst, fLength: length, fRecipScale: recip, fAsync: 1})
}

func eachRow(extent [3]int, visit func(matrix, row int)) {
	for matrix := range extent[0] {
		for row := range extent[1] {
			visit(matrix, row)
		}
	}
}

func (e *emitter) reduceSum(op *tile.Op) {
	x, y := e.reads(op.In[0]), e.writes(op.Out)
	if x.dtype != npu.BF16 || x.extent[2] > e.longestCVO() {
		abort.Withf("REDUCE_SUM takes at most %d values of bf16", e.longestCVO())
	}
	eachRow(x.extent, func(b, i int) { e.cvo(ReduceSum, e.word(x, b, i, 0), e.word(y, b, i, 0), x.extent[2], 0) })
}

// mapSteps takes a chain of operators, each of which may use the one before it.
func (e *emitter) mapSteps(op *tile.Op) {
	previous := -1
	for i, s := range op.Steps {
		if s.Op == "" && s.Position == nil && i < len(op.Steps)-1 {
			continue
		}
		var args []argument
		for _, arg := range s.Args {
			switch step := arg - len(op.In); {
			case step < 0 && (previous < 0 || op.In[arg].ID != op.Out.ID):
				args = append(args, argument{ref: &op.In[arg]})
			case step >= 0 && step == previous:
				args = append(args, argument{ref: &op.Out})
			case step >= 0 && op.Steps[step].Op == "":
				args = append(args, argument{number: float64(op.Steps[step].Value)})
			}
		}
		f := Func(slices.Index(operators, s.Op))
		switch previous = i; {
		case len(args) != len(s.Args) || s.DType != npu.BF16 || slices.ContainsFunc(op.In, func(r tile.Ref) bool { return e.dtype(r) != npu.BF16 }):
			abort.Withf("the SFU takes one operator on bf16 at a time")
		case s.Op == "Mul" && e.varies(args[1]):
			e.scale(op.Out, args[1], args[0], 0)
		case s.Op == "Mul":
			e.scale(op.Out, args[0], args[1], 0)
		case s.Op == "Div":
			e.scale(op.Out, args[0], args[1], 1)
		case f >= 0 && args[0].ref != nil:
			e.unary(f, e.reads(*args[0].ref), e.writes(op.Out))
		default:
			abort.Withf("the SFU has no %s; take it from unit %q", s.Op, op.Unit)
		}
	}
}

// argument is an operand of a step: a tile, or else a number.
type argument struct {
	ref    *tile.Ref
	number float64
}

// varies reports whether an argument differs along a row.
func (e *emitter) varies(a argument) bool { return a.ref != nil && e.operand(*a.ref).extent[2] > 1 }

// repeated returns an operand's own indices for a row of the result.
func (o operand) repeated(matrix, row int) (int, int) {
	return min(matrix, o.extent[0]-1), min(row, o.extent[1]-1)
}

// gapless reports whether the operand's rows follow each other, word for word.
func (o operand) gapless() bool {
	return wordsOf(o.dtype, o.extent[2]) == o.rowWords && (o.extent[0] == 1 || o.extent[1] == o.shape[1])
}

func (e *emitter) unary(f Func, x, y operand) {
	extent, most := y.extent, max(e.longestCVO()&^(wordElements-1), wordElements)
	if x.extent[2] != y.extent[2] {
		abort.Withf("the SFU cannot repeat an element along a row")
	}
	if x.extent == y.extent && x.gapless() && y.gapless() { // one run, with the padding of each row but the last
		extent = [3]int{1, 1, (extent[0]*extent[1]-1)*y.rowWords*wordElements + extent[2]}
	}
	eachRow(extent, func(b, i int) {
		xb, xi := x.repeated(b, i)
		for j := 0; j < extent[2]; j += most {
			e.cvo(f, e.word(x, xb, xi, j), e.word(y, b, i, j), min(most, extent[2]-j), 0)
		}
	})
}

// scale needs its scalar just before the row, which only a descriptor can arrange.
func (e *emitter) scale(out tile.Ref, row, scalar argument, recip int) {
	if row.ref == nil || e.varies(scalar) || e.operand(*row.ref).extent[2] != e.operand(out).extent[2] {
		abort.Withf("SCALE takes a row, and one number for it")
	}
	x := e.operand(*row.ref)
	rows, factor := e.inDDR(x, 0), func(int, int) part { return part{number: scalar.number} }
	if scalar.ref != nil {
		s := e.operand(*scalar.ref)
		scalars := e.inDDR(s, 1)
		factor = func(b, i int) part {
			b, i = s.repeated(b, i)
			return scalars.part([3]int{b, i, 0}, [3]int{1, 1, 1})
		}
	}
	y := e.operand(out)
	y.source, y.pending = nil, false
	// The operands are put together above the buffers, or in the slot that the rows were never loaded to.
	staging, half, turn := e.free, (e.words-e.free)/2, 0
	if x.pending && x.contents != y.contents && x.words()/2 > half {
		staging, half = x.addr, x.words()/2
	}
	most := (min(e.longestCVO(), half*wordElements) - 1) &^ (wordElements - 1)
	if most < wordElements {
		abort.Withf("the L2 or the SFU has no room for SCALE's operands")
	}
	eachRow(y.extent, func(b, i int) {
		xb, xi := x.repeated(b, i)
		for j := 0; j < y.extent[2]; j, turn = j+most, 1-turn {
			n, staged := min(most, y.extent[2]-j), staging+turn*half
			e.memcpy(&dma{parts: []part{factor(b, i), rows.part([3]int{xb, xi, j}, [3]int{1, 1, n})}}, HostToL2, staged, wordsOf(npu.BF16, n+1))
			e.cvo(Scale, staged, e.word(y, b, i, j), n+1, recip)
		}
	})
}
