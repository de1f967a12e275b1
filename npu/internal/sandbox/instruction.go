package sandbox

import (
	"encoding/binary"

	"npulab/internal/abort"
)

// The opcodes that are named here. Arithmetic goes by ranges.
const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opI32Load      = 0x28
	opI64Load      = 0x29
	opF64Load      = 0x2b
	opI32Load8     = 0x2d
	opI32Load16    = 0x2f
	opI32Store     = 0x36
	opI64Store     = 0x37
	opF64Store     = 0x39
	opI32Store8    = 0x3a
	opI32Store16   = 0x3b
	opLastStore    = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opI32Eqz       = 0x45
	opI32Ne        = 0x47
	opI32LtU       = 0x49
	opI64Ne        = 0x52
	opI64LtS       = 0x53
	opI32Add       = 0x6a
	opI32Sub       = 0x6b
	opI32And       = 0x71
	opI32Shl       = 0x74
	opI64Add       = 0x7c
	opI64Sub       = 0x7d
	opI64Mul       = 0x7e
	opI64And       = 0x83
	opI64ShrU      = 0x88
	opI64ExtendU   = 0xad
	opDemote       = 0xb6
	opPromote      = 0xbb
	opLastNumeric  = 0xc4
	opExtended     = 0xfc

	// After opExtended.
	lastSaturating = 7
	memoryCopy     = 10
	memoryFill     = 11

	emptyBlock = 0x40

	exportsFunction = 0
	exportsMemory   = 2
	exportsGlobal   = 3
)

// accessWidths gives the bytes of each load and store, from opI32Load on.
var accessWidths = [...]int{4, 8, 4, 8, 1, 1, 2, 2, 1, 1, 2, 2, 4, 4, 4, 8, 4, 8, 1, 2, 1, 2, 4}

// storedTypes gives the operand of each store, from opI32Store on.
var storedTypes = [...]byte{i32, i64, f32, f64, i32, i32, i64, i64, i64}

type instruction struct {
	op byte
	// operand is an index, an integer constant, the offset of an access, or what follows opExtended.
	operand int
	text    []byte
	at      int // in the function's body
}

func (in instruction) isAccess() bool { return in.op >= opI32Load && in.op <= opLastStore }

func (in instruction) isControl() bool { return in.op <= opCallIndirect }

func (in instruction) dividesIntegers() bool {
	return in.op >= 0x6d && in.op <= 0x70 || in.op >= 0x7f && in.op <= 0x82
}

func (f function) instructions() (code []instruction) {
	r := &reader{data: f.body}
	r.each(func() { r.number(); r.byte() }) // the local variables
	for r.more() {
		code = append(code, r.instruction())
	}
	return code
}

// instruction reads one, and refuses those that the sandbox cannot check.
func (r *reader) instruction() instruction {
	in := instruction{at: r.at}
	switch in.op = r.byte(); {
	case in.isAccess():
		r.number()
		in.operand = r.number()
	case in.op >= opI32Eqz && in.op <= opLastNumeric:
	default:
		r.operands(&in)
	}
	in.text = r.data[in.at:r.at]
	return in
}

func (r *reader) operands(in *instruction) {
	switch in.op {
	case opUnreachable, opNop, opElse, opEnd, opReturn, opDrop, opSelect:
	case opBlock, opLoop, opIf:
		r.signed()
	case opI32Const, opI64Const:
		in.operand = int(r.signed())
	case opBr, opBrIf, opCall, opLocalGet, opLocalSet, opLocalTee, opGlobalGet, opGlobalSet:
		in.operand = r.number()
	case opBrTable:
		for range r.number() + 1 {
			r.number()
		}
	case opCallIndirect:
		r.number()
		r.number()
	case opF32Const:
		r.take(4)
	case opF64Const:
		r.take(8)
	case opMemorySize, opMemoryGrow:
		abort.Withf("it uses the heap, and a kernel has none; use a local array in place of malloc")
	case opExtended:
		switch in.operand = r.number(); {
		case in.operand == memoryCopy:
			r.take(2)
		case in.operand == memoryFill:
			r.take(1)
		case in.operand > lastSaturating:
			abort.Withf("it uses the WebAssembly instruction 0xfc %d, which the sandbox cannot check", in.operand)
		}
	default:
		abort.Withf("it uses the WebAssembly instruction %#x, which the sandbox cannot check", in.op)
	}
}

// writer builds code and sections.
type writer []byte

func (w *writer) bytes(b ...byte) *writer { *w = append(*w, b...); return w }

func (w *writer) number(n int) *writer { *w = binary.AppendUvarint(*w, uint64(n)); return w }

func (w *writer) vector(b []byte) *writer { return w.number(len(b)).bytes(b...) }

// op writes an instruction with unsigned operands.
func (w *writer) op(op byte, operands ...int) *writer {
	w.bytes(op)
	for _, n := range operands {
		w.number(n)
	}
	return w
}

func (w *writer) constant(op byte, v int64) *writer {
	for w.bytes(op); v < -0x40 || v >= 0x40; v >>= 7 {
		w.bytes(byte(v) | 0x80)
	}
	return w.bytes(byte(v) & 0x7f)
}

func (w *writer) i32(v int) *writer { return w.constant(opI32Const, int64(int32(v))) }

// list returns a section of items.
func list[T any](items []T, write func(*writer, T)) []byte {
	w := new(writer).number(len(items))
	for _, item := range items {
		write(w, item)
	}
	return *w
}
