package vectors

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"npulab/internal/readable"
)

// mostAddress is past any byte that vectors can name.
const mostAddress = 1 << 48

// fields yields the number and the fields of each line that has some, without comments. It reuses that list.
// The last has the one field "/*" if such a comment is not closed.
func fields(text string) iter.Seq2[int, []string] {
	return func(yield func(int, []string) bool) {
		var found []string
		number, start := 1, 0
		for i := 0; i <= len(text); i++ {
			rest := text[i:]
			if rest != "" && !separators[rest[0]] {
				continue
			}
			if start < i {
				found = append(found, text[start:i])
			}
			switch {
			case strings.HasPrefix(rest, "/*"):
				comment, _, closed := strings.Cut(rest[2:], "*/")
				if !closed {
					yield(number, []string{"/*"})
					return
				}
				number, i = number+strings.Count(comment, "\n"), i+len(comment)+3
			case strings.HasPrefix(rest, "//") || strings.HasPrefix(rest, "#"):
				comment, _, _ := strings.Cut(rest, "\n")
				i += len(comment) - 1
			case strings.HasPrefix(rest, "/"):
				found = append(found, "/")
			case rest == "" || rest[0] == '\n':
				if len(found) > 0 && !yield(number, found) {
					return
				}
				number, found = number+1, found[:0]
			}
			start = i + 1
		}
	}
}

var separators = [256]bool{' ': true, '\t': true, '\n': true, '\r': true, '\f': true, ',': true, '/': true, '#': true}

// unknown is the value of a digit that is x or z.
const unknown = 16

// parseDigits appends the digits of a word, the lowest first.
func parseDigits(digits []byte, word string) ([]byte, error) {
	before := len(digits)
	for i := len(word) - 1; i >= 0; i-- {
		switch c := word[i]; {
		case c >= '0' && c <= '9':
			digits = append(digits, c-'0')
		case c|0x20 >= 'a' && c|0x20 <= 'f':
			digits = append(digits, c|0x20-'a'+10)
		case c|0x20 == 'x' || c|0x20 == 'z':
			digits = append(digits, unknown)
		case c != '_':
			return nil, notHexadecimal(word)
		}
	}
	if len(digits) == before {
		return nil, notHexadecimal(word)
	}
	return digits, nil
}

func notHexadecimal(word string) error {
	if word == "/*" {
		return errors.New("a comment is not closed")
	}
	return fmt.Errorf("%q is no hexadecimal number", readable.Name(word, 40))
}

func parseAddress(word string) (int, error) {
	address, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(word), "0x"), "_", ""), 16, 64)
	if err != nil || address >= mostAddress {
		return 0, fmt.Errorf("%q is no address in hexadecimal, of up to 48 bits", readable.Name(word, 40))
	}
	return int(address), nil
}

// widthOf returns the bytes in a dump's words. Simulators write all the digits of each, so the longest word has them.
func widthOf(text string) (int, error) {
	longest, at := 0, 0
	var digits []byte
	for number, words := range fields(text) {
		for _, word := range words {
			var err error
			if word[0] == '@' || len(word) <= longest {
				continue
			}
			if digits, err = parseDigits(digits[:0], word); err != nil {
				return 0, fmt.Errorf("line %d: %w", number, err)
			}
			if len(digits) > longest {
				longest, at = len(digits), number
			}
		}
	}
	switch {
	case longest == 0:
		return 0, errors.New("it has no data")
	case longest%2 != 0 || longest > 2*mostWordBytes:
		return 0, fmt.Errorf("line %d: the longest word has %d digits, which is no width of a memory; give --word-bytes (in Go, vectors.WordBytes)", at, longest)
	}
	return longest / 2, nil
}

// parseDump reads what $writememh writes. It gives put each word's digits, the lowest first, with the address of its first byte.
// The width is that of the words, unless one is given.
func parseDump(text string, width int, put func(address int, digits []byte)) (err error) {
	if width == 0 {
		if width, err = widthOf(text); err != nil {
			return err
		}
	}
	var digits []byte
	next := 0
	for number, words := range fields(text) {
		for _, word := range words {
			if word[0] == '@' {
				if next, err = parseAddress(word[1:]); err != nil {
					return fmt.Errorf("line %d: %w", number, err)
				}
				continue
			}
			if digits, err = parseDigits(digits[:0], word); err == nil && len(digits) > 2*width {
				err = fmt.Errorf("a word of %d digits is wider than %s", len(digits), readable.Plural(int64(width), "byte"))
			}
			if err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
			for top := digits[len(digits)-1] & unknown; len(digits) < 2*width; { // as Verilog extends a short number
				digits = append(digits, top)
			}
			put(next*width, digits)
			next++
		}
	}
	return nil
}
