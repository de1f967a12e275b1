package main

import (
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// whileLeft repeats body, moving src on, while n has a step of bytes left.
func whileLeft(name string, src, n reg.Register, step int, body func()) {
	asm.JMP(op.LabelRef(name + "_test"))
	asm.Label(name)
	body()
	asm.ADDQ(op.U8(step), src)
	asm.SUBQ(op.U8(step), n)
	asm.Label(name + "_test")
	asm.CMPQ(n, op.U8(step))
	asm.JGE(op.LabelRef(name))
}

// groupSums sets dst[g*m+i] to factor times the sum of group g of row i of the m x k
// matrix a. Both k and group are multiples of 4, and factor fits 16 bits.
func groupSums() {
	function("groupSums", "func(dst *int32, a *int8, lda, m, k, group int, factor int32)")
	out, row, rows := parameter("dst"), parameter("a"), parameter("m")
	lda, k, group := parameter("lda"), parameter("k"), parameter("group")
	dstStride := asm.GP64()
	asm.MOVQ(rows, dstStride)
	asm.SHLQ(op.U8(2), dstStride)
	sum, x, ones, factor := reg.Y0, reg.Y1, reg.Y2, reg.Y3
	fill(ones, 0x01010101)
	asm.VMOVD(asm.Load(asm.Param("factor"), asm.GP32()), factor.AsX())
	asm.VPBROADCASTW(factor.AsX(), factor)

	asm.Label("row")
	dst, src, left := asm.GP64(), asm.GP64(), asm.GP64()
	asm.MOVQ(out, dst)
	asm.MOVQ(row, src)
	asm.MOVQ(k, left)

	asm.Label("group")
	n := take(left, group)
	asm.VPXOR(sum, sum, sum)
	add := func(bytes op.Op) {
		asm.VPMADDUBSW(bytes, ones, x)
		asm.VPMADDWD(factor, x, x)
		asm.VPADDD(x, sum, sum)
	}
	whileLeft("wide", src, n, 32, func() { add(op.Mem{Base: src}) })
	whileLeft("narrow", src, n, 4, func() {
		asm.VMOVD(op.Mem{Base: src}, x.AsX())
		add(x)
	})
	asm.VEXTRACTI128(op.U8(1), sum, x.AsX())
	for _, shuffle := range []op.U8{0b01_00_11_10, 0b10_11_00_01} {
		asm.VPADDD(x.AsX(), sum.AsX(), sum.AsX())
		asm.VPSHUFD(shuffle, sum.AsX(), x.AsX())
	}
	asm.VPADDD(x.AsX(), sum.AsX(), sum.AsX())
	asm.VMOVD(sum.AsX(), op.Mem{Base: dst})
	asm.ADDQ(dstStride, dst)
	asm.TESTQ(left, left)
	asm.JNZ(op.LabelRef("group"))

	asm.ADDQ(op.U8(4), out)
	asm.ADDQ(lda, row)
	asm.DECQ(rows)
	asm.JNZ(op.LabelRef("row"))
	asm.VZEROUPPER()
	asm.RET()
}

// widen converts n values, a multiple of 4, and stores each four in the order 0, 2, 1, 3.
func widen() {
	const evenThenOdd = op.U8(0b11_01_10_00)
	function("widen", "func(dst *int16, src *int8, n int)")
	dst, src, n := parameter("dst"), parameter("src"), parameter("n")
	whileLeft("wide", src, n, 16, func() {
		asm.VPMOVSXBW(op.Mem{Base: src}, reg.Y0)
		asm.VPSHUFLW(evenThenOdd, reg.Y0, reg.Y0)
		asm.VPSHUFHW(evenThenOdd, reg.Y0, reg.Y0)
		asm.VMOVDQU(reg.Y0, op.Mem{Base: dst})
		asm.ADDQ(op.U8(32), dst)
	})
	whileLeft("narrow", src, n, 4, func() {
		asm.VMOVD(op.Mem{Base: src}, reg.X0)
		asm.VPMOVSXBW(reg.X0, reg.X0)
		asm.VPSHUFLW(evenThenOdd, reg.X0, reg.X0)
		asm.VMOVQ(reg.X0, op.Mem{Base: dst})
		asm.ADDQ(op.U8(8), dst)
	})
	asm.VZEROUPPER()
	asm.RET()
}
