package main

import (
	"math"

	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// conversion writes a kernel that takes 8 elements at a time. prepare makes its constants, and returns its body.
func conversion(name, to, from string, prepare func() func(dst, src op.Mem)) {
	function(name, "func(dst *"+to+", src *"+from+", n int)")
	dst, src, body := parameter("dst"), parameter("src"), prepare()
	sizes := map[string]uint8{"int8": 1, "uint16": 2, "int32": 4, "float32": 4, "float64": 8}
	repeat(parameter("n"), 8, func(i reg.Register) {
		body(op.Mem{Base: dst, Index: i, Scale: sizes[to]}, op.Mem{Base: src, Index: i, Scale: sizes[from]})
	})
	leave()
}

func repeated(bits uint32) reg.VecVirtual {
	word, v := asm.GP32(), asm.YMM()
	asm.MOVL(op.U32(bits), word)
	asm.VMOVD(word, v.AsX())
	asm.VPBROADCASTD(v.AsX(), v)
	return v
}

func conversionKernels() {
	widening := func(name string, load func(src op.Mem, x reg.Register)) {
		conversion(name, "float32", "uint16", func() func(dst, src op.Mem) {
			return func(dst, src op.Mem) {
				x := asm.YMM()
				load(src, x)
				asm.VMOVUPS(x, dst)
			}
		})
	}
	widening("widenF16AVX2", func(src op.Mem, x reg.Register) { asm.VCVTPH2PS(src, x) })
	widening("widenBF16AVX2", func(src op.Mem, x reg.Register) {
		asm.VPMOVZXWD(src, x)
		asm.VPSLLD(op.U8(16), x, x)
	})
	conversion("narrowF16AVX2", "uint16", "float32", func() func(dst, src op.Mem) {
		return func(dst, src op.Mem) {
			x := asm.YMM()
			asm.VMOVUPS(src, x)
			asm.VCVTPS2PH(op.U8(0), x, dst)
		}
	})
	conversion("narrowBF16AVX2", "uint16", "float32", narrowBF16)
	conversion("roundToStepsAVX2", "float32", "float32", roundToSteps)
	conversion("narrowToBytesAVX2", "int8", "float32", narrowToBytes)
	conversion("toFloat64AVX2", "float64", "float32", func() func(dst, src op.Mem) {
		return func(dst, src op.Mem) {
			for half := range 2 {
				x := asm.YMM()
				asm.VCVTPS2PD(src.Offset(16*half), x)
				asm.VMOVUPD(x, dst.Offset(32*half))
			}
		}
	})
	conversion("toFloat32AVX2", "float32", "float64", func() func(dst, src op.Mem) {
		return func(dst, src op.Mem) {
			for half := range 2 {
				x := asm.XMM()
				asm.VCVTPD2PSY(src.Offset(32*half), x)
				asm.VMOVUPS(x, dst.Offset(16*half))
			}
		}
	})
	absMax()
	fillFloats()
}

func narrowBF16() func(dst, src op.Mem) {
	one, half, quiet := repeated(1), repeated(0x7fff), repeated(0x400000)
	return func(dst, src op.Mem) {
		x, y, nan, high := asm.YMM(), asm.YMM(), asm.YMM(), asm.XMM()
		asm.VMOVUPS(src, x)
		asm.VPSRLD(op.U8(16), x, y)
		asm.VPAND(one, y, y)
		asm.VPADDD(half, y, y)
		asm.VPADDD(x, y, y)
		asm.VCMPPS(op.U8(3), x, x, nan)
		asm.VPOR(quiet, x, x)
		asm.VBLENDVPS(nan, x, y, y)
		asm.VPSRLD(op.U8(16), y, y)
		asm.VEXTRACTI128(op.U8(1), y, high)
		asm.VPACKUSDW(high, y.AsX(), high)
		asm.VMOVDQU(high, dst)
	}
}

func roundToSteps() func(dst, src op.Mem) {
	most, least := repeated(math.Float32bits(127)), repeated(math.Float32bits(-127))
	return func(dst, src op.Mem) {
		x, number := asm.YMM(), asm.YMM()
		asm.VMOVUPS(src, x)
		asm.VCMPPS(op.U8(7), x, x, number)
		asm.VANDPS(number, x, x)
		asm.VMINPS(most, x, x)
		asm.VMAXPS(least, x, x)
		asm.VCVTPS2DQ(x, x)
		asm.VCVTDQ2PS(x, x)
		asm.VMOVUPS(x, dst)
	}
}

func narrowToBytes() func(dst, src op.Mem) {
	lowByte := repeated(0xff)
	return func(dst, src op.Mem) {
		x, high := asm.YMM(), asm.XMM()
		asm.VCVTTPS2DQ(src, x) // what does not fit gives the least int32
		asm.VPAND(lowByte, x, x)
		asm.VEXTRACTI128(op.U8(1), x, high)
		asm.VPACKUSDW(high, x.AsX(), high)
		asm.VPACKUSWB(high, high, high)
		asm.VMOVQ(high, dst)
	}
}

func fillFloats() {
	function("fillAVX2", "func(dst *float32, n int, bits uint32)")
	dst, x := parameter("dst"), asm.YMM()
	asm.VMOVD(asm.Load(asm.Param("bits"), asm.GP32()), x.AsX())
	asm.VPBROADCASTD(x.AsX(), x)
	repeat(parameter("n"), 8, func(i reg.Register) { asm.VMOVUPS(x, op.Mem{Base: dst, Index: i, Scale: 4}) })
	leave()
}

func absMax() {
	function("absMaxAVX2", "func(lanes *[8]uint32, src *float32, n int)")
	lanes, src := parameter("lanes"), parameter("src")
	magnitude, most, x := repeated(math.MaxInt32), repeated(0), asm.YMM()
	repeat(parameter("n"), 8, func(i reg.Register) {
		asm.VPAND(op.Mem{Base: src, Index: i, Scale: 4}, magnitude, x)
		asm.VPMAXUD(x, most, most)
	})
	asm.VMOVDQU(most, op.Mem{Base: lanes})
	leave()
}
