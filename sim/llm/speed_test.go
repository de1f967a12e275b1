package llm

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/test/testenv"
)

func BenchmarkTime(b *testing.B) {
	for _, name := range []string{"llama2-7b", "llama3-70b"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(Time(must(models.LoadLanguageModel("zoo:"+name)), pccx(), 2048, 256, Quantize(quant.W4A8)))
			}
		})
	}
}

func BenchmarkTimeOnChips(b *testing.B) {
	for name, chips := range map[string]int{"llama3-70b": 8, "deepseek-v3": 32} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(Time(must(models.LoadLanguageModel("zoo:"+name)), must(devices.Get("ascend-a2")), 128, 32, Chips(chips)))
			}
		})
	}
}

const smolLM2 = "HuggingFaceTB/SmolLM2-135M"

// firstWrite notes when the first token comes.
type firstWrite struct{ at time.Time }

func (w *firstWrite) Write(text []byte) (int, error) {
	if w.at.IsZero() {
		w.at = time.Now()
	}
	return len(text), nil
}

// BenchmarkBesideLlamaCPP needs llama-quantize and llama-bench on PATH. The two take turns, and each keeps its best.
func BenchmarkBesideLlamaCPP(b *testing.B) {
	if _, err := exec.LookPath("llama-bench"); err != nil {
		testenv.Missing(b, "%v", err)
	}
	m, gguf := published(b, smolLM2), writeQ4(b)
	plan := Plan(must(quant.Prepare(must(m.Graph(models.Step{Tokens: 1})), quant.W4A8, quant.Round())))
	for _, threads := range slices.Compact([]int{1, runtime.GOMAXPROCS(0)}) {
		b.Run(fmt.Sprint("threads=", threads), func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads))
			race(b, m, plan, gguf)
		})
	}
}

func race(b *testing.B, m *models.LanguageModel, plan Option, gguf string) {
	const tokens, rounds = 128, 2
	ours, theirs := time.Hour, time.Hour
	for range rounds {
		var first firstWrite
		r := must(Generate(m, pccx(), "Once upon a time", tokens+1, plan, Stream(&first)))
		ours = min(ours, time.Since(first.at)/time.Duration(r.Decode.Steps))

		var runs []struct {
			Nanoseconds time.Duration `json:"avg_ns"`
		}
		must(0, json.Unmarshal(output(b, "llama-bench", "-m", gguf, "-p", "0", "-n", fmt.Sprint(tokens), "-r", "1", "-t", fmt.Sprint(runtime.GOMAXPROCS(0)), "-o", "json"), &runs))
		theirs = min(theirs, runs[0].Nanoseconds/tokens)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.Seconds()*1e3, "ms/token")
	b.ReportMetric(theirs.Seconds()*1e3, "llama.cpp-ms/token")
	b.ReportMetric(float64(ours)/float64(theirs), "ratio")
}

func writeQ4(b *testing.B) string {
	halves, nibbles := filepath.Join(b.TempDir(), "f16.gguf"), filepath.Join(b.TempDir(), "q4_0.gguf")
	output(b, testenv.Python(b, "gguf"), "-B", "-c", "import sys; sys.path.insert(0, sys.argv[1]); import peers; peers.write_gguf(*sys.argv[2:])",
		filepath.Join(testenv.Root(b), "tools", "quality", "testdata"), smolLM2, halves)
	output(b, "llama-quantize", halves, nibbles, "Q4_0")
	return nibbles
}

func output(b *testing.B, program string, args ...string) []byte {
	var log strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%s: %v\n%s", program, err, &log)
	}
	return out
}

// BenchmarkScaling has pairs of cases, the second ten times the first.
func BenchmarkScaling(b *testing.B) {
	run := func(name string, sizes []int, prepare func(b *testing.B, n int) func()) {
		for _, n := range sizes {
			b.Run(fmt.Sprint(name, "=", n), func(b *testing.B) {
				work := prepare(b, n)
				b.ReportAllocs()
				for b.Loop() {
					work()
				}
			})
		}
	}
	run("time/layers", []int{30, 300}, func(b *testing.B, n int) func() {
		m := shapesOf(b, "llama", fmt.Sprint(`, "num_hidden_layers": `, n))
		return func() { must(Time(m, pccx(), 128, 16, Quantize(quant.W4A8))) }
	})
	run("time/tokens", []int{400, 4000}, func(b *testing.B, n int) func() {
		m := shapesOf(b, "llama", `, "num_hidden_layers": 30`)
		return func() { must(Time(m, pccx(), n/2, n/2, Quantize(quant.W4A8))) }
	})
	run("generate/tokens", []int{50, 500}, func(b *testing.B, n int) func() {
		m := published(b, smolLM2)
		plan := Plan(must(quant.Prepare(must(m.Graph(models.Step{Tokens: 1})), quant.W4A8, quant.Round())))
		return func() {
			if r := must(Generate(m, pccx(), "1, 2, 3, 4, 5, 6,", n, plan)); r.NewTokens < n {
				b.Fatalf("it stopped after %d tokens", r.NewTokens)
			}
		}
	})
}
