package compat

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/custom"
	"npulab/npu/devices"
	"npulab/npu/isa/pccx"
	"npulab/npu/models"
	"npulab/npu/parallel"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/npu/triton"
	"npulab/repl/history"
	"npulab/sim"
	"npulab/sim/llm"
	"npulab/sim/sweep"
	"npulab/sim/vectors"
	"npulab/test/kernels"
)

var release = flag.String("write", "", "write testdata/`RELEASE` with this version, and test nothing")

const spec = `format_version: 1
name: kept
seed: 1
inputs: {name: x, shape: [1, 2, 6, 6]}
layers:
  - {type: conv2d, name: conv, channels: 4, kernel: 3, padding: same, stride: 2, activation: relu}
  - flatten
  - {type: linear, name: head, features: 8, activation: gelu}
  - softmax
`

const historyCell = "x := 6 * 7"

func TestMain(m *testing.M) {
	if flag.Parse(); *release == "" {
		os.Exit(m.Run())
	}
	// The tests run in another process, which cannot know the kernels but from the files.
	dir := filepath.Join("testdata", *release)
	check(os.RemoveAll(dir))
	check(os.MkdirAll(dir, 0o755))
	check(os.Chdir(dir))
	writeAll()
	fmt.Println("wrote", dir)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func writeText(name, text string) { check(os.WriteFile(name, []byte(text), 0o644)) }

// writeAll puts beside each file that can be run the outputs that it gives for input.npz.
func writeAll() {
	feed := npu.Feed{"x": ref.Randn(2, 1, 2, 6, 6)}
	check(models.WriteArrays("input.npz", feed))
	record := func(name string, outputs npu.Feed) { check(models.WriteArrays(name+wantSuffix, outputs)) }

	writeText("spec.yaml", spec)
	g := must(models.Load("spec.yaml"))
	record("spec.yaml", must(ref.Run(g, feed)))
	check((&program.Artifact{Backend: program.CPURef, Graph: g}).Save(context.Background(), "boardless.npu"))
	record("boardless.npu", must(ref.Run(g, feed)))

	for _, kept := range []struct {
		name, board string
		graph       *npu.Graph
	}{
		{"float", "ascend-950", g},
		{"w8a8", "xc7z020", must(quant.Quantize(g, quant.W8A8))},
		{"w4a8", "pccx-v002", must(quant.Quantize(g, quant.W4A8))},
		{"kernels", "systolic", withKernels()},
		{"tiles", "ascend-a2", withTiles()},
		{"experts", "tpu-v6e", withExperts()},
		{"triton", "ascend-950", withTriton()},
		{"fixed", "ascend-a2", must(quant.Quantize(g, quant.W8A8, quant.Calibrate(feed), quant.IntegerActivations()))},
		{"sparse-mx", "ascend-950", must(quant.Quantize(g, quant.MXFP8, quant.Sparse(2, 4)))},
		{"scheduled", "gemmini", must(quant.Quantize(g, quant.W8A8, quant.Calibrate(feed), quant.IntegerActivations()))},
	} {
		writeText(kept.board+".device.yaml", must(devices.Get(kept.board)).String())
		p := must(compiler.Compile(kept.graph, must(devices.Get(kept.board))))
		r := must(sim.Run(p, feed))
		check(p.Save(kept.name + ".npu"))
		record(kept.name+".npu", r.Outputs)
		if kept.name == "w8a8" || kept.name == "float" || kept.name == "tiles" {
			check(r.Profile.Save(kept.name + ".profile.json"))
		}
		if kept.name == "w4a8" {
			writeText("w4a8.pccx", must(pccx.Emit(p)).String())
			record("w4a8.pccx", r.Outputs)
		}
	}

	writeText("npu3720.device.yaml", must(devices.Get("npu3720")).String()) // It alone has carriers.

	// A text holds no traces, so those of the tile language start from the tiles.
	p := must(compiler.Compile(withTiles(), must(devices.Get(textBoard))))
	for name, text := range map[string]fmt.Stringer{"picks-tiles.ir": p.Tiles, "picks-program.ir": p} {
		writeText(name, text.String())
		record(name, must(sim.Run(p, feed)).Outputs)
	}

	p = must(compiler.Compile(withExperts(), must(devices.Get(textBoard))))
	for name, text := range map[string]fmt.Stringer{"experts-tiles.ir": p.Tiles, "experts-program.ir": p} {
		writeText(name, text.String())
		record(name, must(sim.Run(p, feed)).Outputs)
	}
	writeLanguageModel()

	outputs := must(sim.Run(must(compiler.Compile(g, must(devices.Get(textBoard)))), feed)).Outputs
	for _, level := range []string{"graph", "tiles", "program"} {
		out := level + ".ir"
		must(exec.Command("go", "run", "npulab/cmd/npusim", "compile", "--spec", "spec.yaml", "--board", textBoard, "--emit", level, "--out", out).Output())
		record(out, outputs)
	}

	writeVectors("kept.vectors")

	space := sweep.Space{Boards: []string{"xc7z020"}, Systolic: []int{4, 8}, Quant: []quant.Scheme{quant.W8A8}}
	check(must(sweep.Run(g, space, sweep.KeepIn("kept.sweep"))).SaveCSV("kept.sweep.csv"))
	history.Open("history.jsonl").Add(1, historyCell)
}

// writeLanguageModel keeps a step's profile on four chips, and a sweep.
func writeLanguageModel() {
	writeText("config.json", `{"model_type": "llama", "vocab_size": 32, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}`)
	m := must(models.LoadLanguageModel("config.json"))
	check(os.Remove("config.json"))
	check(must(llm.Time(m, must(devices.Get("tpu-v6e")), 2, 1, llm.Parallel(parallel.Split{Tensor: 2, Pipeline: 2}))).Prefill.Profile.Save("chips.profile.json"))
	check(must(sweep.RunLanguageModel(m, sweep.Space{Boards: []string{"tpu-v6e"}}, 2, 1, sweep.KeepIn("tokens.sweep"))).SaveCSV("tokens.sweep.csv"))
}

// withExperts has no weights but its input, so that its texts need no arrays beside them.
func withExperts() *npu.Graph {
	g := npu.NewGraph("experts")
	x := npu.Reshape(g.Input("x", npu.F32, 1, 2, 6, 6), 12, 6)
	choices := npu.Reshape(npu.ArgMax(npu.Slice(x, 1, 0, 2, 1), 1), 12, 1)
	ids, tokens, rows := npu.SortChoices(choices, npu.Blocks{Experts: 2, Groups: 1, Count: 4, Rows: 4})
	y := npu.MatMul(npu.Gather(x, tokens, 0), npu.Experts(npu.Reshape(x, 2, 6, 6), ids))
	g.Output("y", npu.Gather(npu.Reshape(y, -1, 6), rows, 0))
	return g
}

func writeVectors(dir string) {
	g := npu.NewGraph("product")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 2, 4), g.Const("w", ref.Randn(2, 4, 3))))
	must(vectors.Export(dir, must(compiler.Compile(g, must(devices.Get(textBoard)))), npu.Feed{"x": ref.Randn(1, 2, 4)}))
}

// withKernels has a kernel of each form that an artifact can hold.
func withKernels() *npu.Graph {
	writeText("cube.go", "package kernels\n\nfunc cube(x float64) float64 { return x*x*x + 1 }\n")
	inGo := must(custom.RegisterFile("cube", "cube.go"))
	check(os.Remove("cube.go"))
	inC := must(custom.RegisterC("squash", "float squash(float x) { return x / (1 + fabsf(x)); }"))
	inTiles := tl.Define("rows", kernels.Softmax)

	g := npu.NewGraph("kernels")
	g.Output("y", inTiles.Apply(npu.Reshape(inC.Apply(inGo.Apply(g.Input("x", npu.F32, 1, 2, 6, 6))), 12, 6)))
	return g
}

// withTiles has uneven loops, a transpose, a scaled product, a gather, an atomic store and an update in place.
func withTiles() *npu.Graph {
	g := npu.NewGraph("tiles")
	x := npu.Reshape(g.Input("x", npu.F32, 1, 2, 6, 6), 12, 6)
	heads := npu.Reshape(x, 1, 12, 6)
	g.Output("attended", tl.Define("window", kernels.CausalAttention(kernels.Skipping{Window: 5})).With("BM", 4).With("BN", 4).Apply(heads, heads, heads))
	g.Output("y", tl.Define("picks", func(k *tl.Kernel) {
		y, x := k.Update("y"), k.Input("x")
		rows := x.Load(x.Load(k.Program(12, 4), tl.All).ArgMax(), tl.All)
		right := x.Load(tl.Span(0, 6), tl.All).Apply("FMax", -1)
		q := rows.Apply("Exp2").Apply("FMin", 4).Quantize(0.04)
		sums := tl.DotScaled(q, nil, right.T().Quantize(0.04), right.Abs().Add(1).Apply("Log2").Sum().T(), 6)
		y.AtomicAdd(sums, rows.ArgMin(), tl.All)
	}).Apply(npu.Neg(x), x))
	return g
}

// withTriton sees its operand through strides.
func withTriton() *npu.Graph {
	g := npu.NewGraph("triton")
	const rows, columns, stride = 7, 9, 10
	x, softmax := g.Input("x", npu.F32, 1, 2, 6, 6), must(triton.Load("../softmax.ttir"))
	g.Output("y", must(softmax.Launch(2).Apply(x, triton.Empty(npu.F32, rows, columns), rows, columns, stride, columns))[0])
	return g
}
