package main

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"

	"npulab/test/lmtest"
)

// languageWorkspace moves to a new folder with a model and a text.
func languageWorkspace(t *testing.T) {
	model := lmtest.Llama(t)
	t.Chdir(t.TempDir())
	must(0, os.Rename(model, "model"))
	write(t, "text.txt", []byte("\uFEFF"+strings.Repeat("The quick brown fox jumps over the lazy dog.\r\n", 2)))
}

func llmJSON(t *testing.T, flags string, keys ...string) (document map[string]any) {
	t.Helper()
	must(0, json.Unmarshal([]byte(succeed(t, "llm --json "+flags)), &document))
	for _, key := range keys {
		if document[key] == nil {
			t.Fatalf("llm %s has no %q: %v", flags, key, document)
		}
	}
	return document
}

func TestLLM(t *testing.T) {
	languageWorkspace(t)
	const onPCCX = " --board PCCX-v002 --quant w4a8 "
	figures := []string{"prefill_ms", "decode_tokens_per_s", "weight_bytes", "kv_cache_bytes", "fits", "energy_per_token_mj"}

	timed := llmJSON(t, "--spec model"+onPCCX+"--prompt-tokens 5 --new-tokens 3 --kv-cache INT8 --contexts 8,64", append(figures, "contexts")...)
	if want := 8.0 * lmtest.Layers * lmtest.Heads * (16 + 4); timed["kv_cache_bytes"] != want || timed["text"] != nil || timed["perplexity"] != nil {
		t.Errorf("got %v, want a cache of %v bytes and no text", timed, want)
	}

	const generate = "--spec model" + onPCCX + "--prompt Hello --new-tokens 4"
	written := llmJSON(t, generate+" --kv-cache i8", append(figures, "text")...)
	for _, key := range []string{"prefill_ms", "weight_bytes", "kv_cache_bytes"} {
		if written[key] != timed[key] {
			t.Errorf("%s is %v with values, and %v without", key, written[key], timed[key])
		}
	}
	text := llmJSON(t, generate+" --backend cpu_ref", "text")["text"].(string)
	if out := succeed(t, "llm "+generate); !strings.HasPrefix(out, "Hello"+text+"\n\nmodel on pccx-v002") || !strings.Contains(out, "Attention multiplies on the host") {
		t.Errorf("it printed\n%s\nand cpu_ref wrote %q", out, text)
	}

	const score = "--spec model --perplexity text.txt --text-window 40 "
	floats := llmJSON(t, score+"--backend cpu_ref", "perplexity")["perplexity"].(float64)
	quantized := llmJSON(t, score+"--board xc7z020 --quant w8a8 --method gptq --calib text.txt", append(figures, "perplexity")...)["perplexity"].(float64)
	if off := math.Abs(quantized/floats - 1); off == 0 || off > 0.05 {
		t.Errorf("the perplexity is %v in floats and %v in 8 bits", floats, quantized)
	}

	_, stderr, status := npusim(t, "llm --spec model/config.json"+onPCCX+"--contexts 4,16 --plot speed.svg")
	if svg, _ := os.ReadFile("speed.svg"); status != 0 || !strings.Contains(string(svg), "tokens per second") {
		t.Errorf("status %d, and no plot: %s", status, stderr)
	}
}

func TestLLMRefusals(t *testing.T) {
	languageWorkspace(t)
	for _, c := range []struct {
		flags, words string
		status       int
	}{
		{"--prompt-tokens 4", "give --board", statusUsage},
		{"--board systolic --new-tokens 0", "1 or more", statusUsage},
		{"--board systolic --kv-cache u8", "choose from f32", statusUsage},
		{"--board systolic --prompt a --prompt-tokens 3", "not both", statusUsage},
		{"--board systolic --prompt a --perplexity text.txt", "not both", statusUsage},
		{"--board systolic --sinks 2", "needs --window", statusUsage},
		{"--board systolic --plot text.txt", "must end in .png", statusUsage},
		{"--board systolic --backend cpu", "cpu_ref", statusUsage},
		{"--board systolic --perplexity absent.txt", "absent.txt", statusFailed},
		{"--board pccx-v002 --prompt a", "--quant w4a8", statusFailed},
		{"--board systolic --prompt a --spec model/config.json", "timed but not run", statusFailed},
	} {
		if stdout, stderr, status := npusim(t, "llm --spec model "+c.flags); status != c.status || stdout != "" || !strings.Contains(stderr, c.words) {
			t.Errorf("%s: status %d, %q and %q; want %d and %q", c.flags, status, stdout, stderr, c.status, c.words)
		}
	}
}

func TestDType(t *testing.T) {
	languageWorkspace(t)
	const model = " --spec model --dtype BFloat16 "
	for _, flags := range []string{"--board systolic", "--backend cpu_ref --prompt Hi", "--backend cpu_ref --perplexity text.txt", "--board systolic --quant w8a8 --method gptq --calib text.txt"} {
		if got := llmJSON(t, flags+model)["dtype"]; got != "bf16" {
			t.Errorf("llm %s: the type is %v", flags, got)
		}
	}
	succeed(t, "compile"+model+"--emit graph --out graph.txt")
	contains(t, string(must(os.ReadFile("graph.txt"))), "bf16[128x64] = MatMul(")
	half, full := succeed(t, "sweep"+model+"--boards ascend-a2 --out out"), succeed(t, "sweep --spec model --boards ascend-a2 --out out")
	if half == full {
		t.Errorf("a sweep ignores --dtype:\n%s", half)
	}
	fail(t, 2, "profile --spec model --board systolic --dtype i8", "choose from f32, f16, bf16")
}
