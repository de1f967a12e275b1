package translate

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"npulab/npu/internal/scalar"
)

func runnerOf(text, name string) (*scalar.Runner, error) {
	p, err := File("k.go", text, name)
	if err != nil {
		return nil, err
	}
	return scalar.NewRunner(p)
}

func TestTranslationsGiveTheCompilersBits(t *testing.T) {
	text, err := os.ReadFile("samples_test.go")
	if err != nil {
		t.Fatal(err)
	}
	random, special := rand.New(rand.NewPCG(1, 2)), []float64{0, 1, -1, math.NaN(), math.Inf(1), math.Inf(-1), 1e-310, 1e300}
	in := make([][]float64, 2)
	for i := range 2 * 1500 {
		if in[i%2] = append(in[i%2], random.NormFloat64()); random.IntN(8) == 0 {
			in[i%2][i/2] = special[random.IntN(len(special))]
		}
	}
	for name, compiled := range samples {
		r, err := runnerOf(string(text), name)
		out := make([]float64, len(in[0]))
		if err == nil {
			err = r.Run(0, out, in, nil)
		}
		if err != nil {
			t.Fatal(name, err)
		}
		for i, got := range out {
			if want := compiled(in[0][i], in[1][i]); math.Float64bits(got) != math.Float64bits(want) && (!math.IsNaN(got) || !math.IsNaN(want)) {
				t.Fatalf("%s(%v, %v) = %v, want %v", name, in[0][i], in[1][i], got, want)
			}
		}
	}
}

const head = "package p\nimport \"math\"\nvar _, outer = math.Pi, 1.0\nfunc f(x float64) float64 {\n"

func TestOnlyExecutedOperationsCount(t *testing.T) {
	r, err := runnerOf(head+"if x > 0 { return math.Exp(x) / 2 }\nreturn x\n}", "f")
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string]float64{}
	if err := r.Run(0, make([]float64, 3), [][]float64{{1, -1, -2}}, counts); err != nil || fmt.Sprint(counts) != "map[Exp:1 division:1 simple:6]" {
		t.Error(counts, err)
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for body, want := range map[string]string{
		"return x +":                               "k.go:6:1: ",
		"return f(x)":                              "k.go:5: it calls itself",
		"outer++; return x":                        "k.go:5: it reads a variable",
		"return []float64{x}[0]":                   "k.go:5: it does more than arithmetic",
		"return float64(1 / int(x/9))":             "k.go:5: panic: integer divide by zero",
		"if x > 1 { panic(`big`) }; return x":      "k.go:5: panic: big",
		"for x > 1 { x = math.Sqrt(4) }; return x": "k.go:5: it was stopped",
	} {
		r, err := runnerOf(head+body+"\n}", "f")
		if err == nil {
			err = r.Run(0, make([]float64, 2), [][]float64{{1, 2}}, nil)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
}

// An artifact can hold any program.
func FuzzProgram(f *testing.F) {
	p, _ := File("k.go", head+"if x > 0 { return math.Exp(x) }\nreturn x\n}", "f")
	seed, _ := json.Marshal(p)
	f.Add(seed)
	f.Fuzz(func(_ *testing.T, text []byte) {
		var p scalar.Program
		if json.Unmarshal(text, &p) != nil {
			return
		}
		if r, err := scalar.NewRunner(&p); err == nil && p.Params == 1 && len(p.Results) > 0 {
			_ = r.Run(0, make([]float64, 2), [][]float64{{1, -1}}, nil)
		}
	})
}
