// Package sandbox builds C to WebAssembly, and runs it where it can do no harm.
//
// A module is rewritten before it runs. Its memory is doubled, and the upper
// half holds a byte of permissions for each byte of the lower; every load and
// store is checked against them. Loops and calls spend from a budget. A second
// rewriting also counts operations. The module can import nothing, so it has no
// way to the system.
package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"npulab/internal/abort"
)

// The sections of a module.
const (
	customSection = iota
	typeSection
	importSection
	functionSection
	tableSection
	memorySection
	globalSection
	exportSection
	startSection
	elementSection
	codeSection
	dataSection
	dataCountSection
)

const (
	preamble = "\x00asm\x01\x00\x00\x00"
	pageSize = 1 << 16
	// maxPages bounds a module's own stack and tables.
	maxPages = 1024
)

// The value types.
const (
	i32 = 0x7f
	i64 = 0x7e
	f32 = 0x7d
	f64 = 0x7c
)

type reader struct {
	data []byte
	at   int
}

func (r *reader) more() bool { return r.at < len(r.data) }

func (r *reader) take(n int) []byte {
	if n > len(r.data)-r.at {
		abort.Withf("its WebAssembly is cut short")
	}
	r.at += n
	return r.data[r.at-n : r.at]
}

func (r *reader) byte() byte { return r.take(1)[0] }

func (r *reader) number() int {
	v, n := binary.Uvarint(r.data[r.at:])
	if n <= 0 || v >= 1<<32 {
		abort.Withf("its WebAssembly has a bad number")
	}
	r.at += n
	return int(v)
}

func (r *reader) signed() (v int64) {
	for shift := 0; ; shift += 7 {
		b := r.byte()
		if v |= int64(b&0x7f) << shift; b < 0x80 {
			if b&0x40 != 0 {
				v |= -1 << (shift + 7)
			}
			return v
		}
	}
}

func (r *reader) vector() []byte { return r.take(r.number()) }

// each reads a list, which may be absent.
func (r *reader) each(item func()) {
	if r.more() {
		for range r.number() {
			item()
		}
	}
}

type funcType struct{ params, results []byte }

type function struct {
	name   string
	typ    int
	body   []byte
	offset int // of the body in the code section, as line tables count
}

type global struct {
	typ     byte
	mutable bool
	value   int64
}

type segment struct {
	address int
	data    []byte
}

// module is a parsed module. Sections that the sandbox does not alter stay as bytes.
type module struct {
	sections        [dataCountSection + 1][]byte
	custom          map[string][]byte
	types           []funcType
	functions       []function
	globals         []global
	data            []segment
	exportedFuncs   map[string]int
	exportedGlobals map[string]int
	pages           int
}

func parse(wasm []byte) (m *module, err error) {
	defer abort.Catch(&err)
	if !bytes.HasPrefix(wasm, []byte(preamble)) {
		return nil, errors.New("its code is not WebAssembly")
	}
	m = &module{custom: map[string][]byte{}, exportedFuncs: map[string]int{}, exportedGlobals: map[string]int{}}
	for r := (&reader{wasm, len(preamble)}); r.more(); {
		switch id, section := r.byte(), (&reader{data: r.vector()}); {
		case id == customSection:
			name := section.vector()
			m.custom[string(name)] = section.data[section.at:]
		case id == startSection || id > dataCountSection:
			abort.Withf("its WebAssembly has a section of kind %d, which a kernel cannot", id)
		default:
			m.sections[id] = section.data
		}
	}
	m.readDeclarations()
	m.readCode()
	m.readData()
	return m, nil
}

func (m *module) section(id int) *reader { return &reader{data: m.sections[id]} }

func (m *module) readDeclarations() {
	r := m.section(importSection)
	r.each(func() {
		abort.Withf("it calls the system, but a kernel cannot print, read files or exit; to stop with a message, use npu_fail from <npulab.h>")
	})
	r = m.section(typeSection)
	r.each(func() {
		r.byte()
		m.types = append(m.types, funcType{r.vector(), r.vector()})
	})
	r = m.section(memorySection)
	r.each(func() {
		bounded := r.byte()&1 != 0
		if m.pages = r.number(); m.pages > maxPages {
			abort.Withf("its global variables take %d MiB, over the limit of %d MiB", m.pages/16, maxPages/16)
		} else if bounded {
			r.number()
		}
	})
	r = m.section(tableSection)
	r.each(func() {
		r.byte()
		bounded := r.byte()&1 != 0
		if r.number() > 1<<16 {
			abort.Withf("its table of functions is too long")
		} else if bounded {
			r.number()
		}
	})
	r = m.section(globalSection)
	r.each(func() { m.globals = append(m.globals, global{r.byte(), r.byte() != 0, r.constant()}) })
	r = m.section(exportSection)
	r.each(func() {
		switch name, kind, index := string(r.vector()), r.byte(), r.number(); kind {
		case exportsFunction:
			m.exportedFuncs[name] = index
		case exportsGlobal:
			m.exportedGlobals[name] = index
		}
	})
}

// constant reads an initializer.
func (r *reader) constant() int64 {
	if op, v, end := r.byte(), r.signed(), r.byte(); op == opI32Const && end == opEnd {
		return v
	}
	abort.Withf("its WebAssembly has an initializer that is not a 32-bit constant")
	return 0
}

func (m *module) readCode() {
	types, code := m.section(functionSection), m.section(codeSection)
	types.each(func() {
		if len(m.functions) == 0 {
			code.number()
		}
		f := function{typ: types.number(), body: code.vector()}
		if f.offset = code.at - len(f.body); f.typ >= len(m.types) {
			abort.Withf("its WebAssembly has a function of no type")
		}
		m.functions = append(m.functions, f)
	})
	const functionNames = 1
	for r := (&reader{data: m.custom["name"]}); r.more(); {
		if kind, names := r.byte(), (&reader{data: r.vector()}); kind == functionNames {
			names.each(func() {
				if i, name := names.number(), names.vector(); i < len(m.functions) {
					m.functions[i].name = string(name)
				}
			})
		}
	}
}

func (m *module) readData() {
	r := m.section(dataSection)
	r.each(func() {
		if r.number() != 0 {
			abort.Withf("its WebAssembly has data with no address")
		}
		s := segment{int(r.constant()), r.vector()}
		if s.address < 0 || s.address+len(s.data) > m.pages*pageSize {
			abort.Withf("its WebAssembly has data outside its memory")
		}
		m.data = append(m.data, s)
	})
}

// text returns the string that an exported global points at.
func (m *module) text(name string) (text string, ok bool) {
	i, ok := m.exportedGlobals[name]
	if !ok || i >= len(m.globals) {
		return "", false
	}
	address := int(m.globals[i].value)
	if at := slices.IndexFunc(m.data, func(s segment) bool { return address >= s.address && address < s.address+len(s.data) }); at >= 0 {
		return cString(m.data[at].data[address-m.data[at].address:]), true
	}
	return "", true
}

func cString(data []byte) string {
	const longest = 1000
	text, _, _ := bytes.Cut(data[:min(len(data), longest)], []byte{0})
	return string(text)
}

// stackTop is where the stack starts, to grow down. Constants lie above it.
func (m *module) stackTop() int {
	if len(m.globals) == 0 || !m.globals[0].mutable {
		return 0
	}
	return int(min(max(m.globals[0].value, 0), int64(m.pages*pageSize)))
}
