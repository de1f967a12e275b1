// Package blocks decodes ggml's block formats, in which GGUF files store
// quantized weights: a run of narrow integers beside its scales.
package blocks

import (
	"encoding/binary"

	"github.com/x448/float16"
)

// Format is one layout of a block.
type Format struct {
	Name     string
	Elements int
	Bytes    int
	// Decode fills Elements values from Bytes bytes.
	Decode func(dst []float32, block []byte)
}

// Formats are keyed by ggml's type numbers. Every product in a decoder is
// exact in float32, so a fused multiply-add gives the same bits.
var Formats = map[int]Format{
	2:  {"Q4_0", 32, 18, func(dst []float32, b []byte) { nibbles(dst, b[2:], 0, 8, half(b)) }},
	3:  {"Q4_1", 32, 20, func(dst []float32, b []byte) { nibbles(dst, b[4:], 0, 0, half(b)); shift(dst, half(b[2:])) }},
	6:  {"Q5_0", 32, 22, func(dst []float32, b []byte) { nibbles(dst, b[6:], word(b[2:]), 16, half(b)) }},
	7:  {"Q5_1", 32, 24, func(dst []float32, b []byte) { nibbles(dst, b[8:], word(b[4:]), 0, half(b)); shift(dst, half(b[2:])) }},
	8:  {"Q8_0", 32, 34, decodeQ8},
	12: {"Q4_K", 256, 144, func(dst []float32, b []byte) { superBlock(dst, b, noHighBits[:], b[16:]) }},
	13: {"Q5_K", 256, 176, func(dst []float32, b []byte) { superBlock(dst, b, b[16:], b[48:]) }},
	14: {"Q6_K", 256, 210, decodeQ6K},
}

var noHighBits [32]byte

func word(b []byte) uint32 { return binary.LittleEndian.Uint32(b) }

func half(b []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(b)).Float32() }

func decodeQ8(dst []float32, block []byte) {
	scale := half(block)
	for i, q := range block[2:34] {
		dst[i] = scale * float32(int8(q))
	}
}

// nibbles decodes 32 values. Byte i holds values i and i+16, and bit i of high is value i's fifth.
func nibbles(dst []float32, low []byte, high uint32, zero int, scale float32) {
	for i := range 32 {
		q := int(low[i%16]>>(i/16*4)&15) | int(high>>i&1)<<4
		dst[i] = scale * float32(q-zero)
	}
}

func shift(dst []float32, by float32) {
	for i := range 32 {
		dst[i] += by
	}
}

// superBlock decodes eight runs of 32, each with a 6-bit scale and a 6-bit minimum.
func superBlock(dst []float32, block, high, low []byte) {
	scaleUnit, minimumUnit, packed := half(block), half(block[2:]), block[4:16]
	for run := range 8 {
		scale, minimum := packed[run]&63, packed[run+4]&63
		if run >= 4 {
			scale, minimum = packed[run+4]&15|packed[run-4]>>6<<4, packed[run+4]>>4|packed[run]>>6<<4
		}
		step, offset := scaleUnit*float32(scale), minimumUnit*float32(minimum)
		for i := range 32 {
			q := low[run/2*32+i]>>(run%2*4)&15 | high[i]>>run&1<<4
			dst[run*32+i] = step*float32(q) - offset
		}
	}
}

// decodeQ6K decodes two halves of four runs of 32, with an 8-bit scale for each 16 values.
func decodeQ6K(dst []float32, block []byte) {
	low, high, scales, unit := block[:128], block[128:192], block[192:208], half(block[208:])
	for i := range 256 {
		part, within := i/128, i%128
		q := low[part*64+within%64]>>(within/64*4)&15 | high[part*32+within%32]>>(within/32*2)&3<<4
		dst[i] = unit * float32(int8(scales[i/16])) * float32(int(q)-32)
	}
}
