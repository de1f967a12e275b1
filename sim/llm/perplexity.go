package llm

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"npulab/internal/progress"
	"npulab/internal/readable"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/sim"
)

// DefaultTextWindow is the tokens in a window of text, unless the model's context is shorter.
const DefaultTextWindow = 1024

// Score is how well a model predicts a text.
type Score struct {
	Perplexity float64 `json:"perplexity"`
	// DType is as in [Setup].
	DType npu.DType `json:"dtype"`
	Quantization
	// Tokens counts those that were predicted: all but the first of each window.
	Tokens       int `json:"scored_tokens"`
	Windows      int `json:"text_windows"`
	WindowTokens int `json:"text_window_tokens"`
	// Overflows are those of the device's accumulators. Only npu_sim counts them.
	Overflows []sim.Overflow `json:"scored_overflows,omitempty"`
}

// Perplexity scores a text in windows with no overlap, of which the last may be short.
// With a nil device the model runs on cpu_ref; with one, through its compiled program.
func Perplexity(m *models.LanguageModel, device *devices.Device, text string, opts ...Option) (*Score, error) {
	d, err := newDriver(m, device, opts)
	if err != nil {
		return nil, err
	}
	windows, err := d.cut(text)
	if err != nil {
		return nil, err
	}
	d.step.Batch, d.step.Tokens = 1, len(windows[0])
	r, err := d.load(d.step)
	if err != nil {
		return nil, err
	}
	task := progress.Start(d.ctx, "perplexity", len(windows))
	defer task.Done()
	score, loss := &Score{DType: d.dtype, Quantization: d.quantization(), Windows: len(windows), WindowTokens: r.step.Tokens}, 0.0
	for _, ids := range windows {
		// No token sees the padding, which comes after it.
		feed, err := m.NewCache().Feed(r.step, slices.Concat(ids, make([]int, r.step.Tokens-len(ids))))
		if err != nil {
			return nil, err
		}
		outputs, err := r.run(feed)
		if err != nil {
			return nil, err
		}
		loss += crossEntropy(outputs["logits"], ids[1:])
		score.Tokens += len(ids) - 1
		task.Add(1)
	}
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return nil, errNaN
	}
	score.Overflows = d.overflows
	score.Perplexity = min(math.Exp(loss/float64(score.Tokens)), math.MaxFloat64)
	return score, nil
}

// Calibration returns the float graph of one window of a text, and a feed for each
// whole window: what package quant calibrates on. [TextWindows] sets their size and number.
func Calibration(m *models.LanguageModel, text string, opts ...Option) (*npu.Graph, []npu.Feed, error) {
	d, err := newDriver(m, nil, opts)
	if err != nil {
		return nil, nil, err
	}
	windows, err := d.cut(text)
	if err != nil {
		return nil, nil, err
	}
	step := models.Step{Tokens: len(windows[0])}
	var feeds []npu.Feed
	for _, ids := range windows {
		if len(ids) < step.Tokens {
			break
		}
		feed, err := d.model.NewCache().Feed(step, ids)
		if err != nil {
			return nil, nil, err
		}
		feeds = append(feeds, feed)
	}
	g, err := d.model.Graph(step)
	if err == nil {
		g, err = g.Author().Window(step.Tokens) // which has no KV cache
	}
	return g, feeds, err
}

// cut returns the windows of a text that are wanted. Each has two tokens or more.
func (d *driver) cut(text string) ([][]int, error) {
	ids, err := d.encode(text)
	if err != nil {
		return nil, err
	}
	if len(ids) < 2 {
		return nil, fmt.Errorf("the text has %s, and nothing can be predicted from fewer than two", readable.Plural(int64(len(ids)), "token"))
	}
	windows := slices.Collect(slices.Chunk(ids, cmp.Or(d.textWindow, max(min(DefaultTextWindow, d.model.Context()), 2))))
	if len(windows[len(windows)-1]) < 2 {
		windows = windows[:len(windows)-1]
	}
	return windows[:min(cmp.Or(d.mostWindows, len(windows)), len(windows))], nil
}

// leastLogit is how far below the largest a logit is taken to be at most. Such a token adds under 1e-13 to a sum of 1 or more.
const leastLogit = -31

var exponential = simd.NewCurve(math.Exp, leastLogit-0.5, 0.5)

// crossEntropy sums, in order, the negative log of the probability that each row of logits gives its target.
func crossEntropy(logits *npu.Tensor, targets []int) (total float64) {
	losses, vocabulary := make([]float64, len(targets)), len(row(logits, 0))
	simd.For(len(targets), 3*vocabulary, func(_, lo, hi int) {
		shifted, powers := make([]float32, vocabulary), make([]float32, vocabulary)
		for i := lo; i < hi; i++ {
			scores := row(logits, i)
			best, _ := likeliest(scores) // a NaN reaches the sum
			for id, x := range scores {
				shifted[id] = max(x-scores[best], leastLogit)
			}
			exponential.Apply(powers, shifted)
			sum := 0.0
			for _, power := range powers {
				sum += float64(power)
			}
			losses[i] = math.Log(sum) + float64(scores[best]) - float64(scores[targets[i]])
		}
	})
	for _, loss := range losses {
		total += loss
	}
	return total
}
