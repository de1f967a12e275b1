package tokenizer

import (
	"strings"
	"unicode"

	"npulab/internal/abort"
	"npulab/internal/lists"

	"golang.org/x/text/unicode/norm"
)

type normalizer func(text string) string

func newNormalizer(s *step) normalizer {
	switch s.Type {
	case "Sequence":
		return chain(lists.Map(sequence(s.Normalizers), newNormalizer)...)
	case "NFC", "NFD", "NFKC", "NFKD":
		return unicodeForm(unicodeForms[s.Type])
	case "Lowercase":
		return lowercase
	case "StripAccents":
		return without(unicode.M)
	case "Prepend":
		return prepend(s.Prepend)
	case "Replace":
		return newReplacer(s)
	case "Strip":
		return func(text string) string {
			if s.StripLeft {
				text = strings.TrimLeftFunc(text, unicode.IsSpace)
			}
			if s.StripRight {
				text = strings.TrimRightFunc(text, unicode.IsSpace)
			}
			return text
		}
	case "BertNormalizer":
		return bertNormalizer(s)
	}
	abort.With(unsupported("normalizer", s.Type))
	return nil
}

// chain returns the normalizer or the decoder that applies each step in turn.
func chain[F ~func(T) T, T any](steps ...F) F {
	return func(x T) T {
		for _, step := range steps {
			x = step(x)
		}
		return x
	}
}

var unicodeForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func unicodeForm(form norm.Form) normalizer {
	return func(text string) string {
		if strings.Contains(text, norm.GraphemeJoiner) {
			return form.String(text)
		}
		// The library puts a joiner after every 30 combining marks, and others do not.
		return strings.ReplaceAll(form.String(text), norm.GraphemeJoiner, "")
	}
}

// lowercase adds the one mapping that gives two characters.
func lowercase(text string) string { return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307")) }

func without(class *unicode.RangeTable) normalizer {
	return func(text string) string {
		return strings.Map(func(r rune) rune {
			if unicode.Is(class, r) {
				return -1
			}
			return r
		}, text)
	}
}

func prepend(prefix string) normalizer {
	return func(text string) string {
		if text == "" {
			return ""
		}
		return prefix + text
	}
}

func replace(old, with string) normalizer {
	return func(text string) string { return strings.ReplaceAll(text, old, with) }
}

func newReplacer(s *step) normalizer {
	find := s.Pattern.compile()
	return func(text string) string {
		var b strings.Builder
		for _, part := range cover(text, find) {
			if part.matched {
				b.WriteString(s.Content)
			} else {
				b.WriteString(text[part.start:part.end])
			}
		}
		return b.String()
	}
}

func bertNormalizer(s *step) normalizer {
	var all []normalizer
	if orTrue(s.CleanText) {
		all = append(all, cleanText)
	}
	if orTrue(s.HandleChineseChars) {
		all = append(all, spaceIdeographs)
	}
	if s.StripAccents == nil && orTrue(s.Lowercase) || s.StripAccents != nil && *s.StripAccents {
		all = append(all, unicodeForm(norm.NFD), without(unicode.Mn))
	}
	if orTrue(s.Lowercase) {
		all = append(all, lowercase)
	}
	return chain(all...)
}

func cleanText(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t' || r == '\n' || r == '\r':
			return ' '
		case r == unicode.ReplacementChar || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co):
			return -1
		case unicode.IsSpace(r):
			return ' '
		}
		return r
	}, text)
}

// ideographs are the blocks that the tokenizers package takes for Chinese.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4DBF, Stride: 1}, {Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, {Lo: 0xF900, Hi: 0xFAFF, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}, {Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1}, {Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

func spaceIdeographs(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.Is(ideographs, r) {
			b.WriteString(" " + string(r) + " ")
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
