package chat

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"
)

func TestATemplateIsBounded(t *testing.T) {
	render := func(ctx context.Context, source string) error {
		_, err := (&Template{Source: source}).Render(ctx, nil, true)
		return err
	}
	for source, words := range map[string]string{
		`{% set n = namespace(s='ab') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}`: "256 MiB of memory",
		`{% for i in range(99999) %}{{ '0123456789abcdef' }}{% endfor %}`:                              "adds over 1 MiB",
		`{% include 'chat.go' %}`:                       "include",
		`{{ raise_exception('Roles must alternate') }}`: "Roles must alternate",
		`{% if %}`: "parse",
	} {
		if err := render(t.Context(), source); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v, want an error with %q", source, err, words)
		}
	}

	const endless = `{% set r = range(999) %}{% for a in r %}{% for b in r %}{% for c in r %}{% for d in r %}{% endfor %}{% endfor %}{% endfor %}{% endfor %}`
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := render(ctx, endless); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("cancelled: %v", err)
	}
	defer func(was time.Duration) { mostTime = was }(mostTime)
	mostTime = 20 * time.Millisecond
	if err := render(t.Context(), endless); err == nil || !strings.Contains(err.Error(), "stopped after 20ms") {
		t.Errorf("an endless loop: %v", err)
	}
}

func FuzzSeparateTags(f *testing.F) {
	f.Add(`{{ a }}{%+ if '}}{{' -%}{##}{% raw %}{{}}{{}}{% endraw %}`)
	f.Fuzz(func(t *testing.T, source string) {
		bare := strings.NewReplacer(" ", "", "-", "", "+", "").Replace
		if got := separateTags(source); bare(got) != bare(source) {
			t.Errorf("%q became %q", source, got)
		}
	})
}
