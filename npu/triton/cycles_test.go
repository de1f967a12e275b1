package triton_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/tl"
	"npulab/npu/triton"
	"npulab/sim"
	"npulab/test/kernels"
)

// load reads what Triton 3.9 wrote for a case of testdata/cases.py.
func load(name string) *triton.Kernel { return must(triton.Load("testdata/" + name + ".ttir")) }

func plainMatMul(k *tl.Kernel) {
	a, b := k.Input("a"), k.Input("b")
	c := k.Output("c", a.DType(), a.Dim(0), b.Dim(1))
	i, j := k.Program(a.Dim(0), 64), k.Program(b.Dim(1), 64)
	acc := k.Zeros(npu.F32, i, j)
	for p := range k.Loop(a.Dim(1), 32) {
		acc = acc.Add(tl.Dot(a.Load(i, p), b.Load(p, j)))
	}
	c.Store(acc, i, j)
}

// twins returns a graph of each language for one kernel.
type twins func(g *npu.Graph) (fromTriton, fromTL *npu.Value)

func matMuls(m, n, k int) twins {
	return func(g *npu.Graph) (_, _ *npu.Value) {
		a, b := g.Input("a", npu.F16, m, k), g.Input("b", npu.F16, k, n)
		launch := load("matmul").Launch(layout.CeilDiv(m, 64) * layout.CeilDiv(n, 64))
		return must(launch.Apply(a, b, triton.Empty(npu.F16, m, n), m, n, k, k, 1, n, 1, n, 1))[0], tl.Define("plain_matmul", plainMatMul).Apply(a, b)
	}
}

func attentions(heads, group, tokens int) twins {
	return func(g *npu.Graph) (_, _ *npu.Value) {
		q, k, v := g.Input("q", npu.F16, heads, tokens, 64), g.Input("k", npu.F16, heads/group, tokens, 64), g.Input("v", npu.F16, heads/group, tokens, 64)
		launch := load("attention").Launch(layout.CeilDiv(tokens, 32), heads)
		same := tl.Define("causal", kernels.CausalAttention(kernels.Skipping{}))
		return must(launch.Apply(q, k, v, triton.Empty(npu.F16, heads, tokens, 64), 0.125, tokens, group))[0], same.Apply(q, k, v)
	}
}

func TestKernelsAreAsFastAsTheSameInTheTileLanguage(t *testing.T) {
	for name, both := range map[string]twins{
		"matmul 1000x900x700": matMuls(1000, 900, 700), "matmul 130x70x33": matMuls(130, 70, 33), "matmul 2048": matMuls(2048, 2048, 2048),
		"attention 8x1024": attentions(8, 1, 1024), "attention 6x700, shared keys": attentions(6, 3, 700),
	} {
		for _, board := range boards {
			var cycles [2]int64
			for i := range cycles {
				g := npu.NewGraph("g")
				fromTriton, fromTL := both(g)
				g.Output("y", []*npu.Value{fromTriton, fromTL}[i])
				d := must(devices.Get(board))
				cycles[i] = must(sim.Time(must(compiler.Compile(g, d)))).TotalCycles
			}
			t.Logf("%s on %s: %d cycles, and %d in tl, %.3f times", name, board, cycles[0], cycles[1], float64(cycles[0])/float64(cycles[1]))
			if 100*cycles[0] > 115*cycles[1] {
				t.Errorf("%s on %s takes over 1.15 times the cycles", name, board)
			}
		}
	}
}

func TestCyclesGoByThePythonLines(t *testing.T) {
	g := npu.NewGraph("g")
	out, _ := attentions(2, 1, 256)(g)
	g.Output("y", out)
	p := must(compiler.Compile(g, must(devices.Get("ascend-a2"))))
	source := strings.Split(string(must(os.ReadFile("testdata/kernels.py"))), "\n")
	products := 0
	for _, line := range must(sim.Why(p)).Lines {
		var number int
		if _, err := fmt.Sscanf(line.Line, "kernels.py:%d", &number); err != nil {
			t.Errorf("%s has the line %s", line.Instruction, line.Line)
		} else if slices.Contains(line.Units, "cube") {
			if products++; !strings.Contains(source[number-1], "tl.dot(") {
				t.Errorf("the matrix unit is charged to %q", source[number-1])
			}
		}
	}
	if products != 2 {
		t.Errorf("%d lines use the matrix unit, not 2", products)
	}
	for _, name := range []string{"buffer queries", "buffer most", "for first in"} {
		if !strings.Contains(p.String(), name) {
			t.Errorf("the program has no %q:\n%v", name, p)
		}
	}
}
