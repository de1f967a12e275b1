package main

import (
	"fmt"
	"sync"

	"github.com/mmcloughlin/avo/attr"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	panelWidth = 16
	blockBytes = 64
	frameBytes = 9 * 32 // eight AVX2 registers, and room to align them
)

// shape is a tile of the output that fits in registers.
type shape struct {
	rows, panels int
	avx512       bool
	masked       bool // the last panel may be partial
}

// avx512Shapes lists the largest first. 6 x 4 takes 24 of the 32 registers.
func avx512Shapes() (shapes []shape) {
	for panels := 4; panels > 0; panels-- {
		for _, rows := range []int{6, 2, 1} {
			shapes = append(shapes, shape{rows, panels, true, true})
		}
	}
	return shapes
}

// avx2Shapes take up to 8 of the 16 registers. Masked stores are slow on some
// processors, so whole panels have shapes without them.
func avx2Shapes() []shape {
	shapes := []shape{{rows: 1, panels: 4}}
	for _, masked := range []bool{false, true} {
		for _, rows := range []int{4, 2, 1} {
			shapes = append(shapes, shape{rows: rows, panels: 1, masked: masked})
		}
	}
	return shapes
}

func (s shape) minCols() int {
	if s.masked {
		return (s.panels-1)*panelWidth + 1
	}
	return s.panels * panelWidth
}

func (s shape) vectorBytes() int {
	if s.avx512 {
		return 64
	}
	return 32
}

// vectors is the number of registers across the tile.
func (s shape) vectors() int { return s.panels * blockBytes / s.vectorBytes() }

// tile generates the code for one shape.
type tile struct {
	shape
	args      reg.Register
	frame     func() op.Mem // stack space, which a function's shapes share
	free      int           // the next unused vector register
	acc       [][]reg.Register
	edgeMasks []reg.Register // AVX2 only
}

// kernel generates a function that runs the first shape that fits its argument
// and returns that shape's rows.
func kernel(name string, shapes []shape, body func(*tile)) {
	function(name, "func(t *tile) int")
	args := parameter("t")
	frame := sync.OnceValue(func() op.Mem { return asm.AllocLocal(frameBytes) })
	for i, s := range shapes {
		t := &tile{shape: s, args: args, frame: frame}
		last := i == len(shapes)-1
		asm.Comment(fmt.Sprintf("%d rows, %d columns or more", s.rows, s.minCols()))
		if !last {
			asm.CMPQ(t.arg("cols"), op.U8(s.minCols()))
			asm.JLT(t.ref("skip"))
			asm.CMPQ(t.arg("rows"), op.U8(s.rows))
			asm.JLT(t.ref("skip"))
		}
		t.acc = t.grid()
		body(t)
		rows := asm.GP64()
		asm.MOVQ(op.U32(s.rows), rows)
		asm.Store(rows, asm.ReturnIndex(0))
		asm.VZEROUPPER()
		asm.RET()
		if !last {
			t.label("skip")
		}
	}
}

// arg is a field of simd's tile struct.
func (t *tile) arg(field string) op.Mem {
	return op.Mem{Symbol: op.Symbol{Name: "tile_" + field}, Base: t.args}
}

func (t *tile) loadArg(field string) reg.Register {
	r := asm.GP64()
	asm.MOVQ(t.arg(field), r)
	return r
}

func (t *tile) ref(name string) op.LabelRef {
	return op.LabelRef(fmt.Sprintf("r%dc%d_%s", t.rows, t.minCols(), name))
}

func (t *tile) label(name string) { asm.Label(string(t.ref(name))) }

// countDown repeats body n times, where n > 0.
func (t *tile) countDown(name string, n reg.Register, body func()) {
	t.label(name)
	body()
	asm.DECQ(n)
	asm.JNZ(t.ref(name))
}

// take returns min(left, limit) and subtracts it from left.
func take(left reg.Register, limit op.Op) reg.Register {
	n := asm.GP64()
	asm.MOVQ(limit, n)
	asm.CMPQ(left, n)
	asm.CMOVQLT(left, n)
	asm.SUBQ(n, left)
	return n
}

// vector claims a register. They are assigned here and not by avo, which might
// give AVX2 code one of the upper 16.
func (t *tile) vector() reg.Register {
	size, count := reg.S256, 16
	if t.avx512 {
		size, count = reg.S512, 32
	}
	if t.free == count {
		panic(fmt.Sprintf("%+v needs too many registers", t.shape))
	}
	t.free++
	return reg.Vector.Lookup(reg.Index(t.free-1), size)
}

func (t *tile) claim(n int) []reg.Register {
	regs := make([]reg.Register, n)
	for i := range regs {
		regs[i] = t.vector()
	}
	return regs
}

// grid claims a register for each row and each vector across.
func (t *tile) grid() [][]reg.Register {
	grid := make([][]reg.Register, t.rows)
	for i := range grid {
		grid[i] = t.claim(t.vectors())
	}
	return grid
}

// scope frees the registers that body claims.
func (t *tile) scope(body func()) {
	free := t.free
	body()
	t.free = free
}

func (t *tile) eachAcc(f func(i, v int, acc reg.Register)) {
	for i, row := range t.acc {
		for v, acc := range row {
			f(i, v, acc)
		}
	}
}

// splat claims a register and fills its 32-bit lanes.
func (t *tile) splat(value uint32) reg.Register {
	v := t.vector()
	fill(v, value)
	return v
}

func fill(v reg.Register, value uint32) {
	r := asm.GP32()
	asm.MOVL(op.U32(value), r)
	if v.Size() == 64 {
		asm.VPBROADCASTD(r, v)
		return
	}
	low := v.(reg.Vec).AsX()
	asm.VMOVD(r, low)
	asm.VPBROADCASTD(low, v)
}

// edgeMask is 16 lanes of ones and then 16 of zeros.
var edgeMask op.Mem

func defineEdgeMask() {
	edgeMask = asm.StaticGlobal("edgeMask")
	asm.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, half := range []op.U64{1<<64 - 1, 0} {
		for range panelWidth / 2 {
			asm.AppendDatum(half)
		}
	}
}

// maskEdge prepares load and store to leave out the columns past the last.
func (t *tile) maskEdge() {
	switch {
	case t.avx512:
		asm.KMOVW(t.arg("lastPanelMask"), reg.K1)
	case t.masked:
		table, cols := asm.GP64(), t.loadArg("cols")
		asm.LEAQ(edgeMask.Offset(blockBytes), table)
		asm.NEGQ(cols)
		t.edgeMasks = t.claim(2)
		for v, mask := range t.edgeMasks {
			asm.VMOVDQU(op.Mem{Base: table, Index: cols, Scale: 4, Disp: 32 * v}, mask)
		}
	}
}

// load reads vector v of a row of 32-bit values.
func (t *tile) load(row op.Mem, v int, dst reg.Register) {
	src := row.Offset(v * t.vectorBytes())
	switch {
	case t.avx512 && v == t.panels-1:
		asm.VMOVUPS_Z(src, reg.K1, dst)
	case !t.avx512 && t.masked:
		asm.VMASKMOVPS(src, t.edgeMasks[v], dst)
	default:
		asm.VMOVUPS(src, dst)
	}
}

// store writes vector v of a row of 32-bit values.
func (t *tile) store(src reg.Register, row op.Mem, v int) {
	dst := row.Offset(v * t.vectorBytes())
	switch {
	case t.avx512 && v == t.panels-1:
		asm.VMOVUPS(src, reg.K1, dst)
	case !t.avx512 && t.masked:
		asm.VMASKMOVPS(src, t.edgeMasks[v], dst)
	default:
		asm.VMOVUPS(src, dst)
	}
}

// eachOutput visits the accumulators along with their rows of c.
func (t *tile) eachOutput(f func(row op.Mem, v int, acc reg.Register)) {
	c := t.loadArg("c")
	t.eachAcc(func(i, v int, acc reg.Register) {
		if i > 0 && v == 0 {
			asm.ADDQ(t.arg("cStride"), c)
		}
		f(op.Mem{Base: c}, v, acc)
	})
}

// cursor walks along several rows or panels, with a pointer for every three.
type cursor struct {
	bases  []reg.Register
	stride reg.Register
}

func (t *tile) cursor(field string, count int) cursor {
	c := cursor{bases: []reg.Register{t.loadArg(field)}}
	if count > 1 {
		c.stride = t.loadArg(field + "Stride")
	}
	for i := 3; i < count; i += 3 {
		base := asm.GP64()
		asm.LEAQ(c.at(i-1), base)
		asm.ADDQ(c.stride, base)
		c.bases = append(c.bases, base)
	}
	return c
}

func (c cursor) at(i int) op.Mem {
	if i%3 == 0 {
		return op.Mem{Base: c.bases[i/3]}
	}
	return op.Mem{Base: c.bases[i/3], Index: c.stride, Scale: uint8(i % 3)}
}

func (c cursor) advance(bytes int) {
	for _, base := range c.bases {
		asm.ADDQ(op.U8(bytes), base)
	}
}
