package sandbox

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Permissions cannot tell one of a kernel's own arrays from the next, so a source is built
// twice. The plain build is the one that is counted. The checked build gives the values:
//
//   - The compiler tests each index of an array, and each access through a pointer whose array it can see.
//   - For other pointers, AddressSanitizer leaves a gap beside each array, which the sandbox forbids. The gaps
//     between static arrays are read from the module. Those on the stack are announced by stores
//     to a shadow, with a byte for each 8, which the sandbox turns into permissions.
const (
	// The checked build's memory starts with the null zone, the shadow, a second null zone and the stack.
	shadowStart  = nullZone
	shadowBytes  = stackBytes / 8
	checkedFloor = shadowStart + shadowBytes + nullZone
	shadowOffset = shadowStart - checkedFloor/8

	allPermitted = (readable | writable) * 0x0101010101010101

	indexFault = "__ubsan_handle_out_of_bounds_abort"
)

var checkFlags = []string{
	"-fsanitize=array-bounds,local-bounds", "-fno-sanitize-recover=array-bounds", "-fsanitize-trap=local-bounds",
	// The driver offers AddressSanitizer only where it has a runtime, and this one is ours.
	"-Xclang", "-fsanitize=address", "-include", "include/npulab-checks.h", fmt.Sprint("-DNPU_SHADOW_OFFSET=", shadowOffset),
	"-mllvm", fmt.Sprint("-asan-mapping-offset=", shadowOffset), "-mllvm", "-asan-use-after-return=never", "-mllvm", "-asan-destructor-kind=none",
	"-mllvm", "-asan-instrument-reads=0", "-mllvm", "-asan-instrument-writes=0", "-mllvm", "-asan-instrument-atomics=0", "-mllvm", "-asan-instrument-byval=0",
}

// static is a static variable of the checked build. A gap follows it, up to end.
type static struct {
	name               string
	address, size, end int
}

func (m *module) named(name string) int {
	return slices.IndexFunc(m.functions, func(f function) bool { return f.name == name })
}

// statics reads the list that the module's constructor would hand to the sanitizer.
func (m *module) statics(memory []byte) (found []static) {
	constructor, register := m.named("asan.module_ctor"), m.named("__asan_register_globals")
	if constructor < 0 {
		return nil
	}
	code := m.functions[constructor].instructions()
	call := slices.IndexFunc(code, func(in instruction) bool { return in.op == opCall && in.operand == register })
	if call < 2 || code[call-2].op != opI32Const || code[call-1].op != opI32Const {
		return nil
	}
	const entryBytes = 32
	list, count := code[call-2].operand, code[call-1].operand
	for at := max(list, 0); count > 0 && at+entryBytes <= len(memory); at, count = at+entryBytes, count-1 {
		s := static{name: textAt(memory, wordAt(memory, at+12)), address: wordAt(memory, at), size: wordAt(memory, at+4)}
		if s.end = s.address + wordAt(memory, at+8); s.address+s.size <= s.end && s.end <= len(memory) {
			found = append(found, s)
		}
	}
	return found
}

// wordAt and textAt take any address, since an artifact may hold any code.
func wordAt(memory []byte, address int) int {
	if address+4 > len(memory) {
		return 0
	}
	return int(binary.LittleEndian.Uint32(memory[address:]))
}

func textAt(memory []byte, address int) string { return cString(memory[min(address, len(memory)):]) }

// describeIndex reads what the compiler records of an indexing: its place, and then the types of the array and the index.
// A type is a kind, a word of information and a name. An integer's word is twice the log of its bits, plus 1 if it is signed.
func describeIndex(memory []byte, site int, index uint64) string {
	array, information := textAt(memory, wordAt(memory, site+12)+4), wordAt(memory, wordAt(memory, site+16))>>16
	bits := 1 << min(information/2, 6)
	if bits > 32 { // It is passed by its address.
		index = uint64(wordAt(memory, int(index))) | uint64(wordAt(memory, int(index)+4))<<32
	}
	value := fmt.Sprint(index)
	if information%2 == 1 {
		value = fmt.Sprint(int64(index) << (64 - bits) >> (64 - bits))
	}
	array, _, _ = strings.Cut(strings.TrimPrefix(array, "'"), "'") // It may go on with "aka".
	return fmt.Sprintf("it used index %s of a %s", value, array)
}

// poisonBytes returns a function of an address in the shadow, a count of bytes, and those bytes as one integer.
// A byte is 0 if all 8 that it stands for may be used, from 1 to 7 if that many may, and otherwise none may.
func poisonBytes(half int) []byte {
	const address, count, value, usable = 0, 1, 2, 3
	w := new(writer).bytes(1, 1, i64).op(opLoop, emptyBlock)
	w.op(opLocalGet, address).i32(shadowOffset).op(opI32Sub).i32(3).op(opI32Shl)
	// A shift goes by its count modulo 64, so 0 leaves all.
	w.constant(opI64Const, allPermitted).op(opLocalGet, value).constant(opI64Const, math.MaxUint8).op(opI64And).op(opLocalTee, usable)
	w.constant(opI64Const, -8).op(opI64Mul).op(opI64ShrU)
	w.constant(opI64Const, 0).op(opLocalGet, usable).constant(opI64Const, 8).op(opI64LtS).op(opSelect).op(opI64Store, 0, half)
	w.op(opLocalGet, address).i32(1).op(opI32Add).op(opLocalSet, address)
	w.op(opLocalGet, value).constant(opI64Const, 8).op(opI64ShrU).op(opLocalSet, value)
	return *w.op(opLocalGet, count).i32(1).op(opI32Sub).op(opLocalTee, count).op(opBrIf, 0).op(opEnd).op(opEnd)
}

// storeToShadow starts the handling of a forbidden store of an integer. If that is to the shadow, it
// changes the permissions and leaves the block around the access.
func (b *body) storeToShadow(in instruction, address, value int) {
	if in.op == opI32Store { // A returning function writes this in the gap below its frame, and nothing reads it.
		const retiredFrame = 0x45e0360e
		b.op(opLocalGet, value).i32(retiredFrame).op(opI32Sub).op(opI32Eqz).op(opBrIf, 1)
	}
	b.op(opLocalGet, address).i32(in.operand-shadowStart).op(opI32Add).i32(shadowBytes).op(opI32LtU).op(opIf, emptyBlock)
	width := accessWidths[in.op-opI32Load]
	if b.previous.op == opI32Const || b.previous.op == opI64Const { // It nearly always is, and a call would triple a small kernel's time.
		b.op(opLocalGet, address).i32(in.operand-shadowOffset).op(opI32Add).i32(3).op(opI32Shl).op(opLocalSet, address)
		for i := range width {
			permissions := int64(0)
			if usable := byte(b.previous.operand >> (8 * i)); usable < 8 {
				permissions = allPermitted >> ((64 - 8*usable) % 64)
			}
			b.op(opLocalGet, address).constant(opI64Const, permissions).op(opI64Store, 0, b.half+8*i)
		}
	} else {
		if b.op(opLocalGet, address).i32(in.operand).op(opI32Add).i32(width).op(opLocalGet, value); storedTypes[in.op-opI32Store] == i32 {
			b.op(opI64ExtendU)
		}
		b.op(opCall, b.own+poisonFunction)
	}
	b.op(opBr, 2).op(opEnd)
}
