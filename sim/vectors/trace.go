package vectors

import (
	"errors"
	"fmt"
)

// event is the part of a traced write that falls in one line.
type event struct {
	content
	// strobes has a bit for each byte that it wrote, known or not.
	strobes uint16
	// number is its line in the file.
	number uint32
}

// isTrace reports whether a text starts as a trace does.
func (m *Manifest) isTrace(text string) bool {
	for _, words := range fields(text) {
		_, isMemory := m.numbers()[words[0]]
		_, notDigits := parseDigits(nil, words[0])
		return looksLikeWrite(words[0]) || len(words) > 2 && (isMemory || notDigits != nil && words[0][0] != '@')
	}
	return false
}

// parseTrace reads lines of MEMORY ADDRESS DATA [STROBES], or lines like those of writes.hex.
func (m *Manifest) parseTrace(text string, put func(line, event)) error {
	numbers := m.numbers()
	for number, words := range fields(text) {
		var err error
		if len(words) == 1 && looksLikeWrite(words[0]) {
			err = m.parseTracedLine(words[0], number, put)
		} else if memory, ok := numbers[words[0]]; len(words) < 3 || len(words) > 4 {
			err = errors.New("a write is MEMORY ADDRESS DATA, and perhaps STROBES")
		} else if !ok {
			_, err = m.memory(words[0])
		} else {
			err = parseTracedWord(memory, words[1:], number, put)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return nil
}

func (m *Manifest) parseTracedLine(word string, number int, put func(line, event)) error {
	const data = writeText - 2*lineBytes
	w, ok := parseWrite(word[:data] + zeroLine)
	digits, err := parseDigits(nil, word[data:])
	if !ok || err != nil || len(digits) != 2*lineBytes || w.memory >= len(m.Memories) {
		return fmt.Errorf("%q is no line of %s", word, writesFile)
	}
	e := event{number: uint32(number)}
	for i, digit := range digits {
		if w.mask>>i&1 != 0 {
			e.take(i, digit)
		}
	}
	put(w.line, e)
	return nil
}

const zeroLine = "00000000000000000000000000000000"

func (e *event) take(nibble int, digit byte) {
	if e.strobes |= 1 << (nibble / 2); digit != unknown {
		e.setNibble(nibble, digit)
	}
}

func parseTracedWord(memory int, words []string, number int, put func(line, event)) error {
	address, err := parseAddress(words[0])
	if err != nil {
		return err
	}
	var space [2][2 * lineBytes]byte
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
	e := event{number: uint32(number)}
	for i, digit := range digits {
		l, place := lineOf(memory, 2*address+i)
		if b := i / 2; strobes == nil || b/4 < len(strobes) && strobes[b/4]>>(b%4)&1 != 0 {
			e.take(place, digit)
		}
		if (place == 2*lineBytes-1 || i == len(digits)-1) && e.strobes != 0 {
			put(l, e)
			e = event{number: uint32(number)}
		}
	}
	return nil
}
