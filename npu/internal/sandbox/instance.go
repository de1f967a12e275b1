package sandbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/tetratelabs/wazero/api"

	"npulab/npu"
)

const (
	// budget is the instructions that one call may take: about a second.
	budget = 1 << 31
	// nullZone is the bytes from address 0 up that may not be accessed. The stack grows down towards it.
	nullZone   = 1 << 16
	stackBytes = 512 << 10
	// redZone is the bytes on each side of an operand that may not be accessed.
	redZone = 1 << 12
)

// instance is a function with a memory of its own.
type instance struct {
	*Function
	running             api.Module
	run                 api.Function
	fuel                api.MutableGlobal
	memory, permissions []byte
	base                int // of the operands
	statics             []static

	operands  []Operand
	addresses []int
	end       int
}

func newInstance(f *Function, running api.Module) *instance {
	in := &instance{Function: f, running: running, run: running.ExportedFunction("run"), base: f.module.pages * pageSize}
	whole, _ := running.Memory().Read(0, running.Memory().Size())
	in.fuel, in.memory, in.permissions, in.end = in.global("fuel"), whole[:len(whole)/2], whole[len(whole)/2:], in.base
	top := max(f.module.stackTop(), min(nullZone, in.base))
	fill(in.permissions[min(f.floor(), top):top], readable|writable)
	fill(in.permissions[top:in.base], readable)
	in.statics = f.module.statics(in.memory[:in.base])
	for _, s := range in.statics {
		clear(in.permissions[s.address+s.size : s.end])
	}
	return in
}

func fill(data []byte, b byte) {
	if len(data) > 0 {
		data[0] = b
	}
	for n := 1; n < len(data); n *= 2 {
		copy(data[n:], data[:n])
	}
}

func (in *instance) global(name string) api.MutableGlobal {
	return in.running.ExportedGlobal(name).(api.MutableGlobal)
}

func (in *instance) call(argument int) error {
	in.fuel.Set(budget)
	if err := in.run.CallWithStack(context.Background(), []uint64{uint64(argument)}); err != nil {
		return in.explain(err)
	}
	return nil
}

// Map applies a scalar function to at most [Chunk] elements. If counts is not nil, it adds the operations there.
func (f *Function) Map(out []float64, operands [][]float64, counts map[string]float64) error {
	return f.with(8*Chunk*(1+len(operands)), counts, func(in *instance) error {
		for i, values := range operands {
			copy(in.memory[in.base+8*Chunk*(1+i):], bytesOf(values[:len(out)]))
		}
		err := in.call(8 * len(out))
		copy(bytesOf(out), in.memory[in.base:])
		return err
	})
}

// bytesOf is right on little-endian machines, as all that npulab runs on are.
func bytesOf(values []float64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 8*len(values))
}

// Operand is a tensor of a function that was written with NPU_KERNEL.
type Operand struct {
	DType  npu.DType
	Shape  npu.Shape // of a row
	Output bool
	// Values has all of the rows. It is nil for an output that is not wanted.
	Values []float64
}

func (o *Operand) bytes() int { return o.DType.Bytes(o.Shape.Len()) }

// Types are those of npu_type in the header, in its order.
var Types = []npu.DType{npu.F32, npu.F16, npu.F64, npu.I32, npu.I8, npu.U8}

// Rows calls the function on each row of its operands, of which the inputs come first.
func (f *Function) Rows(ctx context.Context, rows int, operands []Operand, counts map[string]float64) error {
	size := 2 * redZone
	for i := range operands {
		size += operands[i].bytes() + 2*redZone // which has room for its record too
	}
	return f.with(size, counts, func(in *instance) error {
		in.arrange(operands)
		defer func() { in.operands = nil }()
		for row := range rows {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := in.row(row); err != nil {
				return err
			}
		}
		return nil
	})
}

// arrange writes an npu_call at base, and lays out the operands after it.
func (in *instance) arrange(operands []Operand) {
	clear(in.permissions[in.base:in.end])
	const callWords, tensorWords = 2, 5
	inputs := slices.IndexFunc(operands, func(o Operand) bool { return o.Output })
	words, dims := []int{inputs, len(operands) - inputs}, []int{}
	firstDim := in.base + 4*(callWords+tensorWords*len(operands))
	in.operands, in.addresses, in.end = operands, in.addresses[:0], in.base+redZone*len(operands)
	for _, o := range operands {
		address := (in.end + redZone + 15) &^ 15
		words = append(words, address, slices.Index(Types, o.DType), len(o.Shape), firstDim+4*len(dims), o.Shape.Len())
		dims, in.addresses, in.end = append(dims, o.Shape...), append(in.addresses, address), address+o.bytes()
		fill(in.permissions[address:in.end], readable)
	}
	for i, word := range append(words, dims...) {
		binary.LittleEndian.PutUint32(in.memory[in.base+4*i:], uint32(word))
	}
	fill(in.permissions[in.base:firstDim+4*len(dims)], readable)
}

func (in *instance) row(row int) error {
	for i, o := range in.operands {
		if n := o.Shape.Len(); o.Output {
			fill(in.permissions[in.addresses[i]:][:o.bytes()], writable)
		} else {
			o.DType.Encode(in.memory[in.addresses[i]:], 0, o.Values[row*n:][:n])
		}
	}
	if err := in.call(in.base); err != nil {
		return err
	}
	for i, o := range in.operands {
		if !o.Output {
			continue
		}
		n := o.Shape.Len()
		if at := bytes.IndexByte(in.permissions[in.addresses[i]:][:o.bytes()], writable); at >= 0 {
			return fmt.Errorf("it left element %d of %s unwritten; that has %d", at/o.DType.Bytes(1), in.operandName(i), n)
		}
		if o.Values != nil {
			o.DType.Decode(o.Values[row*n:][:n], in.memory[in.addresses[i]:], 0)
		}
	}
	return nil
}
