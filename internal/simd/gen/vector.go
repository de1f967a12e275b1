package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func function(name, signature string) {
	asm.Function(name)
	asm.Attributes(attr.NOSPLIT)
	asm.SignatureExpr(signature)
}

func parameter(name string) reg.Register { return asm.Load(asm.Param(name), asm.GP64()) }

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

// panelKernel adds to rows of c, each of some vectors of the given size in bytes.
func panelKernel(rows, vectors, size int) {
	vector, suffix := asm.ZMM, "AVX512"
	if size == 32 {
		vector, suffix = asm.YMM, "AVX2"
	}
	function(fmt.Sprintf("panel%dx%d%s", rows, vectors*size/4, suffix), "func(c, a *[6]*float32, columns *int, b *float32, bStride, k int)")
	sums, c := make([][]reg.VecVirtual, rows), parameter("c")
	eachSum := func(visit func(at op.Mem, sum reg.Register)) {
		for i := range sums {
			row := asm.GP64()
			asm.MOVQ(op.Mem{Base: c, Disp: 8 * i}, row)
			for v, sum := range sums[i] {
				visit(op.Mem{Base: row, Disp: v * size}, sum)
			}
		}
	}
	a, starts := parameter("a"), make([]reg.Register, rows)
	for i := range rows {
		starts[i] = asm.GP64()
		asm.MOVQ(op.Mem{Base: a, Disp: 8 * i}, starts[i])
		for range vectors {
			sums[i] = append(sums[i], vector())
		}
	}
	eachSum(func(at op.Mem, sum reg.Register) { asm.VMOVUPS(at, sum) })
	columns, b, bStride := parameter("columns"), parameter("b"), parameter("bStride")
	repeat(parameter("k"), 1, func(p reg.Register) {
		column, x, product, weights := asm.GP64(), vector(), vector(), make([]reg.Register, vectors)
		asm.MOVQ(op.Mem{Base: columns, Index: p, Scale: 8}, column)
		for v := range weights {
			weights[v] = vector()
			asm.VMOVUPS(op.Mem{Base: b, Disp: v * size}, weights[v])
		}
		for i, start := range starts {
			asm.VBROADCASTSS(op.Mem{Base: start, Index: column, Scale: 4}, x)
			for v, sum := range sums[i] {
				asm.VMULPS(weights[v], x, product)
				asm.VADDPS(product, sum, sum)
			}
		}
		asm.ADDQ(bStride, b)
	})
	eachSum(func(at op.Mem, sum reg.Register) { asm.VMOVUPS(sum, at) })
	leave()
}

// binaryKernel applies combine, which leaves its result in x, to 8 floats at a time.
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

// curveKernel reads the fields of simd's pieces, by their offsets.
func curveKernel() {
	const terms, row = 14, 128
	function("curveAVX512", "func(dst, src *float32, n int, table *float64, sure *uint8)")
	dst, src, table, sure := parameter("dst"), parameter("src"), parameter("table"), parameter("sure")
	scale, shift, count := asm.ZMM(), asm.ZMM(), asm.ZMM()
	for i, v := range []reg.Register{scale, shift, count} {
		asm.VBROADCASTSD(op.Mem{Base: table, Disp: (terms+1)*row + 8*i}, v)
	}
	repeat(parameter("n"), 8, func(i reg.Register) {
		t, piece, y, inRange := asm.ZMM(), asm.ZMM(), asm.ZMM(), asm.K()
		lookUp := func(r int, into reg.Register) reg.Register {
			asm.VMOVUPD(op.Mem{Base: table, Disp: r * row}, into)
			asm.VPERMT2PD(op.Mem{Base: table, Disp: r*row + row/2}, piece, into)
			return into
		}
		asm.VCVTPS2PD(op.Mem{Base: src, Index: i, Scale: 4}, t)
		asm.VFMADD213PD(shift, scale, t)
		asm.VRNDSCALEPD(op.U8(8), t, y)
		asm.VSUBPD(y, t, t)
		asm.VCVTTPD2QQ(y, piece) // NaN and the infinities give the least int64
		asm.VPCMPUQ(op.U8(1), count, piece, inRange)
		lookUp(terms-1, y)
		for r := terms - 2; r >= 0; r-- {
			asm.VFMADD213PD(lookUp(r, asm.ZMM()), t, y)
		}
		doubt, low, high, same, bits := lookUp(terms, asm.ZMM()), asm.YMM(), asm.YMM(), asm.K(), asm.GP32()
		asm.VSUBPD(doubt, y, t)
		asm.VCVTPD2PS(t, low)
		asm.VADDPD(doubt, y, t)
		asm.VCVTPD2PS(t, high)
		asm.VPCMPEQD(low, high, inRange, same)
		asm.VMOVUPS(low, op.Mem{Base: dst, Index: i, Scale: 4})
		asm.KMOVW(same, bits)
		asm.MOVB(bits.As8(), op.Mem{Base: sure})
		asm.INCQ(sure)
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
	curveKernel()
}
