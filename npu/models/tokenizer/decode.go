package tokenizer

import (
	"encoding/hex"
	"strings"
	"unicode/utf8"

	"npulab/internal/abort"
	"npulab/internal/lists"
)

// decoder turns tokens into parts of the text. It may overwrite its argument.
type decoder func(tokens []string) []string

func newDecoder(s *step) decoder {
	switch s.Type {
	case "Sequence":
		return chain(lists.Map(sequence(s.Decoders), newDecoder)...)
	case "ByteLevel":
		return decodeByteLevel
	case "ByteFallback":
		return decodeByteTokens
	case "Fuse":
		return fuse("")
	case "Strip":
		return eachToken(strip(s.Content, s.Start, s.Stop))
	case "Replace":
		return eachToken(newReplacer(s))
	case "Metaspace":
		scheme := s.prependScheme()
		return func(tokens []string) []string {
			if len(tokens) > 0 && scheme != "never" {
				tokens[0] = strings.ReplaceAll(tokens[0], s.Replacement, "")
			}
			return eachToken(replace(s.Replacement, " "))(tokens)
		}
	case "WordPiece":
		return decodeWordPieces(s.Prefix, orTrue(s.Cleanup))
	}
	abort.With(unsupported("decoder", s.Type))
	return nil
}

func eachToken(change normalizer) decoder {
	return func(tokens []string) []string {
		for i, token := range tokens {
			tokens[i] = change(token)
		}
		return tokens
	}
}

func fuse(separator string) decoder {
	return func(tokens []string) []string { return []string{strings.Join(tokens, separator)} }
}

// strip removes at most so many of a character from each end.
func strip(character string, left, right int) normalizer {
	return func(text string) string {
		for range min(left, len(text)) {
			text = strings.TrimPrefix(text, character)
		}
		for range min(right, len(text)) {
			text = strings.TrimSuffix(text, character)
		}
		return text
	}
}

func decodeByteLevel(tokens []string) []string {
	var text []byte
	for _, token := range tokens {
		start := len(text)
		for _, r := range token {
			c, ok := characterBytes[r]
			if !ok { // an added token, which is plain text
				text = append(text[:start], token...)
				break
			}
			text = append(text, c)
		}
	}
	return []string{validText(string(text))}
}

// decodeByteTokens turns each run of tokens like <0xE2> into its text.
func decodeByteTokens(tokens []string) (parts []string) {
	var run []byte
	endRun := func() {
		if !utf8.Valid(run) {
			parts = append(parts, strings.Repeat("\uFFFD", len(run)))
		} else if len(run) > 0 {
			parts = append(parts, string(run))
		}
		run = run[:0]
	}
	for _, token := range tokens {
		if len(token) == 6 && token[:3] == "<0x" && token[5] == '>' {
			if c, err := hex.DecodeString(token[3:5]); err == nil {
				run = append(run, c...)
				continue
			}
		}
		endRun()
		parts = append(parts, token)
	}
	endRun()
	return parts
}

func decodeWordPieces(prefix string, cleanup bool) decoder {
	var tidy []normalizer
	if cleanup {
		for _, suffix := range []string{".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"} {
			tidy = append(tidy, replace(" "+suffix, suffix))
		}
	}
	return func(tokens []string) []string {
		for i := 1; i < len(tokens); i++ {
			var continues bool
			if tokens[i], continues = strings.CutPrefix(tokens[i], prefix); !continues {
				tokens[i] = " " + tokens[i]
			}
		}
		return eachToken(chain(tidy...))(tokens)
	}
}
