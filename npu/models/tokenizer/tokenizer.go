// Package tokenizer turns text into a language model's token ids, and back. It
// reads the tokenizer.json of Hugging Face's tokenizers, and GGUF vocabularies.
//
// Text is cut at the added tokens, normalized and split into words, and a model
// (BPE or WordPiece) turns each word into ids.
package tokenizer

import (
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"npulab/internal/abort"
)

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	ids    map[string]int
	tokens map[int]string
	size   int

	rawAdded, normalizedAdded addedTokens
	normalize                 normalizer
	split                     splitter
	model                     func(ids []int, word string) []int
	before, after             []int // the special ids around every text
	decode                    decoder
}

// maxCachedWord is in bytes. Longer words seldom come twice.
const maxCachedWord = 64

// Encode returns the ids of text, within the special tokens that the model
// expects around it, such as Llama's <s>. It neither truncates nor pads. Bytes
// that are not UTF-8 are read as U+FFFD. It panics where [Tokenizer.TryEncode] fails.
func (t *Tokenizer) Encode(text string) []int {
	ids := append([]int{}, t.before...)
	known := map[string][]int{}
	encodePlain := func(p piece) {
		for _, word := range t.split(p) {
			if cached, ok := known[word.text]; ok {
				ids = append(ids, cached...)
				continue
			}
			start := len(ids)
			if ids = t.model(ids, word.text); len(word.text) <= maxCachedWord {
				known[word.text] = slices.Clone(ids[start:])
			}
		}
	}
	encodeAdded := func(id int) { ids = append(ids, id) }
	t.rawAdded.cut(piece{validText(text), true}, encodeAdded, func(p piece) {
		t.normalizedAdded.cut(piece{t.normalize(p.text), p.first}, encodeAdded, encodePlain)
	})
	return append(ids, t.after...)
}

// TryEncode is [Tokenizer.Encode], with an error if one of the file's patterns backtracks on the text for 10 seconds.
func (t *Tokenizer) TryEncode(text string) (ids []int, err error) {
	defer abort.Catch(&err)
	return t.Encode(text), nil
}

// Decode returns the text of ids, special tokens included. An id that has no
// token gives nothing, and a character whose bytes are incomplete gives U+FFFD.
func (t *Tokenizer) Decode(ids []int) string {
	var tokens []string
	for _, id := range ids {
		if token, ok := t.tokens[id]; ok {
			tokens = append(tokens, token)
		}
	}
	return strings.Join(t.decode(tokens), "")
}

// Len returns one more than the largest id.
func (t *Tokenizer) Len() int { return t.size }

func newTokenizer() *Tokenizer {
	return &Tokenizer{ids: map[string]int{}, tokens: map[int]string{}, normalize: chain[normalizer](), split: splitAll(), decode: fuse(" ")}
}

func (t *Tokenizer) define(token string, id int) {
	t.ids[token], t.tokens[id], t.size = id, token, max(t.size, id+1)
}

// piece is a part of the text. It is first if nothing comes before it.
type piece struct {
	text  string
	first bool
}

func (p piece) slice(start, end int) piece { return piece{p.text[start:end], p.first && start == 0} }

// validText replaces each broken sequence by one U+FFFD, as Python and Rust do.
func validText(text string) string {
	valid, _ := unicode.UTF8.NewDecoder().String(text) // it replaces, and never fails
	return valid
}
