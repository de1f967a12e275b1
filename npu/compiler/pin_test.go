package compiler_test

import (
	"fmt"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
)

func pinned(operator, mapping string) compiler.Option {
	return compiler.Pin(operator, must(compiler.ParseMapping(mapping)))
}

func ExampleExplain() {
	e := must(compiler.Explain(stack(1, 256, 256), board("systolic"), "matmul_2", pinned("matmul_2", "m=128,n=64,k=64,order=nmk,dataflow=os")))
	fmt.Println(e.Kernels[0].Candidates[0].Mapping)
	for _, a := range e.Kernels[0].Accesses {
		if a.Memory == "dram" {
			fmt.Println(a.Operand, a.Read/(256*256*4), a.Written/(256*256*4))
		}
	}
	// Output:
	// batch=1,m=128,n=64,k=64,order=nmk,dataflow=os,unit=array
	// a 4 0
	// b 2 0
	// y 0 1
}

func TestPinsChangeTheCyclesAndNotTheValues(t *testing.T) {
	g := npu.NewGraph("net")
	g.Output("y", npu.ReLU(npu.MatMul(g.Input("x", npu.F32, 50, 70), g.Const("w", ref.Randn(1, 70, 90)))))
	feed, cycles := npu.Feed{"x": ref.Randn(2, 50, 70)}, map[[2]int64]bool{}
	mappings := []string{"m=7,n=11,k=13", "m=7,n=11,k=70,order=nmk", "m=7,n=11,k=70,order=mnk", "dataflow=is", "dataflow=OS,unit=Array"}
	for _, mapping := range mappings {
		result := must(sim.Run(must(compiler.Compile(g, board("systolic"), pinned("matmul_2", mapping))), feed))
		if cycles[[2]int64{result.Profile.TotalCycles, result.Profile.DRAMBytes}] = true; !ref.Compare(result.Outputs["y"], must(ref.Run(g, feed))["y"]).Identical {
			t.Errorf("%s changes the values", mapping)
		}
	}
	if len(cycles) != len(mappings) {
		t.Errorf("the pins give only these cycles and bytes: %v", cycles)
	}
}

func TestTheRunnersUpCanBePinned(t *testing.T) {
	g, d := stack(1, 1000, 1000), board("ascend-a2")
	candidates := explain(g, d).Kernels[0].Candidates
	if len(candidates) < 3 {
		t.Fatalf("%d candidates", len(candidates))
	}
	for _, c := range candidates {
		// The pin leaves open only which loops go across cores.
		if got := explain(g, d, pinned("matmul_2", c.Mapping.String())).Kernels[0].Candidates[0]; got.Cycles > c.Cycles+c.Cycles/30 || c.Bound > c.Cycles {
			t.Errorf("%+v, pinned, gives %+v", c, got)
		}
	}
}

func namedAttention() *npu.Graph {
	g := npu.NewGraph("attention")
	scores := npu.MatMul(g.Input("q", npu.F32, 20, 16), g.Input("k", npu.F32, 16, 30))
	weights := g.ApplyNamed("softmax", "Softmax", npu.Attrs{"axis": -1}, scores)
	g.Output("y", g.ApplyNamed("mix", "MatMul", nil, weights, g.Input("v", npu.F32, 30, 16)))
	return g
}

func TestAFewPinnedKeysKeepAnAttentionFused(t *testing.T) {
	if g := must(compiler.Compile(namedAttention(), board("ascend-a2"), pinned("mix", "n=4"))).Graph; !strings.Contains(g.String(), "block=4") {
		t.Error(g)
	}
}

func TestAMappingGivesEachKeyOnce(t *testing.T) {
	if _, err := compiler.ParseMapping("m=3,M=4"); err == nil || !strings.Contains(err.Error(), "gives m twice") {
		t.Errorf("error = %v", err)
	}
}

func TestAPinThatCannotWorkSaysWhy(t *testing.T) {
	float := stack(1, 512, 512)
	grouped, attention := must(quant.Quantize(float, quant.W4A8, quant.Round())), namedAttention()
	for _, c := range []struct {
		graph                           *npu.Graph
		device, operator, mapping, want string
	}{
		{float, "systolic", "matmul_2", "m=512,k=512", `need at least 1 MiB of memory "ifmap", which has 64 KiB`},
		{float, "systolic", "matmul_2", "m=513", "m must be from 1 to the axis's size, 512"},
		{float, "systolic", "matmul_2", "x=1", `no axis "x", only m, n, k, batch`},
		{float, "systolic", "matmul_2", "order=kmn", "k is innermost"},
		{float, "systolic", "matmul_2", "dataflow=rs", "ws, is or os"},
		{float, "systolic", "matmul_2", "unit=vector", "these can: array"},
		{float, "systolic", "matmul2", "m=1", `did you mean "matmul_2"`},
		{attention, "ascend-a2", "softmax", "m=8", "the softmax of a fused attention"},
		{float, "ascend-a2", "matmul_2", "dataflow=os", "built for the dataflow ws"},
		{grouped, "systolic", "matmul_2", "k=100", "multiple of 128"},
		{grouped, "pccx-v002", "matmul_2", "m=2,unit=gemv", "streams at most 1 of m"},
	} {
		_, err := compiler.Compile(c.graph, board(c.device), pinned(c.operator, c.mapping))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s on %s: error = %v, want %q", c.mapping, c.device, err, c.want)
		}
	}
}

func TestAProductsPinLeavesItsOperatorsOtherKernelsAlone(t *testing.T) {
	g := npu.NewGraph("block")
	x, w := g.Input("x", npu.F32, 512, 512), g.ShapeOnly("w", npu.F32, 512, 512)
	g.Output("y", g.Within(npu.Source{Name: "block", Type: "MatMul"}, func() *npu.Value { return npu.MatMul(npu.Softmax(x, 1), w) }))
	e := explain(g, board("systolic"), pinned("block", "m=100,k=64"))
	last := len(e.Kernels) - 1
	if last < 1 || e.Kernels[last].Candidates[0].Mapping.Tiles["m"] != 100 || e.Kernels[0].Candidates[0].Mapping.Tiles["m"] == 100 {
		t.Error(e)
	}
}

func FuzzParseMapping(f *testing.F) {
	f.Add("m=128, N=64,order=nmk,dataflow=os,unit=array")
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := compiler.ParseMapping(text); err == nil {
			if again, err := compiler.ParseMapping(m.String()); err != nil || again.String() != m.String() {
				t.Errorf("%q prints as %q, which reads as %q (%v)", text, m, again, err)
			}
		}
	})
}
