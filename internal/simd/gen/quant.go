package main

import (
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// prefetchBytes is how far ahead each panel is fetched.
const prefetchBytes = 1024

// quantTile generates a product with packed weights.
type quantTile struct {
	*tile
	a, w cursor
	bias reg.Register
}

// A dotter sets up its constants and returns the generator of one group's
// loop, which leaves the exact sums over that many blocks in the accumulators.
type dotter func(*quantTile) func(blocks reg.Register)

// quantKernel is for packed weights, and reads whole blocks' worth of a. The multiply instructions want one side
// unsigned, so it adds 2^(bits-1) to each weight and relies on bias to take that out again. The exception is
// tileW8AVX2, which has no bias and takes a from widen.
func quantKernel(name string, shapes []shape, setUp dotter) {
	kernel(name, shapes, func(base *tile) {
		t := &quantTile{base, base.cursor("a", base.rows), base.cursor("b", base.panels), base.loadArg("bias")}
		scales, left := t.loadArg("scales"), t.loadArg("steps")
		dot := setUp(t)

		t.label("group")
		t.scope(func() { dot(take(left, t.arg("groupSteps"))) })
		t.maskEdge()
		asm.TESTQ(scales, scales)
		asm.JZ(t.ref("unscaled"))
		t.scope(func() { t.addScaled(op.Mem{Base: scales}) })
		asm.ADDQ(t.arg("scalesStride"), scales)
		asm.ADDQ(t.arg("biasStride"), t.bias)
		asm.TESTQ(left, left)
		asm.JNZ(t.ref("group"))
		asm.JMP(t.ref("done"))

		t.label("unscaled")
		t.addToOutput(func(x, y, sum op.Op) { asm.VPADDD(x, y, sum) })
		t.label("done")
	})
}

func (t *quantTile) addScaled(scales op.Mem) {
	for p := range t.panels { // the next strip's scales, too far apart for the hardware to foresee
		asm.PREFETCHT1(scales.Offset((t.panels + p) * blockBytes))
	}
	scale := t.vector()
	for v := range t.vectors() {
		t.load(scales, v, scale)
		for _, row := range t.acc {
			asm.VCVTDQ2PS(row[v], row[v])
			asm.VMULPS(scale, row[v], row[v])
		}
	}
	t.addToOutput(func(x, y, sum op.Op) { asm.VADDPS(x, y, sum) })
}

func (t *quantTile) addToOutput(add func(x, y, sum op.Op)) {
	old := t.vector()
	t.eachOutput(func(row op.Mem, v int, acc reg.Register) {
		t.load(row, v, old)
		add(acc, old, acc)
		t.store(acc, row, v)
	})
}

// startAtBias cancels the offset that makes the weights unsigned.
func (t *quantTile) startAtBias() {
	t.eachAcc(func(i, v int, acc reg.Register) {
		if v == 0 {
			asm.VPBROADCASTD(op.Mem{Base: t.bias, Disp: 4 * i}, acc)
		} else {
			asm.VMOVAPS(t.acc[i][0], acc)
		}
	})
}

// eachBlock loops over blocks, each of which uses aBytes of every row of a.
func (t *quantTile) eachBlock(blocks reg.Register, aBytes int, body func()) {
	t.countDown("block", blocks, func() {
		for p := range t.panels {
			asm.PREFETCHT0(t.w.at(p).Offset(prefetchBytes))
		}
		t.scope(body)
		t.a.advance(aBytes)
		t.w.advance(blockBytes)
	})
}

// dotVNNI adds the products of unsigned weights and four activations.
func (t *quantTile) dotVNNI(acc [][]reg.Register, weights []reg.Register, aOffset int) {
	t.scope(func() {
		x := t.vector()
		for i := range t.rows {
			asm.VPBROADCASTD(t.a.at(i).Offset(aOffset), x)
			for p, w := range weights {
				asm.VPDPBUSD(x, w, acc[i][p])
			}
		}
	})
}

func vnni8(t *quantTile) func(reg.Register) {
	sign := t.splat(0x80808080)
	return func(blocks reg.Register) {
		t.startAtBias()
		t.eachBlock(blocks, 4, func() {
			weights := t.claim(t.panels)
			for p, w := range weights {
				asm.VPXORD(t.w.at(p), sign, w)
			}
			t.dotVNNI(t.acc, weights, 0)
		})
	}
}

func vnni4(t *quantTile) func(reg.Register) {
	const xorThenAnd = (0xf0 ^ 0xcc) & 0xaa // VPTERNLOGD's truth table
	sign, nibble := t.splat(0x08080808), t.splat(0x0f0f0f0f)
	return func(blocks reg.Register) {
		t.startAtBias()
		// A small tile would wait on VPDPBUSD's latency, so it sums its high
		// nibbles apart.
		high, apart := t.acc, t.rows*t.panels < 8
		if apart {
			high = t.grid()
			t.eachAcc(func(i, v int, _ reg.Register) { asm.VPXORD(high[i][v], high[i][v], high[i][v]) })
		}
		t.eachBlock(blocks, 8, func() {
			weights := t.claim(t.panels)
			for p, w := range weights {
				asm.VMOVDQU32(t.w.at(p), w)
				asm.VPTERNLOGD(op.U8(xorThenAnd), nibble, sign, w)
			}
			t.dotVNNI(t.acc, weights, 0)
			for p, w := range weights {
				asm.VPSRLD(op.U8(4), t.w.at(p), w)
				asm.VPTERNLOGD(op.U8(xorThenAnd), nibble, sign, w)
			}
			t.dotVNNI(high, weights, 4)
		})
		if apart {
			t.eachAcc(func(i, v int, acc reg.Register) { asm.VPADDD(high[i][v], acc, acc) })
		}
	}
}

// dotAVX2 multiplies the two halves of panel p by a 32-bit word of each row.
func (t *quantTile) dotAVX2(p int, weights []reg.Register, aOffset int, mul, add func(...op.Op)) {
	t.scope(func() {
		x, product := t.vector(), t.vector()
		for i := range t.rows {
			asm.VPBROADCASTD(t.a.at(i).Offset(aOffset), x)
			for half, w := range weights {
				acc := t.acc[i][2*p+half]
				mul(x, w, product)
				add(product, acc, acc)
			}
		}
	})
}

// avx2Bytes works on 16-bit values, since VPMADDUBSW saturates on 8-bit
// weights. The activations have been through widen.
func avx2Bytes(t *quantTile) func(reg.Register) {
	return func(blocks reg.Register) {
		t.eachAcc(func(_, _ int, acc reg.Register) { asm.VPXOR(acc, acc, acc) })
		t.eachBlock(blocks, 8, func() {
			even, odd := t.claim(2), t.claim(2)
			for p := range t.panels {
				for half := range 2 {
					asm.VMOVDQU(t.w.at(p).Offset(32*half), odd[half])
					asm.VPSLLW(op.U8(8), odd[half], even[half])
					asm.VPSRAW(op.U8(8), even[half], even[half])
					asm.VPSRAW(op.U8(8), odd[half], odd[half])
				}
				t.dotAVX2(p, even, 0, asm.VPMADDWD, asm.VPADDD)
				t.dotAVX2(p, odd, 4, asm.VPMADDWD, asm.VPADDD)
			}
		})
	}
}

// avx2Nibbles sums in 16 bits, and moves the sums to 32 bits on the stack
// before they can overflow.
func avx2Nibbles(t *quantTile) func(reg.Register) {
	const safeBlocks = 1 << 15 / (4 * 15 * 128) // a block adds four products to a lane
	sign, nibble := t.splat(0x88888888), t.splat(0x0f0f0f0f)
	totals := t.spill()
	total := func(i, v int) op.Mem { return totals.Offset(32 * (i*t.vectors() + v)) }
	return func(blocks reg.Register) {
		t.startAtBias()
		t.label("run")
		t.eachAcc(func(i, v int, acc reg.Register) {
			asm.VMOVDQU(acc, total(i, v))
			asm.VPXOR(acc, acc, acc)
		})
		t.eachBlock(take(blocks, op.U32(safeBlocks)), 8, func() {
			low, high := t.claim(2), t.claim(2)
			for p := range t.panels {
				for half := range 2 {
					asm.VPXOR(t.w.at(p).Offset(32*half), sign, low[half])
					asm.VPSRLW(op.U8(4), low[half], high[half])
					asm.VPAND(nibble, low[half], low[half])
					asm.VPAND(nibble, high[half], high[half])
				}
				t.dotAVX2(p, low, 0, asm.VPMADDUBSW, asm.VPADDW)
				t.dotAVX2(p, high, 4, asm.VPMADDUBSW, asm.VPADDW)
			}
		})
		ones := t.splat(0x00010001)
		t.eachAcc(func(i, v int, acc reg.Register) {
			asm.VPMADDWD(ones, acc, acc)
			asm.VPADDD(total(i, v), acc, acc)
		})
		asm.TESTQ(blocks, blocks)
		asm.JNZ(t.ref("run"))
	}
}

// spill returns aligned room for the accumulators of an AVX2 tile.
func (t *quantTile) spill() op.Mem {
	room := asm.GP64()
	asm.LEAQ(t.frame().Offset(31), room)
	asm.ANDQ(op.I8(-32), room)
	return op.Mem{Base: room}
}
