package models

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"npulab/npu/models/internal/chat"
	"npulab/npu/models/tokenizer"
)

// Message is one turn of a conversation. Its role is "system", "user" or "assistant".
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// ErrNoChatTemplate is the error of [LanguageModel.EncodeChat] for a model that was not tuned to chat.
var ErrNoChatTemplate = errors.New("the model has no chat template")

// HasChatTemplate says whether the model comes with a chat template, even one that cannot be read.
func (m *LanguageModel) HasChatTemplate() bool {
	_, _, err := m.chat()
	return !errors.Is(err, ErrNoChatTemplate)
}

func (m *LanguageModel) chat() (template *chat.Template, t *tokenizer.Tokenizer, err error) {
	if m.template != nil {
		template, err = m.template()
	}
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("the chat template: %w", err)
	case template == nil:
		return nil, nil, ErrNoChatTemplate
	}
	t, err = m.Tokenizer()
	return template, t, err
}

// EncodeChat returns the ids of a conversation in the model's own template, up to where its next turn begins.
// They are those of transformers' apply_chat_template, but a message cannot end its turn or begin another:
// special tokens that it spells are read as ordinary characters.
func (m *LanguageModel) EncodeChat(messages []Message, opts ...Option) ([]int, error) {
	template, t, err := m.chat()
	if err != nil {
		return nil, err
	}
	// DeepSeek's <｜User｜> is not marked as special. A model's own <think> has to stay, for the template to find.
	isMarkup := func(token string) bool {
		return strings.ContainsAny(token[:1], "<[") && strings.Contains(template.Source, token)
	}
	var quoted []chat.Message
	for _, message := range messages {
		also := isMarkup
		if message.Role == "assistant" {
			also = nil
		}
		quoted = append(quoted, chat.Message{Role: message.Role, Content: t.Quote(message.Content, also)})
	}
	text, err := template.Render(newSettings(opts).ctx, quoted, true)
	if err != nil {
		return nil, fmt.Errorf("the chat template: %w", err)
	}
	return t.EncodeQuoted(text)
}

// ChatStopTokens returns the ids that end the model's turn: those of [LanguageModel.StopTokens], the tokenizer's
// eos_token, and the special token that the template puts after an answer. Many configs give only the first.
func (m *LanguageModel) ChatStopTokens(opts ...Option) ([]int, error) {
	template, t, err := m.chat()
	if err != nil {
		return nil, err
	}
	const answer = "Forty-two"
	ctx := newSettings(opts).ctx
	text, err := template.Render(ctx, []chat.Message{{Role: "user", Content: "Why?"}, {Role: "assistant", Content: answer}}, false)
	if err != nil && !errors.As(err, new(chat.Refusal)) { // One that refuses this exchange shows no such token.
		return nil, fmt.Errorf("the chat template: %w", err)
	}
	_, after, _ := strings.Cut(text, answer)
	stop := m.StopTokens()
	for _, ending := range []string{strings.TrimSpace(after), template.Tokens["eos_token"]} {
		if ids, _ := t.EncodeQuoted(ending); len(ids) > 0 && t.IsSpecial(ids[0]) && !slices.Contains(stop, ids[0]) {
			stop = append(stop, ids[0])
		}
	}
	return stop, nil
}
