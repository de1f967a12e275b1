package vectors

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"slices"
)

const (
	// lineBytes is how much of a memory a line of writes.hex covers.
	lineBytes = 16
	// writeText is the length of such a line, without its end.
	writeText = 8 + 1 + 4 + 1 + 12 + 1 + 8 + 1 + 2*lineBytes
	// wholeLine is the mask of all of a line's nibbles.
	wholeLine = 1<<(2*lineBytes) - 1
)

// line is an aligned run of a memory's bytes.
type line struct{ memory, address int }

func (l line) compare(other line) int { return cmp.Or(l.memory-other.memory, l.address-other.address) }

// nibbles returns the mask of those from first up to end.
func nibbles(first, end int) uint32 { return uint32(uint64(1)<<end - uint64(1)<<first) }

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

// setByte takes two digits, and drops from the mask any that is unknown.
func (c *content) setByte(b int, high, low byte) {
	if c.data[b] = high<<4 | low&0xf; high|low >= unknown {
		c.mask &^= uint32(high/unknown<<1|low/unknown) << (2 * b)
	}
}

// setNibbles takes so many from data, starting at its nibble source.
func (c *content) setNibbles(first, count int, data []byte, source int) {
	if (first|count|source)%2 == 0 {
		c.mask |= nibbles(first, first+count)
		copy(c.data[first/2:], data[source/2:][:count/2])
		return
	}
	for i := range count {
		c.setNibble(first+i, data[(source+i)/2]>>((source+i)%2*4)&0xf)
	}
}

// spread gives four bits for each of a mask's lowest 16.
func spread(mask uint32) uint64 {
	x := uint64(mask & 0xffff)
	x = (x | x<<24) & 0x000000ff000000ff
	x = (x | x<<12) & 0x000f000f000f000f
	x = (x | x<<6) & 0x0303030303030303
	return (x | x<<3) & 0x1111111111111111 * 0xf
}

// copyFrom takes the nibbles that other knows and mask has.
func (c *content) copyFrom(other *content, mask uint32) {
	mask &= other.mask
	c.mask |= mask
	for half := 0; half < lineBytes; half += 8 {
		taken, order := spread(mask>>(2*half)), binary.LittleEndian
		order.PutUint64(c.data[half:], order.Uint64(c.data[half:])&^taken|order.Uint64(other.data[half:])&taken)
	}
}

// differences returns those of its nibbles that got lacks, or has otherwise.
func (c *content) differences(got *content) uint32 {
	differ, both := c.mask&^got.mask, *c
	if both.copyFrom(got, c.mask); both.data == c.data {
		return differ
	}
	for i := range 2 * lineBytes {
		if c.nibble(i) != both.nibble(i) {
			differ |= 1 << i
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

// digitPairs has the two hexadecimal digits of each byte.
var digitPairs = func() (pairs [256][2]byte) {
	for b := range pairs {
		hex.Encode(pairs[b][:], []byte{byte(b)})
	}
	return pairs
}()

// appendDigits writes a word whose first byte is its lowest.
func appendDigits(text, word []byte) []byte {
	end := len(text) + 2*len(word)
	text = slices.Grow(text, 2*len(word))[:end]
	for i, b := range word {
		*(*[2]byte)(text[end-2*i-2:]) = digitPairs[b]
	}
	return text
}

// appendText gives a line of writes.hex: one word of 256 bits, with underscores between its fields.
func (w *write) appendText(text []byte) []byte {
	var field [8]byte
	for _, f := range [...]struct{ value, bytes int }{{w.instruction, 4}, {w.memory, 2}, {w.address, 6}, {int(w.mask), 4}} {
		binary.LittleEndian.PutUint64(field[:], uint64(f.value))
		text = append(appendDigits(text, field[:f.bytes]), '_')
	}
	return append(appendDigits(text, w.data[:]), '\n')
}

// looksLikeWrite reports whether a word has the fields of a line of writes.hex.
func looksLikeWrite(text string) bool {
	return len(text) == writeText && text[8] == '_' && text[13] == '_' && text[26] == '_' && text[35] == '_'
}

// parseWrite reads such a line. Its data may have unknown digits, which known leaves out.
func parseWrite(text string) (w write, known uint32, ok bool) {
	if !looksLikeWrite(text) {
		return w, 0, false
	}
	var inFields, inData byte // the bits of all digits
	field := func(digits string) (value int) {
		for i := range len(digits) {
			value, inFields = value<<4|int(digitValues[digits[i]]), inFields|digitValues[digits[i]]
		}
		return value
	}
	w.mask = wholeLine
	for b := range lineBytes {
		high, low := digitValues[text[writeText-2*b-2]], digitValues[text[writeText-2*b-1]]
		w.setByte(b, high, low)
		inData |= high | low
	}
	known, w.mask = w.mask, uint32(field(text[27:35]))
	w.instruction, w.line = field(text[:8]), line{field(text[9:13]), field(text[14:26])}
	return w, known, inFields < unknown && inData < noDigit && w.address%lineBytes == 0
}

// lineSet has a value for some lines. It is quick to find the same line again, or the one that was added next.
type lineSet[T any] struct {
	index  map[line]int
	lines  []line
	values []T
	last   int
}

// find returns nil for a line that is not there.
func (s *lineSet[T]) find(l line) *T {
	switch {
	case s.last < len(s.lines) && s.lines[s.last] == l:
	case s.last+1 < len(s.lines) && s.lines[s.last+1] == l:
		s.last++
	default:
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
	for _, l := range slices.SortedFunc(slices.Values(s.lines), line.compare) {
		visit(l, s.find(l))
	}
}

// lineOf returns the line that has a nibble of a memory, and the nibble's place in it.
func lineOf(memory, nibble int) (line, int) {
	return line{memory, nibble / 2 &^ (lineBytes - 1)}, nibble & (2*lineBytes - 1)
}
