package sandbox

import (
	"math"
	"slices"
	"sort"
	"strings"

	"npulab/internal/abort"
)

// Permissions, in the upper half of memory. An output becomes readable as it is written.
const (
	readable = 1
	writable = 2
)

// The globals that rewriting adds, after the module's own. Counters follow.
const (
	fuelGlobal    = iota // what is left of the budget
	lineGlobal           // one more than the index in Code.Lines of the user's last line
	faultGlobal          // why the code stopped
	addressGlobal        // that it concerns
	indexGlobal          // that is outside its array
	firstCounter
)

var globalNames = [firstCounter]string{"fuel", "line", "fault", "address", "index"}

// The faults that rewritten code reports.
const (
	badLoad = iota + 1
	badStore
	outOfFuel
	failed
	badIndex
	trapped
)

// The functions that rewriting adds, after the module's own and the two that stand for bulk instructions.
const poisonFunction = 2

// rewriter makes the module that runs.
type rewriter struct {
	*module // a copy, with the functions that are added
	lines   []Line
	// half is the size of the memory that the code sees.
	half     int
	counting bool
	counters []string
	checked  bool
	// own is how many functions the module came with. Of those, fail is npu_fail, and failIndex reports an index.
	own, fail, failIndex int
	users                []bool // by function: whether it is the user's, not the library's
	prepaid              []int
}

// rewrite returns the checked module, which exports the entry as "run", and the names of its counters.
func (f *Function) rewrite(half int, counting bool) (wasm []byte, counters []string, err error) {
	defer abort.Catch(&err)
	m, entry := f.module, f.entry
	copied := *m
	r := &rewriter{module: &copied, lines: f.lines, half: half, counting: counting, checked: f.plain != nil, own: len(m.functions)}
	r.fail, r.failIndex = m.named("npu_fail"), m.named(indexFault)
	// These stand for the bulk instructions, so that each byte is checked.
	r.add("memmove", []byte{i32, i32, i32}, copyBytes())
	r.add("memset", []byte{i32, i32, i32}, fillBytes())
	code := make([][]instruction, len(r.functions))
	for i, f := range r.functions {
		code[i] = f.instructions()
		r.users = append(r.users, r.line(f.offset+len(f.body)-1) != 0)
	}
	r.prepaid = prepaid(code)
	for i := range r.functions {
		r.functions[i].body = r.function(i, code[i])
	}
	r.add("", []byte{i32, i32, i64}, poisonBytes(half))
	if t := r.types[r.functions[entry].typ]; isScalar(t) {
		r.add("", []byte{i32}, elementLoop(entry, t, m.pages*pageSize))
		entry = len(r.functions) - 1
	}
	return r.encode(entry), r.counters, nil
}

func (r *rewriter) add(name string, params, body []byte) {
	r.functions = append(slices.Clip(r.functions), function{name: name, typ: len(r.types), body: body, offset: math.MaxInt32})
	r.types = append(slices.Clip(r.types), funcType{params: params})
}

func (r *rewriter) global(which int) int { return len(r.globals) + which }

// line returns one more than the index of the line at an offset, or 0 if that is not the user's code.
func (r *rewriter) line(offset int) int {
	i := sort.Search(len(r.lines), func(i int) bool { return r.lines[i].Offset > offset })
	if i == 0 || r.lines[i-1].Where == "" {
		return 0
	}
	return i
}

// body is one function being rewritten.
type body struct {
	*rewriter
	writer
	// scratch is the first added local: an address, then a value of each type from i32 down.
	scratch  int
	previous instruction
	// scansText marks the library's string functions, which read the whole word that a string ends in.
	scansText bool
	counted   bool
	pending   int // simple operations since the last branch
}

const maxLocals = 1 << 16

func (r *rewriter) function(index int, code []instruction) []byte {
	f := r.functions[index]
	in := &reader{data: f.body}
	b := &body{rewriter: r, scratch: len(r.types[f.typ].params), counted: r.counting && (r.users[index] || countedAsCode[f.name])}
	b.scansText = !r.users[index] && strings.HasPrefix(strings.TrimPrefix(f.name, "__"), "st")
	groups := in.number()
	b.number(groups + 4)
	for range groups {
		n, typ := in.number(), in.byte()
		if b.number(n).bytes(typ); b.scratch+n > maxLocals || typ < f64 {
			abort.Withf("its WebAssembly has too many local variables, or some that are not numbers")
		}
		b.scratch += n
	}
	b.bytes(2, i32, 1, i64, 1, f32, 1, f64)
	weights, whole := loopWeights(code, r.prepaid)
	if r.prepaid[index] == 0 {
		b.spend(whole, 0)
	}
	for i, in := range code {
		if b.counted {
			b.count(in)
		}
		b.instruction(in, r.line(f.offset+in.at))
		if b.previous = in; in.op == opLoop {
			b.spend(weights[i], r.line(f.offset+in.at+len(in.text)))
		}
	}
	return b.writer
}

// spend takes from the budget.
func (b *body) spend(instructions, line int) {
	const own = 8 // the instructions written here
	fuel := b.global(fuelGlobal)
	b.op(opGlobalGet, fuel).constant(opI64Const, int64(instructions+own)).op(opI64Sub).op(opGlobalSet, fuel)
	b.op(opGlobalGet, fuel).constant(opI64Const, 0).op(opI64LtS).op(opIf, emptyBlock)
	b.mark(line)
	b.stop(outOfFuel).op(opEnd)
}

func (b *body) mark(line int) {
	if line != 0 {
		b.i32(line).op(opGlobalSet, b.global(lineGlobal))
	}
}

func (b *body) stop(fault int) *writer {
	return b.i32(fault).op(opGlobalSet, b.global(faultGlobal)).op(opUnreachable)
}

func (b *body) instruction(in instruction, line int) {
	if in.isAccess() || in.dividesIntegers() || slices.Contains([]byte{opUnreachable, opCall, opCallIndirect, opExtended}, in.op) {
		b.mark(line)
	}
	switch {
	// The code must not reach what rewriting adds.
	case in.op >= opLocalGet && in.op <= opLocalTee && in.operand >= b.scratch,
		(in.op == opGlobalGet || in.op == opGlobalSet) && in.operand >= len(b.globals),
		in.op == opCall && in.operand >= b.own:
		abort.Withf("its WebAssembly refers to something that it does not have")
	case in.isAccess():
		b.access(in)
	case in.op == opCall && in.operand == b.fail:
		b.op(opGlobalSet, b.global(addressGlobal))
		b.stop(failed)
	case in.op == opCall && in.operand == b.failIndex:
		b.op(opGlobalSet, b.global(indexGlobal)).op(opGlobalSet, b.global(addressGlobal))
		b.stop(badIndex)
	case in.op == opUnreachable && b.checked && line != 0:
		b.stop(trapped)
	case in.op == opExtended && in.operand > lastSaturating:
		b.op(opCall, b.own+in.operand-memoryCopy)
	default:
		b.bytes(in.text...)
	}
}

// permissionOps gives, by width, the load and the store of as many permissions.
var permissionOps = map[int][2]byte{1: {opI32Load8, opI32Store8}, 2: {opI32Load16, opI32Store16}, 4: {opI32Load, opI32Store}, 8: {opI64Load, opI64Store}}

// access checks a load or a store. An address beyond the lower half puts its
// permissions beyond the memory, which traps.
func (b *body) access(in instruction) {
	width, isStore := accessWidths[in.op-opI32Load], in.op >= opI32Store
	address, value, permissions := b.scratch, 0, min(in.operand+b.half, math.MaxUint32)
	need, fault := int64(readable), badLoad
	if isStore {
		need, fault, value = writable, badStore, b.scratch+1+int(i32-storedTypes[in.op-opI32Store])
		b.op(opLocalSet, value)
	} else if b.scansText {
		width = 1
	}
	constant, and, differ, each := byte(opI64Const), byte(opI64And), byte(opI64Ne), int64(0x0101010101010101)>>(64-8*width)
	if width < 8 {
		constant, and, differ = opI32Const, opI32And, opI32Ne
	}
	mayPoison := b.checked && isStore && storedTypes[in.op-opI32Store] >= i64
	if b.op(opLocalSet, address); mayPoison {
		b.op(opBlock, emptyBlock)
	}
	b.op(opLocalGet, address).op(permissionOps[width][0], 0, permissions)
	b.constant(constant, need*each).op(and).constant(constant, need*each).op(differ).op(opIf, emptyBlock)
	if mayPoison {
		b.storeToShadow(in, address, value)
	}
	b.op(opLocalGet, address).i32(in.operand).op(opI32Add).op(opGlobalSet, b.global(addressGlobal))
	b.stop(fault).op(opEnd).op(opLocalGet, address)
	if isStore {
		b.constant(constant, (readable|writable)*each).op(permissionOps[width][1], 0, permissions)
		b.op(opLocalGet, address).op(opLocalGet, value)
	}
	if b.bytes(in.text...); mayPoison {
		b.op(opEnd)
	}
}
