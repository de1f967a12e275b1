package llm

import (
	"cmp"
	"maps"
	"slices"

	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/models"
)

// sequence is one model's view of a text: its KV cache, and the steps that it has compiled.
// Every sequence of a batch gets the same tokens.
type sequence struct {
	*driver
	cache   *models.Cache
	cached  []int
	longest int // the most tokens that the cache will see
	loaded  map[models.Step]*runnable
}

func newSequence(d *driver) *sequence {
	return &sequence{driver: d, cache: d.model.NewCache(), loaded: map[models.Step]*runnable{}}
}

// follow keeps what the cache has in common with a text, but for its last token, and returns the rest.
func (s *sequence) follow(text []int) []int {
	n := 0
	for n < min(len(s.cached), len(text)-1) && s.cached[n] == text[n] {
		n++
	}
	s.truncate(n)
	return text[len(s.cached):]
}

// truncate keeps n tokens at most.
func (s *sequence) truncate(n int) {
	s.cache.Truncate(n)
	s.cached = s.cached[:s.cache.Len()]
}

// prefill takes a prompt into the cache, and returns the logits of the next token.
func (s *sequence) prefill(prompt []int) (logits []float32, steps []share, err error) {
	rest := s.follow(prompt)
	for chunk := range slices.Chunk(rest, cmp.Or(s.chunk, len(rest))) {
		r, err := s.load(s.stepOf(len(chunk), len(s.cached))) // no other step has its shape
		if err != nil {
			return nil, nil, err
		}
		all, err := s.advance(r, chunk)
		if err != nil {
			return nil, nil, err
		}
		if r.cost != nil && !s.why {
			r.cost.programs = nil
		}
		logits, steps = all[0], append(steps, share{r.cost, 1})
	}
	return logits, steps, nil
}

// context returns that of the program for so many more tokens. Contexts are powers of two, where RoPE scalings change.
func (s *sequence) context(tokens int) int {
	context := 64
	for context < len(s.cached)+tokens {
		context *= 2
	}
	return min(context, s.longest)
}

// decoder returns the program for a few more tokens, which serves until the context has doubled.
func (s *sequence) decoder(tokens int, lastOnly bool) (r *runnable, err error) {
	context := s.context(tokens)
	step := s.stepOf(tokens, context-tokens)
	step.LastOnly = lastOnly || tokens == 1
	if s.loaded[step] != nil {
		return s.loaded[step], nil
	}
	maps.DeleteFunc(s.loaded, func(old models.Step, _ *runnable) bool { return old.Past+old.Tokens != context })
	if r, err = s.load(step); err == nil {
		s.loaded[step] = r
	}
	return r, err
}

// decode returns the logits after each of a few tokens, or only after the last.
func (s *sequence) decode(ids []int, lastOnly bool) (logits [][]float32, _ *cost, err error) {
	r, err := s.decoder(len(ids), lastOnly)
	if err != nil {
		return nil, nil, err
	}
	if !s.speculation.sameTokens || len(ids) == 1 {
		logits, err = s.advance(r, ids)
		return logits, r.cost, err
	}
	for _, id := range ids {
		one, _, err := s.decode([]int{id}, true)
		if err != nil {
			return nil, nil, err
		}
		logits = append(logits, one...)
	}
	return logits, r.cost, nil
}

func (s *sequence) advance(r *runnable, ids []int) (logits [][]float32, err error) {
	feed, err := s.cache.Feed(r.step, slices.Repeat(ids, r.step.Batch))
	if err != nil {
		return nil, err
	}
	outputs, err := r.run(feed)
	if err != nil {
		return nil, err
	}
	if err := s.cache.Append(outputs); err != nil {
		return nil, err
	}
	s.cached = append(s.cached, ids...)
	for i := range outputs["logits"].Shape()[1] {
		logits = append(logits, row(outputs["logits"], i))
	}
	return logits, nil
}

// row returns one token's logits, where they lie.
func row(logits *npu.Tensor, i int) []float32 {
	vocabulary := logits.Shape()[2]
	return simd.As[float32](logits.Bytes())[i*vocabulary:][:vocabulary]
}
