package vectors

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"slices"
	"strings"
)

const (
	// lineBytes is how much of a memory a line of writes.hex covers.
	lineBytes = 16
	// writeText is the length of such a line, without its end.
	writeText = 8 + 1 + 4 + 1 + 12 + 1 + 8 + 1 + 2*lineBytes
)

// line is an aligned run of a memory's bytes.
type line struct{ memory, address int }

// content is what is known of a line. Its mask has a bit for each 4 bits, since two elements may share a byte.
type content struct {
	mask uint32
	data [lineBytes]byte
}

func (c *content) nibble(i int) byte { return c.data[i/2] >> (i % 2 * 4) & 0xf }

func (c *content) setNibble(i int, value byte) {
	c.mask |= 1 << i
	c.data[i/2] = c.data[i/2]&(0xf0>>(i%2*4)) | value<<(i%2*4)
}

// copyFrom takes the nibbles that other knows and mask has.
func (c *content) copyFrom(other *content, mask uint32) {
	if mask &= other.mask; mask == 1<<32-1 {
		*c = *other
		return
	}
	for ; mask != 0; mask &= mask - 1 {
		i := bits.TrailingZeros32(mask)
		c.setNibble(i, other.nibble(i))
	}
}

// differences returns those of its nibbles that got lacks, or has otherwise.
func (c *content) differences(got *content) uint32 {
	differ := c.mask &^ got.mask
	for i := 0; c.data != got.data && i < 2*lineBytes; i++ {
		if c.nibble(i) != got.nibble(i) {
			differ |= c.mask & (1 << i)
		}
	}
	return differ
}

// write is what an instruction leaves in one line.
type write struct {
	instruction int
	line
	content
}

// appendText gives a line of writes.hex: one word of 256 bits, with underscores between its fields.
func (w *write) appendText(text []byte) []byte {
	var word [32]byte
	binary.BigEndian.PutUint32(word[0:], uint32(w.instruction))
	binary.BigEndian.PutUint64(word[4:], uint64(w.memory)<<48|uint64(w.address))
	binary.BigEndian.PutUint32(word[12:], w.mask)
	copy(word[16:], w.data[:])
	slices.Reverse(word[16:])
	for _, field := range [][]byte{word[:4], word[4:6], word[6:12], word[12:16]} {
		text = append(hex.AppendEncode(text, field), '_')
	}
	return append(hex.AppendEncode(text, word[16:]), '\n')
}

// looksLikeWrite reports whether a word has the fields of a line of writes.hex.
func looksLikeWrite(text string) bool {
	return len(text) == writeText && text[8] == '_' && text[13] == '_' && text[26] == '_' && text[35] == '_'
}

func parseWrite(text string) (w write, ok bool) {
	var word [32]byte
	if !looksLikeWrite(text) {
		return w, false
	}
	if n, err := hex.Decode(word[:], []byte(strings.ReplaceAll(text, "_", ""))); err != nil || n != len(word) {
		return w, false
	}
	place := binary.BigEndian.Uint64(word[4:])
	w.instruction, w.line, w.mask = int(binary.BigEndian.Uint32(word[0:])), line{int(place >> 48), int(place & (1<<48 - 1))}, binary.BigEndian.Uint32(word[12:])
	slices.Reverse(word[16:])
	copy(w.data[:], word[16:])
	return w, w.address%lineBytes == 0
}

// lineSet has a value for some lines. It is quick to find the same line again.
type lineSet[T any] struct {
	index  map[line]int
	lines  []line
	values []T
	last   int
}

// find returns nil for a line that is not there.
func (s *lineSet[T]) find(l line) *T {
	if s.last >= len(s.lines) || s.lines[s.last] != l {
		i, ok := s.index[l]
		if !ok {
			return nil
		}
		s.last = i
	}
	return &s.values[s.last]
}

// at adds the line if it is not there. The pointer holds until the next is added.
func (s *lineSet[T]) at(l line) *T {
	if found := s.find(l); found != nil {
		return found
	}
	if s.index == nil {
		s.index = map[line]int{}
	}
	s.index[l], s.last = len(s.lines), len(s.lines)
	s.lines, s.values = append(s.lines, l), append(s.values, *new(T))
	return &s.values[s.last]
}

// inOrder visits the lines by memory and address.
func (s *lineSet[T]) inOrder(visit func(line, *T)) {
	for _, l := range slices.SortedFunc(slices.Values(s.lines), func(a, b line) int { return cmp.Or(a.memory-b.memory, a.address-b.address) }) {
		visit(l, s.find(l))
	}
}

// lineOf returns the line that has a nibble of a memory, and the nibble's place in it.
func lineOf(memory, nibble int) (line, int) {
	return line{memory, nibble / 2 &^ (lineBytes - 1)}, nibble & (2*lineBytes - 1)
}
