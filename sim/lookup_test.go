package sim_test

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/sim"
)

func tableOf(from, to npu.DType, f func(float64) float64) *npu.Tensor {
	entries := lists.Map(npu.TablePoints(from), f)
	return must(npu.FromValues(to, entries, len(entries)))
}

// A straight line is its own interpolation, so each result is known without a table.
func TestLookupOfEveryOperand(t *testing.T) {
	for _, c := range []struct {
		from, to npu.DType
		f, round func(float64) float64
	}{
		{npu.I8, npu.I8, func(x float64) float64 { return -1 - x }, math.Floor},
		{npu.U8, npu.I32, func(x float64) float64 { return -8e6*x - 1 }, math.Floor},
		{npu.I8, npu.BF16, func(x float64) float64 { return x / 64 }, npu.BF16.Round},
		{npu.I16, npu.I16, func(x float64) float64 { return -x * 3 / 128 }, func(x float64) float64 { return math.Floor(x + 0.5) }},
		{npu.I16, npu.I32, func(x float64) float64 { return x * 60001 }, math.Floor},
	} {
		operands := make([]float64, 1<<c.from.Bits())
		for i := range operands {
			operands[i] = npu.TablePoints(c.from)[0] + float64(i)
		}
		g, feed := npu.NewGraph("lookup"), npu.Feed{"x": must(npu.FromValues(c.from, operands, len(operands)))}
		g.Output("y", npu.Lookup(g.Input("x", c.from, len(operands)), tableOf(c.from, c.to, c.f)))
		want := lists.Map(operands, func(x float64) float64 { return c.round(c.f(x)) })
		for _, board := range []string{"xczu7ev", "pccx-v002", "npu3720"} {
			if got := agree(t, must(compiler.Compile(g, must(devices.Get(board)))), feed).Outputs["y"]; !slices.Equal(got.Float64s(), want) {
				t.Errorf("%v to %v on %s: %v", c.from, c.to, board, got)
			}
		}
	}
}

func TestLookupJoinsAnEpilogueAndSurvivesFiles(t *testing.T) {
	d, g := must(devices.Get("xczu7ev")), npu.NewGraph("lookup")
	bytes := func(seed int, shape ...int) *npu.Tensor { return must(ref.Randn(seed, shape...).Cast(npu.I8)) }
	sums := npu.MatMul(g.Input("x", npu.I8, 40, 50), g.Const("w", bytes(1, 50, 60)))
	g.Output("y", npu.Lookup(npu.Cast(sums, npu.I8), tableOf(npu.I8, npu.F32, math.Tanh)))
	p, feed := must(compiler.Compile(g, d)), npu.Feed{"x": bytes(2, 40, 50)}
	want := agree(t, p, feed).Outputs["y"]
	if len(p.Calls) != 1 || !strings.Contains(p.String(), "format 3") {
		t.Errorf("want one call, in format 3:\n%v", p)
	}
	path := filepath.Join(t.TempDir(), "lookup.npu")
	if err := p.Save(path); err != nil {
		t.Fatal(err)
	}
	again := []*program.Program{
		must(program.Load(path)), must(compiler.CompileText(p.Graph.String(), d, compiler.Weights(g))), must(compiler.CompileText(p.String(), d, compiler.Weights(p))),
	}
	for i, p := range again {
		if c := ref.Compare(must(sim.Run(p, feed)).Outputs["y"], want); !c.Identical {
			t.Errorf("copy %d: %v", i, c)
		}
	}
	short := strings.Replace(p.String(), "table=[-1082130432, ", "table=[", 1)
	if _, err := compiler.CompileText(short, d, compiler.Weights(p)); err == nil || !strings.Contains(err.Error(), "256 entries, not 255") {
		t.Errorf("a short table: %v", err)
	}
}
