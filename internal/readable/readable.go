// Package readable formats figures and names the same way in tables and plots.
package readable

import (
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Count writes n in full, as in "1,234,567".
func Count(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Plural writes a count and its noun, as in "1 cycle" and "2,000 cycles".
func Plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Number rounds v to three digits, and has an exponent only if v is extreme.
func Number(v float64) string {
	if size := math.Abs(v); size != 0 && (size < 1e-9 || size >= 1e15) {
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	return strconv.FormatFloat(round(v), 'f', -1, 64)
}

func round(v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64)
	return rounded
}

// Prefix returns the SI prefix that suits v, and what it stands for.
func Prefix(v float64) (prefix string, scale float64) {
	prefixes := []string{"p", "n", "µ", "m", "", "k", "M", "G", "T", "P", "E"}
	for i, prefix := range prefixes {
		if scale := math.Pow10(3*i - 12); v != 0 && round(math.Abs(v)/scale) < 1000 {
			return prefix, scale
		}
	}
	return "", 1
}

// SI writes v to three digits with a prefixed unit, as in "16.3 GB/s".
func SI(v float64, unit string) string {
	prefix, scale := Prefix(v)
	return strings.TrimSpace(Number(v/scale) + " " + prefix + unit)
}

// Percent writes part as a share of whole. Only none is "0%", and only all is "100%".
func Percent(part, whole float64) string {
	switch share := 100 * part / whole; {
	case part == 0 || whole == 0:
		return "0%"
	case part == whole:
		return "100%"
	case share > 0 && share < 0.05:
		return "<0.1%"
	case share >= 99.95 && share < 100:
		return ">99.9%"
	default:
		return strconv.FormatFloat(share, 'f', 1, 64) + "%"
	}
}

// Line makes a user's text safe to show on one line. What does not print, such
// as a newline or a terminal's escape, is written as Go would quote it.
func Line(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Name is Line cut to at most limit characters. The cut is in the middle, since
// names from one model tend to differ at one end or the other.
func Name(text string, limit int) string {
	runes := []rune(Line(text))
	if len(runes) <= limit {
		return string(runes)
	}
	head := (limit - 1) / 2
	return string(runes[:head]) + "…" + string(runes[len(runes)-(limit-1-head):])
}

// In returns " in f16" or its like, to follow what was computed in a type, or "" if the type is not known.
func In(dtype string) string {
	if dtype == "" {
		return ""
	}
	return " in " + Name(dtype, 16)
}

// List joins words as "a, b and c".
func List(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}
