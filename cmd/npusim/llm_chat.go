package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/pflag"

	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/sim/llm"
)

// serving has the flags for how text is written, and for what a server does around each step.
type serving struct {
	Prompts           []string // one for each turn
	Chat              bool
	System            string
	Temperature, TopP float64
	TopK, Seed        int

	Draft       string
	DraftTokens int
	Acceptance  float64
	SameTokens  bool
	HostMS      float64

	given func(flag string) bool
}

func servingFlags(flags *pflag.FlagSet, s *serving) {
	s.given = flags.Changed
	flags.StringArrayVar(&s.Prompts, "prompt", nil, "answer or continue this `TEXT`, and print the tokens as they come; repeat for more turns")
	flags.BoolVar(&s.Chat, "chat", false, "put the prompt in the model's chat template, the default if it has one; with false, continue plain text")
	flags.StringVar(&s.System, "system", "", "begin the chat with this system `MESSAGE`")
	flags.Float64Var(&s.Temperature, "temperature", 0, "draw tokens at random, at temperature `T` (default 0: take the likeliest)")
	flags.Var(count{&s.TopK, 1}, "top-k", "draw only from the `K` likeliest tokens")
	flags.Float64Var(&s.TopP, "top-p", 0, "draw only from the fewest tokens whose probabilities add up to `P`")
	flags.IntVar(&s.Seed, "seed", 0, "seed the draws with `N`")
	flags.StringVar(&s.Draft, "draft", "", "decode speculatively, with tokens that a smaller `MODEL` proposes")
	flags.Var(count{&s.DraftTokens, 1}, "draft-tokens", "propose `K` tokens for each step (default 4)")
	flags.Float64Var(&s.Acceptance, "acceptance", 0, "time speculative decoding, in which a proposed token is kept with probability `P` if all before it were")
	flags.BoolVar(&s.SameTokens, "same-tokens", false, "with a draft, take values from steps of one token, so that rounding cannot change the text")
	flags.Float64Var(&s.HostMS, "host-ms", 0, "add `MS` milliseconds of a server's software to each step")
}

func (s *serving) checkServing() error {
	writes := len(s.Prompts) > 0
	for _, flag := range []string{"system", "temperature", "top-k", "top-p", "seed"} {
		if s.given(flag) && !writes {
			return usagef("--%s needs --prompt", flag)
		}
	}
	switch {
	case slices.Contains(s.Prompts, ""):
		return usagef("--prompt is empty")
	case s.Chat && !writes:
		return usagef("--chat needs --prompt")
	case (s.given("top-k") || s.given("top-p")) && !s.given("temperature"):
		return usagef("--top-k and --top-p need --temperature, such as 1")
	case s.given("top-p") && !(s.TopP > 0 && s.TopP <= 1):
		return usagef("--top-p must be above 0, and at most 1")
	case writes && s.given("acceptance"):
		return usagef("give either --prompt or --acceptance, not both; a run with --draft measures its own")
	case !writes && s.Draft != "" && !s.given("acceptance"):
		return usagef("--draft needs --acceptance to time it, or --prompt to run it")
	case s.SameTokens && (s.Draft == "" || !writes):
		return usagef("--same-tokens needs --draft and --prompt")
	case s.DraftTokens > 0 && s.Draft == "" && !s.given("acceptance"):
		return usagef("--draft-tokens needs --draft or --acceptance")
	}
	return nil
}

// servingOptions loads the draft model, if it is not m.
func (l *llmJob) servingOptions(ctx context.Context, m *models.LanguageModel) (opts []llm.Option, err error) {
	opts = []llm.Option{
		llm.System(l.System), llm.Temperature(l.Temperature), llm.TopK(l.TopK), llm.TopP(l.TopP), llm.Seed(l.Seed),
		llm.DraftTokens(l.DraftTokens), llm.HostMS(l.HostMS),
	}
	if l.given("chat") {
		opts = append(opts, llm.Chat(l.Chat))
	}
	if l.given("acceptance") {
		opts = append(opts, llm.Acceptance(l.Acceptance))
	}
	if l.SameTokens {
		opts = append(opts, llm.SameTokens())
	}
	if l.Draft == "" {
		return opts, nil
	}
	if l.Draft != l.Spec {
		m, err = models.LoadLanguageModel(l.Draft, append(l.options, models.WithContext(ctx))...)
	}
	return append(opts, llm.Draft(m)), err
}

// write answers each prompt in turn, and prints the text as it comes unless JSON is wanted. The result's figures are the last turn's.
func (l *llmJob) write(r *llmResult, console streams, m *models.LanguageModel, board *devices.Device, newTokens int, opts []llm.Option) (err error) {
	say := func(prompt string, newTokens int, own ...llm.Option) (*llm.Report, error) {
		return llm.Generate(m, board, prompt, newTokens, append(opts, own...)...)
	}
	if len(l.Prompts) > 1 {
		if r.conversation, err = llm.NewConversation(m, board, opts...); err != nil {
			return err
		}
		say = r.conversation.Say
	}
	chats := l.Chat || !l.given("chat") && m.HasChatTemplate()
	for i, prompt := range l.Prompts {
		shown := prompt
		if chats {
			if shown = fmt.Sprintf("> %s\n", prompt); i > 0 {
				shown = "\n\n" + shown
			}
		}
		var stream llm.Option
		if !l.JSON {
			stream = llm.Stream(&afterPrompt{console.Out, shown})
		}
		if r.Report, err = say(prompt, newTokens, stream); err != nil {
			return err
		}
		r.Text, r.transcript = &r.Report.Text, r.transcript+shown+r.Report.Text
	}
	if r.conversation != nil {
		r.Turns = r.conversation.Turns
	}
	return nil
}

// afterPrompt writes the prompt before the first text, so that a run that fails at once prints nothing.
type afterPrompt struct {
	to     io.Writer
	prompt string
}

func (a *afterPrompt) Write(text []byte) (int, error) {
	_, err := io.WriteString(a.to, a.prompt+string(text))
	a.prompt = ""
	return len(text), err
}
