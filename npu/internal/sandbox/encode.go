package sandbox

import "slices"

// Chunk is the most elements that a scalar function is run on at once.
const Chunk = 2048

func isScalar(t funcType) bool {
	other := func(typ byte) bool { return typ != f32 && typ != f64 }
	return len(t.params) > 0 && len(t.results) == 1 && !slices.ContainsFunc(t.params, other) && !other(t.results[0])
}

// elementLoop returns a function of a positive count of bytes. It applies a
// scalar function to chunks of float64 at base: the results, then each operand.
func elementLoop(scalar int, t funcType, base int) []byte {
	const end, at = 0, 1
	w := new(writer).bytes(1, 1, i32).op(opLoop, emptyBlock).op(opLocalGet, at)
	for i, typ := range t.params {
		if w.op(opLocalGet, at).op(opF64Load, 3, base+8*Chunk*(1+i)); typ == f32 {
			w.op(opDemote)
		}
	}
	if w.op(opCall, scalar); t.results[0] == f32 {
		w.op(opPromote)
	}
	w.op(opF64Store, 3, base).op(opLocalGet, at).i32(8).op(opI32Add).op(opLocalTee, at)
	return *w.op(opLocalGet, end).op(opI32LtU).op(opBrIf, 0).op(opEnd).op(opEnd)
}

// The parameters of copyBytes and fillBytes.
const (
	toParam = iota
	fromParam
	countParam
)

// eachByte writes a loop that counts countParam down to zero.
func eachByte(w *writer, visit func()) *writer {
	w.op(opBlock, emptyBlock).op(opLoop, emptyBlock).op(opLocalGet, countParam).op(opI32Eqz).op(opBrIf, 1)
	w.op(opLocalGet, countParam).i32(1).op(opI32Sub).op(opLocalSet, countParam)
	visit()
	return w.op(opBr, 0).op(opEnd).op(opEnd)
}

func copyBytes() []byte {
	w := new(writer).bytes(0).op(opLocalGet, toParam).op(opLocalGet, fromParam).op(opI32LtU).op(opIf, emptyBlock)
	eachByte(w, func() {
		w.op(opLocalGet, toParam).op(opLocalGet, fromParam).op(opI32Load8, 0, 0).op(opI32Store8, 0, 0)
		for _, param := range []int{toParam, fromParam} {
			w.op(opLocalGet, param).i32(1).op(opI32Add).op(opLocalSet, param)
		}
	}).op(opEnd)
	return *eachByte(w, func() { // backwards, if the loop above did not run
		for _, param := range []int{toParam, fromParam} {
			w.op(opLocalGet, param).op(opLocalGet, countParam).op(opI32Add)
		}
		w.op(opI32Load8, 0, 0).op(opI32Store8, 0, 0)
	}).op(opEnd)
}

func fillBytes() []byte {
	w := new(writer).bytes(0)
	return *eachByte(w, func() {
		w.op(opLocalGet, toParam).op(opLocalGet, countParam).op(opI32Add).op(opLocalGet, fromParam).op(opI32Store8, 0, 0)
	}).op(opEnd)
}

func (r *rewriter) encode(entry int) []byte {
	added := slices.Concat(globalNames[:], r.counters)
	exports := new(writer).number(3 + len(added))
	exports.vector([]byte("run")).op(exportsFunction, entry).vector([]byte("memory")).op(exportsMemory, 0)
	exports.vector([]byte("stack")).op(exportsGlobal, 0)
	globals := slices.Clone(r.globals)
	for i, name := range added {
		typ := byte(i32)
		if i == fuelGlobal || i >= firstCounter {
			typ = i64
		}
		globals = append(globals, global{typ: typ, mutable: true})
		exports.vector([]byte(name)).op(exportsGlobal, r.global(i))
	}
	r.sections[exportSection] = *exports
	r.sections[memorySection] = *new(writer).bytes(1, 1).number(2 * r.half / pageSize).number(2 * r.half / pageSize)
	r.sections[dataCountSection] = nil
	return r.assemble(globals)
}

func (m *module) assemble(globals []global) []byte {
	m.sections[typeSection] = list(m.types, func(w *writer, t funcType) { w.bytes(0x60).vector(t.params).vector(t.results) })
	m.sections[functionSection] = list(m.functions, func(w *writer, f function) { w.number(f.typ) })
	m.sections[codeSection] = list(m.functions, func(w *writer, f function) { w.vector(f.body) })
	m.sections[globalSection] = list(globals, func(w *writer, g global) {
		mutable, op := byte(0), byte(opI32Const)
		if g.mutable {
			mutable = 1
		}
		if g.typ == i64 {
			op = opI64Const
		}
		w.bytes(g.typ, mutable).constant(op, g.value).op(opEnd)
	})
	return *m.standardSections()
}

func (m *module) standardSections() *writer {
	w := new(writer).bytes([]byte(preamble)...)
	for _, id := range []byte{1, 2, 3, 4, 5, 6, 7, 9, dataCountSection, codeSection, dataSection} {
		if m.sections[id] != nil {
			w.bytes(id).vector(m.sections[id])
		}
	}
	return w
}
