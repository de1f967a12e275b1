package main

import (
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func floatKernel(name string, shapes []shape) {
	kernel(name, shapes, func(t *tile) {
		t.maskEdge()
		t.eachOutput(t.load)
		a, b, bStride := t.cursor("a", t.rows), t.loadArg("b"), t.loadArg("bStride")
		x, weights := t.vector(), t.vector()
		t.countDown("step", t.loadArg("steps"), func() {
			if t.rows == 1 { // b is used once, so it needs no registers
				asm.VBROADCASTSS(a.at(0), x)
				for v, acc := range t.acc[0] {
					t.load(op.Mem{Base: b}, v, weights)
					asm.VFMADD231PS(weights, x, acc)
				}
			} else {
				row := t.claim(t.vectors())
				for v := range row {
					t.load(op.Mem{Base: b}, v, row[v])
				}
				for i := range t.rows {
					asm.VBROADCASTSS(a.at(i), x)
					for v, acc := range t.acc[i] {
						asm.VFMADD231PS(row[v], x, acc)
					}
				}
			}
			a.advance(4)
			asm.ADDQ(bStride, b)
		})
		t.eachOutput(func(row op.Mem, v int, acc reg.Register) { t.store(acc, row, v) })
	})
}
