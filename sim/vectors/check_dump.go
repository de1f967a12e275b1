package vectors

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"unicode/utf8"

	"npulab/internal/abort"
	"npulab/internal/readable"
	"npulab/npu"
)

// pageLines is how many lines of a memory are kept together.
const pageLines = 256

// cell is a line of a memory at the end of a run, beside what a dump has there.
type cell struct {
	want content
	got  sample
	// written marks the nibbles that instructions write.
	written uint32
	// writers has the last instruction to write each of those.
	writers *[2 * lineBytes]int32
}

func (c *cell) writer(nibble int) int {
	if c.written>>nibble&1 == 0 {
		return none
	}
	return int(c.writers[nibble])
}

// state is what some memories hold.
type state struct{ pages lineSet[*[pageLines]cell] }

func pageOf(l line) (line, int) {
	return line{l.memory, l.address &^ (pageLines*lineBytes - 1)}, l.address / lineBytes % pageLines
}

func (s *state) find(l line) *cell {
	page, i := pageOf(l)
	if cells := s.pages.find(page); cells != nil {
		return &(*cells)[i]
	}
	return nil
}

func (s *state) at(l line) *cell {
	page, i := pageOf(l)
	cells := s.pages.at(page)
	if *cells == nil {
		*cells = new([pageLines]cell)
	}
	return &(*cells)[i]
}

func (s *state) apply(w *write) {
	c := s.at(w.line)
	c.written |= w.mask
	if c.want.copyFrom(&w.content, w.mask); c.writers == nil {
		c.writers = new([2 * lineBytes]int32)
	}
	for mask := w.mask; mask != 0; mask &= mask - 1 {
		c.writers[bits.TrailingZeros32(mask)] = int32(w.instruction)
	}
}

func (s *state) each(visit func(line, *cell)) {
	s.pages.inOrder(func(page line, cells **[pageLines]cell) {
		for i := range *cells {
			visit(line{page.memory, page.address + i*lineBytes}, &(*cells)[i])
		}
	})
}

// covered returns the nibbles of a line of which any of some dumps may speak.
func covered(dumps []dump, l line) (mask uint32) {
	for i := range dumps {
		mask |= dumps[i].covers(l)
	}
	return mask
}

// covers returns the nibbles of a line of which a dump may speak.
func (d *dump) covers(l line) uint32 {
	if d.memory != l.memory {
		return 0
	}
	first, end := 0, 2*lineBytes
	if out := d.output; out != nil {
		first = 2 * (out.Address - l.address)
		first, end = max(first, 0), min(first+npu.Shape(out.Shape).Len()*out.Type.Bits()/4, end)
	}
	if first >= end {
		return 0
	}
	return nibbles(first, end)
}

func (c *checker) loadImage(s *state, memory int, dumps []dump) {
	m := &c.Memories[memory]
	if m.Image == "" {
		return
	}
	c.read(m.Image+".bin", func(r *bufio.Reader) {
		var image [lineBytes]byte
		for _, segment := range m.Segments {
			for i := 0; i < segment.Bytes; i += lineBytes {
				if _, err := io.ReadFull(r, image[:]); err != nil || segment.Address < 0 {
					abort.Withf("the manifest's segments do not fit %s.bin; export the vectors again", m.Image)
				}
				l := line{memory, segment.Address + i}
				if mask := covered(dumps, l); mask != 0 {
					s.at(l).want = content{mask, image}
				}
			}
		}
	})
}

// load puts a dump beside what is expected. It reports whether the dump is of the whole memory, rather than of a part,
// or of just the words that were written.
func (c *checker) load(s *state, d dump) (whole bool) {
	written, unused := false, new(cell)
	put := func(l line, got sample) {
		at := cmp.Or(s.find(l), unused)
		got.present &= d.covers(l)
		written = written || at.written&got.present != 0
		if outside := got.mask &^ at.want.mask; outside != 0 && !d.placed && c.report.Stray == "" {
			if changed := (&content{mask: outside}).differences(&got.content); changed != 0 {
				b := bits.TrailingZeros32(changed) / 2
				c.report.Stray = fmt.Sprintf("the byte at %#x of %s is %s, and neither the image nor an instruction puts anything there; "+
					"if the memory does not start as zeros or x, name the file as %[2]s@0=FILE", l.address+b, c.Memories[l.memory].Name, got.digits(2*b, 2))
			}
		}
		// Where dumps overlap, a right one must not hide a wrong one.
		taken := got.present & at.want.mask
		if again := taken & at.got.present; again != 0 {
			taken &^= again & at.want.differences(&at.got.content)
		}
		at.got.present, at.got.mask = at.got.present|taken, at.got.mask&^taken
		at.got.copyFrom(&got.content, taken)
	}
	for nibble := 0; nibble < 2*len(d.raw); {
		l, first := lineOf(d.memory, 2*d.address+nibble)
		var got content
		n := min(2*len(d.raw)-nibble, 2*lineBytes-first)
		got.setNibbles(first, n, d.raw, nibble)
		put(l, sample{got, got.mask})
		nibble += n
	}
	if d.raw != nil {
		return !d.placed
	}
	err := parseDump(d.text, c.wordBytes, func(address int, digits []byte) {
		written = false
		eachSample(d.memory, d.address+address, digits, put)
		whole = whole || !written
	})
	if err != nil && !utf8.ValidString(d.text) {
		abort.Withf("%s: %w; if it is raw bytes, end its name in .bin", d.path, err)
	} else if err != nil {
		abort.Withf("%s: %w", d.path, err)
	}
	return whole && !d.placed
}

// checkDumps blames each nibble that differs on the last instruction to write it.
func (c *checker) checkDumps(dumps []dump) {
	var s state
	dumped := make([]bool, len(c.Memories))
	for _, d := range dumps {
		name := c.Memories[d.memory].Name
		if d.output != nil {
			name = "output " + readable.Line(d.output.Name)
		}
		if !slices.Contains(c.report.Memories, name) {
			c.report.Memories = append(c.report.Memories, name)
		}
		if !dumped[d.memory] {
			dumped[d.memory] = true
			c.loadImage(&s, d.memory, dumps)
		}
	}
	c.eachWrite(c.instructions, func(w *write) {
		if w.mask &= covered(dumps, w.line); w.mask != 0 {
			s.apply(w)
		}
	})
	whole := make([]bool, len(c.Memories))
	for _, d := range dumps {
		whole[d.memory] = c.load(&s, d) || whole[d.memory]
	}
	first, last := c.Instructions, none
	s.each(func(l line, at *cell) {
		differ := at.want.differences(&at.got.content)
		if lacking := differ &^ at.got.present; lacking != 0 && whole[l.memory] && c.report.Short == "" {
			c.report.Short = fmt.Sprintf("it lacks the byte at %#x of %s, of which %d bytes are in use; to check a part, name the file as %[2]s@ADDRESS=FILE",
				l.address+bits.TrailingZeros32(lacking)/2, c.Memories[l.memory].Name, c.Memories[l.memory].UsedBytes)
		}
		for i := 0; (differ&at.got.present != 0 || at.written != 0) && i < 2*lineBytes; i++ {
			switch writer := at.writer(i); {
			case writer != none:
				if writer != last {
					c.seen[writer], last = true, writer
				}
				if differ>>i&1 != 0 {
					first = min(first, writer)
				}
			case differ&at.got.present>>i&1 != 0 && c.report.Stray == "":
				c.report.Stray = fmt.Sprintf("the byte at %#x of %s is %s, and no instruction changes it from %s", l.address+i/2, c.Memories[l.memory].Name,
					at.got.digits(i&^1, 2), at.want.digits(i&^1, 2))
			}
		}
	})
	if len(c.seen) == 0 {
		abort.Withf("no instruction that has run writes %s, so there is nothing to check; dump a memory that is written", readable.List(c.report.Memories))
	}
	if first == c.Instructions {
		return
	}
	c.blame(first, func(l line, i int) (*content, *sample) {
		at := s.find(l)
		if at == nil || at.writer(i) != first {
			at = new(cell)
		}
		return &at.want, &at.got
	})
	c.findSources(c.report.Difference)
}

// findSources names the instructions that made the operands of one that differs, where the dumps do not show them to be right.
func (c *checker) findSources(d *Difference) {
	var s state
	c.eachWrite(d.Instruction.Number, func(w *write) {
		if slices.ContainsFunc(d.Instruction.In, func(x Operand) bool {
			return x.Memory != "" && uint(w.memory-c.memories[x.Memory]) < uint(max(x.Copies, 1))
		}) {
			s.apply(w)
		}
	})
	for _, x := range d.Instruction.In {
		if x.Memory == "" || x.Layout != nil && len(c.Layouts[*x.Layout].Guards) > 0 {
			continue
		}
		latest, memory := none, c.memories[x.Memory]
		x.each(c.Layouts, func(at element) {
			if l, i := lineOf(memory+at.copy, at.nibble); at.nibble >= 0 && s.find(l) != nil {
				latest = max(latest, s.find(l).writer(i))
			}
		})
		if latest != none && !c.seen[latest] && !slices.Contains(d.Sources, latest) {
			d.Sources = append(d.Sources, latest)
		}
	}
}
