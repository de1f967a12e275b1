package vectors

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/memory"
	"npulab/npu/layout"
)

// smallGap is the most bytes between two tensors that an image fills with zeros, rather than start another segment.
const smallGap = 64 << 10

// home is where a tensor lies: in so many memories in a row.
type home struct{ memory, copies, address, bytes int }

// placeMemories lists each copy of each memory, and finds each tensor's home. How hardware compresses weights is its own affair,
// so such tensors lie expanded in a memory that the device does not have.
func (e *exporter) placeMemories() {
	for _, m := range e.machine.Memories {
		e.firstCopy[m.Name] = len(e.Memories)
		for i := range m.Group.Copies {
			name := m.Name
			if m.Group.Copies > 1 {
				name = fmt.Sprint(name, ".", i)
			}
			e.Memories = append(e.Memories, Memory{Name: name})
		}
	}
	expanded, next := len(e.Memories), 0
	for _, t := range e.program.Tensors {
		m := e.machine.Home(t.Memory)
		h := home{e.firstCopy[m.Name], m.Group.Copies, t.Addr, t.Bytes()}
		if t.StoredBits != 0 {
			h = home{expanded, 1, next, t.DType.Bytes(t.Len)}
			next = layout.RoundUp(next+h.bytes, lineBytes)
		}
		e.homes = append(e.homes, h)
	}
	if next > 0 {
		e.Memories = append(e.Memories, Memory{Name: e.machine.Weights.Name + ".expanded"})
	}
	if len(e.Memories) > 1<<16 {
		abort.Withf("device %q has %d copies of memories, and vectors can name %d", e.Device, len(e.Memories), 1<<16)
	}
	e.memories = e.numbers()
	var names []string
	for _, m := range e.Memories {
		names = append(names, m.Name)
	}
	e.plainMemories = plainNames(names)
}

// use notes that a memory is in use up to an address.
func (e *exporter) use(memory, end int) {
	e.Memories[memory].UsedBytes = max(e.Memories[memory].UsedBytes, layout.RoundUp(end, e.grain()))
}

// grain is the multiple at which segments start and end.
func (e *exporter) grain() int { return max(e.WordBytes, lineBytes) }

// planImages finds the tensors that the calls start from, and the segments that hold them.
// Global memory's also cover all that will be written there, so that a testbench starts with no unknown bits.
func (e *exporter) planImages() {
	p, global := e.program, e.firstCopy[e.GlobalMemory]
	e.used, e.loaded = make([]bool, len(p.Tensors)), make([]bool, len(p.Tensors))
	ranges := make([][]Segment, len(e.Memories))
	for _, call := range p.Calls[e.firstCall:e.endCall] {
		for _, arg := range call.Args {
			e.used[arg.Tensor] = true
		}
		for _, b := range p.Routines[call.Callee].Buffers {
			if b.Memory == e.GlobalMemory && !e.pccx {
				ranges[global] = append(ranges[global], Segment{b.Addr, b.End() - b.Addr})
			}
		}
	}
	for id, life := range p.Module().Lives() {
		h := e.homes[id]
		e.used[id] = e.used[id] || e.Whole && life.First < 0
		e.loaded[id] = e.used[id] && life.First < e.firstCall
		if e.Whole && h.memory == global {
			h.address, h.bytes = 0, h.address+h.bytes
		}
		for c := 0; c < h.copies && (e.loaded[id] || e.used[id] && h.memory == global); c++ {
			ranges[h.memory+c] = append(ranges[h.memory+c], Segment{h.address, h.bytes})
		}
	}
	for id := range ranges {
		slices.SortFunc(ranges[id], func(a, b Segment) int { return cmp.Compare(a.Address, b.Address) })
		m := &e.Memories[id]
		for _, r := range ranges[id] {
			start := r.Address / e.grain() * e.grain()
			if len(m.Segments) == 0 || start > m.UsedBytes+smallGap {
				m.Segments = append(m.Segments, Segment{Address: start})
			}
			e.use(id, r.Address+r.Bytes)
			last := &m.Segments[len(m.Segments)-1]
			last.Bytes = m.UsedBytes - last.Address
		}
	}
}

// imageOf returns the segments of a memory, one after another.
func (e *exporter) imageOf(id int, tensors [][]byte) []byte {
	m := &e.Memories[id]
	image := abort.Must(memory.Make[byte](m.imageBytes()))
	for tensor, h := range e.homes {
		if !e.loaded[tensor] || id < h.memory || id >= h.memory+h.copies {
			continue
		}
		data := tensors[tensor]
		if e.program.Tensors[tensor].Part > 0 {
			data = data[min((id-h.memory)*h.bytes, len(data)):]
		}
		copy(image[m.offsetOf(h.address):], data[:min(h.bytes, len(data))])
	}
	return image
}

func (m *Memory) imageBytes() (bytes int) {
	for _, s := range m.Segments {
		bytes += s.Bytes
	}
	return bytes
}

// offsetOf returns where an address lies in the image, or -1.
func (m *Memory) offsetOf(address int) (offset int) {
	for _, s := range m.Segments {
		if address >= s.Address && address < s.Address+s.Bytes {
			return offset + address - s.Address
		}
		offset += s.Bytes
	}
	return -1
}

// sharesImage reports whether a memory starts as the copy before it does, as when both hold only weights.
func (e *exporter) sharesImage(id int) bool {
	shares := false
	for tensor, h := range e.homes {
		if e.loaded[tensor] && id > h.memory && id < h.memory+h.copies {
			if shares = true; e.program.Tensors[tensor].Part > 0 {
				return false
			}
		}
	}
	return shares
}

func (e *exporter) writeImages(tensors [][]byte) {
	for id := range e.Memories {
		m := &e.Memories[id]
		if len(m.Segments) == 0 {
			continue
		}
		if e.sharesImage(id) {
			m.Image = e.Memories[id-1].Image
			continue
		}
		m.Image = "initial." + e.plainMemories[id]
		image := e.imageOf(id, tensors)
		if m.Name == e.GlobalMemory {
			e.global, e.written = image, make([]bool, len(image)/e.WordBytes)
		}
		raw, text := e.folder.create(m.Image+".bin"), e.folder.create(m.Image+".hex")
		raw.put(image)
		for _, s := range m.Segments {
			text.put(fmt.Appendf(nil, "@%x\n", s.Address/e.WordBytes))
			e.putWords(text, image[m.offsetOf(s.Address):][:s.Bytes])
		}
		raw.finish()
		text.finish()
		abort.Check(e.ctx.Err())
	}
}

// putWords writes a word on each line, with the first byte in its lowest bits. Zeros fill the last.
func (e *exporter) putWords(to *file, data []byte) {
	for block := range slices.Chunk(data, 16*mostWordBytes) {
		e.text = e.text[:0]
		for word := range slices.Chunk(block, e.WordBytes) {
			for range e.WordBytes - len(word) {
				e.text = append(e.text, "00"...)
			}
			e.text = append(appendDigits(e.text, word), '\n')
		}
		to.put(e.text)
	}
}

// keep makes a write to the exporter's copy of global memory.
func (e *exporter) keep(w *write) {
	m := &e.Memories[w.memory]
	if m.Name != e.GlobalMemory {
		return
	}
	offset := m.offsetOf(w.address)
	held := content{data: [lineBytes]byte(e.global[offset:])}
	held.copyFrom(&w.content, w.mask)
	copy(e.global[offset:], held.data[:])
	for b := range lineBytes {
		if w.mask>>(2*b)&3 != 0 {
			e.written[(offset+b)/e.WordBytes] = true
		}
	}
}

// writeFinal writes the words of global memory that have been written, as they are at the end.
func (e *exporter) writeFinal() {
	id := e.firstCopy[e.GlobalMemory]
	text, width, next, offset := e.folder.create("final."+e.plainMemories[id]+".hex"), e.WordBytes, -1, 0
	for _, s := range e.Memories[id].Segments {
		for address := s.Address; address < s.Address+s.Bytes; address, offset = address+width, offset+width {
			if !e.written[offset/width] {
				continue
			}
			if address != next {
				text.put(fmt.Appendf(nil, "@%x\n", address/width))
			}
			e.putWords(text, e.global[offset:][:width])
			next = address + width
		}
	}
}
