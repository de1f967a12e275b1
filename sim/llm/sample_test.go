package llm

import (
	"math"
	"math/rand/v2"
	"testing"
)

func logOf(weights ...float64) (logits []float32) {
	for _, w := range weights {
		logits = append(logits, float32(math.Log(w)))
	}
	return logits
}

func TestSamplingNarrowsTheSoftmax(t *testing.T) {
	logits := logOf(2, 8, 0, 4, 2)
	for s, want := range map[sampling][]float64{
		{}:                                   {0, 1, 0, 0, 0},
		{temperature: 1e-300}:                {0, 1, 0, 0, 0},
		{temperature: 1}:                     {2, 8, 0, 4, 2},
		{temperature: 0.5}:                   {4, 64, 0, 16, 4},
		{temperature: 1, topK: 2}:            {0, 8, 0, 4, 0},
		{temperature: 1, topK: 3}:            {2, 8, 0, 4, 2}, // a tie
		{temperature: 1, topP: 0.6}:          {0, 8, 0, 4, 0},
		{temperature: 1, topP: 0.6, topK: 2}: {0, 1, 0, 0, 0},
		{temperature: 0.5, topP: 0.6}:        {0, 1, 0, 0, 0},
	} {
		got, total := must(s.distribution(logits)), 0.0
		for _, w := range want {
			total += w
		}
		for id, w := range want {
			if math.Abs(got.of(id)-w/total) > 1e-6 {
				t.Errorf("%+v: got %v, want the ratios %v", s, got, want)
				break
			}
		}
	}
}

func TestVerifiedDraftsAreDrawnFromTheModel(t *testing.T) {
	const draws = 20000
	random := rand.New(rand.NewPCG(1, 2))
	near := func(count int, p float64) bool {
		return math.Abs(float64(count)-draws*p) <= 4*math.Sqrt(draws*p*(1-p))+1e-6
	}
	for _, s := range []sampling{{}, {temperature: 1}, {temperature: 0.7, topK: 3}, {temperature: 2, topP: 0.7}} {
		model, draft := must(s.distribution(logOf(5, 1, 3, 0, 9))), must(s.distribution(logOf(4, 6, 0, 2, 3)))
		counts, kept, overlap := make([]int, 5), 0, 0.0
		for range draws {
			proposed := draft.draw(random)
			id := model.verify(proposed, draft, random)
			if counts[id]++; id == proposed {
				kept++
			}
		}
		for id, count := range counts {
			if overlap += min(model.of(id), draft.of(id)); !near(count, model.of(id)) {
				t.Errorf("%+v: the counts are %v, from %v", s, counts, model)
			}
		}
		if !near(kept, overlap) {
			t.Errorf("%+v: %d were kept, though the two overlap by %.3f", s, kept, overlap)
		}
	}
}
