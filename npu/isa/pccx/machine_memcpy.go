package pccx

import (
	"npulab/internal/abort"
	"npulab/npu"
	"npulab/npu/layout"
)

// maxElements bounds the product of a shape that MEMCPY takes.
const maxElements = 1 << 20

// transfer is a DMA descriptor, with its names looked up.
type transfer struct {
	views []view
	dtype npu.DType
	pitch int  // in elements, or 0 if the views are packed
	rows  rows // in the L2, from word 0
}

func (p *processor) queueTransfer(d *dma) {
	t, elements := transfer{pitch: d.pitch}, 0
	for i, part := range d.parts {
		v := p.resolve(part)
		switch {
		case i > 0 && v.elementType() != t.dtype:
			abort.Withf("its parts hold %v and %v, and must have one type", t.dtype, v.elementType())
		case v.len() > 2*len(p.l2Bytes):
			abort.Withf("%v is larger than the L2", part)
		}
		t.views, t.dtype, elements = append(t.views, v), v.elementType(), elements+v.len()
	}
	t.rows = run(0, wordsOf(t.dtype, elements))
	if columns := t.views[0].extent[2]; d.pitch > 0 {
		if len(t.views) > 1 || d.pitch < columns || d.pitch*t.dtype.Bits()%(8*wordBytes) != 0 {
			abort.Withf("a pitch goes with one part, covers its rows of %d, and comes to whole words of %d bytes", columns, wordBytes)
		}
		t.rows = rows{count: elements / columns, words: wordsOf(t.dtype, columns), pitch: wordsOf(t.dtype, d.pitch)}
	}
	p.dmas = append(p.dmas, t)
}

func (p *processor) memcpy(in instruction) {
	shape := p.entry(0, in.f[fShape])
	elements := shape[0] * shape[1] * shape[2]
	words := layout.CeilDiv(elements, wordElements)
	switch {
	case elements >= maxElements:
		abort.Withf("its shape %v has 2^20 elements or more", shape)
	case in.has(fFrom) && in.has(fTo):
		abort.Withf("it copies from the host to the host; from=1 to=0 loads the L2, and from=0 to=1 stores from it")
	case !in.has(fFrom) && !in.has(fTo):
		p.move(run(in.f[fSrc], words), run(in.f[fDest], words))
		return
	case len(p.dmas) == 0:
		abort.Withf("no descriptor is left for it; put a .dma line before it")
	}
	t := p.dmas[0]
	if p.dmas = p.dmas[1:]; t.rows.count*t.rows.pitch != words {
		abort.Withf("its shape %v is %d words of 8 BF16 values, but its descriptor is %d words", shape, words, t.rows.count*t.rows.pitch)
	}
	if in.has(fFrom) {
		t.rows.start = in.f[fDest]
		p.loadL2(t)
	} else {
		t.rows.start = in.f[fSrc]
		p.storeL2(t)
	}
}

func (p *processor) move(from, to rows) {
	p.readable(from, 0)
	p.inside(to)
	copy(p.l2Bytes[to.start*wordBytes:], p.l2Bytes[from.start*wordBytes:][:from.words*wordBytes])
	copy(p.holds[to.start:], p.holds[from.start:][:from.words])
	p.schedule.move(from, to)
}

// eachView visits each view of a transfer, beside its place in the L2.
func (p *processor) eachView(t transfer, visit func(host, chip *layout.Region)) {
	offset := 0
	for _, v := range t.views {
		l := layout.Dense(v.extent[0], v.extent[1], max(v.extent[2], t.pitch))
		l.Offset, offset = offset, offset+v.len()
		host, chip := p.region(v), layout.Whole(p.l2Bytes[t.rows.start*wordBytes:], t.dtype, l)
		chip.Extent = v.extent
		visit(&host, &chip)
	}
}

func (p *processor) loadL2(t transfer) {
	p.inside(t.rows)
	t.rows.each(func(word int) { clear(p.l2Bytes[(word+t.rows.words-1)*wordBytes:][:wordBytes]) })
	p.eachView(t, func(host, chip *layout.Region) { p.ddr.copier.Copy(chip, host) })
	p.mark(t.rows, t.dtype)
	p.schedule.transfer(t, true)
}

func (p *processor) storeL2(t transfer) {
	for _, v := range t.views {
		if v.array == nil || !v.layout.IsOneToOne() {
			abort.Withf("its descriptor names a number, or an array whose elements overlap, and so cannot be written")
		}
	}
	p.readable(t.rows, t.dtype)
	p.eachView(t, func(host, chip *layout.Region) { p.ddr.copier.Copy(host, chip) })
	p.schedule.transfer(t, false)
}
