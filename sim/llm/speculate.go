package llm

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"npulab/internal/readable"
	"npulab/npu/models"
)

// Draft decodes speculatively: a small model with the same vocabulary proposes tokens, and one step of the
// model checks them all. The draft shares the device and the settings, but has its own split over chips,
// and of a [Plan] takes only the scheme.
func Draft(m *models.LanguageModel) Option { return func(s *settings) { s.speculation.draft = m } }

// DraftTokens sets how many tokens are proposed for each step. The default is 4.
func DraftTokens(k int) Option { return func(s *settings) { s.speculation.tokens = k } }

// Acceptance has [Time] and [Sweep] decode speculatively. p is the probability that a proposed token is kept if all
// before it were, so a step that checks k gives 1 + p + … + pᵏ tokens. Without a [Draft], proposing costs nothing.
func Acceptance(p float64) Option { return func(s *settings) { s.speculation.acceptance = &p } }

// SameTokens makes sure that greedy speculation writes what plain decoding does. A step of several tokens adds up its
// attention in another order, which can turn a close choice. With this option that step gives only its cost,
// and the values come from steps of one token. It stands for kernels that round alike for any number of tokens.
func SameTokens() Option { return func(s *settings) { s.speculation.sameTokens = true } }

const defaultDraftTokens = 4

type speculation struct {
	draft      *models.LanguageModel
	tokens     int
	acceptance *float64
	sameTokens bool
}

func (s speculation) yield() (tokens float64) {
	for range s.tokens + 1 {
		tokens = 1 + tokens**s.acceptance
	}
	return tokens
}

// Speculation says how tokens were proposed, and how many were kept.
type Speculation struct {
	// Draft is the draft model, or empty if proposing cost nothing.
	Draft       string `json:"draft,omitempty"`
	DraftTokens int    `json:"draft_tokens"`
	// Acceptance is as [Acceptance] takes it. If it was measured, it is Accepted over Checked.
	Acceptance    float64 `json:"acceptance"`
	TokensPerStep float64 `json:"tokens_per_step"`
	// SameTokens says that the values came from steps of one token; see [SameTokens].
	SameTokens bool `json:"same_tokens,omitempty"`
	// Only a run has these. The proposed tokens that follow a rejected one are not checked.
	Proposed int `json:"proposed,omitempty"`
	Checked  int `json:"checked,omitempty"`
	Accepted int `json:"accepted,omitempty"`
}

// String describes the speculation in a line.
func (s *Speculation) String() string {
	source := "at no cost"
	if s.Draft != "" {
		source = "by " + s.Draft
	}
	text := fmt.Sprintf("%s proposed %s; acceptance %.2f", readable.Plural(int64(s.DraftTokens), "token"), source, s.Acceptance)
	if s.Proposed > 0 {
		text += fmt.Sprintf(" (%d of %d checked)", s.Accepted, s.Checked)
	}
	if text += fmt.Sprintf("; %.2f tokens a step", s.TokensPerStep); s.SameTokens {
		text += "; values from steps of one token"
	}
	return text
}

// describeSpeculation returns nil if there is none.
func (d *driver) describeSpeculation() *Speculation {
	if d.speculation.tokens == 0 {
		return nil
	}
	s := &Speculation{DraftTokens: d.speculation.tokens, SameTokens: d.speculation.sameTokens}
	if d.speculation.draft != nil {
		s.Draft = d.speculation.draft.Name()
	}
	if d.speculation.acceptance != nil {
		s.Acceptance, s.TokensPerStep = *d.speculation.acceptance, d.speculation.yield()
	}
	return s
}

// prepareServing checks what surrounds the model's steps, and makes the draft model's driver.
func (d *driver) prepareServing(opts []Option) (err error) {
	s := &d.speculation
	speculates := s.draft != nil || s.acceptance != nil
	switch {
	case !(d.serverMS >= 0 && d.serverMS <= 1e9):
		return fmt.Errorf("the host's time for a step must be from 0 to 1e9 ms, not %v", d.serverMS)
	case s.tokens < 0 || s.tokens > models.MostUndone:
		return fmt.Errorf("a step can check from 1 to %d draft tokens, not %d", models.MostUndone, s.tokens)
	case s.acceptance != nil && !(*s.acceptance >= 0 && *s.acceptance <= 1):
		return fmt.Errorf("the acceptance is a probability, from 0 to 1, not %v", *s.acceptance)
	case !speculates && s.tokens > 0:
		return errors.New("draft tokens need --draft or --acceptance (in Go, llm.Draft or llm.Acceptance)")
	case !speculates:
		return nil
	}
	if s.tokens = cmp.Or(s.tokens, defaultDraftTokens); s.draft == nil {
		return nil
	}
	if own, other := d.model.Vocabulary(), s.draft.Vocabulary(); max(own-other, other-own) > mostPadding {
		return fmt.Errorf("the model has a vocabulary of %d tokens, and the draft model %d; %s", own, other, sameVocabulary)
	}
	d.drafter, err = newDriver(s.draft, d.device, append(slices.Clone(opts), func(own *settings) {
		if own.speculation, own.spread = (speculation{}), (spread{allReduce: own.spread.allReduce}); s.draft != d.model {
			own.plan = nil
		}
	}))
	return inDraft(err)
}

// mostPadding is how far the tables of models with one tokenizer may differ. Qwen2.5's do by 128 rows.
const mostPadding = 512

const sameVocabulary = "choose a draft with the same tokenizer, such as a smaller model of the same family"

func inDraft(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the draft model: %w", err)
}

// checking turns decode steps into steps that check drafts, if there are any. None passes the context of last.
func (d *driver) checking(last share, shares ...share) []share {
	s := d.speculation
	if s.acceptance == nil {
		return shares
	}
	mostPast := max(last.step.Past-s.tokens, 0)
	for i, plain := range shares {
		step := d.stepOf(s.tokens+1, min(plain.step.Past, mostPast))
		step.LastOnly = false
		shares[i] = share{&cost{step: step}, plain.steps / s.yield()}
	}
	return shares
}

// prepareToTime is for steps that will not be run. Chips are split to suit the last.
func (d *driver) prepareToTime(last models.Step) error {
	if d.onlyTimes, d.divided.decisive = true, last; d.drafter == nil {
		return nil
	}
	if d.speculation.acceptance == nil {
		return errors.New("to time a draft model, give --acceptance (in Go, llm.Acceptance); to measure that, let the two write text")
	}
	d.drafter.onlyTimes, d.drafter.divided.decisive = true, d.drafter.stepOf(1, last.Past)
	return nil
}

// timeDrafts returns the draft model's steps for one of the model's. It too has to read the prompt.
func (d *driver) timeDrafts(step models.Step) (drafts []share, err error) {
	if d.drafter == nil {
		return nil, nil
	}
	add := func(tokens, past int, steps float64) {
		if steps > 0 && err == nil {
			var c *cost
			c, err = d.drafter.timeStep(d.drafter.stepOf(tokens, past))
			drafts = append(drafts, share{c, steps})
		}
	}
	if k := d.speculation.tokens; step.LastOnly {
		add(step.Tokens, step.Past, 1)
	} else {
		// When all were kept, the draft has yet to read its own last token, so its next step takes two.
		behind := math.Pow(*d.speculation.acceptance, float64(k))
		add(1, step.Past+k/2, float64(k)-behind)
		add(2, max(step.Past-1, 0), behind)
	}
	if err != nil {
		return nil, inDraft(err)
	}
	return drafts, nil
}
