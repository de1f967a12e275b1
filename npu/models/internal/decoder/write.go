package decoder

import (
	"context"
	"math/rand/v2"
	"slices"

	"npulab/internal/progress"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/ref"
)

// Window returns the graph from input_ids to logits for one sequence, cut to the model's context.
func (m *Model) Window(tokens int) (*npu.Graph, error) {
	return (&builder{Model: m, Step: Step{Tokens: min(tokens, m.positions)}, everyForm: true}).build()
}

// passageTokens is the length of the passages that [Model.Write] makes side by side.
// Short ones share each pass over the weights among many, and keep the cache small.
const passageTokens = 128

// Write returns that many ids of the model's own text. It is passages that each start
// from a random token, and go on by drawing from the model's probabilities.
func (m *Model) Write(ctx context.Context, tokens int) ([]int, error) {
	m = m.In(npu.F32)
	length := min(passageTokens, m.positions, tokens)
	random, passages := rand.New(rand.NewPCG(1, 2)), make([][]int, layout.CeilDiv(tokens, length))
	last := make([]int, len(passages))
	for i := range last {
		last[i] = random.IntN(m.vocab)
		passages[i] = []int{last[i]}
	}
	task := progress.Start(ctx, "write calibration text", length-1)
	defer task.Done()
	var g *npu.Graph
	b := &builder{Model: m, Step: Step{Batch: len(passages), Tokens: 1}, keepsCache: true}
	for cache := m.NewCache(); cache.Len() < length-1; task.Add(1) {
		if g == nil || cache.Len() > b.Past {
			const growth = 16 // of the cache, all of whose slots a step pays for
			b.Past = min(b.Past+growth, length-1)
			var err error
			if g, err = b.build(); err != nil {
				return nil, err
			}
			g.Output("probabilities", npu.Softmax(g.Outputs()[0].Value, 2))
		}
		feed, err := cache.Feed(b.Step, last)
		if err != nil {
			return nil, err
		}
		outputs, err := ref.Run(g, feed, ref.WithContext(ctx))
		if err == nil {
			err = cache.Append(outputs)
		}
		if err != nil {
			return nil, err
		}
		probabilities := simd.As[float32](outputs["probabilities"].Bytes())
		for i := range passages {
			last[i] = draw(probabilities[i*m.vocab:][:m.vocab], random.Float64())
			passages[i] = append(passages[i], last[i])
		}
	}
	return slices.Concat(passages...)[:tokens], nil
}

// draw returns the index at which the running sum of the probabilities passes u.
func draw(probabilities []float32, u float64) int {
	for id, p := range probabilities {
		if u -= float64(p); u < 0 {
			return id
		}
	}
	return len(probabilities) - 1
}
