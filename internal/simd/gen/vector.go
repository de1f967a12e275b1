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
	curveKernelAVX2()
}
