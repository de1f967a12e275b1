package llm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"npulab/internal/progress"
	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/models/tokenizer"
)

// Generate continues a prompt by up to newTokens tokens, each the likeliest. A stop token is the last.
//
// Values and cycles come from the same programs. A decode program serves until the context has
// doubled, at the cost of its longest, so the rate is a little below that of [Time].
// With a nil device the model runs on cpu_ref, and nothing is timed.
func Generate(m *models.LanguageModel, device *devices.Device, prompt string, newTokens int, opts ...Option) (*Report, error) {
	g, ids, err := newGeneration(m, device, prompt, newTokens, opts)
	if err != nil {
		return nil, err
	}
	// A sequence that is too long is refused before any work.
	last, err := m.Graph(g.stepOf(1, g.longest-1))
	if err != nil {
		return nil, err
	}
	if g.text.tokenizer, err = m.Tokenizer(); err != nil {
		return nil, err
	}
	if err := g.run(ids, newTokens); err != nil {
		return nil, err
	}
	r := &Report{Setup: g.setup(last.Name()), PromptTokens: len(ids), NewTokens: len(g.made)}
	if device != nil {
		if r, err = g.report(len(ids)); err != nil {
			return nil, err
		}
	}
	r.Text, r.Tokens, r.Overflows = g.text.all.String(), g.made, g.overflows
	return r, nil
}

type generation struct {
	*driver
	cache   *models.Cache
	longest int       // the most tokens that the cache will see
	current *runnable // nil before the first step
	// shares has each program so far, the first prefills of them for the prompt.
	shares   []share
	prefills int
	made     []int
	text     textStream
}

// newGeneration also returns the prompt's ids.
func newGeneration(m *models.LanguageModel, device *devices.Device, prompt string, newTokens int, opts []Option) (*generation, []int, error) {
	d, err := newDriver(m, device, opts)
	if err != nil {
		return nil, nil, err
	}
	ids, err := d.encode(prompt)
	switch {
	case err != nil:
		return nil, nil, err
	case len(ids) == 0:
		return nil, nil, errors.New("the prompt is empty; give some text to continue")
	case newTokens < 1 || newTokens > mostTokens:
		return nil, nil, fmt.Errorf("the number of new tokens must be from 1 to %d, not %d", mostTokens, newTokens)
	}
	return &generation{driver: d, cache: m.NewCache(), longest: len(ids) + newTokens - 1}, ids, nil // the last token is not fed back
}

// prefill fills the cache from a prompt, and returns the next token.
func (g *generation) prefill(prompt []int) (next int, err error) {
	for chunk := range slices.Chunk(prompt, cmp.Or(g.chunk, len(prompt))) {
		if next, err = g.advance(g.stepOf(len(chunk), g.cache.Len()), chunk); err != nil {
			return 0, err
		}
	}
	return next, nil
}

func (g *generation) run(prompt []int, newTokens int) (err error) {
	var task *progress.Task
	if g.stream == nil { // a bar would break into the text
		task = progress.Start(g.ctx, "generate", newTokens)
	} else {
		g.ctx = progress.With(g.ctx, func(progress.Update) {})
	}
	defer task.Done()

	next, err := g.prefill(prompt)
	if err != nil {
		return err
	}
	g.prefills, g.text.ids = len(g.shares), slices.Clone(prompt[max(len(prompt)-textContext, 0):])
	for {
		g.made = append(g.made, next)
		task.Add(1)
		stops := slices.Contains(g.model.StopTokens(), next)
		if !stops {
			g.text.add(next)
		}
		done := stops || len(g.made) == newTokens
		if err := g.text.flush(g.stream, done); err != nil || done {
			return err
		}
		if next, err = g.advance(g.stepOf(1, g.room()), []int{next}); err != nil {
			return err
		}
	}
}

// room returns the Past of the decode program. Contexts are powers of two, where RoPE scalings change.
func (g *generation) room() int {
	context := 64
	for context <= g.cache.Len() {
		context *= 2
	}
	return min(context, g.longest) - 1
}

// advance runs a step, on the same ids in every sequence, and returns the next token.
func (g *generation) advance(step models.Step, ids []int) (next int, err error) {
	if g.current == nil || g.current.step != step {
		if g.current, err = g.load(step); err != nil {
			return 0, err
		}
	}
	if len(g.shares) == g.prefills || g.shares[len(g.shares)-1].cost != g.current.cost {
		g.shares = append(g.shares, share{cost: g.current.cost})
	}
	g.shares[len(g.shares)-1].steps++
	feed, err := g.cache.Feed(step, slices.Repeat(ids, step.Batch))
	if err != nil {
		return 0, err
	}
	outputs, err := g.current.run(feed)
	if err != nil {
		return 0, err
	}
	if err := g.cache.Append(outputs); err != nil {
		return 0, err
	}
	return likeliest(row(outputs["logits"], 0))
}

func (g *generation) report(promptTokens int) (*Report, error) {
	if len(g.shares) == g.prefills { // the first token was the last, but the report has a rate
		c, err := g.timeStep(g.stepOf(1, min(promptTokens, g.model.Context()-1)))
		if err != nil {
			return nil, err
		}
		g.shares = append(g.shares, share{c, 1})
	}
	return g.driver.report(promptTokens, len(g.made), g.shares[:g.prefills], g.shares[g.prefills:])
}

// row returns one token's logits, where they lie.
func row(logits *npu.Tensor, i int) []float32 {
	vocabulary := logits.Shape()[2]
	return simd.As[float32](logits.Bytes())[i*vocabulary:][:vocabulary]
}

var errNaN = errors.New("the logits hold NaN or an infinity: the weights are damaged, or a value is too large for its type; " +
	"try --dtype bf16 or f32 (in Go, models.DType), and the same for --kv-cache")

func likeliest(logits []float32) (best int, err error) {
	top := logits[0]
	for id, x := range logits {
		switch {
		case x <= top:
		case x > top:
			best, top = id, x
		default:
			return 0, errNaN
		}
	}
	if math.IsInf(float64(top), 0) {
		return 0, errNaN
	}
	return best, nil
}

// textContext is how many earlier tokens are decoded with a new one, since a decoder may strip a text's first space.
const textContext = 4

// textStream turns tokens into text, and holds back a character until its last byte has come.
type textStream struct {
	tokenizer *tokenizer.Tokenizer
	ids       []int // those that were written, then pending more
	pending   int
	all       strings.Builder
}

func (s *textStream) add(id int) { s.ids, s.pending = append(s.ids, id), s.pending+1 }

func (s *textStream) flush(w io.Writer, final bool) error {
	text, written := s.tokenizer.Decode(s.ids), s.tokenizer.Decode(s.ids[:len(s.ids)-s.pending])
	if !final && strings.HasSuffix(text, "\uFFFD") {
		return nil
	}
	added, follows := strings.CutPrefix(text, written)
	if !follows {
		added = s.tokenizer.Decode(s.ids[len(s.ids)-s.pending:])
	}
	s.ids, s.pending = s.ids[max(len(s.ids)-textContext, 0):], 0
	s.all.WriteString(added)
	if w == nil {
		return nil
	}
	_, err := io.WriteString(w, added)
	return err
}
