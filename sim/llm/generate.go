package llm

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"

	"npulab/internal/lists"
	"npulab/internal/progress"
	"npulab/npu/devices"
	"npulab/npu/models"
)

// Generate answers a prompt in up to newTokens tokens, each the likeliest unless there is a [Temperature]. A stop token is
// the last. A model with no chat template continues the prompt as plain text; see [Chat]. For several turns, use a [Conversation].
//
// Values and cycles come from the same programs. A decode program serves until the context has
// doubled, at the cost of its longest, so the rate is a little below that of [Time].
// With a nil device the model runs on cpu_ref, and nothing is timed.
func Generate(m *models.LanguageModel, device *devices.Device, prompt string, newTokens int, opts ...Option) (*Report, error) {
	c, err := NewConversation(m, device, opts...)
	if err != nil {
		return nil, err
	}
	c.oneTurn = true
	return c.Say(prompt, newTokens)
}

// turn is the making of one answer.
type turn struct {
	*Conversation
	ctx      context.Context
	stream   io.Writer
	sampling sampling
	source   rand.PCG // the conversation takes it only if the turn succeeds
	random   *rand.Rand

	text              []int // the prompt, and then the answer so far
	prompt, newTokens int
	prefills          []share
	decodes           []tally
	met               Speculation
}

// tally adds up the runs of one decode program.
type tally struct {
	*cost
	steps, tokens int
	drafts        []share
}

// run leaves in the caches no draft that the answer lacks, and nothing of a turn that fails.
// The next turn would otherwise read less than it should, and its cost and rounding would change.
func (t *turn) run() (r *Report, err error) {
	settle := func(s *sequence, text func() []int) (atEnd func()) {
		s.follow(text())
		before := len(s.cached)
		return func() {
			if s.follow(text()); err != nil {
				s.truncate(before)
			}
		}
	}
	defer settle(t.target, func() []int { return t.text })()
	if t.draft != nil {
		defer settle(t.draft, t.draftText)()
	}
	return t.write()
}

func (t *turn) write() (*Report, error) {
	var task *progress.Task
	if t.stream == nil { // a bar would break into the text
		task = progress.Start(t.ctx, "generate", t.newTokens)
	} else if t.target.ctx = progress.With(t.ctx, func(progress.Update) {}); t.draft != nil {
		t.draft.ctx = t.target.ctx
	}
	defer task.Done()

	out := textStream{tokenizer: t.tokenizer}
	if !t.chats {
		out.ids = slices.Clone(t.text[max(t.prompt-textContext, 0):])
	}
	cached := len(t.target.cached)
	for made, err := t.prefill(); ; made, err = t.decode() {
		if err != nil {
			return nil, err
		}
		for _, id := range made {
			t.text = append(t.text, id)
			task.Add(1)
			stops := slices.Contains(t.stop, id)
			if !stops {
				out.add(id)
			}
			done := stops || len(t.text) == t.prompt+t.newTokens
			if err := out.flush(t.stream, done); err != nil {
				return nil, err
			}
			if done {
				return t.report(cached, out.all.String())
			}
		}
	}
}

// prefill has both models read the prompt, and returns the first token.
func (t *turn) prefill() ([]int, error) {
	logits, steps, err := t.target.prefill(t.text)
	if err != nil {
		return nil, err
	}
	var drafts []share
	if t.draft != nil {
		if _, drafts, err = t.draft.prefill(t.draftText()); err != nil {
			return nil, inDraft(err)
		}
	}
	if t.target.device != nil {
		for _, s := range slices.Backward(steps) {
			t.prefills, drafts = slices.Insert(t.prefills, 0, share{t.target.served(s.cost, drafts, 0), 1}), nil
		}
	}
	next, err := t.sampling.distribution(logits)
	return []int{next.draw(t.random)}, err
}

// decode runs a step of the model, and returns the proposed tokens that it keeps and one of its own.
func (t *turn) decode() (made []int, err error) {
	last := t.target.follow(t.text)
	// No token is proposed that the answer has no room for, or that plain decoding would give to a longer program.
	room := min(t.prompt+t.newTokens-1, t.target.context(1)) - len(t.text)
	proposed, odds, drafts, err := t.propose(min(t.target.speculation.tokens, room))
	if err != nil {
		return nil, inDraft(err)
	}
	logits, c, err := t.target.decode(slices.Concat(last, proposed), false)
	if err != nil {
		return nil, err
	}
	for i, goesOn := 0, true; goesOn; i++ {
		next, err := t.sampling.distribution(logits[i])
		if err != nil {
			return nil, err
		}
		if i == len(proposed) {
			made = append(made, next.draw(t.random))
			break
		}
		made = append(made, next.verify(proposed[i], odds[i], t.random))
		if t.met.Checked++; made[i] == proposed[i] {
			t.met.Accepted++
		}
		goesOn = made[i] == proposed[i] && !slices.Contains(t.stop, made[i])
	}
	t.met.Proposed += len(proposed)
	t.count(c, len(made), drafts)
	return made, nil
}

// propose has the draft model write k tokens, and returns what it drew each from.
func (t *turn) propose(k int) (proposed []int, odds []distribution, steps []share, err error) {
	for range k {
		logits, c, err := t.draft.decode(t.draft.follow(append(t.draftText(), proposed...)), true)
		if err != nil {
			return nil, nil, nil, err
		}
		next, err := t.sampling.distribution(logits[0][:min(len(logits[0]), t.target.model.Vocabulary())])
		if err != nil {
			return nil, nil, nil, err
		}
		proposed, odds, steps = append(proposed, next.draw(t.random)), append(odds, next), append(steps, share{c, 1})
	}
	return proposed, odds, steps, nil
}

// draftText is a copy of the text. Where the model has drawn padding that the draft model lacks, another token stands in.
func (t *turn) draftText() []int {
	return lists.Map(t.text, func(id int) int { return min(id, t.draft.model.Vocabulary()-1) })
}

func (t *turn) count(c *cost, tokens int, drafts []share) {
	i := slices.IndexFunc(t.decodes, func(old tally) bool { return old.cost == c })
	if i < 0 {
		i, t.decodes = len(t.decodes), append(t.decodes, tally{cost: c})
	}
	sum := &t.decodes[i]
	sum.steps, sum.tokens, sum.drafts = sum.steps+1, sum.tokens+tokens, append(sum.drafts, drafts...)
}

func (t *turn) report(cached int, text string) (r *Report, err error) {
	d, made, steps := t.target.driver, t.text[t.prompt:], 0
	for _, sum := range t.decodes {
		steps += sum.steps
	}
	if d.device == nil {
		r = &Report{Setup: d.setup(d.model.Name()), PromptTokens: t.prompt, NewTokens: len(made)}
	} else if r, err = t.costs(); err != nil {
		return nil, err
	}
	r.Text, r.Tokens, r.Overflows, r.Chat, r.CachedTokens = text, made, d.overflows, t.chats, cached
	if s := r.Speculation; s != nil {
		s.Proposed, s.Checked, s.Accepted = t.met.Proposed, t.met.Checked, t.met.Accepted
		s.Acceptance, s.TokensPerStep = ratio(float64(s.Accepted), float64(s.Checked)), ratio(float64(len(made)-1), float64(steps))
	}
	return r, nil
}

func (t *turn) costs() (*Report, error) {
	d := t.target.driver
	if t.decodes == nil { // the first token was the last, but the report has a rate
		c, err := d.timeStep(d.stepOf(1, min(t.prompt, d.model.Context()-1)))
		if err != nil {
			return nil, err
		}
		t.count(c, 1, nil)
	}
	var decodes []share
	resident := t.prefills[len(t.prefills)-1].drafts
	for _, sum := range t.decodes {
		steps := float64(sum.steps)
		if sum.drafts == nil && resident != nil { // the draft model takes its memory though it does not run
			sum.drafts = []share{{resident[len(resident)-1].cost, 0}}
		}
		for i := range sum.drafts {
			sum.drafts[i].steps /= steps
		}
		decodes, resident = append(decodes, share{d.served(sum.cost, sum.drafts, float64(sum.tokens)/steps), steps}), sum.drafts
	}
	return d.report(t.prompt, len(t.text)-t.prompt, t.prefills, decodes)
}
