package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// breaker parts an added token, so that it is not found. Unicode keeps this code point for a program's own use.
const breaker = "\uFDD0"

// Quote marks the special tokens that a text spells, so that [Tokenizer.EncodeQuoted] reads them as ordinary characters.
// It does the same for the other added tokens of which also is true, if that is not nil.
func (t *Tokenizer) Quote(text string, also func(token string) bool) string {
	var quoted strings.Builder
	text = validText(text)
	for at, r := range text {
		quoted.WriteRune(r)
		breaks := string(r) == breaker
		for _, set := range []*addedTokens{&t.rawAdded, &t.normalizedAdded} {
			token, ok := set.longestAt(text[at:])
			breaks = breaks || ok && len(token.Content) > utf8.RuneLen(r) && (token.Special || also != nil && also(token.Content))
		}
		if breaks {
			quoted.WriteString(breaker)
		}
	}
	return quoted.String()
}

// EncodeQuoted is [Tokenizer.TryEncode] for a text whose parts may have been through [Tokenizer.Quote].
// It adds no special tokens around the text, since a chat template writes its own.
func (t *Tokenizer) EncodeQuoted(text string) ([]int, error) {
	bare, unquote := *t, strings.NewReplacer(breaker+breaker, breaker, breaker, "")
	bare.before, bare.after = nil, nil
	bare.split = func(p piece) []piece { return t.split(piece{unquote.Replace(p.text), p.first}) }
	return bare.TryEncode(text)
}

// IsSpecial says whether a token stands for no text, as those that begin and end a turn do.
func (t *Tokenizer) IsSpecial(id int) bool {
	return t.rawAdded.byContent[t.tokens[id]].Special || t.normalizedAdded.byContent[t.tokens[id]].Special
}
