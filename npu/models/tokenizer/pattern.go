package tokenizer

import (
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"

	"npulab/internal/abort"
)

// finder returns the start and the end of each match, in bytes.
type finder func(text string) [][]int

// pattern is one of a fixed text and a regular expression.
type pattern struct{ String, Regex string }

const maxPatternBytes = 1 << 14

// matchTimeout ends an expression that backtracks for ever.
var matchTimeout = 10 * time.Second

func (p pattern) compile() finder {
	expression := p.Regex
	if expression == "" {
		expression = regexp.QuoteMeta(p.String)
	}
	if expression == "" || len(expression) > maxPatternBytes {
		abort.Withf("a pattern needs a String or a Regex, of at most 16 KiB")
	}
	translated, err := fromOniguruma(expression)
	var re *regexp2.Regexp
	if err == nil {
		re, err = regexp2.Compile(translated, regexp2.OptionMaxBacktrackingStackSize(-1))
	}
	if err != nil {
		abort.Withf("the pattern %q is not supported: %w", expression, err)
	}
	re.MatchTimeout = matchTimeout
	return func(text string) [][]int {
		matches, err := re.FindAllStringIndex(text, -1)
		if err != nil { // Its own words would quote the whole text.
			abort.Withf("the tokenizer's pattern %q backtracks for over %v on this text", expression, matchTimeout)
		}
		return matches
	}
}

// splitByRegex makes a word of each match, and of each gap between two.
func splitByRegex(expression string) splitter {
	return splitAt(pattern{Regex: expression}.compile(), isolated, false)
}

// characters matches each character of a class by itself.
func characters(in func(rune) bool) finder {
	return func(text string) (matches [][]int) {
		for at, r := range text {
			if in(r) {
				matches = append(matches, []int{at, at + utf8.RuneLen(r)})
			}
		}
		return matches
	}
}

type span struct {
	start, end int
	matched    bool
}

// cover returns the matches and the gaps between them.
func cover(text string, find finder) []span {
	if text == "" {
		return nil
	}
	matches := find(text)
	spans, done := make([]span, 0, len(matches)+1), 0
	for _, m := range matches {
		if done < m[0] {
			spans = append(spans, span{done, m[0], false})
		}
		spans, done = append(spans, span{m[0], m[1], true}), m[1]
	}
	if done < len(text) {
		spans = append(spans, span{done, len(text), false})
	}
	return spans
}
