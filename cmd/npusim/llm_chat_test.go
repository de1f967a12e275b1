package main

import (
	"fmt"
	"strings"
	"testing"

	"npulab/test/lmtest"
)

func TestLLMChats(t *testing.T) {
	languageWorkspace(t)
	const say = "--spec model --backend cpu_ref --new-tokens 4 --prompt Hello "
	plain := llmJSON(t, say, "text")["text"].(string)
	fail(t, statusFailed, "llm --chat "+say, "has no chat template")

	lmtest.Chat(t, "model")
	chat := llmJSON(t, say, "text")["text"].(string)
	for flags, same := range map[string]bool{"--chat": true, "--draft ./model --same-tokens": true, "--system Hush": false, "--temperature 2 --top-k 9 --top-p 0.9 --seed 1": false} {
		if got := llmJSON(t, say+flags)["text"]; (got == chat) != same {
			t.Errorf("with %s it wrote %q, and without %q", flags, got, chat)
		}
	}
	if got := succeed(t, "llm --chat=false "+say); got != "Hello"+plain+"\n" || chat == plain {
		t.Errorf("plain text is %q, want %q after the prompt", got, plain)
	}
	llmJSON(t, say+"--prompt Why", "turns", "chat", "prompt_tokens", "cached_tokens")
	turns := llmJSON(t, say+"--prompt Why --board systolic", "turns", "cached_tokens")["turns"].([]any)
	want := fmt.Sprintf("> Hello\n%s\n\n> Why\n%s\n\nTurns of", turns[0].(map[string]any)["text"], turns[1].(map[string]any)["text"])
	if got := succeed(t, "llm "+say+"--prompt Why --board systolic"); !strings.HasPrefix(got, want) {
		t.Errorf("it printed %q, want %q", got, want)
	}
}

func TestLLMSpeculates(t *testing.T) {
	languageWorkspace(t)
	const model = "llm --spec model --board systolic "
	out := succeed(t, model+"--prompt-tokens 4 --new-tokens 4 --draft model/config.json --draft-tokens 2 --acceptance 0.5 --host-ms 3")
	for _, words := range []string{"2 tokens proposed by model; acceptance 0.50; 1.75 tokens a step", "draft model", "server's host time"} {
		contains(t, out, words)
	}
	for flags, words := range map[string]string{
		"--draft model":                         "needs --acceptance",
		"--draft-tokens 2":                      "needs --draft or",
		"--prompt a --acceptance 0":             "not both",
		"--prompt a --same-tokens":              "needs --draft",
		"--prompt a --top-k 2":                  "need --temperature",
		"--prompt a --temperature 1 --top-p 0":  "above 0",
		"--system a":                            "needs --prompt",
		"--prompt a --prompt=":                  "is empty",
		"--prompt a --prompt b --save-step out": "one --prompt",
	} {
		fail(t, statusUsage, model+flags, words)
	}
}
