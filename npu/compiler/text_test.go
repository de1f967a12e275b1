package compiler_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/synth"
)

var textSeeds = flag.Int("text-seeds", 60, "the number of random cases whose texts are read back")

var provenance = regexp.MustCompile(`,"(line|parsed)":"(\\.|[^"\\])*"|,"(sizes|in|origin|extent|axes|params|body|inputs|shape)":(null|\[\])|"axes":(null|\[\])`)

// fields gives all that an artifact keeps but where statements were written, so that a field which the text forgets shows.
func fields(p *program.Program) string {
	return provenance.ReplaceAllString(string(must(json.Marshal(p))), "")
}

func sameText(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("line %d reads back as\n%s\nand not as\n%s", i+1, gotLines[i], wantLines[i])
		}
	}
	if got != want {
		t.Fatalf("%d lines read back as %d", len(wantLines), len(gotLines))
	}
}

// readsBack compiles each level's text, and requires the same text, cycles and, given a feed, bits.
func readsBack(t *testing.T, p *program.Program, feed npu.Feed) {
	t.Helper()
	result := func(p *program.Program) *sim.Result {
		if feed == nil {
			return &sim.Result{Profile: must(sim.Time(p))}
		}
		return must(sim.Run(p, feed))
	}
	want := result(p)
	for _, g := range []*npu.Graph{p.Model, p.Graph} {
		back, err := compiler.ParseGraph(g.String(), compiler.Weights(g))
		if err != nil {
			t.Fatalf("%v\n%v", err, g)
		}
		sameText(t, back.String(), g.String())
	}
	for level, text := range map[string]string{"model": p.Model.String(), "graph": p.Graph.String(), "tiles": p.Tiles.String(), "program": p.String()} {
		back, err := compiler.CompileText(text, p.Device, compiler.Weights(p), compiler.AllowOverflow(), compiler.VerifyEach())
		if err != nil {
			t.Fatalf("%s: %v\n%s", level, err, text)
		}
		if level == "tiles" {
			sameText(t, back.Tiles.String(), text)
		}
		if level != "graph" { // whose nodes are named anew
			sameText(t, back.String(), p.String())
		}
		if level == "program" && !strings.Contains(text, ".2") { // the mark of a name that had to change
			sameText(t, strings.ReplaceAll(fields(back), "{", "\n{"), strings.ReplaceAll(fields(p), "{", "\n{"))
		}
		got := result(back)
		if got.Profile.TotalCycles != want.Profile.TotalCycles {
			t.Errorf("%s: %d cycles, not %d\n%s", level, got.Profile.TotalCycles, want.Profile.TotalCycles, text)
		}
		for name, out := range want.Outputs {
			if !bytes.Equal(got.Outputs[name].Bytes(), out.Bytes()) {
				t.Errorf("%s: output %s differs\n%s", level, name, text)
			}
		}
	}
}

func TestRandomTextsReadBack(t *testing.T) {
	for seed := range *textSeeds {
		p, feed := synth.Program(t, seed)
		if readsBack(t, p, feed); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestZooTextsReadBack(t *testing.T) {
	for _, c := range []struct {
		model, device string
		scheme        quant.Scheme
	}{{"resnet18", "xc7z020", quant.W8A8}, {"mobilenetv2", "systolic", quant.None}, {"bert-base", "pccx-v002", quant.W4A8}} {
		t.Run(c.model, func(t *testing.T) {
			g := must(quant.Quantize(must(models.Load("zoo:"+c.model)), c.scheme))
			readsBack(t, must(compiler.Compile(g, must(devices.Get(c.device)), compiler.AllowOverflow())), nil)
		})
	}
}

func TestOddNamesAndNumbersReadBack(t *testing.T) {
	g := npu.NewGraph("a \"model\" # 1")
	w := g.Const("output", ref.Randn(1, 4, 4))
	x := g.Input("output", npu.F32, 4, 4)
	for i, name := range []string{"", "12", "onnx::Conv_1", "a b\n", "é#", "for", "NaN", "a->b", "w/i8-", "weights", "\xff", "x, y", "%0"} {
		number := g.Scalar(npu.F32, []float64{0.1, math.Copysign(0, -1), 1e-45, -3e38, 7}[i%5])
		x = g.ApplyNamed(name, "Max", nil, npu.MatMul(npu.Tanh(x), w), number)
		g.Output(name, x)
	}
	g.Output("least", npu.Max(x, g.Scalar(npu.F32, math.Inf(-1))))
	g.Output("wide", g.Const("", must(npu.FromBytes(npu.I64, []byte{1, 0, 0, 0, 0, 0, 0, 0x70}))))
	readsBack(t, must(compiler.Compile(g, must(devices.Get("systolic")))), npu.Feed{"output": ref.Randn(2, 4, 4)})
}

func dense() (*npu.Graph, npu.Feed) {
	g := npu.NewGraph("dense")
	g.Output("y", npu.ReLU(npu.MatMul(g.Input("x", npu.F32, 8, 64), g.Const("w", ref.Randn(1, 64, 16)))))
	return g, npu.Feed{"x": ref.Randn(2, 8, 64)}
}

func TestEditsTakeEffectAtEachLevel(t *testing.T) {
	g, feed := dense()
	p := must(compiler.Compile(g, must(devices.Get("systolic"))))
	want := must(ref.Run(must(g.Rewrite(reluToAbs)), feed))["y"]
	for _, text := range []string{g.String(), p.Tiles.String(), p.String()} {
		edited := must(compiler.CompileText(strings.ReplaceAll(text, "Relu", "Abs"), p.Device, compiler.Weights(p)))
		path := filepath.Join(t.TempDir(), "edited.npu")
		if err := edited.Save(path); err != nil {
			t.Fatal(err)
		}
		if got := must(sim.Run(must(program.Load(path)), feed)).Outputs["y"]; !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("got %v, want %v, from\n%s", got, want, text)
		}
		if isGraph := strings.HasPrefix(text, "graph"); isGraph != (edited.Graph != nil) {
			t.Errorf("the graph is %v, from\n%s", edited.Graph, text)
		} else if err := (&program.Artifact{Backend: program.CPURef, Program: edited}).Save(t.Context(), path); isGraph == errors.Is(err, program.ErrNoGraph) {
			t.Errorf("saving for cpu_ref: %v", err)
		}
	}
}

func reluToAbs(old *npu.Value, in []*npu.Value) *npu.Value {
	if old.Op().Name == "Relu" {
		return npu.Abs(in[0])
	}
	return nil
}

func TestWeightsOfAText(t *testing.T) {
	g, feed := dense()
	p := must(compiler.Compile(g, must(devices.Get("systolic"))))
	bare := must(compiler.CompileText(p.String(), p.Device))
	if _, err := sim.Run(bare, feed); !errors.Is(err, program.ErrNoWeights) || must(sim.Time(bare)).TotalCycles != must(sim.Time(p)).TotalCycles {
		t.Errorf("with no weights: %v", err)
	}
	fed := must(compiler.CompileText(p.String(), p.Device, compiler.Weights(must(p.Weights(t.Context())))))
	if !bytes.Equal(must(sim.Run(fed, feed)).Outputs["y"].Bytes(), must(sim.Run(p, feed)).Outputs["y"].Bytes()) {
		t.Error("the program's own arrays give other values")
	}
	for _, c := range []struct {
		text string
		from any
		want string
	}{
		{p.Tiles.String(), g, "folded and packed"},
		{g.String(), "w.npz", "not string"},
		{g.String(), npu.Feed{"W": ref.Randn(1, 64, 16)}, `text:3: there is no constant "w" in the given arrays`},
		{g.String(), npu.Feed{"w": ref.Randn(1, 16, 64)}, "f32[64x16] here, but f32[16x64]"},
		{strings.Replace(p.String(), "const w: f32", "const w: i32", 1), p, "i32[1024] here, but f32[1024]"},
	} {
		if _, err := compiler.CompileText(c.text, p.Device, compiler.Weights(c.from)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error = %v, want %q", err, c.want)
		}
	}
}

func TestCheckerPointsAtTheEditedLine(t *testing.T) {
	p := must(compiler.Compile(stack(1, 512, 512), must(devices.Get("systolic"))))
	lines := strings.Split(p.String(), "\n")
	for i, line := range lines {
		if !strings.Contains(line, "= matmul(") {
			continue
		}
		for j := i - 1; strings.Contains(lines[j], ": wait ") || strings.Contains(lines[j], "next "); j-- {
			if strings.Contains(lines[j], ": wait ") {
				lines[j] = "# " + lines[j]
			}
		}
		_, err := compiler.CompileText(strings.Join(lines, "\n"), p.Device)
		if want := "(text:" + strconv.Itoa(i+1) + ")"; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %s", err, want)
		}
		return
	}
	t.Fatalf("no product in\n%v", p)
}
