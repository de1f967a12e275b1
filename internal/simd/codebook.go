package simd

import "math"

// Codebook converts between float32 and a float of 8 or 4 bits by table. Codes of 4 bits are two to a byte, the first in the low bits.
type Codebook struct {
	bits   int
	values [256]float32
	codes  [1 << 16]uint8
}

// NewCodebook tabulates a format that has at most five bits of fraction.
func NewCodebook(bits int, value func(code uint64) float64, code func(value float64) uint64) *Codebook {
	c := &Codebook{bits: bits}
	for i := range c.values {
		c.values[i] = float32(value(uint64(i)))
	}
	for i := range c.codes {
		c.codes[i] = uint8(code(float64(math.Float32frombits(uint32(i) << 16))))
	}
	return c
}

// code looks v up by its upper half. The last bit of that notes whether the lower half was zero, so rounding twice does no harm.
func (c *Codebook) code(v float32) uint8 {
	bits := math.Float32bits(v)
	return c.codes[uint16((bits|(bits&0xffff+0xffff))>>16)]
}

// Widen fills dst from the codes of src, from number first on.
func (c *Codebook) Widen(dst []float32, src []byte, first int) {
	if c.bits == 8 {
		for i, code := range src[first:][:len(dst)] {
			dst[i] = c.values[code]
		}
		return
	}
	if first%2 == 1 && len(dst) > 0 {
		dst[0], dst, first = c.values[src[first/2]>>4], dst[1:], first+1
	}
	for i, pair := range src[first/2:][:len(dst)/2] {
		dst[2*i], dst[2*i+1] = c.values[pair], c.values[pair>>4]
	}
	if last := len(dst) - 1; last%2 == 0 {
		dst[last] = c.values[src[(first+last)/2]]
	}
}

// Narrow stores the codes of src in dst, from number first on.
func (c *Codebook) Narrow(dst []byte, first int, src []float32) {
	if c.bits == 8 {
		dst = dst[first:][:len(src)]
		for i, v := range src {
			dst[i] = c.code(v)
		}
		return
	}
	if first%2 == 1 && len(src) > 0 {
		dst[first/2], src, first = dst[first/2]&0xf|c.code(src[0])<<4, src[1:], first+1
	}
	dst = dst[first/2:]
	for i := range dst[:len(src)/2] {
		dst[i] = c.code(src[2*i]) | c.code(src[2*i+1])<<4
	}
	if last := len(src) - 1; last%2 == 0 {
		dst[last/2] = dst[last/2]&0xf0 | c.code(src[last])
	}
}

// Round rounds each value to the format.
func (c *Codebook) Round(x []float32) {
	for i, v := range x {
		x[i] = c.values[c.code(v)]
	}
}
