package lmtest

import (
	"os"
	"path/filepath"
	"testing"
)

// The special tokens of [Chat], which take the places of three control characters.
const (
	Begin   = 1 + iota // <s>
	Turn               // <|turn|>
	EndTurn            // <|done|>
)

// Template is that of [Chat].
const Template = `{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role[0] }}:{{ m.content }}<|done|>{% endfor %}
{% if add_generation_prompt %}<|turn|>a:{% endif %}`

// Chat gives the model in a folder special tokens and a chat template, and returns the folder.
func Chat(t testing.TB, folder string) string {
	t.Helper()
	for name, text := range map[string]string{
		"chat_template.jinja": Template,
		"tokenizer_config.json": `{"bos_token": {"content": "<s>"}, "added_tokens_decoder": {"1": {"content": "<s>", "special": true},
			"2": {"content": "<|turn|>", "special": false}, "3": {"content": "<|done|>", "special": true}}}`,
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}
