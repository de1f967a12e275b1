package main

import (
	"fmt"

	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// repeat runs body for i = 0, step, ... while i < n, and at least once.
func repeat(n reg.Register, step uint8, body func(i reg.Register)) {
	i := asm.GP64()
	asm.XORQ(i, i)
	asm.Label("loop")
	body(i)
	asm.ADDQ(op.U8(step), i)
	asm.CMPQ(i, n)
	asm.JLT(op.LabelRef("loop"))
}

func leave() {
	asm.VZEROUPPER()
	asm.RET()
}

// panelKernel works on rows of c, each of some vectors of the given size in bytes.
func panelKernel(rows, vectors, size int) {
	vector, suffix := asm.ZMM, "AVX512"
	if size == 32 {
		vector, suffix = asm.YMM, "AVX2"
	}
	function(fmt.Sprintf("panel%dx%d%s", rows, vectors*size/4, suffix), "func(t *panelTile)")
	t, sums := parameter("t"), make([][]reg.VecVirtual, rows)
	field := func(name string, index int) op.Mem {
		return op.Mem{Symbol: op.Symbol{Name: "panelTile_" + name}, Base: t, Disp: 8 * index}
	}
	load := func(name string, index int) reg.Register {
		r := asm.GP64()
		asm.MOVQ(field(name, index), r)
		return r
	}
	eachSum := func(name string, visit func(at op.Mem, sum reg.Register)) {
		for i := range sums {
			row := load(name, i)
			for v, sum := range sums[i] {
				visit(op.Mem{Base: row, Disp: v * size}, sum)
			}
		}
	}
	starts := make([]reg.Register, rows)
	for i := range rows {
		starts[i] = load("a", i)
		for range vectors {
			sums[i] = append(sums[i], vector())
		}
	}
	eachSum("start", func(at op.Mem, sum reg.Register) { asm.VMOVUPS(at, sum) })
	columns, b, ahead := load("columns", 0), load("b", 0), load("ahead", 0)
	repeat(load("k", 0), 1, func(p reg.Register) {
		asm.PREFETCHT1(op.Mem{Base: ahead})
		asm.PREFETCHT1(op.Mem{Base: ahead, Disp: blockBytes})
		asm.ADDQ(field("aheadStride", 0), ahead)
		column, x, weights := asm.GP64(), vector(), make([]reg.Register, vectors)
		asm.MOVQ(op.Mem{Base: columns, Index: p, Scale: 8}, column)
		for v := range weights {
			weights[v] = vector()
			asm.VMOVUPS(op.Mem{Base: b, Disp: v * size}, weights[v])
		}
		for i, start := range starts {
			asm.VBROADCASTSS(op.Mem{Base: start, Index: column, Scale: 4}, x)
			for v, sum := range sums[i] {
				asm.VFMADD231PS(weights[v], x, sum)
			}
		}
		asm.ADDQ(field("bStride", 0), b)
	})
	eachSum("c", func(at op.Mem, sum reg.Register) { asm.VMOVUPS(sum, at) })
	leave()
}

// binaryKernel applies combine, which leaves its result in x, to 8 floats at a time.
//
// The kernel takes a positive multiple of 8 elements.
func binaryKernel(name string, combine func(x, y reg.Register, dst op.Mem)) {
	function(name, "func(dst, x, y *float32, n int)")
	dst, xs, ys := parameter("dst"), parameter("x"), parameter("y")
	repeat(parameter("n"), 8, func(i reg.Register) {
		at := func(base reg.Register) op.Mem { return op.Mem{Base: base, Index: i, Scale: 4} }
		x, y := asm.YMM(), asm.YMM()
		asm.VMOVUPS(at(xs), x)
		asm.VMOVUPS(at(ys), y)
		combine(x, y, at(dst))
		asm.VMOVUPS(x, at(dst))
	})
	leave()
}

// extreme is Go's max or min. The instruction returns its second operand for
// two zeros or a NaN, so both orders are taken and their signs joined.
func extreme(pick, join func(...op.Op)) func(x, y reg.Register, _ op.Mem) {
	return func(x, y reg.Register, _ op.Mem) {
		nan, other := asm.YMM(), asm.YMM()
		asm.VCMPPS(op.U8(3), x, y, nan)
		pick(x, y, other)
		pick(y, x, x)
		join(other, x, x)
		asm.VORPS(nan, x, x)
	}
}

// curveKernel reads the fields of simd's pieces, by their offsets. It works on
// several vectors at once, since each one's terms wait on one another.
//
// The kernel evaluates the pieces at table, and sets a bit of sure for each result that stands.
// It is named for what n is a multiple of.
func curveKernel(vectors int) {
	const terms, row = 14, 128
	function(fmt.Sprintf("curve%dAVX512", 8*vectors), "func(dst, src *float32, n int, table *float64, sure *uint8)")
	dst, src, table, sure := parameter("dst"), parameter("src"), parameter("table"), parameter("sure")
	scale, shift, count := asm.ZMM(), asm.ZMM(), asm.ZMM()
	for i, v := range []reg.Register{scale, shift, count} {
		asm.VBROADCASTSD(op.Mem{Base: table, Disp: (terms+1)*row + 8*i}, v)
	}
	repeat(parameter("n"), uint8(8*vectors), func(i reg.Register) {
		t, piece, y := make([]reg.Register, vectors), make([]reg.Register, vectors), make([]reg.Register, vectors)
		lookUp := func(r, v int) reg.Register {
			into := asm.ZMM()
			asm.VMOVUPD(op.Mem{Base: table, Disp: r * row}, into)
			asm.VPERMT2PD(op.Mem{Base: table, Disp: r*row + row/2}, piece[v], into)
			return into
		}
		for v := range vectors {
			t[v], piece[v] = asm.ZMM(), asm.ZMM()
			asm.VCVTPS2PD(op.Mem{Base: src, Index: i, Scale: 4, Disp: 32 * v}, t[v])
			asm.VFMADD213PD(shift, scale, t[v])
			asm.VRNDSCALEPD(op.U8(8), t[v], piece[v])
			asm.VSUBPD(piece[v], t[v], t[v])
			asm.VCVTTPD2QQ(piece[v], piece[v]) // NaN and the infinities give the least int64
			y[v] = lookUp(terms-1, v)
		}
		for r := terms - 2; r >= 0; r-- {
			for v := range vectors {
				asm.VFMADD213PD(lookUp(r, v), t[v], y[v])
			}
		}
		for v := range vectors {
			doubt, low, high, same, bits := lookUp(terms, v), asm.YMM(), asm.YMM(), asm.K(), asm.GP32()
			asm.VPCMPUQ(op.U8(1), count, piece[v], reg.K1)
			asm.VSUBPD(doubt, y[v], t[v])
			asm.VCVTPD2PS(t[v], low)
			asm.VADDPD(doubt, y[v], t[v])
			asm.VCVTPD2PS(t[v], high)
			asm.VPCMPEQD(low, high, reg.K1, same)
			asm.VMOVUPS(low, op.Mem{Base: dst, Index: i, Scale: 4, Disp: 32 * v})
			asm.KMOVW(same, bits)
			asm.MOVB(bits.As8(), op.Mem{Base: sure, Disp: v})
		}
		asm.ADDQ(op.U8(vectors), sure)
	})
	leave()
}

func vectorKernels() {
	for _, rows := range []int{1, 6} {
		for vectors := 1; vectors <= 4; vectors++ {
			panelKernel(rows, vectors, 64)
		}
		panelKernel(rows, 2, 32)
	}
	panelKernel(4, 4, 64)
	binaryKernel("addAVX2", func(x, y reg.Register, _ op.Mem) { asm.VADDPS(y, x, x) })
	binaryKernel("subAVX2", func(x, y reg.Register, _ op.Mem) { asm.VSUBPS(y, x, x) })
	binaryKernel("mulAVX2", func(x, y reg.Register, _ op.Mem) { asm.VMULPS(y, x, x) })
	binaryKernel("divAVX2", func(x, y reg.Register, _ op.Mem) { asm.VDIVPS(y, x, x) })
	binaryKernel("maxAVX2", extreme(asm.VMAXPS, asm.VANDPS))
	binaryKernel("minAVX2", extreme(asm.VMINPS, asm.VORPS))
	binaryKernel("addProductAVX2", func(x, y reg.Register, dst op.Mem) {
		asm.VMULPS(y, x, x)
		asm.VADDPS(dst, x, x)
	})
	binaryKernel("mulAddAVX2", func(x, y reg.Register, dst op.Mem) { asm.VFMADD213PS(dst, y, x) })
	curveKernel(1)
	curveKernel(4)
}
