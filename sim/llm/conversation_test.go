package llm

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/test/lmtest"
)

func TestATurnReadsOnlyWhatIsNew(t *testing.T) {
	m := must(models.LoadLanguageModel(lmtest.Chat(t, lmtest.Llama(t))))
	for _, window := range []int{0, 6} {
		opts := []Option{KVCache(npu.F32), Window(window, 0)}
		c := must(NewConversation(m, must(devices.Get("systolic")), append(opts, System("Be brief."))...))
		first := must(c.Say("Hello", 5))
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := c.Say("Lost", 5, WithContext(cancelled)); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}
		second := must(c.Say("Why?", 5))

		// The second answer is that of one pass over the whole chat.
		ids := must(m.EncodeChat(c.Messages()[:4]))
		fresh := newSequence(must(newDriver(m, nil, opts)))
		for i, token := range second.Tokens {
			fresh.follow([]int{-1})
			if logits, _, err := fresh.prefill(slices.Concat(ids, second.Tokens[:i])); err != nil || logits[token] < slices.Max(logits)-1e-4 {
				t.Errorf("window %d: token %d is not the likeliest; %v", window, i, err)
			}
		}
		if second.PromptTokens != len(ids) || second.CachedTokens < first.PromptTokens || second.Prefill.Tokens != len(ids)-second.CachedTokens {
			t.Errorf("of %d tokens, the second turn read %d:\n%v", len(ids), second.Prefill.Tokens, c)
		}
		if second.Decode.Profile != first.Decode.Profile || len(c.Messages()) != 5 || c.Messages()[2].Content != first.Text {
			t.Errorf("the decode step was compiled again, or the messages are wrong: %q", c.Messages())
		}
	}
}

func TestChatIsTheDefaultAndStopsAtTheEndOfATurn(t *testing.T) {
	folder := lmtest.Chat(t, lmtest.Llama(t))
	m := must(models.LoadLanguageModel(folder))
	if chat, plain := must(Generate(m, nil, "Hi", 1)), must(Generate(m, nil, "Hi", 1, Chat(false))); !chat.Chat || chat.PromptTokens != 10 || plain.Chat || plain.PromptTokens != 2 {
		t.Errorf("the prompts have %d and %d tokens", chat.PromptTokens, plain.PromptTokens)
	}
	// So hot, every token is as likely as the one that ends a turn.
	r := must(Generate(m, nil, "Hi", 150, Temperature(1e9), Seed(3)))
	if end := slices.Index(r.Tokens, lmtest.EndTurn); end != len(r.Tokens)-1 || strings.Contains(r.Text, "<|done|>") {
		t.Errorf("the turn ends at %d of %d tokens", end, len(r.Tokens))
	}

	must(0, os.WriteFile(filepath.Join(folder, "chat_template.jinja"), []byte("{{ raise_exception('No roles') }}"), 0o600))
	base, broken := tinyLlama(t), must(models.LoadLanguageModel(folder))
	must(Generate(broken, nil, "Hi", 1, Chat(false)))
	for words, err := range map[string]error{
		"No roles; --chat=false":   errorOf(Generate(broken, nil, "Hi", 1)),
		"without --chat":           errorOf(Generate(base, nil, "Hi", 1, Chat(true))),
		"has no chat template":     errorOf(Generate(base, nil, "Hi", 1, System("Be brief."))),
		"plain text has no system": errorOf(Generate(m, nil, "Hi", 1, System("Be brief."), Chat(false))),
		"a turn takes only":        errorOf(must(NewConversation(base, nil)).Say("Hi", 1, Batch(2))),
		"temperature must be":      errorOf(Generate(base, nil, "Hi", 1, Temperature(math.NaN()))),
		"top-p must be":            errorOf(Generate(base, nil, "Hi", 1, TopP(2))),
	} {
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}

func TestPlainTurnsContinueOneText(t *testing.T) {
	m := tinyLlama(t)
	c := must(NewConversation(m, nil))
	first, second := must(c.Say("Hi", 3)), must(c.Say("ho", 3))
	text := slices.Concat([]int{'H', 'i'}, first.Tokens, []int{'h', 'o'})
	if want := must(models.Generate(m, text, 3)); !slices.Equal(second.Tokens, want) || second.CachedTokens != 4 {
		t.Errorf("got %v after %d cached tokens, want %v", second.Tokens, second.CachedTokens, want)
	}
}

func TestASeedRepeatsARun(t *testing.T) {
	m := tinyLlama(t)
	run := func(opts ...Option) []int { return must(Generate(m, nil, "Hi", 6, opts...)).Tokens }
	if a := run(Temperature(1)); !slices.Equal(a, run(Temperature(1))) || slices.Equal(a, run(Temperature(1), Seed(1))) || !slices.Equal(run(), run(Temperature(9), TopK(1))) {
		t.Error("a seed does not decide the tokens, or the top 1 is not the likeliest")
	}
}

// failsAt is a stream that refuses one write.
type failsAt int

func (n *failsAt) Write(text []byte) (int, error) {
	if *n--; *n == 0 {
		return 0, os.ErrClosed
	}
	return len(text), nil
}

func TestAFailedTurnLeavesNoTrace(t *testing.T) {
	m := tinyLlama(t)
	second := func(fails bool) *Report {
		c := must(NewConversation(m, nil, Temperature(1), Draft(m)))
		if must(c.Say("Hi", 3)); fails && errorOf(c.Say("Once more", 12, Stream(new(failsAt(2))))) == nil {
			t.Fatal("the turn did not fail")
		}
		return must(c.Say("Once more", 12))
	}
	if got, want := second(true), second(false); got.CachedTokens != want.CachedTokens || !slices.Equal(got.Tokens, want.Tokens) {
		t.Errorf("got %v after %d cached tokens, want %v after %d", got.Tokens, got.CachedTokens, want.Tokens, want.CachedTokens)
	}
}

func TestDraftsAfterAStopTokenLeaveTheCache(t *testing.T) {
	m := tinyLlama(t)
	plain := must(Generate(m, nil, "Hi", 3)).Tokens
	c := must(NewConversation(m, nil, Draft(m)))
	c.stop = plain[2:]
	if r := must(c.Say("Hi", 9)); !slices.Equal(r.Tokens, plain) || c.target.cache.Len() != 4 || c.draft.cache.Len() != 4 {
		t.Errorf("got %v, want %v; the caches have %d and %d tokens", r.Tokens, plain, c.target.cache.Len(), c.draft.cache.Len())
	}
}

func TestATurnsSeedBeginsAgain(t *testing.T) {
	m := tinyLlama(t)
	c := must(NewConversation(m, nil, Temperature(1e9))) // so hot that the draws alone decide
	first, second, third := must(c.Say("Hi", 6)), must(c.Say("Hi", 6)), must(c.Say("Hi", 6, Seed(0)))
	if slices.Equal(first.Tokens, second.Tokens) || !slices.Equal(first.Tokens, third.Tokens) {
		t.Errorf("got %v, %v and %v", first.Tokens, second.Tokens, third.Tokens)
	}
}
