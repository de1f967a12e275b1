package lex

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// reserved words could be taken for the start of a statement, or for a number.
var reserved = []string{
	"behind", "buffer", "exactly", "for", "from", "inf", "infinity", "lacking", "nan", "next", "output", "set", "tile", "token", "wait", "weights",
}

// bare returns the length of the name that text starts with. A variable's has no dashes, since it stands in sums.
func bare(text string, dashes bool) int {
	for i, r := range text {
		switch {
		case unicode.IsLetter(r) || r == '_' || r == '/' && dashes:
		case i > 0 && (unicode.IsDigit(r) || r == '.' || r == '@'):
		case i > 0 && dashes && r == '-' && !strings.HasPrefix(text[i:], "->"):
		default:
			return i
		}
	}
	return len(text)
}

func quote(name string, dashes bool) string {
	isWord := func(word string) bool { return strings.EqualFold(word, name) }
	if name == "" || bare(name, dashes) < len(name) || slices.ContainsFunc(reserved, isWord) {
		return strconv.Quote(name)
	}
	return name
}

// Quote writes a name so that [Line.Name] reads it: in quotes, unless it is plain.
func Quote(name string) string { return quote(name, true) }

// QuoteVariable is Quote for [Line.Variable].
func QuoteVariable(name string) string { return quote(name, false) }

// Namer keeps names apart, since a text refers to things by name.
type Namer map[string]bool

// Unique returns name, with a suffix if it has been given out.
func (taken Namer) Unique(name string) string {
	unique := name
	for n := 2; taken[unique]; n++ {
		unique = name + "." + strconv.Itoa(n)
	}
	taken[unique] = true
	return unique
}

// Float writes the shortest number that reads back as v, once rounded to float32 if narrow.
func Float(v float64, narrow bool) string {
	if v == float64(int32(v)) {
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	if short := strconv.FormatFloat(v, 'g', -1, 32); narrow {
		if back, _ := strconv.ParseFloat(short, 64); float64(float32(back)) == v {
			return short
		}
	}
	return strconv.FormatFloat(v, 'g', -1, 64)
}
