package models

import (
	"errors"

	"npulab/npu"
	"npulab/npu/models/internal/chat"
	"npulab/npu/models/internal/decoder"
	"npulab/npu/models/tokenizer"
	"npulab/npu/ref"
)

// LanguageModel is a model that predicts the next token. It makes a graph for
// any number of tokens, where [Load] gives just one. Get it from [LoadLanguageModel].
type LanguageModel struct {
	model     *decoder.Model
	tokenizer func() (*tokenizer.Tokenizer, error)
	template  func() (*chat.Template, error) // nil, or giving nil, if there is none
}

// Step is one pass over a language model.
type Step struct {
	Batch  int // sequences; 0 means 1
	Tokens int // new tokens in each
	// Past is the room for earlier tokens. The graph serves any number up to
	// that, at the cost of the most.
	Past int
	// LastOnly computes only the last token's logits.
	LastOnly bool
	// CacheType is that of the keys and values, new ones too: F32, F16, BF16, I8 or I4; if 0,
	// the model's. Integers have a scale for each head of each token, and attention multiplies them as integers.
	CacheType npu.DType
	// Window, if it is not 0, lets a token see only that many, itself included. In
	// layers that have no window of their own, it also sees the sequence's first Sinks tokens.
	Window, Sinks int
	// ExpertGroups cuts a mixture's experts into so many equal groups, each with blocks of rows of its own; 0 means 1. No value depends on it.
	ExpertGroups int
	// EvenRouting leaves room only for choices that are spread evenly over the experts, which is what timing wants.
	// A run whose choices overflow that room fails. Without it there is room for any routing.
	EvenRouting bool
}

// String gives the model's name, family, type and sizes.
func (m *LanguageModel) String() string { return m.model.String() }

// Context returns the number of positions that the model was made for.
func (m *LanguageModel) Context() int { return m.model.Context() }

// Name returns the name that the model's graphs have.
func (m *LanguageModel) Name() string { return m.model.Name }

// Vocabulary returns the number of logits for a token.
func (m *LanguageModel) Vocabulary() int { return m.model.Vocabulary() }

// DType returns the model's float type: its checkpoint's, unless the option [DType] gave another.
func (m *LanguageModel) DType() npu.DType { return m.model.DType() }

// HasWeights is false for a model of shapes only, which can be timed but not run.
func (m *LanguageModel) HasWeights() bool { return m.model.HasWeights() }

// Experts returns the number of experts in each of the model's mixtures, or 0 if it is dense.
func (m *LanguageModel) Experts() int { return m.model.Experts() }

// Windows returns the sizes of the model's own sliding windows.
func (m *LanguageModel) Windows() []int { return m.model.Windows() }

// StopTokens returns the ids that end a text.
func (m *LanguageModel) StopTokens() []int { return m.model.StopTokens() }

// Tokenizer returns the model's own tokenizer, which is read at the first call.
func (m *LanguageModel) Tokenizer() (*tokenizer.Tokenizer, error) { return m.tokenizer() }

// Graph returns the graph of a step. Its outputs are "logits" and each layer's
// new keys and values. A [Cache] makes its inputs.
func (m *LanguageModel) Graph(step Step) (*npu.Graph, error) {
	return m.model.Graph(decoder.Step(step))
}

// Cache carries keys and values from one step to the next, on any back end.
// Get it from [LanguageModel.NewCache].
type Cache struct{ cache *decoder.Cache }

// NewCache returns an empty cache.
func (m *LanguageModel) NewCache() *Cache { return &Cache{m.model.NewCache()} }

// Len returns how many tokens of each sequence the cache has seen.
func (c *Cache) Len() int { return c.cache.Len() }

// Feed returns the inputs of the step's graph for the next tokens. A batch's ids are one sequence after another.
// The keys and values among them are the cache's own, which [Cache.Append] changes.
func (c *Cache) Feed(step Step, ids []int) (npu.Feed, error) {
	return c.cache.Feed(decoder.Step(step), ids)
}

// Append adds the keys and values among a step's outputs.
func (c *Cache) Append(outputs npu.Feed) error { return c.cache.Append(outputs) }

// MostUndone is how many tokens [Cache.Truncate] can take back from a window that is full.
const MostUndone = decoder.MostUndone

// Truncate forgets all but the first n tokens. If that takes more than [MostUndone]
// from a window that is full, it forgets them all; see [Cache.Len].
func (c *Cache) Truncate(n int) { c.cache.Truncate(n) }

var errNoLanguageModel = errors.New("there is no language model; get one from LoadLanguageModel")

// Logits returns the scores of the token after each of the ids, [len(ids), vocabulary], from cpu_ref.
func Logits(m *LanguageModel, ids []int, opts ...Option) (*npu.Tensor, error) {
	if m == nil || m.model == nil {
		return nil, errNoLanguageModel
	}
	return m.model.Logits(ids, ref.WithContext(newSettings(opts).ctx))
}

// Generate returns up to n ids that follow the prompt, each the likeliest, from
// cpu_ref. A stop token is the last. With an error, it returns those made so far.
func Generate(m *LanguageModel, prompt []int, n int, opts ...Option) ([]int, error) {
	if m == nil || m.model == nil {
		return nil, errNoLanguageModel
	}
	return m.model.Generate(prompt, n, ref.WithContext(newSettings(opts).ctx))
}
