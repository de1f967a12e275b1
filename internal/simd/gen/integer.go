package main

import (
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func integerKernels() {
	pairwise := func(name string, combine func(...op.Op)) {
		function(name, "func(dst, x, y *int32, n int)")
		dst, xs, ys := parameter("dst"), parameter("x"), parameter("y")
		repeat(parameter("n"), 8, func(i reg.Register) {
			x := asm.YMM()
			asm.VMOVDQU(word(xs, i), x)
			combine(word(ys, i), x, x)
			asm.VMOVDQU(x, word(dst, i))
		})
		leave()
	}
	pairwise("addInt32sAVX2", asm.VPADDD)
	pairwise("subInt32sAVX2", asm.VPSUBD)
	pairwise("mulInt32sAVX2", asm.VPMULLD)
	pairwise("maxInt32sAVX2", asm.VPMAXSD)
	pairwise("minInt32sAVX2", asm.VPMINSD)
	converting := func(convert func(...op.Op)) func() func(dst, src op.Mem) {
		return func() func(dst, src op.Mem) {
			return func(dst, src op.Mem) {
				x := asm.YMM()
				convert(src, x)
				asm.VMOVUPS(x, dst)
			}
		}
	}
	conversion("toInt32AVX2", "int32", "float32", converting(asm.VCVTTPS2DQ))
	conversion("fromInt32AVX2", "float32", "int32", converting(asm.VCVTDQ2PS))
	roundTwice()
}

func word(base, i reg.Register) op.Mem { return op.Mem{Base: base, Index: i, Scale: 4} }

// roundTwice gathers in strays the bits of any negative multiplier, and of any shift that is not from -31 to 0.
func roundTwice() {
	function("roundTwiceAVX2", "func(dst, x, multiplier, shift *int32, n int, strays *[8]uint32)")
	dst, xs, multipliers, shifts := parameter("dst"), parameter("x"), parameter("multiplier"), parameter("shift")
	zero, one, strays, nudge := repeated(0), repeated(1), repeated(0), repeated(1<<30)
	asm.VPSRLQ(op.U8(32), nudge, nudge)
	repeat(parameter("n"), 8, func(i reg.Register) {
		x, m, right, even, t := asm.YMM(), asm.YMM(), asm.YMM(), asm.YMM(), asm.YMM()
		asm.VMOVDQU(word(xs, i), x)
		asm.VMOVDQU(word(multipliers, i), m)
		asm.VPSUBD(word(shifts, i), zero, right)
		asm.VPSRLD(op.U8(31), m, t)
		asm.VPOR(t, strays, strays)
		asm.VPSRLD(op.U8(5), right, t)
		asm.VPOR(t, strays, strays)

		// The even and the odd lanes are multiplied apart, and each keeps bits 31 to 62.
		asm.VPMULDQ(x, m, even)
		asm.VPADDQ(nudge, even, even)
		asm.VPSRLQ(op.U8(31), even, even)
		asm.VPSRLQ(op.U8(32), x, x)
		asm.VPSRLQ(op.U8(32), m, m)
		asm.VPMULDQ(x, m, x)
		asm.VPADDQ(nudge, x, x)
		asm.VPSLLQ(op.U8(1), x, x)
		asm.VPBLENDD(op.U8(0x55), even, x, x)

		// Rounding the magnitude sends ties away from zero.
		asm.VPSLLVD(right, one, t)
		asm.VPSRLD(op.U8(1), t, t)
		asm.VPABSD(x, m)
		asm.VPADDD(t, m, m)
		asm.VPSRLVD(right, m, m)
		asm.VPSIGND(x, m, m)
		asm.VMOVDQU(m, word(dst, i))
	})
	asm.VMOVDQU(strays, op.Mem{Base: parameter("strays")})
	leave()
}
