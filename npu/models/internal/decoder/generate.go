package decoder

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"npulab/npu"
	"npulab/npu/ref"
)

// run takes the ids through cpu_ref, after those in the cache.
func (m *Model) run(b *builder, cache *Cache, ids []int) (npu.Feed, error) {
	if m.weights == nil {
		return nil, errors.New("the model has shapes but no weights, so it can be timed but not run; load its folder or a GGUF file")
	}
	if len(ids) == 0 {
		return nil, errors.New("there are no token ids; give at least one")
	}
	b.Model, b.Tokens, b.Past = m, len(ids), cache.Len()
	feed, err := cache.Feed(b.Step, ids)
	if err != nil {
		return nil, err
	}
	g, err := b.build()
	if err != nil {
		return nil, err
	}
	outputs, err := ref.Run(g, feed, b.refOpts...)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(outputs["logits"].Float32s(), func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }) {
		return nil, fmt.Errorf("the logits are not finite: the weights are damaged, or a value is too large for %v; try models.DType(npu.F32)", m.dtype)
	}
	return outputs, nil
}

// Logits returns the scores of the token after each of the ids, [len(ids), vocabulary].
func (m *Model) Logits(ids []int, opts ...ref.Option) (*npu.Tensor, error) {
	outputs, err := m.run(&builder{refOpts: opts}, m.NewCache(), ids)
	if err != nil {
		return nil, err
	}
	return npu.FromBytes(npu.F32, outputs["logits"].Bytes(), len(ids), m.vocab)
}

// Generate returns up to n ids that follow the prompt, each the likeliest. A
// stop token is the last. With an error, it returns those made so far.
func (m *Model) Generate(prompt []int, n int, opts ...ref.Option) ([]int, error) {
	if n < 0 || n > maxPositions {
		return nil, fmt.Errorf("the number of new tokens must be from 0 to %d, not %d", maxPositions, n)
	}
	if _, err := m.check(Step{Tokens: max(len(prompt)+n-1, 1)}); err != nil {
		return nil, err
	}
	b := &builder{Step: Step{LastOnly: true}, keepsCache: true, ready: map[string]*npu.Tensor{}, refOpts: opts}
	cache, made := m.NewCache(), []int{}
	for next := prompt; len(made) < n; {
		outputs, err := m.run(b, cache, next)
		if err == nil {
			err = cache.Append(outputs)
		}
		if err != nil {
			return made, err
		}
		logits := outputs["logits"].Float32s()
		best := slices.Index(logits, slices.Max(logits))
		if made, next = append(made, best), []int{best}; slices.Contains(m.stop, best) {
			break
		}
	}
	return made, nil
}
