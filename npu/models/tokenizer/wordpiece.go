package tokenizer

import "unicode/utf8"

// wordPiece is BERT's model: it takes the longest token that fits, again and again.
type wordPiece struct {
	vocabulary    map[string]int
	unknown       int    // stands for a whole word that cannot be spelt
	prefix        string // of the tokens that continue a word
	maxCharacters int
}

func (w *wordPiece) encode(ids []int, word string) []int {
	if utf8.RuneCountInString(word) > w.maxCharacters {
		return append(ids, w.unknown)
	}
	before := len(ids)
	for prefix := ""; word != ""; prefix = w.prefix {
		id, length := w.longest(prefix, word)
		if length == 0 {
			return append(ids[:before], w.unknown)
		}
		ids, word = append(ids, id), word[length:]
	}
	return ids
}

func (w *wordPiece) longest(prefix, word string) (id, length int) {
	for token := prefix + word; len(token) > len(prefix); token = token[:len(token)-1] {
		if id, ok := w.vocabulary[token]; ok {
			return id, len(token) - len(prefix)
		}
	}
	return none, 0
}
