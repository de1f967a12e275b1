package shell

import (
	"os"
	"strings"
	"testing"

	"npulab/repl/output"
	"npulab/test/testenv"
)

// answer returns a cell's result, or its error's message.
func answer(t testing.TB, s *Shell, code string) (text string) {
	failure := s.Execute(t.Context(), Cell{Code: code, Name: "cell", Emit: func(e output.Event) {
		if e.Kind == output.Result {
			text = e.Data.Plain()
		}
	}})
	if failure != nil {
		if strings.Contains(failure.Value, "building C needs clang") {
			testenv.Missing(t, "%s", failure.Value)
		}
		return failure.Value
	}
	return text
}

// converse runs cells in one session. Each is followed by a part of its answer.
func converse(t *testing.T, script ...string) {
	s, err := New(nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	answer(t, s, `func graph() *npu.Graph {
		g := npu.NewGraph("g")
		g.Output("y", custom.Apply("k", g.Input("x", npu.F32, 2)))
		return g
	}
	func build() *program.Program { return must(compiler.Compile(graph(), must(devices.Get("systolic")))) }
	func run(p *program.Program) []float32 {
		return must(sim.Run(p, npu.Feed{"x": must(npu.FromFloat32s([]float32{-2, 3}, 2))})).Outputs["y"].Float32s()
	}
	import "npulab/npu/program"`)
	for i := 0; i < len(script); i += 2 {
		if got := answer(t, s, script[i]); !strings.Contains(got, script[i+1]) {
			t.Errorf("%s\ngave %q, want %q", script[i], got, script[i+1])
		}
	}
}

func TestACellsFunctionIsTranslated(t *testing.T) {
	converse(t,
		"slope := float32(0.5)\nfunc leak(x float32) float32 { return slope * x }", "",
		"twice := func(x float32) float32 { return 2 * x }\n"+
			"func k(x float32) float32 { if x < 0 { return leak(x) }; return twice(x) }\nmust(custom.Register(`k`, k))", "(Go, translated); counted: 3 simple",
		"first := build()\nfmt.Sprint(run(first), first.Save(`a.npu`))", "[-1 6] <nil>",
		"slope = 4\nfmt.Sprint(run(build()))", "[-1 6]",
		"func scaled(by int) func(float64) float64 { return func(x float64) float64 { return x * float64(by) } }\nmust(custom.Register(`k`, scaled(-3)))", "translated",
		"fmt.Sprint(run(must(program.Load(`a.npu`))), run(first), run(build()))", "[-1 6] [-1 6] [6 -9]",
		"must(custom.Register(`k`, math.Abs))\nfmt.Sprint(run(build()))", "[2 3]",
		"table := []float64{5, 7}\nmust(custom.Register(`k`, func(x float64) float64 {\nreturn table[int(x)&1]\n}, custom.Cost(2)))", "run as it is",
		"fmt.Sprint(run(build()))", "[5 7]",
		"build().Save(`b.npu`)", "kernel k cannot be saved: a file cannot hold a Go function that runs as it is (cell:3: it uses a []float64",
	)
}

func TestASessionOutlivesItsKernelsFaults(t *testing.T) {
	converse(t,
		"must(custom.Register(`k`, func(y, x []float32) {\ny[len(x)] = 1\n}))", "kernel k: cell:2: panic: runtime error: ",
		"must(custom.Register(`k`, func(x float64) float64 {\nvar p *float64\n*p = x\nreturn x\n}))", "kernel k: cell:3: panic: runtime error: invalid memory address",
		"must(custom.Register(`k`, func(y, x []float32) {\nfor len(x) > 0 {}\n}))", "kernel k: cell:2: it was stopped after 3s",
		"must(custom.Register(`k`, func(y, x []float32) {}))", "kernel k: it left element 0 of output 0 unwritten",
		"must(custom.Register(`k`, func(x float64) float64 {\nif x == 3 { panic(fmt.Sprint(`not `, x)) }\nreturn x\n}, custom.Cost(1)))\nrun(build())", "kernel k: cell:2: panic: not 3",
		"1 + 1", "2",
	)
}

func TestCMagic(t *testing.T) {
	converse(t,
		"%%c\nfloat k(float x) { return fabsf(x) + 1; }", "",
		"fmt.Sprint(run(build()))", "[3 4]",
		"%%c\nfloat k(float x) {\n  return x +;\n}", "kernel k: cell:3:13: error: expected expression",
		"%%c\nstatic float k(float x) { return x; }", "is not static",
		"%%c k\nfloat k(float x) { return -x; }", "",
		"fmt.Sprint(run(build()))", "[2 -3]",
		"%export main.go", "",
	)
	if text, _ := os.ReadFile("main.go"); !strings.Contains(string(text), `custom.RegisterC("k", "float k(float x) { return -x; }`) {
		t.Errorf("the exported program is\n%s", text)
	}
}
