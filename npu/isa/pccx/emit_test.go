package pccx_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/isa/pccx"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/test/kernels"
	"npulab/test/synth"
)

var seeds = flag.Int("seeds", 40, "how many random graphs to emit")

// agree requires the same bits of cpu_ref, npu_sim, and the instructions after an iteration through their text.
func agree(t *testing.T, p *program.Program, feed npu.Feed) (text string, listed *pccx.Result, profile *sim.Profile) {
	t.Helper()
	emitted, err := pccx.Emit(p)
	if err != nil {
		t.Fatalf("%v\n%v", err, p)
	}
	text = emitted.String()
	listed, err = pccx.Run(must(pccx.Assemble("emitted", text)), p, feed, pccx.AllowOverflow())
	if err != nil {
		t.Fatalf("%v\n%v", err, p)
	}
	simulated := must(sim.Run(p, feed, sim.AllowOverflow()))
	for name, want := range must(ref.Run(p.Graph, feed, ref.AllowOverflow())) {
		for who, got := range map[string]npu.Feed{"npu_sim": simulated.Outputs, "the listing": listed.Outputs} {
			if c := ref.Compare(got[name], want); !c.Identical {
				t.Fatalf("%s differs from cpu_ref in %s:\n%v\n%v", who, name, c, p)
			}
		}
	}
	return text, listed, simulated.Profile
}

func classifier(rows, width int) (*npu.Graph, npu.Feed) {
	g := npu.NewGraph("classifier")
	x := g.Input("x", npu.F32, rows, width)
	hidden := npu.GELU(npu.MatMul(x, g.Const("up", ref.Div(ref.Randn(1, width, 300), 32))))
	scores := npu.Add(npu.MatMul(hidden, g.Const("down", ref.Div(ref.Randn(2, 300, 50), 16))), g.Const("bias", ref.Randn(3, 50)))
	g.Output("y", npu.Softmax(scores, -1))
	return g, npu.Feed{"x": ref.Randn(4, rows, width)}
}

func TestEmittedListingsGiveTheProgramsValues(t *testing.T) {
	for board, scheme := range map[string]quant.Scheme{"pccx-v002": quant.W4A8, "pccx-v001": quant.W4A16} {
		for rows, engine := range map[int]string{1: "GEM", 40: "GEMM"} {
			for _, group := range []int{128, 0} {
				g, feed := classifier(rows, 1300)
				p := must(compiler.Compile(must(quant.Quantize(g, scheme, quant.GroupSize(group))), must(devices.Get(board))))
				text, listed, profile := agree(t, p, feed)
				for _, want := range []string{engine, "accm w_scale", "CVO GELU", "CVO EXP", "CVO REDUCE_SUM", "recip_scale", ".host", "no instruction does"} {
					if !strings.Contains(text, want) {
						t.Errorf("%s, %d rows: no %q in\n%s", board, rows, want, text)
					}
				}
				if c := ref.Compare(listed.Outputs["y"], must(ref.Run(g, feed))["y"]); c.Cosine < 0.98 {
					t.Errorf("%s is far from the float model:\n%v", board, c)
				}
				if ratio := float64(listed.Cycles) / float64(profile.TotalCycles); ratio < 0.8 || ratio > 1.2 {
					t.Errorf("%s, %d rows, group %d: the listing takes %d cycles, and the program %d", board, rows, group, listed.Cycles, profile.TotalCycles)
				}
			}
		}
	}
}

func TestRandomGraphsOnResizedDevices(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 7))
			d := must(devices.Get([]string{"pccx-v002", "pccx-v001"}[seed%2]))
			d.Memories["l2"].Size, d.Memories["gemm_fifo"].Size = 16<<10<<random.IntN(4), 4<<10<<random.IntN(3)
			d.Units["sfu"].Vector.MaxElements = 24 << random.IntN(4)
			for _, engine := range []string{"gemm", "gemv"} {
				m := d.Units[engine].Matrix
				m.Cols, m.MaxGroup, m.Rounding = 2<<random.IntN(4), 16<<(seed%3), []string{"", "toward_zero", "nearest_away"}[seed/3%3]
				m.AccumulatorBits, m.Saturates = []int{21, 21, 11}[seed/2%3], seed%4 == 0
			}
			g, feed := synth.Graph(random)
			q, err := quant.Quantize(g, []quant.Scheme{quant.W4A8, quant.W4A16}[max(seed%2, random.IntN(2))], quant.GroupSize(8*random.IntN(4)))
			if err != nil {
				q = g // it has no weights
			}
			agree(t, must(compiler.Compile(q, d)), feed)
		})
	}
}

func TestEditingAListingChangesItsValues(t *testing.T) {
	g, feed := classifier(1, 256)
	p := must(compiler.Compile(must(quant.Quantize(g, quant.W4A8)), must(devices.Get("pccx-v002"))))
	text, plain, _ := agree(t, p, feed)
	edited := must(pccx.Run(must(pccx.Assemble("edited", strings.Replace(text, " accm", "", 1))), p, feed))
	if ref.Compare(edited.Outputs["y"], plain.Outputs["y"]).Identical {
		t.Error("dropping a group's sums changed nothing")
	}
}

func TestEmitRefusesWhatNoWordCanSay(t *testing.T) {
	g, _ := classifier(2, 64)
	gifted := must(devices.Get("pccx-v002"))
	gifted.Units["sfu"].Vector.Cycles["Add"] = 1
	rows, indexing := npu.NewGraph("rows"), must(devices.Get("pccx-v002"))
	rows.Output("y", tl.Define("embedding", kernels.Embedding).Apply(rows.Input("table", npu.BF16, 8, 64), rows.Input("ids", npu.I32, 4)))
	indexing.Units["acp_read"].Copy[0].IndexCycles = 1
	for want, p := range map[string]*program.Program{
		"no instruction follows indices": must(compiler.Compile(rows, indexing)),
		"cannot run pccx instructions":   must(compiler.Compile(g, must(devices.Get("systolic")))),
		"multiples of 8":                 must(compiler.Compile(must(quant.Quantize(g, quant.W4A8, quant.GroupSize(4))), must(devices.Get("pccx-v002")))),
		"the SFU has no Add":             must(compiler.Compile(must(quant.Quantize(g, quant.W4A8)), gifted)),
		"nil":                            nil,
	} {
		if _, err := pccx.Emit(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func timeLayer(board string, scheme quant.Scheme, m, k, n int) *sim.Profile {
	g := npu.NewGraph("layer")
	g.Output("y", npu.Cast(npu.MatMul(npu.Cast(g.Input("x", npu.BF16, m, k), npu.F32), g.ShapeOnly("w", npu.F32, k, n)), npu.BF16))
	return must(sim.Time(must(compiler.Compile(must(quant.Quantize(g, scheme, quant.Dynamic())), must(devices.Get(board))))))
}

func TestLayersKeepTheirTightestPartBusy(t *testing.T) {
	for board, scheme := range map[string]quant.Scheme{"pccx-v002": quant.W4A8, "pccx-v001": quant.W4A16} {
		for _, shape := range [][2]int{{2048, 2048}, {2048, 16384}, {16384, 2048}} {
			k, n := shape[0], shape[1]
			decode, prefill := timeLayer(board, scheme, 1, k, n), timeLayer(board, scheme, 512, k, n)
			ports := float64(k*n/2) / (decode.LatencyMS / 1e3) / 8e9
			var array float64
			for _, u := range prefill.Units {
				if u.Name == "gemm" {
					array = float64(u.BusyCycles) / float64(prefill.TotalCycles)
				}
			}
			t.Logf("%s %v: one row at %.1f%% of 8 GB/s in weights alone; 512 rows keep the array %.1f%% busy, at %.0f GMAC/s",
				board, shape, 100*ports, 100*array, float64(prefill.MACs)/prefill.LatencyMS/1e6)
			if ports < 0.85 || ports > 1 || array < 0.85 {
				t.Errorf("%s %v:\n%v\n%v", board, shape, decode, prefill)
			}
		}
	}
}
