// Package blocks names the formats in which checkpoints store quantized weights, and
// reads ggml's, which GGUF files have: a run of narrow numbers beside its scales.
package blocks

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Format is one layout of a block.
type Format struct {
	Name            string
	Elements, Bytes int
	// Group is how many values share a scale.
	Group int
	// Bits is the width of a value in the file.
	Bits int
	// Middle is 0 if the values are signed. Otherwise it is half their range, and each group has a minimum.
	Middle float32
	// Split fills a block's parts from its bytes.
	Split func(p *Parts, block []byte)
}

// Parts is a block taken apart. A weight is its value times its group's scale, less its group's minimum.
type Parts struct {
	Values           [256]float32
	Scales, Minimums [16]float32
}

// The numbers of the formats that others must tell apart. Those from GPTQ on are not ggml's, and have only a name.
const (
	IQ4NL, IQ4XS, MXFP4 = 20, 23, 39

	GPTQ, AWQ, FP8, CompressedTensors = 1000, 1001, 1002, 1003
)

// Formats are keyed by ggml's type numbers.
var Formats = map[int]Format{
	2:     {"Q4_0", 32, 18, 32, 4, 0, func(p *Parts, b []byte) { p.nibbles(half(b), 0, b[2:], 0, 8) }},
	3:     {"Q4_1", 32, 20, 32, 4, 8, func(p *Parts, b []byte) { p.nibbles(half(b), -half(b[2:]), b[4:], 0, 0) }},
	6:     {"Q5_0", 32, 22, 32, 5, 0, func(p *Parts, b []byte) { p.nibbles(half(b), 0, b[6:], word(b[2:]), 16) }},
	7:     {"Q5_1", 32, 24, 32, 5, 16, func(p *Parts, b []byte) { p.nibbles(half(b), -half(b[2:]), b[8:], word(b[4:]), 0) }},
	8:     {"Q8_0", 32, 34, 32, 8, 0, func(p *Parts, b []byte) { p.bytes(half(b), b[2:34]) }},
	10:    {"Q2_K", 256, 84, 16, 2, 2, splitQ2K},
	11:    {"Q3_K", 256, 110, 16, 3, 0, splitQ3K},
	12:    {"Q4_K", 256, 144, 32, 4, 8, func(p *Parts, b []byte) { p.superBlock(b, noHighBits[:], b[16:]) }},
	13:    {"Q5_K", 256, 176, 32, 5, 16, func(p *Parts, b []byte) { p.superBlock(b, b[16:], b[48:]) }},
	14:    {"Q6_K", 256, 210, 16, 6, 0, splitQ6K},
	15:    {"Q8_K", 256, 292, 256, 8, 0, func(p *Parts, b []byte) { p.bytes(math.Float32frombits(word(b)), b[4:260]) }},
	IQ4NL: {"IQ4_NL", 32, 18, 32, 4, 0, func(p *Parts, b []byte) { p.coded(0, half(b), b[2:], &unevenSteps) }},
	IQ4XS: {"IQ4_XS", 256, 136, 32, 4, 0, splitIQ4XS},
	MXFP4: {"MXFP4", 32, 17, 32, 4, 0, func(p *Parts, b []byte) { p.coded(0, float32(math.Ldexp(1, int(b[0])-127)), b[1:], &e2m1) }},
}

// Name returns that of any format, or "" for an unknown number.
func Name(format int) string {
	if format < GPTQ || format > CompressedTensors {
		return Formats[format].Name
	}
	return [...]string{"GPTQ", "AWQ", "FP8", "compressed-tensors"}[format-GPTQ]
}

// The parts of a block. A weight is its value times its group's scale, plus its group's offset.
const (
	Weights = iota
	Values  // less the format's Middle, so that they are signed
	Scales
	Offsets
)

// Part returns one part of a block, in p's memory. Where there is a minimum, each
// product is exact in float32, so a fused multiply-add gives the same bits.
func (f *Format) Part(part int, block []byte, p *Parts) []float32 {
	f.Split(p, block)
	groups := f.Elements / f.Group
	if part == Scales {
		return p.Scales[:groups]
	}
	for group, scale := range p.Scales[:groups] {
		minimum := p.Minimums[group]
		if part == Offsets {
			p.Scales[group] = scale*f.Middle - minimum
			continue
		}
		if part == Values {
			scale, minimum = 1, f.Middle
		}
		values := p.Values[group*f.Group:][:f.Group]
		for i, value := range values {
			values[i] = scale*value - minimum
		}
	}
	if part == Offsets {
		return p.Scales[:groups]
	}
	return p.Values[:f.Elements]
}

var (
	noHighBits [32]byte
	// These give the value of each code of four bits.
	unevenSteps = [16]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	e2m1        = [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}
)

func word(b []byte) uint32 { return binary.LittleEndian.Uint32(b) }

func half(b []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(b)).Float32() }

func (p *Parts) bytes(scale float32, values []byte) {
	p.Scales[0] = scale
	for i, q := range values {
		p.Values[i] = float32(int8(q))
	}
}

// nibbles reads 32 values. Byte i holds values i and i+16, and bit i of high is value i's fifth.
func (p *Parts) nibbles(scale, minimum float32, low []byte, high uint32, zero int) {
	p.Scales[0], p.Minimums[0] = scale, minimum
	for i := range 32 {
		q := int(low[i%16]>>(i/16*4)&15) | int(high>>i&1)<<4
		p.Values[i] = float32(q - zero)
	}
}

// coded reads a group of 32 codes, which lie as [Parts.nibbles] has them.
func (p *Parts) coded(group int, scale float32, codes []byte, values *[16]float32) {
	p.Scales[group] = scale
	for i, pair := range codes[:16] {
		p.Values[32*group+i], p.Values[32*group+16+i] = values[pair&15], values[pair>>4]
	}
}

// superBlock reads eight groups of 32, each with a 6-bit scale and a 6-bit minimum.
func (p *Parts) superBlock(block, high, low []byte) {
	scaleUnit, minimumUnit, packed := half(block), half(block[2:]), block[4:16]
	for group := range 8 {
		scale, minimum := packed[group]&63, packed[group+4]&63
		if group >= 4 {
			scale, minimum = packed[group+4]&15|packed[group-4]>>6<<4, packed[group+4]>>4|packed[group]>>6<<4
		}
		p.Scales[group], p.Minimums[group] = scaleUnit*float32(scale), minimumUnit*float32(minimum)
		for i := range 32 {
			p.Values[group*32+i] = float32(low[group/2*32+i]>>(group%2*4)&15 | high[i]>>group&1<<4)
		}
	}
}

// twoBits returns number i of 256. Each half lies in 32 bytes, whose lowest bits have its first 32 numbers.
func twoBits(packed []byte, i int) byte { return packed[i/128*32+i%32] >> (i % 128 / 32 * 2) & 3 }

func splitQ2K(p *Parts, block []byte) {
	scaleUnit, minimumUnit := half(block[80:]), half(block[82:])
	for group, both := range block[:16] {
		p.Scales[group], p.Minimums[group] = scaleUnit*float32(both&15), minimumUnit*float32(both>>4)
	}
	for i := range p.Values {
		p.Values[i] = float32(twoBits(block[16:], i))
	}
}

func splitQ3K(p *Parts, block []byte) {
	high, low, scales, unit := block[:32], block[32:96], block[96:108], half(block[108:])
	for group := range p.Scales {
		scale := scales[group%8]>>(group/8*4)&15 | scales[8+group%4]>>(group/4*2)&3<<4
		p.Scales[group] = unit * float32(int(scale)-32)
	}
	for i := range p.Values {
		p.Values[i] = float32(int(twoBits(low, i)|high[i%32]>>(i/32)&1<<2) - 4)
	}
}

func splitQ6K(p *Parts, block []byte) {
	low, high, unit := block[:128], block[128:192], half(block[208:])
	for group, scale := range block[192:208] {
		p.Scales[group] = unit * float32(int8(scale))
	}
	for i := range p.Values {
		p.Values[i] = float32(int(low[i/128*64+i%64]>>(i%128/64*4)&15|twoBits(high, i)<<4) - 32)
	}
}

func splitIQ4XS(p *Parts, block []byte) {
	unit, high, low := half(block), block[2:4], block[4:8]
	for group := range 8 {
		scale := low[group/2]>>(group%2*4)&15 | high[group/4]>>(group%4*2)&3<<4
		p.coded(group, unit*float32(int(scale)-32), block[8+16*group:], &unevenSteps)
	}
}
