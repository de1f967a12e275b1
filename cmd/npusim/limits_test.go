package main

import (
	"strings"
	"testing"
)

func TestLLMSaysWhenTheDesignIsTooLargeForItsChip(t *testing.T) {
	languageWorkspace(t)
	const flags = "--spec model --board pccx-v002 --quant w4a8 --prompt-tokens 4 --new-tokens 1 "
	if r := llmJSON(t, flags); r["fits"] != true || r["shortages"] != nil {
		t.Errorf("the board as it is gives %v", r)
	}
	const larger = flags + "--set units.gemm.matrix.rows=128"
	if r := llmJSON(t, larger, "shortages"); r["fits"] != false || r["over_bytes"] != 0.0 {
		t.Errorf("four times the array gives %v", r)
	}
	contains(t, succeed(t, "llm "+larger+" --contexts 8"), "no: it needs", "dsp", "too large for its chip")

	fail(t, statusFailed, "llm "+flags+"--set clok_mhz=1", `did you mean "clock_mhz"`)
	fail(t, statusFailed, "llm "+flags+"--set clock_mhz=-1", "clock_mhz")
	fail(t, statusUsage, "llm "+flags+"--set clock_mhz=1,2", "one value")
	fail(t, statusUsage, "llm --spec model --backend cpu_ref --prompt a --set clock_mhz=1", "needs --board")
}

func TestRunReportsOverflows(t *testing.T) {
	workspace(t)
	wide := succeed(t, "devices xc7z020")
	for name, board := range map[string]string{"wide": wide, "narrow": strings.Replace(wide, "      dataflow:", "      accumulator_bits: 12\n      dataflow:", 1)} {
		write(t, "board.yaml", []byte(board))
		succeed(t, "compile --spec net.onnx --board board.yaml --quant w8a8 --out net.npu")
		const run = "run --artifact net.npu --input x.npz --out y.npz"
		if name == "narrow" {
			fail(t, statusFailed, run, `"fc1"`, "overflow the accumulator", "--allow-overflow")
			fail(t, statusFailed, run+" --backend cpu_ref", `"fc1"`, "overflow the accumulator")
		}
		if out := succeed(t, run+" --allow-overflow"); strings.Contains(out, "overflow in") != (name == "narrow") {
			t.Errorf("a %s accumulator gives\n%s", name, out)
		}
	}
}

func TestLLMReportsOverflows(t *testing.T) {
	languageWorkspace(t)
	const flags = "--spec model --board xc7z020 --quant w8a8 "
	const narrow = flags + "--set units.array.matrix.accumulator_bits=12 --allow-overflow "
	fail(t, statusFailed, "llm "+flags+"--set units.array.matrix.accumulator_bits=12 --prompt The", "overflow the accumulator")
	if r := llmJSON(t, flags+"--prompt The --new-tokens 2"); r["overflows"] != nil {
		t.Errorf("32 bits give %v", r["overflows"])
	}
	llmJSON(t, narrow+"--prompt The --new-tokens 2", "overflows")
	contains(t, succeed(t, "llm "+narrow+"--perplexity text.txt --text-window 4 --text-windows 2"), "left an accumulator's range")
}
