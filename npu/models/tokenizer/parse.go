package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/fileio"
)

const (
	maxFileBytes = 128 << 20
	maxID        = 1<<31 - 2
	maxSteps     = 64 // of a Sequence
	maxGrowth    = 1 << 12
)

// Load reads a tokenizer.json, as the tokenizers package does. Given a folder, it reads
// the one in it as transformers does, with the settings of tokenizer_config.json.
func Load(path string) (_ *Tokenizer, err error) {
	defer abort.Catch(&err)
	var c config
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		c, path = readConfig(path), filepath.Join(path, "tokenizer.json")
	}
	t, err := parse(abort.Must(read(path)), c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func read(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return "", fmt.Errorf("%s: it is over the limit of %d MiB for a tokenizer", path, maxFileBytes>>20)
	}
	return fileio.ReadText(path)
}

type file struct {
	Version       string
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *step
	PreTokenizer  *step `json:"pre_tokenizer"`
	Model         *model
	PostProcessor *step `json:"post_processor"`
	Decoder       *step
}

// step has the fields of every normalizer, pre-tokenizer, post-processor and decoder.
type step struct {
	Type                                             string
	Normalizers, Pretokenizers, Processors, Decoders []*step

	Pattern                                         pattern
	Content, Prepend, Behavior, Replacement, Prefix string
	Invert                                          bool
	Start, Stop                                     int
	Split, Lowercase, Cleanup                       *bool

	StripLeft          bool   `json:"strip_left"`
	StripRight         bool   `json:"strip_right"`
	CleanText          *bool  `json:"clean_text"`
	HandleChineseChars *bool  `json:"handle_chinese_chars"`
	StripAccents       *bool  `json:"strip_accents"`
	AddPrefixSpace     *bool  `json:"add_prefix_space"`
	UseRegex           *bool  `json:"use_regex"`
	IndividualDigits   bool   `json:"individual_digits"`
	PrependScheme      string `json:"prepend_scheme"`

	Single        []struct{ SpecialToken, Sequence *struct{ ID string } }
	SpecialTokens map[string]struct{ IDs []int } `json:"special_tokens"`
	Cls, Sep      [2]any                         // a token and its id
}

// growth bounds the factor by which a step lengthens text, since a few
// replacements in a row could fill the memory.
func (s *step) growth() float64 {
	switch {
	case s == nil:
		return 1
	case s.Type == "ByteLevel":
		return 2
	case s.Type == "Prepend":
		return float64(1 + len(s.Prepend))
	case s.Type == "Replace" && s.Pattern.Regex == "":
		return max(1, float64(len(s.Content))/float64(max(1, len(s.Pattern.String))))
	case s.Type == "Replace":
		return float64(1 + len(s.Content))
	}
	factor := 1.0
	for _, inner := range slices.Concat(s.Normalizers, s.Pretokenizers, s.Decoders) {
		factor *= inner.growth()
	}
	return factor
}

type model struct {
	Type          string
	Vocab         json.RawMessage // its form depends on the type
	Merges        []pair
	Dropout       float64
	UnkToken      *string `json:"unk_token"`
	Prefix        string  `json:"continuing_subword_prefix"`
	Suffix        string  `json:"end_of_word_suffix"`
	FuseUnk       bool    `json:"fuse_unk"`
	ByteFallback  bool    `json:"byte_fallback"`
	IgnoreMerges  bool    `json:"ignore_merges"`
	MaxCharacters int     `json:"max_input_chars_per_word"`
}

// pair is a merge, which is written "a b" or ["a", "b"].
type pair [2]string

func (p *pair) UnmarshalJSON(data []byte) error {
	var joined string
	var parts []string
	if data[0] == '"' && json.Unmarshal(data, &joined) == nil {
		parts = strings.Split(joined, " ")
	} else if json.Unmarshal(data, &parts) != nil {
		parts = nil
	}
	if len(parts) != 2 {
		return fmt.Errorf("a merge must be two tokens, not %.60s", strings.Join(strings.Fields(string(data)), " "))
	}
	*p = pair(parts)
	return nil
}

func parse(text string, c config) (_ *Tokenizer, err error) {
	defer abort.Catch(&err)
	var f file
	if err := json.Unmarshal([]byte(text), &f); err != nil {
		return nil, explainJSON(text, err)
	}
	if f.Model == nil {
		return nil, errors.New(`it has no "model", so it is not a tokenizer.json`)
	}
	if f.Version != "" && f.Version != "1.0" {
		return nil, unsupported("version", f.Version)
	}
	c.overrule(&f)
	if f.Normalizer.growth()*f.PreTokenizer.growth() > maxGrowth || f.Decoder.growth() > maxGrowth {
		return nil, fmt.Errorf("its replacements could make a text over %d times longer", maxGrowth)
	}
	t := newTokenizer()
	t.setModel(f.Model)
	if f.Normalizer != nil {
		t.normalize = newNormalizer(f.Normalizer)
	}
	if f.PreTokenizer != nil {
		t.split = newSplitter(f.PreTokenizer)
	}
	if f.Decoder != nil {
		t.decode = newDecoder(f.Decoder)
	}
	for _, token := range f.AddedTokens {
		checkID(token.Content, token.ID)
		t.add(token)
	}
	c.addSpecial(t, &f)
	if f.PostProcessor != nil {
		t.addPostProcessor(f.PostProcessor)
	}
	return t, nil
}

func explainJSON(text string, err error) error {
	line := func(offset int64) int { return 1 + strings.Count(text[:max(offset-1, 0)], "\n") }
	if fileio.IsLFSPointer([]byte(text)) {
		return fileio.ErrLFSPointer
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not JSON: %w; download or save the file again", line(e.Offset), err)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %s cannot be a JSON %s", line(e.Offset), cmp.Or(strings.ToLower(e.Field), "a tokenizer"), e.Value)
	}
	return err
}

func (t *Tokenizer) setModel(m *model) {
	switch {
	case m.Type != "":
	case m.Merges != nil: // the oldest files name no type
		m.Type = "BPE"
	case m.MaxCharacters != 0:
		m.Type = "WordPiece"
	case len(m.Vocab) > 0 && m.Vocab[0] == '[':
		m.Type = "Unigram"
	}
	if m.Type != "BPE" && m.Type != "WordPiece" {
		abort.Withf("%w; only BPE and WordPiece are", unsupported("model", m.Type))
	}
	var vocabulary map[string]int
	if json.Unmarshal(m.Vocab, &vocabulary) != nil || len(vocabulary) == 0 {
		abort.Withf("model.vocab must map each token to a whole number")
	}
	for _, token := range slices.Sorted(maps.Keys(vocabulary)) { // so that a shared id always decodes alike
		checkID(token, vocabulary[token])
		t.define(token, vocabulary[token])
	}
	unknown := none
	if m.UnkToken != nil {
		if id, ok := vocabulary[*m.UnkToken]; ok {
			unknown = id
		}
	}
	switch {
	case m.Type == "WordPiece" && unknown == none:
		abort.Withf("model.unk_token must be a token of the vocabulary")
	case m.Type == "WordPiece":
		t.model = (&wordPiece{vocabulary, unknown, m.Prefix, cmp.Or(m.MaxCharacters, 100)}).encode
		return
	case m.Dropout != 0:
		abort.With(unsupported("BPE setting", "dropout"))
	case m.Prefix != "":
		abort.With(unsupported("BPE setting", "continuing_subword_prefix"))
	case m.Suffix != "":
		abort.With(unsupported("BPE setting", "end_of_word_suffix"))
	}
	b := &bpe{vocabulary, make(map[[2]int]merge, len(m.Merges)), unknown, m.FuseUnk, m.ByteFallback, m.IgnoreMerges}
	for rank, p := range m.Merges {
		b.addMerge(p[0], p[1], rank)
	}
	t.model = b.encode
}

func (t *Tokenizer) addPostProcessor(s *step) {
	var before, after []int
	switch s.Type {
	case "ByteLevel": // it changes only offsets
	case "Sequence":
		for _, inner := range sequence(s.Processors) {
			t.addPostProcessor(inner)
		}
	case "BertProcessing", "RobertaProcessing":
		first, hasFirst := s.Cls[1].(float64)
		last, hasLast := s.Sep[1].(float64)
		if !hasFirst || !hasLast {
			abort.Withf("%s needs cls and sep, each a token and its id", s.Type)
		}
		before, after = []int{int(first)}, []int{int(last)}
	case "TemplateProcessing":
		side, texts := &before, 0
		for _, item := range s.Single {
			if item.SpecialToken == nil {
				side, texts = &after, texts+1
				continue
			}
			special, ok := s.SpecialTokens[item.SpecialToken.ID]
			if !ok {
				abort.Withf("the post-processor's template has %q, which its special_tokens lack", item.SpecialToken.ID)
			}
			if *side = append(*side, special.IDs...); len(*side) > maxSteps {
				abort.Withf("the post-processor's template adds more than %d tokens", maxSteps)
			}
		}
		if texts != 1 {
			abort.Withf("the post-processor's template must hold the text once, not %d times", texts)
		}
	default:
		abort.With(unsupported("post-processor", s.Type))
	}
	t.surround(before, after)
}

// surround puts ids around every text, outside those that are already there.
func (t *Tokenizer) surround(before, after []int) {
	for _, id := range slices.Concat(before, after) {
		if _, ok := t.tokens[id]; !ok {
			abort.Withf("the id %d is to be added to every text, but no token has it", id)
		}
	}
	t.before, t.after = slices.Concat(before, t.before), slices.Concat(t.after, after)
}

func checkID(token string, id int) {
	if id < 0 || id > maxID {
		abort.Withf("the token %q has the id %d; ids are from 0 to %d", token, id, maxID)
	}
}

// sequence checks the steps of a Sequence.
func sequence(steps []*step) []*step {
	if len(steps) > maxSteps || slices.Contains(steps, nil) {
		abort.Withf("a Sequence holds at most %d steps, and no null", maxSteps)
	}
	return steps
}

func orTrue(setting *bool) bool { return setting == nil || *setting }

func unsupported(part, name string) error {
	if name == "" {
		return fmt.Errorf("the %s has no type", part)
	}
	return fmt.Errorf("the %s %q is not supported", part, name)
}
