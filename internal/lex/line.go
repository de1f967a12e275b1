package lex

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"npulab/internal/abort"
	"npulab/internal/readable"
	"npulab/internal/spell"
)

// maxInt keeps sums of a text's numbers from overflowing.
const maxInt = 1 << 56

// Line is what remains of a line. To look ahead, read from a copy.
type Line struct {
	file           string
	number, indent int
	rest           string
}

func newLine(file string, number int, text string) *Line {
	const tab = 8
	l := &Line{file: file, number: number, rest: text}
	for _, r := range text {
		if r == '\t' {
			l.indent += tab - l.indent%tab
		} else if unicode.IsSpace(r) {
			l.indent++
		} else {
			break
		}
	}
	l.skip(0)
	return l
}

// skip passes n bytes, and the blanks or the comment after them.
func (l *Line) skip(n int) {
	if l.rest = strings.TrimLeftFunc(l.rest[n:], unicode.IsSpace); strings.HasPrefix(l.rest, "#") {
		l.rest = ""
	}
}

// Where returns "file:line".
func (l *Line) Where() string { return l.file + ":" + strconv.Itoa(l.number) }

// Failf ends the parse.
func (l *Line) Failf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if l.number > 0 {
		err = fmt.Errorf("%s: %w", l.Where(), err)
	}
	abort.With(err)
}

// Check ends the parse if err is not nil.
func (l *Line) Check(err error) {
	if err != nil {
		l.Failf("%w", err)
	}
}

// Expected ends the parse, since what comes next is not what.
func (l *Line) Expected(what string) {
	if l.AtEnd() {
		l.Failf("expected %s, but the line ends", what)
	}
	l.Failf("expected %s at `%s`", what, readable.Name(l.rest, 40))
}

// AtEnd reports whether nothing is left.
func (l *Line) AtEnd() bool { return l.rest == "" }

// End requires that nothing is left.
func (l *Line) End() {
	if !l.AtEnd() {
		l.Expected("the end of the line")
	}
}

// At reports whether a mark of punctuation comes next.
func (l *Line) At(mark string) bool { return strings.HasPrefix(l.rest, mark) }

// Mark reads a mark of punctuation, if it comes next.
func (l *Line) Mark(mark string) bool {
	if !l.At(mark) {
		return false
	}
	l.skip(len(mark))
	return true
}

// Need reads a mark that must come next.
func (l *Line) Need(mark string) {
	if !l.Mark(mark) {
		l.Expected("`" + mark + "`")
	}
}

// List calls item for each of the things, with commas between them, up to and with the closing mark.
func (l *Line) List(closing string, item func()) {
	for !l.Mark(closing) {
		if item(); !l.Mark(",") && !l.At(closing) {
			l.Expected("`,` or `" + closing + "`")
		}
	}
}

// Word reads a keyword in any letter case, if it comes next.
func (l *Line) Word(word string) bool {
	n := bare(l.rest, true)
	if !strings.EqualFold(l.rest[:n], word) {
		return false
	}
	l.skip(n)
	return true
}

// Keyword reads one of the words.
func (l *Line) Keyword(words ...string) string {
	i := slices.IndexFunc(words, l.Word)
	if i < 0 {
		found := l.rest[:bare(l.rest, false)]
		if hint := spell.Hint(found, words); hint != "" {
			l.Failf("unknown word %q%s", found, hint)
		}
		l.Expected("`" + strings.Join(words, "` or `") + "`")
	}
	return words[i]
}

// AtName reports whether a name comes next.
func (l *Line) AtName() bool { return !l.AtNumber() && (l.At(`"`) || bare(l.rest, true) > 0) }

// Name reads a name, which messages call what.
func (l *Line) Name(what string) string { return l.name(what, true) }

// Variable reads a name that stands in a sum.
func (l *Line) Variable(what string) string { return l.name(what, false) }

func (l *Line) name(what string, dashes bool) string {
	name := l.rest[:bare(l.rest, dashes)]
	n := len(name)
	if l.At(`"`) {
		quoted, err := strconv.QuotedPrefix(l.rest)
		if err != nil {
			l.Expected("a name whose quotes close, with Go's escapes,")
		}
		name, _ = strconv.Unquote(quoted)
		n = len(quoted)
	}
	if n == 0 {
		l.Expected(what)
	}
	l.skip(n)
	return name
}

// Find returns the place of name among the known ones of a kind.
func (l *Line) Find(kind, name string, known []string) int {
	const fewEnoughToList = 12
	i := slices.Index(known, name)
	if i < 0 && len(known) > fewEnoughToList {
		l.Failf("unknown %s %q%s", kind, name, spell.Hint(name, known))
	} else if i < 0 {
		l.Failf("unknown %s %q%s", kind, name, spell.HintOrList(name, known))
	}
	return i
}

// AtNumber reports whether a number comes next.
func (l *Line) AtNumber() bool {
	ahead := Line{rest: strings.TrimLeft(l.rest, "+-")}
	digits := strings.TrimPrefix(ahead.rest, ".")
	return digits != "" && isDigit(digits[0]) || slices.ContainsFunc([]string{"inf", "infinity", "nan"}, ahead.Word)
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// Numeral reads a number of any kind, as it is written.
func (l *Line) Numeral() string {
	n := strings.IndexFunc(l.rest, func(r rune) bool { return !unicode.IsLetter(r) && !strings.ContainsRune("0123456789+-.", r) })
	if n < 0 {
		n = len(l.rest)
	}
	text := l.rest[:n]
	if _, err := strconv.ParseFloat(text, 64); err != nil {
		l.Expected("a number that float64 can hold")
	}
	l.skip(n)
	return text
}

// Float reads a number.
func (l *Line) Float() float64 {
	v, _ := strconv.ParseFloat(l.Numeral(), 64)
	return v
}

// Int reads a decimal integer, which messages call what.
func (l *Line) Int(what string) int { return l.integer(what, 10) }

// Address reads an integer that may be hexadecimal.
func (l *Line) Address() int {
	if l.Mark("0x") || l.Mark("0X") {
		return l.integer("an address", 16)
	}
	return l.Int("an address")
}

func (l *Line) integer(what string, base int) int {
	digits, n := "0123456789", 0
	if base == 16 {
		digits += "abcdefABCDEF"
	} else if l.At("-") || l.At("+") {
		n++
	}
	n = len(l.rest) - len(strings.TrimLeft(l.rest[n:], digits))
	v, err := strconv.ParseInt(l.rest[:n], base, 64)
	if errors.Is(err, strconv.ErrSyntax) || strings.HasPrefix(l.rest[n:], ".") {
		l.Expected(what + ", a whole number,")
	}
	if v > maxInt || v < -maxInt {
		l.Failf("%s is over the limit of 2^56", l.rest[:n])
	}
	l.skip(n)
	return int(v)
}

// Ints reads a list in brackets, such as [2 3], [2, 3] or [2x3].
func (l *Line) Ints() []int {
	ints := []int{}
	for l.Need("["); !l.Mark("]"); {
		ints = append(ints, l.Int("`]` or an element"))
		_ = slices.ContainsFunc([]string{",", "x", "X", "×"}, l.Mark)
	}
	return ints
}

// Key reads the start of "key=value", if that comes next.
func (l *Line) Key() (key string, ok bool) {
	ahead := *l
	if !ahead.AtName() {
		return "", false
	}
	if key = ahead.Name(""); !ahead.Mark("=") {
		return "", false
	}
	*l = ahead
	return key, true
}
