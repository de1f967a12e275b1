package vectors

import (
	"errors"
	"fmt"
	"iter"
	"strings"
)

// isTrace reports whether a text starts as a trace does.
func (m *Manifest) isTrace(text string) bool {
	for _, words := range fields(strings.Lines(text)) {
		_, isMemory := m.numbers()[words[0]]
		_, notDigits := parseDigits(nil, words[0])
		return looksLikeWrite(words[0]) || len(words) > 2 && (isMemory || notDigits != nil && words[0][0] != '@')
	}
	return false
}

// parseTrace reads lines of MEMORY ADDRESS DATA [STROBES], or lines like those of writes.hex.
// It gives put the number of each, and what it writes to each line of memory. Whole bytes are present.
func (m *Manifest) parseTrace(lines iter.Seq[string], put func(number int, _ line, _ sample)) error {
	numbers := m.numbers()
	for number, words := range fields(lines) {
		var err error
		putHere := func(l line, s sample) {
			if s.present != 0 {
				put(number, l, s)
			}
		}
		if len(words) == 1 && looksLikeWrite(words[0]) {
			err = m.parseTracedLine(words[0], putHere)
		} else if memory, ok := numbers[words[0]]; len(words) < 3 || len(words) > 4 {
			err = errors.New("a write is MEMORY ADDRESS DATA, and perhaps STROBES")
		} else if !ok {
			_, err = m.memory(words[0])
		} else {
			err = parseTracedWord(memory, words[1:], putHere)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return nil
}

func (m *Manifest) parseTracedLine(word string, put func(line, sample)) error {
	w, known, ok := parseWrite(word)
	if !ok || w.memory >= len(m.Memories) {
		return fmt.Errorf("%q is no line of %s", word, writesFile)
	}
	put(w.line, sample{content{w.mask & known, w.data}, wholeBytes(w.mask)})
	return nil
}

// wholeBytes widens a mask to both nibbles of each byte that it touches.
func wholeBytes(mask uint32) uint32 { return (mask | mask>>1) & 0x55555555 * 3 }

func parseTracedWord(memory int, words []string, put func(line, sample)) error {
	address, err := parseAddress(words[0])
	if err != nil {
		return err
	}
	var space [2][8 * lineBytes]byte
	digits, err := parseDigits(space[0][:0], words[1])
	if err != nil {
		return err
	}
	if len(digits)%2 != 0 {
		return fmt.Errorf("the data have %d digits; write two for each byte, as %%h does", len(digits))
	}
	var strobes []byte
	if len(words) > 2 {
		if strobes, err = parseDigits(space[1][:0], words[2]); err != nil {
			return err
		}
	}
	for i, digit := range strobes {
		if digit == unknown || digit>>max(len(digits)/2-4*i, 0) != 0 {
			return errors.New("the strobes must be known, and have one bit for each byte of the data")
		}
	}
	eachSample(memory, address, digits, func(l line, s sample) {
		for i := 0; strobes != nil && i < lineBytes; i++ {
			if b := l.address + i - address; b < 0 || b/4 >= len(strobes) || strobes[b/4]>>(b%4)&1 == 0 {
				s.present &^= 3 << (2 * i)
			}
		}
		s.mask &= s.present
		put(l, s)
	})
	return nil
}
