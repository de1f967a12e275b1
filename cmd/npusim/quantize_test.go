package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/lmtest"
)

type quantizeResult struct {
	Layers   []struct{ Bits, Group int }
	Accuracy struct {
		Samples   int
		SQNR      float64 `json:"sqnr_db"`
		FloatTop1 float64 `json:"float_top1"`
	}
	Sensitivity struct{ Layers []any }
}

func quantizeJSON(t *testing.T, line string) (r quantizeResult) {
	t.Helper()
	if err := json.Unmarshal([]byte(succeed(t, "quantize --json "+line)), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestQuantizeReportsAndExports(t *testing.T) {
	workspace(t)
	x := ref.Randn(1, 1, 16)
	g := must(models.Load("net.onnx"))
	y := must(ref.Run(g, npu.Feed{"x": x}))[g.Outputs()[0].Name]
	writeArrays(t, "test.npz", npu.Feed{"x": x, "labels": y})
	writeArrays(t, "train.npz", npu.Feed{"x": ref.Randn(2, 64, 16)})
	const base = "--spec net.onnx --quant w4a8 --calib train.npz --eval test.npz "
	r := quantizeJSON(t, base+"--class-axis -1 --method Clip,smoothquant=0.6,awq,gptq,hadamard --group 8 --activations percentile=99.9 --plot s.svg --out q.onnx")
	if r.Layers[0].Group != 8 || r.Accuracy.FloatTop1 != 1 || len(r.Sensitivity.Layers) != len(r.Layers) || len(must(os.ReadFile("s.svg"))) == 0 {
		t.Errorf("the result is %+v", r)
	}
	exported := must(ref.Run(must(models.Load("q.onnx")), npu.Feed{"x": x}))[g.Outputs()[0].Name]
	if got := ref.Compare(exported, y).SQNR; got < r.Accuracy.SQNR-0.1 || got > r.Accuracy.SQNR+0.1 {
		t.Errorf("the export has %.2f dB, but the report %.2f", got, r.Accuracy.SQNR)
	}
	if wide := quantizeJSON(t, base+"--min-sqnr 35dB"); wide.Layers[0].Bits == 4 || wide.Accuracy.SQNR < r.Accuracy.SQNR+5 {
		t.Errorf("with a budget, the result is %+v", wide)
	}
	succeed(t, "profile --spec net.onnx --board pccx-v002 --quant w4a8 --method hadamard,clip --group tensor --layer-bits *=4")
}

func TestATextCalibratesALanguageModel(t *testing.T) {
	folder := lmtest.Llama(t)
	workspace(t)
	write(t, "text.txt", []byte("\ufeff"+strings.Repeat("The quick brown fox.\r\n", 9)))
	r := quantizeJSON(t, "--spec "+folder+" --shape input_ids=2x16 --quant w4a8 --method gptq --calib text.txt --calib-tokens 64")
	if len(r.Layers) < 8 {
		t.Errorf("the result is %+v", r)
	}
}

func TestQuantizationFlagsAreChecked(t *testing.T) {
	workspace(t)
	write(t, "text.txt", []byte("words"))
	for flags, want := range map[string]struct {
		text   string
		status int
	}{
		"--quant none":                        {"give --quant", 2},
		"--quant none --method gptq":          {"--method needs --quant", 2},
		"--quant w4a8 --method gtpq":          {`"gptq"`, 2},
		"--quant w4a8 --method gptq=2":        {"takes no value", 2},
		"--quant w4a8 --method smoothquant=2": {"from 0 to 1", 2},
		"--quant w4a8 --group row":            {"or channel, or tensor", 2},
		"--quant w4a8 --layer-bits fc":        {"a pattern and a width", 2},
		"--quant w4a16 --activations mse":     {"no scale to fix", 2},
		"--quant w4a8 --sensitivity":          {"from --calib", 2},
		"--quant w4a8 --out q.npu":            {".onnx", 2},
		"--quant w4a8 --method gptq":          {"GPTQ needs sample inputs; give them with --calib", 1},
		"--quant w4a8 --layer-bits nope=8":    {`no layer's name matches "nope"`, 1},
		"--quant w4a8 --calib text.txt":       {"only a language model", 1},
	} {
		if _, stderr, status := npusim(t, "quantize --spec net.onnx "+flags); status != want.status || !strings.Contains(stderr, want.text) {
			t.Errorf("%s: status %d, %s", flags, status, stderr)
		}
	}
}

func TestADetectorIsScoredWithoutClasses(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "det.yaml", []byte("format_version: 1\nseed: 1\ninputs: {name: x, shape: [1, 3, 8, 8]}\nlayers: [{type: conv2d, channels: 5, kernel: 1}]"))
	writeArrays(t, "det.npz", npu.Feed{"x": ref.Randn(1, 10, 3, 8, 8)})
	const quantize, sweep = "quantize --spec det.yaml --quant w8a8 --eval det.npz", "sweep --spec det.yaml --boards systolic --quant w8a8,w4a8 --out out"
	contains(t, succeed(t, quantize+" --json"), `"samples": 10`, `"agreement": null`, `"cosine": 0.99`)
	contains(t, succeed(t, quantize+" --class-axis 1"), "10 samples", "640 positions")
	contains(t, succeed(t, sweep+" --data det.npz --rank-by accuracy"), "a Pareto front of 1", "w8a8", "cosine")
	contains(t, succeed(t, "sweep merge out --rank-by dram,cycles"), "as good in dram and cycles")
	fail(t, statusFailed, quantize+" --class-axis 4", "no axis 4")
	fail(t, statusUsage, quantize+" --class-axis first", "--class-axis")
	fail(t, statusUsage, sweep+" --class-axis none", "needs --data")
	fail(t, statusUsage, sweep+" --rank-by accuracy", "--data")
	fail(t, statusUsage, sweep+" --rank-by speed", "latency")
}
