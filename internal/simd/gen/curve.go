package main

import (
	"fmt"

	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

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

// curveKernelAVX2 does the same for multiples of 8. With no permutation that spans 16 pieces,
// it loads each element's terms from their own row, two at a time.
func curveKernelAVX2() {
	const terms, row = 14, 128
	const constants, rows = (terms + 1) * row, (terms+1)*row + 24
	function("curve8AVX2", "func(dst, src *float32, n int, table *float64, sure *uint8)")
	dst, src, table, sure := parameter("dst"), parameter("src"), parameter("table"), parameter("sure")
	scale, shift, zero := asm.YMM(), asm.YMM(), asm.XMM()
	asm.VBROADCASTSD(op.Mem{Base: table, Disp: constants}, scale)
	asm.VBROADCASTSD(op.Mem{Base: table, Disp: constants + 8}, shift)
	asm.VPXOR(zero, zero, zero)
	repeat(parameter("n"), 8, func(i reg.Register) {
		bits := []reg.GPVirtual{asm.GP32(), asm.GP32()}
		for half := range bits {
			t, y, piece, inside := asm.YMM(), asm.YMM(), asm.XMM(), asm.XMM()
			asm.VCVTPS2PD(op.Mem{Base: src, Index: i, Scale: 4, Disp: 16 * half}, t)
			asm.VFMADD213PD(shift, scale, t)
			asm.VROUNDPD(op.U8(8), t, y)
			asm.VSUBPD(y, t, t)
			asm.VCVTTPD2DQY(y, piece) // NaN and the infinities give the least int32
			asm.VPSRLD(op.U8(4), piece, inside)
			asm.VPCMPEQD(zero, inside, inside)
			done := fmt.Sprint("done", half)
			asm.VMOVMSKPS(inside, bits[half])
			asm.TESTL(bits[half], bits[half])
			asm.JZ(op.LabelRef(done))
			asm.VPAND(inside, piece, piece)
			asm.VPSLLD(op.U8(7), piece, piece)
			var at [4]reg.GPVirtual
			for lane := range at {
				at[lane] = asm.GP64()
				asm.VPEXTRD(op.U8(lane), piece, at[lane].As32())
			}
			pair := func(first int) (even, odd reg.Register) {
				a, b, low := asm.YMM(), asm.YMM(), asm.YMM()
				for lane, into := range []reg.VecVirtual{a, b} {
					asm.VBROADCASTF128(op.Mem{Base: table, Index: at[lane], Scale: 1, Disp: rows + 8*first}, into)
					asm.VINSERTF128(op.U8(1), op.Mem{Base: table, Index: at[lane+2], Scale: 1, Disp: rows + 8*first}, into, into)
				}
				asm.VUNPCKLPD(b, a, low)
				asm.VUNPCKHPD(b, a, a)
				return low, a
			}
			// The even and the odd terms are two sums, so that neither waits for the other.
			asm.VMULPD(t, t, y)
			evens, odds := pair(terms - 2)
			for first := terms - 4; first >= 0; first -= 2 {
				even, odd := pair(first)
				asm.VFMADD213PD(odd, y, odds)
				asm.VFMADD213PD(even, y, evens)
			}
			asm.VFMADD213PD(evens, t, odds)
			doubt, _ := pair(terms)
			low, high := asm.XMM(), asm.XMM()
			asm.VSUBPD(doubt, odds, t)
			asm.VCVTPD2PSY(t, low)
			asm.VADDPD(doubt, odds, t)
			asm.VCVTPD2PSY(t, high)
			asm.VMOVUPS(low, op.Mem{Base: dst, Index: i, Scale: 4, Disp: 16 * half})
			asm.VPCMPEQD(low, high, high)
			asm.VPAND(inside, high, high)
			asm.VMOVMSKPS(high, bits[half])
			asm.Label(done)
		}
		asm.SHLL(op.U8(4), bits[1])
		asm.ORL(bits[1], bits[0])
		asm.MOVB(bits[0].As8(), op.Mem{Base: sure})
		asm.INCQ(sure)
	})
	leave()
}
