package main

import (
	"fmt"

	op "github.com/mmcloughlin/avo/operand"
)

// widenPanel turns blocks of packed weights into rows of floats.
//
// The kernel equals widenPanelTwin, for one or more blocks.
func widenPanel(bits int) {
	const rowBytes, blockBytes, vectorBytes = 256, 64, 32
	function(fmt.Sprintf("widenPanel%dAVX2", bits), "func(dst *float32, blocks *byte, count int)")
	dst, blocks, count := parameter("dst"), parameter("blocks"), parameter("count")
	lanes, x := asm.YMM(), asm.YMM()
	asm.Label("block")
	for half := 0; half < blockBytes; half += vectorBytes {
		asm.VMOVDQU(op.Mem{Base: blocks, Disp: half}, lanes)
		for row := range 32 / bits {
			asm.VPSLLD(op.U8(32-bits-row%4*8-row/4*4), lanes, x)
			asm.VPSRAD(op.U8(32-bits), x, x)
			asm.VCVTDQ2PS(x, x)
			asm.VMOVUPS(x, op.Mem{Base: dst, Disp: row*rowBytes + half})
		}
	}
	asm.ADDQ(op.U32(blockBytes), blocks)
	asm.ADDQ(op.U32(32/bits*rowBytes), dst)
	asm.DECQ(count)
	asm.JNZ(op.LabelRef("block"))
	asm.VZEROUPPER()
	asm.RET()
}
