package mlir

import (
	"encoding/hex"
	"regexp"
	"strings"
)

var (
	wordPattern   = regexp.MustCompile(`^("(\\.|[^"\\])*"|@"(\\.|[^"\\])*"|-?\d+\.\d*(e[-+]?\d+)?|->|%[-\w$.]+(#\d+)?|[-#!@^]?[\w$.]+|[^\s"])`)
	typePattern   = regexp.MustCompile(`^(!|tensor<|(i\d+|b?f\d+(E\w+)?|index)$)`)
	escapePattern = regexp.MustCompile(`\\([[:xdigit:]]{2}|.)`)
)

func isType(word string) bool { return typePattern.MatchString(word) }

// split cuts a line into words. A name takes the <...> that follows it, so that a type is one word.
func (p *parser) split(line string) (words []string) {
	for {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "//") {
			return words
		}
		n := len(wordPattern.FindString(line))
		if n == 0 {
			p.failf("a string is not closed")
		}
		if n > 1 && strings.HasPrefix(line[n:], "<") {
			for open := 0; line[n-1] != '>' || open > 0; n++ {
				if n == len(line) {
					p.failf("a < is not closed")
				}
				open += strings.Count(line[n:n+1], "<") - strings.Count(line[n:n+1], ">")
			}
		}
		words, line = append(words, line[:n]), line[n:]
	}
}

// unquote undoes a string's escapes, in which two hex digits give a byte.
func unquote(word string) string {
	if len(word) < 2 || word[0] != '"' {
		return word
	}
	return escapePattern.ReplaceAllStringFunc(word[1:len(word)-1], func(escape string) string {
		if b, err := hex.DecodeString(escape[1:]); err == nil {
			return string(b)
		}
		return escape[1:]
	})
}
