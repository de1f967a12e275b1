package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"npulab/internal/spell"
)

// Vocabulary is a tokenizer as a GGUF file holds it, under the keys tokenizer.ggml.*.
type Vocabulary struct {
	Model  string    // model: "gpt2" is byte-level BPE, and "llama" SentencePiece
	Pre    string    // pre: how "gpt2" splits words
	Tokens []string  // tokens, by id
	Types  []int     // token_type, by id; if there are none, all tokens are normal
	Scores []float32 // scores, by id, for "llama"
	Merges []string  // merges, each "left right", for "gpt2"

	Before, After  []int // ids around every text: bos_token_id if add_bos_token, and eos_token_id if add_eos_token
	AddSpacePrefix bool  // add_space_prefix, for "llama"; a file that lacks the key means true
}

// The values of token_type that are treated apart.
const (
	normalToken      = 1
	unknownToken     = 2
	controlToken     = 3
	userDefinedToken = 4
)

// New returns the tokenizer of a GGUF file.
func New(v Vocabulary) (*Tokenizer, error) {
	if v.Types == nil {
		v.Types = slices.Repeat([]int{normalToken}, len(v.Tokens))
	}
	if len(v.Tokens) == 0 || len(v.Types) != len(v.Tokens) {
		return nil, fmt.Errorf("the vocabulary has %d tokens and %d token types", len(v.Tokens), len(v.Types))
	}
	t := newTokenizer()
	for id, token := range v.Tokens {
		t.define(validText(token), id)
	}
	b := &bpe{vocabulary: t.ids, merges: map[[2]int]merge{}, unknown: none}
	t.model = b.encode
	var err error
	switch v.Model {
	case "gpt2":
		err = t.setByteLevel(v, b)
	case "llama":
		err = t.setSentencePiece(v, b)
	default:
		err = fmt.Errorf("%w; only gpt2 and llama are", unsupported("tokenizer model", v.Model))
	}
	if err != nil {
		return nil, err
	}
	for id, kind := range v.Types {
		if kind == unknownToken || kind == controlToken || kind == userDefinedToken {
			t.add(addedToken{ID: id, Content: t.tokens[id]})
		}
	}
	if err := t.surround(v.Before, v.After); err != nil {
		return nil, err
	}
	return t, nil
}

// wordRule is what a value of pre stands for.
type wordRule struct {
	expression                 string
	eachDigit, nfc, wholeWords bool
}

const llama3Words = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`

var wordRules = map[string]wordRule{
	"gpt-2":     {expression: gpt2Words},
	"smollm":    {expression: gpt2Words, eachDigit: true},
	"llama-bpe": {expression: llama3Words, wholeWords: true},
	"llama3":    {expression: llama3Words, wholeWords: true},
	"llama-v3":  {expression: llama3Words, wholeWords: true},
	"qwen2":     {expression: strings.Replace(llama3Words, "{1,3}", "", 1), nfc: true},
}

func (t *Tokenizer) setByteLevel(v Vocabulary, b *bpe) error {
	if v.Pre == "" || v.Pre == "default" {
		v.Pre = "gpt-2"
	}
	rule, ok := wordRules[v.Pre]
	if !ok {
		return fmt.Errorf("%w%s", unsupported("pre-tokenizer", v.Pre), spell.SlipOrList(v.Pre, slices.Sorted(maps.Keys(wordRules))))
	}
	t.split = splitAll(splitAt(mustFind(rule.expression), isolated, false), byteLevel(false, false))
	if rule.eachDigit {
		t.split = splitAll(eachDigit, t.split)
	}
	if rule.nfc {
		t.normalize = unicodeForm(norm.NFC)
	}
	t.decode, b.wholeWords = decodeByteLevel, rule.wholeWords
	for rank, joined := range v.Merges {
		left, right, _ := strings.Cut(joined, " ")
		if err := b.addMerge(left, right, rank); err != nil {
			return err
		}
	}
	return nil
}

// maxPieceBytes is far over SentencePiece's default of 16 characters.
const maxPieceBytes = 1024

// setSentencePiece ranks every way to join two tokens by the score of the result.
func (t *Tokenizer) setSentencePiece(v Vocabulary, b *bpe) error {
	if len(v.Scores) != len(v.Tokens) {
		return errors.New("a SentencePiece vocabulary needs a score for each token")
	}
	descending := func(a, b float32) int { return cmp.Compare(b, a) }
	scores := slices.SortedFunc(slices.Values(v.Scores), descending)
	for id, token := range v.Tokens {
		if v.Types[id] != normalToken || len(token) > maxPieceBytes {
			continue
		}
		rank, _ := slices.BinarySearchFunc(scores, v.Scores[id], descending)
		for at := range token {
			left, hasLeft := t.ids[token[:at]]
			if right, hasRight := t.ids[token[at:]]; hasLeft && hasRight {
				b.merges[[2]int{left, right}] = merge{rank, id}
			}
		}
	}
	b.unknown, b.fuseUnknown, b.byteFallback = slices.Index(v.Types, unknownToken), true, true
	t.normalize = replace(" ", "▁")
	t.decode = decodeAll(eachToken(replace("▁", " ")), decodeByteTokens, fuse(""))
	if v.AddSpacePrefix {
		t.normalize = normalizeAll(prepend(" "), t.normalize)
		t.decode = decodeAll(t.decode, eachToken(strip(" ", 1, 0)))
	}
	return nil
}
