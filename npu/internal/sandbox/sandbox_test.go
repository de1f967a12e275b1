package sandbox

import (
	"context"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
)

// These tests write WebAssembly by hand, so that they need no C compiler.

const (
	opF32Load  = 0x2a
	opF32Store = 0x38
	opF32Mul   = 0x94
	opF32Div   = 0x95
)

// assemble returns a module with a stack, whose function "k" is all on line 7.
func assemble(t funcType, body *writer) *Code {
	m := &module{types: []funcType{t}, functions: []function{{body: *new(writer).bytes(0).bytes(*body...).op(opEnd)}}}
	m.sections[memorySection] = []byte{1, 0, 3}
	m.sections[exportSection] = *new(writer).number(2).vector([]byte("k")).op(exportsFunction, 0).vector([]byte("npu_signature_k")).op(exportsGlobal, 1)
	return &Code{Wasm: m.assemble([]global{{i32, true, 2 * pageSize}, {i32, false, 0}}), Lines: []Line{{0, "k.c:7"}}}
}

var takesCall = funcType{params: []byte{i32}}

// data pushes the address of an operand's elements.
func (w *writer) data(operand int) *writer { return w.op(opLocalGet, 0).op(opI32Load, 2, 8+20*operand) }

// copyElement writes output[to] = input[from].
func (w *writer) copyElement(to, from int) *writer {
	return w.data(1).i32(4*to).op(opI32Add).data(0).i32(4*from).op(opI32Add).op(opF32Load, 2, 0).op(opF32Store, 2, 0)
}

// runOnPairs runs a kernel on two rows of two elements.
func runOnPairs(body *writer) ([]float64, error) {
	f, err := assemble(takesCall, body).Function("k")
	if err != nil {
		return nil, err
	}
	out := make([]float64, 4)
	return out, f.Rows(context.Background(), 2, []Operand{{npu.F32, npu.Shape{2}, false, []float64{1, 2, 3, 4}}, {npu.F32, npu.Shape{2}, true, out}}, nil)
}

func TestRowsGoInAndOut(t *testing.T) {
	for want, body := range map[[4]float64]*writer{
		{2, 1, 4, 3}: new(writer).copyElement(0, 1).copyElement(1, 0),
		{1, 2, 3, 4}: new(writer).data(1).data(0).i32(8).bytes(opExtended, memoryCopy, 0, 0),
		{0, 0, 0, 0}: new(writer).data(1).i32(0).i32(8).bytes(opExtended, memoryFill, 0),
	} {
		if got, err := runOnPairs(body); err != nil || !slices.Equal(got, want[:]) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
}

func TestFaults(t *testing.T) {
	for want, body := range map[string]*writer{
		"k.c:7: it wrote element 2 of output 0, which has 2": new(writer).copyElement(2, 0),
		"k.c:7: it read element -1 of input 0":               new(writer).copyElement(0, -1),
		"k.c:7: it wrote through a NULL pointer":             new(writer).i32(4).i32(1).op(opI32Store, 2, 0),
		"k.c:7: it wrote to input 0, which is read-only":     new(writer).data(0).i32(1).op(opI32Store8, 0, 0),
		"k.c:7: it wrote to a global variable":               new(writer).i32(2*pageSize).i32(1).op(opI32Store, 2, 0),
		"k.c:7: it wrote past the end of output 0":           new(writer).data(1).constant(opI64Const, 0).op(opI64Store, 2, 4),
		"k.c:7: it wrote element 2 of output 0":              new(writer).data(1).i32(0).i32(9).bytes(opExtended, memoryFill, 0),
		"k.c:7: it read element 1 of output 0 before":        new(writer).data(1).op(opF32Load, 2, 4).op(opDrop),
		"k.c:7: it used an address far outside":              new(writer).data(1).i32(1).op(opI32Store, 2, 1<<19),
		"k.c:7: it was stopped":                              new(writer).op(opLoop, emptyBlock).bytes(slices.Repeat([]byte{opNop}, 1000)...).op(opBr, 0).op(opEnd),
		"k.c:7: it overflowed its stack":                     new(writer).op(opLocalGet, 0).op(opCall, 0),
		"it left element 1 of output 0 unwritten":            new(writer).copyElement(0, 0),
		"it uses the heap":                                   new(writer).i32(1).op(opMemoryGrow, 0).op(opDrop),
		"refers to something that it does not have":          new(writer).constant(opI64Const, 1).op(opGlobalSet, 2+fuelGlobal),
		"cannot check": new(writer).op(0xfd, 0),
	} {
		if _, err := runOnPairs(body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOnlyExecutedOperationsCount(t *testing.T) {
	const f32Lt = 0x5d
	// x < y ? x*y*y : x/y
	body := new(writer).op(opLocalGet, 0).op(opLocalGet, 1).op(f32Lt).op(opIf, f32)
	body.op(opLocalGet, 0).op(opLocalGet, 1).op(opF32Mul).op(opLocalGet, 1).op(opF32Mul).op(opElse)
	body.op(opLocalGet, 0).op(opLocalGet, 1).op(opF32Div).op(opEnd)
	f, err := assemble(funcType{[]byte{f32, f32}, []byte{f32}}, body).Function("k")
	if err != nil {
		t.Fatal(err)
	}
	for range 2 { // the second time on the same instance
		out, counts := make([]float64, 3), map[string]float64{}
		if err := f.Map(out, [][]float64{{1, 8, 6}, {3, 2, 4}}, counts); err != nil || !slices.Equal(out, []float64{9, 4, 1.5}) {
			t.Fatal(out, err)
		}
		if counts["simple"] != 3*2+2 || counts["division"] != 2 {
			t.Errorf("counted %v", counts)
		}
	}
}

// An artifact can hold any bytes as a kernel.
func FuzzFunction(f *testing.F) {
	f.Add(assemble(takesCall, new(writer).copyElement(0, 1).copyElement(1, 0)).Wasm)
	f.Add(assemble(takesCall, new(writer).op(opBlock, emptyBlock).i32(0).op(opBrTable, 1, 0, 0).op(opEnd)).Wasm)
	f.Fuzz(func(_ *testing.T, wasm []byte) {
		if k, err := (&Code{Wasm: wasm, Checked: &Code{Wasm: wasm}}).Function("k"); err == nil && k.Scalars == 0 {
			_ = k.Rows(context.Background(), 1, []Operand{{npu.F32, npu.Shape{2}, false, []float64{1, 2}}, {npu.F32, npu.Shape{2}, true, nil}}, nil)
		}
	})
}
