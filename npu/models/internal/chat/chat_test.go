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

// The texts are those of Jinja 3.1, with the settings that transformers gives it.
func TestATemplateIsReadAsJinjaDoes(t *testing.T) {
	for source, want := range map[string]string{
		"{{ 'a' }}  {% if true %}b{% endif %} {# c #}d":              "a  b d",
		" {% if true %}\n a\n\t{%+ endif +%}\n  {# b #}\n {{ 'c' }}": " a\n\t\n c",
		"a {{- 'b' -}} \n {{ 'c' }}{% if true -%}\n d{% endif %}\n":  "abcd",
		"{% raw %} {{ '\\n' }}\n {% endraw %}\na":                    " {{ '\\n' }}\na",
		`{{ 'a\r\u00e9\x41\q\'' "}}\\n" }}`:                          "a\réA\\q'}}\\n",
		"{{ {'a': {'b': 'c'}}['a']['b'] }}":                          "c",
		"{{ messages[0].content.lstrip().rstrip() }}":                "a",
		"{{ '\x1fa' | trim }}{{ 'cbc' | trim('c') }}":                "ab",
		"{% for key in messages[0] %}{{ key }} {% endfor %}":         "role content ",
	} {
		r := request{Template: Template{Source: source}, Messages: []Message{{"user", "\u3000a\u00a0"}}}
		if got, err := r.render(); got != want {
			t.Errorf("%q: got %q, want %q; %v", source, got, want, err)
		}
	}
	for source, words := range map[string]string{"a\n{# b\n#}\n{{ 'c\n' -}}\n{% odd %}": "line 6", "\n{{ a": "line 2 is never closed"} {
		if _, err := (request{Template: Template{Source: source}}).render(); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: got %v, want an error with %q", source, err, words)
		}
	}
}

func FuzzRespell(f *testing.F) {
	f.Add(`{{ {'a': {}} }}{%+ if '}}{{' "\x41".strip() -%}{##}{% raw %}{{}}{{}}{% endraw %}`)
	f.Fuzz(func(t *testing.T, source string) {
		if got, err := respell(source); err == nil && strings.Count(got, "\n") > strings.Count(source, "\n")+strings.Count(source, "\r") {
			t.Errorf("%q has fewer lines than %q", source, got)
		}
	})
}
