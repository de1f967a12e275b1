package pccx

import (
	"fmt"

	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// buffer is one of a routine's, in words.
type buffer struct {
	dtype    npu.DType
	shape    [3]int
	rowWords int
	inL2     bool // or else in a FIFO
	slots    []contents
}

// contents is a slot. A load is put off until an instruction needs the words,
// since weights and SCALE's operands are instead described where they lie in DDR.
type contents struct {
	addr    int
	source  *source // nil if DDR has no copy
	pending bool
}

// source is a box of an array, of three axes.
type source struct {
	name           string
	tensor         int
	origin, extent [3]int
}

// part describes a box within the source.
func (s source) part(origin, extent [3]int) part {
	p := part{name: s.name}
	for a := range origin {
		p.box = append(p.box, span{s.origin[a] + origin[a], s.origin[a] + origin[a] + extent[a]})
	}
	return p
}

// operand is a box in a slot.
type operand struct {
	*buffer
	*contents
	origin, extent [3]int
}

func (e *emitter) placeBuffers() {
	e.buffers, e.cursors, e.free = nil, make([]int, len(e.routine.Buffers)), 0
	for _, b := range e.routine.Buffers {
		placed := buffer{dtype: b.DType, shape: layout.Whole(nil, b.DType, b.Layout).Extent, inL2: b.Memory == e.l2.Name, slots: make([]contents, b.Slots)}
		placed.rowWords = wordsOf(b.DType, placed.shape[2])
		for i := range placed.slots {
			placed.slots[i].addr = b.At(i, 0) / wordBytes
		}
		if e.buffers = append(e.buffers, placed); !placed.inL2 {
			continue
		}
		e.free = max(e.free, b.End()/wordBytes)
		switch {
		case b.Addr%wordBytes != 0 || b.Pitch%wordBytes != 0 || b.Pitch < placed.words()*wordBytes:
			abort.Withf("rows of its tiles start inside words; give memory %q the `align` and the `fractal` of pccx-v002's l2", b.Memory)
		case e.free > maxWords:
			abort.Withf("its tiles lie past the 2 MiB of memory %q that an address reaches", b.Memory)
		}
	}
}

// words returns the size of a slot.
func (b *buffer) words() int { return b.shape[0] * b.shape[1] * b.rowWords }

func (e *emitter) operand(r tile.Ref) operand {
	b := &e.buffers[r.ID]
	return operand{b, &b.slots[e.cursors[r.ID]], e.env.Box(r.Origin, 0), e.env.Box(r.Extent, 1)}
}

func (e *emitter) source(r tile.Ref) source {
	return source{e.names[r.ID], e.call.Args[r.ID].Tensor, e.env.Box(r.Origin, 0), e.env.Box(r.Extent, 1)}
}

// word returns the address of an element of an operand in the L2.
func (e *emitter) word(o operand, matrix, row, column int) int {
	bits := (o.origin[2] + column) * o.dtype.Bits()
	if bits%(8*wordBytes) != 0 {
		abort.Withf("an operand starts inside a word of the L2; groups of scales must be multiples of %d", wordElements)
	}
	return o.addr + ((o.origin[0]+matrix)*o.shape[1]+o.origin[1]+row)*o.rowWords + bits/(8*wordBytes)
}

// reads returns an operand whose words are in the L2.
func (e *emitter) reads(r tile.Ref) operand {
	o := e.operand(r)
	e.settle(o.buffer, o.contents)
	return o
}

// writes returns an operand that is about to differ from DDR.
func (e *emitter) writes(r tile.Ref) operand {
	o := e.reads(r)
	o.source = nil
	return o
}

func (e *emitter) settle(b *buffer, c *contents) {
	if c.pending && b.inL2 {
		e.transfer(operand{b, c, [3]int{}, c.source.extent}, *c.source, HostToL2)
	}
	c.pending = false
}

func (e *emitter) copy(op *tile.Op) {
	switch from, to := op.In[0], op.Out; {
	case e.env.Box(from.Extent, 1) != e.env.Box(to.Extent, 1) || e.dtype(from) != e.dtype(to) || from.Global == to.Global:
		abort.Withf("unit %q repeats, converts or moves a tile on chip, and the descriptors of MEMCPY do not", op.Unit)
	case to.Global:
		e.storeTile(e.reads(from), e.source(to))
	case e.operand(to).origin == [3]int{}:
		o := e.operand(to)
		o.source, o.pending = new(e.source(from)), true
	case e.operand(to).inL2:
		e.transfer(e.writes(to), e.source(from), HostToL2)
	default:
		abort.Withf("it fills a FIFO in parts")
	}
}

func (e *emitter) dtype(r tile.Ref) npu.DType {
	dtype, _ := e.routine.Operand(e.call, &r)
	return dtype
}

// storeTile first fetches what is still to be loaded from the same tensor.
func (e *emitter) storeTile(o operand, to source) {
	for i := range e.buffers {
		for j := range e.buffers[i].slots {
			if c := &e.buffers[i].slots[j]; c.source != nil && c.source.tensor == to.tensor {
				e.settle(&e.buffers[i], c)
				c.source = nil
			}
		}
	}
	e.transfer(o, to, L2ToHost)
	e.lastStore = len(e.steps) - 1
}

// transfer moves a box: at once if its rows are evenly spaced, or else a matrix at a time.
func (e *emitter) transfer(o operand, s source, route Route) {
	extent := o.extent
	if extent[1] < o.shape[1] {
		extent[0] = 1
	}
	for matrix := 0; matrix < o.extent[0]; matrix += extent[0] {
		d, words := &dma{parts: []part{s.part([3]int{matrix, 0, 0}, extent)}}, wordsOf(o.dtype, extent[2])
		if count := extent[0] * extent[1]; count > 1 {
			d.pitch, words = o.rowWords*8*wordBytes/o.dtype.Bits(), count*o.rowWords
		}
		e.memcpy(d, route, e.word(o, matrix, 0, 0), words)
	}
}

func (e *emitter) memcpy(d *dma, route Route, word, words int) {
	// A shape is three 16-bit factors of a count that ends within the last word.
	factor := wordElements
	for words*wordElements/factor > maxEntry || words*wordElements%factor >= wordElements {
		factor++
	}
	in := [fields]int{fShape: e.entry(0, [3]int{1, words * wordElements / factor, factor}), fAsync: 1}
	if route == HostToL2 {
		in[fFrom], in[fDest] = 1, word
	} else {
		in[fTo], in[fSrc] = 1, word
	}
	e.add(step{dma: d})
	e.issue(opMEMCPY, in)
}

// inDDR returns where DDR has an operand. One that was made on chip is stored past the program, in one of two places.
func (e *emitter) inDDR(o operand, place int) source {
	if o.source != nil {
		s := *o.source
		for a := range s.origin {
			s.origin[a] += o.origin[a]
		}
		return s
	}
	if !o.inL2 {
		abort.Withf("it overwrites weights that are still in a FIFO")
	}
	s := source{name: fmt.Sprint("_spill", place), tensor: -1, extent: o.extent}
	e.add(step{array: &array{s.name, o.dtype, layout.Dense(o.extent[:]...), programEnd(e.program) + place*e.words*wordBytes}})
	e.transfer(o, s, L2ToHost)
	e.awaitStore(len(e.steps) - 1)
	return s
}

// awaitStore makes a store synchronous. The interlocks do not see DDR, so whatever reads it back needs that.
func (e *emitter) awaitStore(step int) {
	if step >= 0 {
		in, _ := decode(e.steps[step].word)
		in.f[fAsync] = 0
		e.steps[step].word = abort.Must(in.encode())
	}
}
