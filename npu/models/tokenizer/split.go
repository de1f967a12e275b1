package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"npulab/internal/abort"
	"npulab/internal/lists"
)

// splitter is a pre-tokenizer: it cuts text into words, none of them empty.
type splitter func(piece) []piece

// gpt2Words is the expression of GPT-2's encoder, which ByteLevel has built in.
const gpt2Words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

func newSplitter(s *step) splitter {
	spaces := splitAt(characters(unicode.IsSpace), removed, false)
	switch s.Type {
	case "Sequence":
		return splitAll(lists.Map(sequence(s.Pretokenizers), newSplitter)...)
	case "ByteLevel":
		return byteLevel(orTrue(s.AddPrefixSpace), orTrue(s.UseRegex))
	case "Metaspace":
		return metaspace(s)
	case "Digits":
		if s.IndividualDigits {
			return eachDigit
		}
		return splitAt(characters(unicode.IsNumber), contiguous, false)
	case "WhitespaceSplit":
		return spaces
	case "Whitespace":
		return splitAll(spaces, splitAt(characters(isWordCharacter), contiguous, false))
	case "BertPreTokenizer":
		return splitAll(spaces, splitAt(characters(isPunctuation), isolated, false))
	case "Split", "Punctuation":
		how, ok := behaviors[cmp.Or(s.Behavior, "Isolated")]
		if !ok {
			abort.With(unsupported("split behavior", s.Behavior))
		}
		if s.Type == "Punctuation" {
			return splitAt(characters(isPunctuation), how, false)
		}
		return splitAt(s.Pattern.compile(), how, s.Invert)
	}
	abort.With(unsupported("pre-tokenizer", s.Type))
	return nil
}

var eachDigit = splitAt(characters(unicode.IsNumber), isolated, false)

func isPunctuation(r rune) bool {
	return unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r)
}

func splitAll(all ...splitter) splitter {
	return func(p piece) []piece {
		words := []piece{p}
		for _, split := range all {
			var finer []piece
			for _, word := range words {
				finer = append(finer, split(word)...)
			}
			words = finer
		}
		return words
	}
}

// behavior says what becomes of a match.
type behavior int

const (
	isolated behavior = iota
	removed
	contiguous // a run of matches is one word
	mergedWithPrevious
	mergedWithNext
)

var behaviors = map[string]behavior{
	"Isolated": isolated, "Removed": removed, "Contiguous": contiguous,
	"MergedWithPrevious": mergedWithPrevious, "MergedWithNext": mergedWithNext,
}

// joins says whether two adjacent spans are one word, given which of them matched.
func (b behavior) joins(left, right bool) bool {
	return b == contiguous && left == right || b == mergedWithPrevious && !left && right || b == mergedWithNext && left && !right
}

func splitAt(find finder, how behavior, invert bool) splitter {
	return func(p piece) []piece {
		spans := cover(p.text, find)
		words, start := make([]piece, 0, len(spans)), 0
		for i, s := range spans {
			matched := s.matched != invert
			if i+1 < len(spans) && how.joins(matched, spans[i+1].matched != invert) {
				continue
			}
			if start < s.end && (how != removed || !matched) {
				words = append(words, p.slice(start, s.end))
			}
			start = s.end
		}
		return words
	}
}

// byteLevel spells each word's bytes in the characters of [byteCharacters].
func byteLevel(addSpace, splitWords bool) splitter {
	split := splitAll()
	if splitWords {
		split = splitByRegex(gpt2Words)
	}
	return func(p piece) []piece {
		if addSpace && !strings.HasPrefix(p.text, " ") {
			p.text = " " + p.text
		}
		words := split(p)
		var spelt []byte
		for i, word := range words {
			spelt = spelt[:0]
			for _, c := range []byte(word.text) {
				spelt = utf8.AppendRune(spelt, byteCharacters[c])
			}
			words[i].text = string(spelt)
		}
		return words
	}
}

// byteCharacters gives each byte a visible character: its own in Latin-1 if
// that is visible, or else the next one from U+0100 on.
var byteCharacters, characterBytes = func() (characters [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	spare := rune(0x100)
	for c := range rune(256) {
		characters[c] = c
		if c == ' ' || !unicode.IsPrint(c) {
			characters[c] = spare
			spare++
		}
		bytes[characters[c]] = byte(c)
	}
	return characters, bytes
}()

// metaspace marks spaces as SentencePiece does.
func metaspace(s *step) splitter {
	scheme := s.prependScheme()
	mark, _ := utf8.DecodeRuneInString(s.Replacement)
	split := splitAll()
	if orTrue(s.Split) {
		split = splitAt(characters(func(r rune) bool { return r == mark }), mergedWithNext, false)
	}
	return func(p piece) []piece {
		p.text = strings.ReplaceAll(p.text, " ", s.Replacement)
		if !strings.HasPrefix(p.text, s.Replacement) && (scheme == "always" || scheme == "first" && p.first) {
			p.text = s.Replacement + p.text
		}
		return split(p)
	}
}

// prependScheme checks a Metaspace, and says which pieces get a leading space.
func (s *step) prependScheme() string {
	if utf8.RuneCountInString(s.Replacement) != 1 {
		abort.Withf("the replacement of a Metaspace must be one character")
	}
	if !orTrue(s.AddPrefixSpace) { // older files have only this
		return "never"
	}
	scheme := cmp.Or(s.PrependScheme, "always")
	if !slices.Contains([]string{"always", "first", "never"}, scheme) {
		abort.With(unsupported("prepend_scheme", scheme))
	}
	return scheme
}
