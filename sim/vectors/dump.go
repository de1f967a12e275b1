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
func fields(lines iter.Seq[string]) iter.Seq2[int, []string] {
	return func(yield func(int, []string) bool) {
		var found []string
		number, opened := 0, 0 // the line on which a comment is open
		for rest := range lines {
			for number, found = number+1, found[:0]; rest != ""; {
				n := 0
				for n < len(rest) && !separators[rest[n]] {
					n++
				}
				switch {
				case opened != 0:
					var closed bool
					if _, rest, closed = strings.Cut(rest, "*/"); closed {
						opened = 0
					}
				case n > 0:
					found, rest = append(found, rest[:n]), rest[n:]
				case strings.HasPrefix(rest, "/*"):
					opened, rest = number, rest[2:]
				case strings.HasPrefix(rest, "//") || rest[0] == '#':
					rest = ""
				case rest[0] == '/':
					found, rest = append(found, "/"), rest[1:]
				default:
					rest = rest[1:]
				}
			}
			if len(found) > 0 && !yield(number, found) {
				return
			}
		}
		if opened != 0 {
			yield(opened, []string{"/*"})
		}
	}
}

var separators = [256]bool{' ': true, '\t': true, '\n': true, '\r': true, '\f': true, ',': true, '/': true, '#': true}

// The values of a digit that is x or z, and of any other character.
const (
	unknown = 16
	noDigit = 32
)

var digitValues = func() (values [256]byte) {
	for c := range values {
		values[c] = noDigit
	}
	for _, digits := range []string{"0123456789abcdefxz", "0123456789ABCDEFXZ"} {
		for i, c := range digits {
			values[c] = byte(min(i, unknown))
		}
	}
	return values
}()

// parseDigits appends the digits of a word, the lowest first.
func parseDigits(digits []byte, word string) ([]byte, error) {
	before := len(digits)
	for i := len(word) - 1; i >= 0; i-- {
		if digit := digitValues[word[i]]; digit != noDigit {
			digits = append(digits, digit)
		} else if word[i] != '_' {
			return nil, notHexadecimal(word)
		}
	}
	if len(digits) == before {
		return nil, notHexadecimal(word)
	}
	return digits, nil
}

// sample is what a file has of a line: the nibbles that are present, of which some may be unknown.
type sample struct {
	content
	present uint32
}

// eachSample cuts a word's digits at the ends of lines.
func eachSample(memory, address int, digits []byte, visit func(line, sample)) {
	for nibble := 2 * address; len(digits) > 0; {
		l, first := lineOf(memory, nibble)
		n := min(len(digits), 2*lineBytes-first)
		s := sample{content{mask: nibbles(first, first+n)}, nibbles(first, first+n)}
		for i := 0; i < n; i += 2 {
			s.setByte((first+i)/2, digits[i+1], digits[i])
		}
		visit(l, s)
		nibble, digits = nibble+n, digits[n:]
	}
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
	for number, words := range fields(strings.Lines(text)) {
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
	for number, words := range fields(strings.Lines(text)) {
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
