package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// addedToken is found in the text before that is split into words.
type addedToken struct {
	ID         int
	Content    string
	SingleWord bool `json:"single_word"` // it does not count inside a word
	LStrip     bool // it swallows the white space on its left
	RStrip     bool
	Normalized bool // it is looked for after normalization
	Special    bool // it stands for no text

	stripsASCII bool // RStrip as in llama.cpp, which knows no other white space
}

type addedTokens struct {
	byContent map[string]addedToken
	lengths   [256][]int // of the contents that start with a byte, ascending
}

// add needs the tokenizer's normalizer to be set.
func (t *Tokenizer) add(token addedToken) {
	if id, ok := t.ids[token.Content]; ok {
		token.ID = id
	}
	t.define(token.Content, token.ID)
	set := &t.rawAdded
	if token.Normalized {
		set, token.Content = &t.normalizedAdded, t.normalize(token.Content)
		t.tokens[token.ID] = token.Content
	}
	if token.Content == "" {
		return
	}
	if set.byContent == nil {
		set.byContent = map[string]addedToken{}
	}
	set.byContent[token.Content] = token
	lengths := &set.lengths[token.Content[0]]
	if at, found := slices.BinarySearch(*lengths, len(token.Content)); !found {
		*lengths = slices.Insert(*lengths, at, len(token.Content))
	}
}

// longestAt returns the longest token that text starts with.
func (a *addedTokens) longestAt(text string) (addedToken, bool) {
	for _, n := range slices.Backward(a.lengths[text[0]]) {
		if n <= len(text) {
			if token, ok := a.byContent[text[:n]]; ok {
				return token, true
			}
		}
	}
	return addedToken{}, false
}

// cut hands out, in order, the added tokens of p and the text between them.
func (a *addedTokens) cut(p piece, added func(id int), plain func(piece)) {
	text, done := p.text, 0
	for at := 0; at < len(text); {
		token, ok := a.longestAt(text[at:])
		if !ok {
			at++
			continue
		}
		start, end := at, at+len(token.Content)
		at = end
		if token.SingleWord {
			left, _ := utf8.DecodeLastRuneInString(text[:start])
			right, _ := utf8.DecodeRuneInString(text[end:])
			if isWordCharacter(left) || isWordCharacter(right) {
				continue
			}
		}
		if token.LStrip {
			start = len(strings.TrimRightFunc(text[:start], unicode.IsSpace))
		}
		if token.RStrip {
			end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
		}
		if token.stripsASCII {
			end = len(text) - len(strings.TrimLeft(text[end:], " \t\n\v\f\r"))
		}
		if done < start {
			plain(p.slice(done, start))
		}
		added(token.ID)
		done = end
	}
	if done < len(text) {
		plain(p.slice(done, len(text)))
	}
}

// isWordCharacter is \w as Unicode's report 18 defines it.
func isWordCharacter(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
}
