package main

import (
	"os"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/sim/vectors"
	"npulab/test/lmtest"
)

func TestVectors(t *testing.T) {
	workspace(t)
	succeed(t, "compile --spec net.onnx --board xc7z020 --quant w8a8 --out net.npu")
	contains(t, succeed(t, "vectors --artifact net.npu --input x.npz --out v"), "instructions")
	contains(t, succeed(t, "vectors check v v/final.ddr.hex"), "matches")
	if stdout, stderr, status := npusim(t, "vectors check v v/initial.ddr.bin --json"); status != statusFailed || decode[vectors.Report](t, stdout).Difference == nil {
		t.Errorf("status %d: %s%s", status, stdout, stderr)
	}
	contains(t, succeed(t, "vectors --artifact net.npu --input x.npz --out v --calls 1:3 --word-bytes 16"), "2 calls")

	writeArrays(t, "two.npz", npu.Feed{"x": ref.Randn(1, 2, 16)})
	succeed(t, "compile --spec net.onnx --backend cpu_ref --out graph.npu")
	const export = "vectors --artifact net.npu --out new --input "
	fail(t, statusFailed, export+"two.npz", "2 samples")
	fail(t, statusFailed, export+"x.npz --limit 1KiB", "--calls", "--limit")
	fail(t, statusUsage, export+"x.npz --calls 3:3", "FIRST:END")
	fail(t, statusFailed, "vectors --artifact graph.npu --input x.npz --out new", "--board")
	fail(t, statusUsage, "vectors check v", "missing")
	fail(t, statusFailed, "vectors check v none.hex", "none.hex")

	succeed(t, "run --artifact net.npu --input x.npz --out y.npz --profile p.json")
	succeed(t, "trace p.json --vcd p.vcd")
	contains(t, string(must(os.ReadFile("p.vcd"))), "$enddefinitions")
	fail(t, statusFailed, "trace p.json --vcd p.json", "same file")
}

func TestVectorsOfADecodeStep(t *testing.T) {
	model := lmtest.Llama(t)
	workspace(t)
	succeed(t, "llm --spec "+model+" --board pccx-v002 --quant w4a8 --method round --kv-cache i4 --prompt Hello --save-step step")
	succeed(t, "vectors --artifact step.npu --input step.npz --out v")
	succeed(t, "run --artifact step.npu --input step.npz --out y.npz")
	succeed(t, "pccx v/listing.pccx --artifact step.npu --input step.npz --out words.npz")
	want := string(must(os.ReadFile("y.npz")))
	if string(must(os.ReadFile("v/outputs.npz"))) != want || string(must(os.ReadFile("words.npz"))) != want {
		t.Error("the outputs differ")
	}
	cached := 0
	for _, array := range must(models.ReadArrays("step.npz")) {
		if values := array.Float64s(); len(array.Shape()) == 4 && values[0] != 0 {
			cached++
		}
	}
	if cached == 0 {
		t.Error("the cache is empty")
	}
	contains(t, string(must(os.ReadFile("v/instructions.jsonl"))), `"kind":"gemv"`)
	fail(t, statusUsage, "llm --spec "+model+" --board pccx-v002 --save-step step", "--prompt")
}
