package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/lists"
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
	// StripsAfter has special tokens swallow the white space that follows them, but for <unk>, <s> and <|endoftext|>.
	StripsAfter bool
}

// The values of token_type that are treated apart.
const (
	normalToken      = 1
	unknownToken     = 2
	controlToken     = 3
	userDefinedToken = 4
)

// New returns the tokenizer of a GGUF file.
func New(v Vocabulary) (_ *Tokenizer, err error) {
	defer abort.Catch(&err)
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
	switch v.Model {
	case "gpt2":
		t.setByteLevel(v, b)
	case "llama":
		t.setSentencePiece(v, b)
	default:
		return nil, fmt.Errorf("%w; only gpt2 and llama are", unsupported("tokenizer model", v.Model))
	}
	for id, kind := range v.Types {
		if kind == unknownToken || kind == controlToken || kind == userDefinedToken {
			strips := v.StripsAfter && !slices.Contains([]string{"<unk>", "<s>", "<|endoftext|>"}, t.tokens[id])
			t.add(addedToken{ID: id, Content: t.tokens[id], Special: kind != userDefinedToken, stripsASCII: strips})
		}
	}
	t.surround(v.Before, v.After)
	return t, nil
}

// wordRule is what some values of pre stand for in llama.cpp. Each expression splits what the one before leaves.
type wordRule struct {
	names       string
	expressions []string
	// wholeWords takes a word of the vocabulary as it is, and begins puts a BOS token first unless the file says otherwise.
	wholeWords, begins bool
}

const (
	contractions = `'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD]`
	beforeWord   = `[^\r\n\p{L}\p{N}]?`
	spaces       = `\s*[\r\n]+|\s+(?!\S)|\s+`
	llama3Words  = contractions + `|` + beforeWord + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + spaces
	// These are the models' own. llama.cpp knows only the case of ASCII letters, and cuts a word at each mark.
	upper, lower = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`, `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	casedWord    = `(?:` + beforeWord + upper + `*` + lower + `+|` + beforeWord + upper + `+` + lower + `*)`
	afterCased   = `| ?[^\s\p{L}\p{N}]+[\r\n/]*|` + spaces
	// DeepSeek's first tokenizers have their own lists of letters with case, and of Chinese, Korean and much else.
	deepSeekLetter = `[\p{Lu}\p{Ll}\p{Lt}\x{295}&&[^\x{560}-\x{588}\x{10C7}-\x{10FF}\x{1C80}-\x{1C8F}\x{2D00}-\x{2D2D}\x{A790}-\x{AB6F}` +
		`\x{10570}-\x{105BC}\x{10D40}-\x{10D8F}\x{16E40}-\x{1DFFF}]]`
	deepSeekScripts = `[\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}&&\S]+`
	bloomWords      = ` ?[^(\s|.,!?…。，、।۔،)]+`
)

var wordRules = []wordRule{
	{names: "default", expressions: []string{`[\p{P}$+<=>^~|]+`, gpt2Words, `\p{N}+`, `[0-9]{3}`}},
	{names: "falcon", expressions: []string{"[\\p{P}$+<=>^~|`]+", gpt2Words, `[0-9]{3}`}},
	{names: "gpt-2 phi-2 mpt olmo jais gigachat exaone4 trillion granite-docling", expressions: []string{gpt2Words}},
	{names: "smollm starcoder refact command-r codeshell exaone minerva-7b", expressions: []string{`\p{N}`, gpt2Words}},
	{names: "llama-bpe llama3 llama-v3 falcon3 falcon-h1 pixtral lfm2", expressions: []string{llama3Words}, wholeWords: true, begins: true},
	{names: "smaug-bpe dbrx glm4 chatglm-bpe", expressions: []string{llama3Words}},
	{names: "qwen2 deepseek-r1-qwen stablelm2 megrez hunyuan", expressions: []string{strings.Replace(llama3Words, "{1,3}", "", 1)}},
	{names: "tekken", expressions: []string{casedWord + `|\p{N}` + afterCased}, wholeWords: true, begins: true},
	{names: "gpt-4o llama4 minimax-m2", expressions: []string{casedWord + `(?:` + contractions + `)?|\p{N}{1,3}` + afterCased}},
	{names: "deepseek-llm", expressions: []string{`[\r\n]`, `\s?` + deepSeekLetter + `+`, `\s?[!-/:-~！-／：-～‘-‟、。]+`, `\s+\z`, deepSeekScripts, `\p{N}+`}},
	{names: "deepseek-coder", expressions: []string{`[\r\n]`, `\s?\p{L}+`, `\s?\p{P}+`, deepSeekScripts, `\p{N}`}},
	{names: "deepseek-v3 hunyuan-dense", expressions: []string{
		`\p{N}{1,3}`, `[\x{3040}-\x{30FF}\x{4E00}-\x{9FA5}]+`,
		"[!-/:-@\\[-`{-~][A-Za-z]+|" + `[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|` + spaces,
	}},
	{names: "bloom poro-chat gpt3-finnish", expressions: []string{bloomWords}},
	{names: "viking", expressions: []string{bloomWords, `\p{N}`}},
}

func (v Vocabulary) wordRule() (wordRule, error) {
	var known []string
	for _, rule := range wordRules {
		if known = append(known, strings.Fields(rule.names)...); slices.Contains(known, cmp.Or(v.Pre, "default")) {
			return rule, nil
		}
	}
	return wordRule{}, fmt.Errorf("%w%s; or give the model's Hugging Face folder", unsupported("pre-tokenizer", v.Pre), spell.SlipOrList(v.Pre, known))
}

// BeginsByDefault reports whether llama.cpp puts the BOS token before a text, if a file has no add_bos_token.
func (v Vocabulary) BeginsByDefault() bool {
	rule, _ := v.wordRule() // New reports an unknown one
	return v.Model == "llama" || rule.begins
}

func (t *Tokenizer) setByteLevel(v Vocabulary, b *bpe) {
	rule := abort.Must(v.wordRule())
	steps := lists.Map(rule.expressions, splitByRegex)
	t.split, t.decode, b.wholeWords = splitAll(append(steps, byteLevel(false, false))...), decodeByteLevel, rule.wholeWords
	for rank, joined := range slices.Backward(v.Merges) { // of two that are the same, the first counts
		left, right, _ := strings.Cut(joined, " ")
		b.addMerge(left, right, rank)
	}
}

// maxPieceBytes is far over SentencePiece's default of 16 characters.
const maxPieceBytes = 1024

// setSentencePiece ranks every way to join two tokens by the score of the result.
func (t *Tokenizer) setSentencePiece(v Vocabulary, b *bpe) {
	if len(v.Scores) != len(v.Tokens) {
		abort.Withf("a SentencePiece vocabulary needs a score for each token")
	}
	descending := func(a, b float32) int { return cmp.Compare(b, a) }
	scores := slices.SortedFunc(slices.Values(v.Scores), descending)
	for id, token := range v.Tokens {
		if len(token) > maxPieceBytes {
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
	t.decode = chain(eachToken(replace("▁", " ")), decodeByteTokens, fuse(""))
	if v.AddSpacePrefix {
		t.normalize = chain(prepend(" "), t.normalize)
		t.decode = chain(t.decode, eachToken(strip(" ", 1, 0)))
	}
}
