package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"

	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/models/tokenizer"
)

// Chat says whether a prompt is a message in the model's chat template, or plain text to continue.
// By default it is a message if the model has a template.
func Chat(on bool) Option { return func(s *settings) { s.chat = &on } }

// System begins a chat with a system message, in place of any that the template would write.
func System(text string) Option { return func(s *settings) { s.system = text } }

// Conversation is a text that grows by turns. It keeps the quantized weights, the KV cache and
// the decode programs from one turn to the next. It is not safe for concurrent use.
type Conversation struct {
	// Turns has the report of each turn so far.
	Turns []*Report

	ctx           context.Context
	target, draft *sequence
	tokenizer     *tokenizer.Tokenizer
	source        rand.PCG
	stop          []int
	chats         bool
	messages      []models.Message // of a chat
	plain         []int            // the text, if it is no chat
	oneTurn       bool             // so no program needs room for another
}

// NewConversation begins a conversation. With a nil device the model runs on cpu_ref, and nothing is timed.
func NewConversation(m *models.LanguageModel, device *devices.Device, opts ...Option) (*Conversation, error) {
	d, err := newDriver(m, device, opts)
	if err != nil {
		return nil, err
	}
	if d.speculation.acceptance != nil {
		return nil, errors.New("an acceptance is for timing alone, since a run measures its own; to write text, give only --draft (in Go, llm.Draft)")
	}
	c := &Conversation{ctx: d.ctx, target: newSequence(d), source: d.sampling.newSource(), stop: m.StopTokens()}
	if c.tokenizer, err = d.tokenizer(); err != nil {
		return nil, err
	}
	if d.drafter != nil {
		if err := c.addDraft(d.drafter); err != nil {
			return nil, inDraft(err)
		}
	}
	if c.chats = m.HasChatTemplate(); d.chat != nil {
		c.chats = *d.chat
	}
	switch {
	case (c.chats || d.system != "") && !m.HasChatTemplate():
		return nil, fmt.Errorf("%w; take an instruction-tuned one, put a chat_template.jinja in its folder, "+
			"or continue plain text without --chat and --system (in Go, llm.Chat and llm.System)", models.ErrNoChatTemplate)
	case d.system != "" && !c.chats:
		return nil, errors.New("plain text has no system message; leave out --system or --chat=false (in Go, llm.System or llm.Chat)")
	case d.system != "":
		c.messages = []models.Message{{Role: "system", Content: d.system}}
	}
	if c.chats {
		c.stop, err = m.ChatStopTokens(models.WithContext(d.ctx))
	}
	if err != nil {
		return nil, orPlain(err)
	}
	return c, nil
}

func orPlain(err error) error {
	return fmt.Errorf("%w; --chat=false (in Go, llm.Chat(false)) continues plain text", err)
}

func (c *Conversation) addDraft(d *driver) error {
	t, err := d.tokenizer()
	if err != nil {
		return err
	}
	for id := range min(t.Len(), c.tokenizer.Len()) {
		if own, other := c.tokenizer.Decode([]int{id}), t.Decode([]int{id}); own != other {
			return fmt.Errorf("its token %d is %q, and the model's is %q; %s", id, other, own, sameVocabulary)
		}
	}
	c.draft = newSequence(d)
	return nil
}

// Say adds the user's message, and returns the model's answer of up to newTokens tokens, with its cost.
// Without a chat template it adds plain text. A turn that fails leaves the conversation as it was.
//
// The options hold for this turn. They can be [Stream], [WithContext], [Temperature], [TopK], [TopP] and [Seed],
// from which the conversation's random numbers begin again.
func (c *Conversation) Say(text string, newTokens int, opts ...Option) (*Report, error) {
	t, err := c.begin(text, newTokens, opts)
	if err != nil {
		return nil, err
	}
	r, err := t.run()
	if err != nil {
		return nil, err
	}
	c.source = t.source
	answer := r.Tokens
	if slices.Contains(c.stop, answer[len(answer)-1]) {
		answer = answer[:len(answer)-1]
	}
	if c.plain = slices.Concat(t.text[:t.prompt], answer); c.chats {
		// A message holds no special tokens. What comes before one, as gpt-oss's analysis does, is not part of the answer.
		for i, id := range slices.Backward(answer) {
			if c.tokenizer.IsSpecial(id) {
				answer = answer[i+1:]
				break
			}
		}
		c.messages = append(c.messages, models.Message{Role: "user", Content: text}, models.Message{Role: "assistant", Content: c.tokenizer.Decode(answer)})
	}
	c.Turns = append(c.Turns, r)
	return r, nil
}

// Messages returns the chat so far, as its template is given it.
func (c *Conversation) Messages() []models.Message { return slices.Clone(c.messages) }

// begin refuses a turn that cannot be run, before any work.
func (c *Conversation) begin(text string, newTokens int, opts []Option) (*turn, error) {
	if c == nil || c.target == nil {
		return nil, errors.New("there is no conversation; get one from llm.NewConversation")
	}
	own := settings{ctx: c.ctx, stream: c.target.stream, sampling: c.target.sampling}
	own.sampling.seeded = false
	lists.Configure(&own, opts)
	t := &turn{Conversation: c, ctx: own.ctx, stream: own.stream, sampling: own.sampling, source: c.source, newTokens: newTokens}
	own.ctx, own.stream, own.sampling = nil, nil, sampling{}
	switch {
	case !reflect.ValueOf(own).IsZero():
		return nil, errors.New("a turn takes only Stream, WithContext and the options for sampling; give the others to llm.NewConversation")
	case text == "":
		return nil, errEmptyPrompt
	case newTokens < 1 || newTokens > mostTokens:
		return nil, fmt.Errorf("the number of new tokens must be from 1 to %d, not %d", mostTokens, newTokens)
	}
	err := t.sampling.check()
	if err != nil {
		return nil, err
	}
	if t.random = rand.New(&t.source); t.sampling.seeded {
		t.source = t.sampling.newSource()
	}
	if t.text, err = t.encode(text); err != nil {
		return nil, err
	}
	if t.prompt = len(t.text); t.prompt == 0 {
		return nil, errEmptyPrompt
	}
	longest := t.prompt + newTokens - 1 // the last token is not fed back
	if err := t.prepare(c.target, longest); err != nil || c.draft == nil {
		return t, err
	}
	return t, inDraft(t.prepare(c.draft, longest))
}

var errEmptyPrompt = errors.New("the prompt is empty; give some text")

// encode returns the ids of all that has been said, and of text.
func (t *turn) encode(text string) ([]int, error) {
	switch {
	case t.chats:
		ids, err := t.target.model.EncodeChat(append(t.Messages(), models.Message{Role: "user", Content: text}), models.WithContext(t.ctx))
		if err != nil && t.ctx.Err() == nil {
			err = orPlain(err)
		}
		return ids, err
	case t.Turns == nil:
		return t.tokenizer.TryEncode(text)
	}
	ids, err := t.tokenizer.EncodeQuoted(text)
	return slices.Concat(t.plain, ids), err
}

func (t *turn) prepare(s *sequence, longest int) error {
	if s.planError != nil || s.divided.err != nil { // as when the last turn was interrupted
		s.planning, s.planError, s.divided = sync.Once{}, nil, divided{}
	}
	s.divided.decisive = cmp.Or(s.divided.decisive, s.stepOf(1, longest-1))
	if s.ctx, s.overflows, s.longest = t.ctx, nil, longest; !t.oneTurn {
		s.longest = max(longest, min(s.model.Context(), mostTokens))
	}
	_, err := s.model.Graph(s.stepOf(1, longest-1))
	return err
}

// String gives a table of the turns and their costs.
func (c *Conversation) String() string { return table.Text(c.table()) }

// MIMEBundle gives the table of [Conversation.String] as HTML, for notebooks.
func (c *Conversation) MIMEBundle() (map[string][]byte, error) { return table.Bundle(c.table()), nil }

func (c *Conversation) table() table.Table {
	if c == nil || len(c.Turns) == 0 {
		return table.Table{Title: "a conversation with no turns; Say adds one"}
	}
	t, timed := table.New("Turns of "+c.Turns[0].Setup.String(), ">turn", ">prompt", ">cached", ">new"), c.Turns[0].Device != ""
	if timed {
		t = table.New(t.Title+simulated, ">turn", ">prompt", ">cached", ">new", ">first token", ">tokens/s", ">energy")
	}
	for i, r := range c.Turns {
		cells := lists.Map([]int{i + 1, r.PromptTokens, r.CachedTokens, r.NewTokens}, func(n int) string { return readable.Count(int64(n)) })
		if mj := r.Prefill.EnergyMJ; timed {
			if r.NewTokens > 1 { // else no decode step ran
				mj += r.Decode.EnergyMJ
			}
			cells = append(cells, duration(r.PrefillMS), readable.Number(r.DecodeTokensPerS), energy(mj, ""))
		}
		t.Add(cells...)
	}
	return t
}
