package llm

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/affine"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/testenv"
)

var packers = flag.Bool("packers", false, "have AutoGPTQ, AutoAWQ and compressed-tensors pack the quantized checkpoints")

// quantizedCase is a model that testdata/checkpoints.py saved, with the scheme of its own width.
type quantizedCase struct {
	Name, Path, Format, Scheme string
	want                       npu.Feed
}

func TestQuantizedCheckpointsKeepTheirWeights(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if _, err := exec.LookPath("llama-quantize"); err != nil {
		testenv.Missing(t, "%v", err)
	}
	script := exec.Command(testenv.Python(t, "transformers", "gguf"), "testdata/checkpoints.py", dir)
	if *packers {
		script.Args = append(script.Args, "libraries")
	}
	if out, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var cases []quantizedCase
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "cases.json"))), &cases); err != nil || len(cases) == 0 {
		t.Fatalf("there are %d cases: %v", len(cases), err)
	}
	for i, c := range cases {
		c.want = must(models.ReadArrays(filepath.Join(dir, c.Name+".npz")))
		t.Run(c.Name, func(t *testing.T) {
			scheme := must(quant.ParseScheme(c.Scheme))
			c.checkValues(t, scheme)
			c.checkBoards(t, scheme, i)
			c.checkReports(t, scheme)
		})
	}
}

var checkpointIDs = npu.Feed{"input_ids": must(npu.FromValues(npu.I64, []float64{5, 17, 3, 90, 41, 8, 63}, 1, 7))}

func (c quantizedCase) graph(dtype npu.DType) *npu.Graph {
	return must(models.Load(c.Path, models.Shape("input_ids", 1, 7), models.DType(dtype)))
}

func (c quantizedCase) sqnr(outputs npu.Feed) float64 {
	return ref.Compare(ref.Reshape(outputs["logits"], 7, -1), c.want["logits"]).SQNR
}

// checkValues holds the logits to transformers', and the down projection's operands to the file's.
func (c quantizedCase) checkValues(t *testing.T, scheme quant.Scheme) {
	g := c.graph(npu.F32)
	if got := c.sqnr(must(ref.Run(g, checkpointIDs))); !(got > 100) {
		t.Errorf("dequantized, the logits have an SQNR of %.1f dB", got)
	}
	for scheme, least := range map[quant.Scheme]float64{quant.None: 100, scheme: leastSQNR[scheme]} {
		q := must(quant.Quantize(g, scheme))
		if got := c.sqnr(must(ref.Run(q, checkpointIDs))); !(got > least) {
			t.Errorf("in %v the logits have an SQNR of %.1f dB, want %v", scheme, got, least)
		}
		i := slices.IndexFunc(q.Nodes(), func(v *npu.Value) bool { return v.Op().Name == "QMatMul" && isDownProjection(v) })
		if i < 0 {
			t.Fatalf("in %v the down projection is in floats", scheme)
		}
		in := q.Nodes()[i].Inputs()
		values := in[2].Stack().Data()
		if want := c.want["values"]; want != nil && !slices.Equal(values.Float32s(), want.Float32s()) {
			t.Errorf("in %v the values are\n%v\nbut the file's are\n%v", scheme, values, want)
		}
		if want := c.want["reals"]; want != nil {
			w := affine.Stored{Values: in[2], Scales: in[3], Group: q.Nodes()[i].Attrs().Int("group")}
			for _, v := range q.Nodes() {
				if v.Name() == "layers.0.mlp.down_proj.weight/offsets" {
					w.Offsets = v
				}
			}
			if got := must(ref.Eval(w.Reals())); !slices.Equal(got.Float32s(), want.Float32s()) {
				t.Errorf("in %v the weights are not the file's:\n%v", scheme, ref.Compare(got, want))
			}
		}
	}
}

// leastSQNR is a few dB under what the activations' own rounding leaves.
var leastSQNR = map[quant.Scheme]float64{quant.W4A8: 22, quant.W8A8: 22, quant.FP8: 12, quant.MXFP4: 3}

// checkBoards runs the model as it is on one board, and with its scheme on another, by turns.
func (c quantizedCase) checkBoards(t *testing.T, scheme quant.Scheme, turn int) {
	boards := map[quant.Scheme][]string{quant.W4A8: {"pccx-v002", "xc7z020", "gemmini", "ascend-a2"}, quant.W8A8: {"xczu7ev", "ascend-a2"}}[scheme]
	if boards == nil {
		boards = []string{"ascend-950", "tpu-v6e"}
	}
	g := c.graph(npu.F16)
	for _, run := range []struct {
		g     *npu.Graph
		board string
		least float64
	}{{g, []string{"ascend-a2", "npu3720", "tpu-v6e"}[turn%3], 22}, {must(quant.Quantize(g, scheme)), boards[turn%len(boards)], leastSQNR[scheme] - 3}} {
		p, err := compiler.Compile(run.g, must(devices.Get(run.board)))
		if err != nil {
			t.Fatalf("%s: %v", run.board, err)
		}
		got := must(sim.Run(p, checkpointIDs)).Outputs
		if !slices.Equal(got["logits"].Bytes(), must(ref.Run(p.Graph, checkpointIDs))["logits"].Bytes()) {
			t.Errorf("%s differs from cpu_ref", run.board)
		}
		if sqnr := c.sqnr(got); !(sqnr > run.least) {
			t.Errorf("on %s the logits have an SQNR of %.1f dB, want %v", run.board, sqnr, run.least)
		}
		if !slices.ContainsFunc(p.Graph.Nodes(), isNarrowDownProjection) {
			t.Errorf("on %s the down projection multiplies by dequantized weights", run.board)
		}
	}
}

func isNarrowDownProjection(v *npu.Value) bool {
	if v.Op().Kind != npu.KindDot || !isDownProjection(v) {
		return false
	}
	for v = v.Inputs()[1]; v.DType().Bits() > 8 && slices.Contains([]string{"Cast", "Saturate", "Experts", "Reshape"}, v.Op().Name); {
		v = v.Inputs()[0]
	}
	return v.DType().Bits() <= 8
}

func isDownProjection(v *npu.Value) bool {
	return strings.HasSuffix(v.Source().Name, "down_proj") && !strings.Contains(v.Source().Name, "shared")
}

// checkReports requires the figures of the checkpoint, from its config alone too.
func (c quantizedCase) checkReports(t *testing.T, scheme quant.Scheme) {
	board := must(devices.Get("ascend-a2"))
	report := func(path string, opts ...Option) *Report {
		return must(Time(must(models.LoadLanguageModel(path, models.DType(npu.F16))), board, 1, 1, opts...))
	}
	r := report(c.Path)
	if !strings.Contains(r.Recipe, c.Format) || !strings.HasSuffix(r.Recipe, "as stored") {
		t.Errorf("the recipe is %q", r.Recipe)
	}
	if want, ok := map[string]float64{"Q4_0": 4.5, "Q4_1": 5, "Q8_0": 8.5, "MXFP4": 4.25}[c.Name]; ok && r.BlockBitsPerWeight != want {
		t.Errorf("%v bits a weight, want the file's %v", r.BlockBitsPerWeight, want)
	}
	if config := filepath.Join(c.Path, "config.json"); filepath.Ext(c.Path) == "" {
		if shapes := report(config); shapes.Quantization != r.Quantization || shapes.DecodeTokensPerS != r.DecodeTokensPerS {
			t.Errorf("its config alone gives %+v and %v tokens/s, want %+v and %v", shapes.Quantization, shapes.DecodeTokensPerS, r.Quantization, r.DecodeTokensPerS)
		}
	}
	other := map[bool]quant.Scheme{true: quant.W4A8, false: quant.FP8}[scheme == quant.FP8]
	if recipe := must(quant.Prepare(c.graph(npu.F16), other, quant.ForTiming())).Recipe(); !strings.Contains(recipe, "rounded afresh from") {
		t.Errorf("in %v the recipe is %q", other, recipe)
	}
}
