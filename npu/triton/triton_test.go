package triton_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/npu/triton"
	"npulab/sim"
)

func TestAKernelIsAnOperatorAmongOthers(t *testing.T) {
	g := npu.NewGraph("g")
	x := npu.Transpose(npu.ReLU(g.Input("x", npu.F32, 100, 37)), 1, 0)
	kept := npu.Neg(x)
	for name, out := range map[string]any{"fresh": triton.Empty(npu.F32, 37, 100), "over": kept} {
		g.Output(name, npu.Exp(must(load("softmax").Launch(8).Apply(x, out, 37, 100, 100, 100))[0]))
	}
	g.Output("kept", kept)
	g.Output("want", npu.Exp(npu.Softmax(x, -1)))
	g.Output("negated", npu.Sub(g.Scalar(npu.F32, 0), x))
	got := must(sim.Run(must(compiler.Compile(g, must(devices.Get("ascend-a2")))), npu.Feed{"x": ref.Randn(1, 100, 37)})).Outputs
	for name, want := range map[string]string{"fresh": "want", "over": "want", "kept": "negated"} {
		expectNear(t, name, got[name], got[want])
	}
}

func softmaxArgs() npu.Feed {
	number := func(n float64) *npu.Tensor { return must(npu.FromValues(npu.I64, []float64{n})) }
	return npu.Feed{"x": ref.Randn(1, 37, 100), "out": ref.Randn(2, 37, 100), "rows": number(37), "cols": number(100), "x_stride": number(100), "out_stride": number(100)}
}

func TestTuningRanksLaunches(t *testing.T) {
	kernel := load("softmax")
	tuning := must(triton.Tune(must(devices.Get("ascend-a2")), softmaxArgs(), []*triton.Launch{kernel.Launch(0), kernel.Launch(1), kernel.Launch(37)}))
	if c := tuning.Candidates; c[0].Grid[0] != 37 || c[0].Cycles >= c[1].Cycles || !strings.Contains(c[2].Refusal, "a grid has") || !strings.Contains(tuning.Best.String(), "[37]") {
		t.Error(tuning)
	}
}

func TestFaultsNameTheOperationAndTheLine(t *testing.T) {
	text := string(must(os.ReadFile("testdata/softmax.ttir")))
	number := func(v float64) *npu.Tensor { return must(npu.FromValues(npu.F64, []float64{v})) }
	for _, c := range []struct {
		old, new, arg string
		value         *npu.Tensor
		want          string
	}{
		{old: "math.exp", new: "math.cbrt", want: "kernels.py:19: math.cbrt: this cannot be lowered"},
		{old: "scf.for", new: "scf.while", want: "kernels.py:16: scf.while: this cannot be lowered; use a for loop"},
		{old: "x!tt.ptr<f32>>", new: "x!tt.ptr<f32>, #blocked>", want: `a later stage of Triton's; save asm["ttir"]`},
		{old: "tt.store", new: "%old = tt.atomic_rmw umax, acq_rel, gpu,", want: "an atomic umax cannot compare the f32 of out"},
		{old: "tt.func", new: "def", want: "k.ttir is not Triton's IR"},
		{old: text[strings.Index(text, "tt.store"):], new: "tt.return", want: "is the file cut short?"},
		{old: "tt.addptr %x,", new: "tt.addptr %y,", want: "kernels.py:18: tt.addptr: nothing before it defines %y"},
		{arg: "x_stride", value: number(101), want: "kernels.py:18: tt.load: out of bounds"},
		{arg: "out_stride", value: number(0), want: "race"},
		{arg: "out_stride", value: number(99), want: "race"},
		{arg: "rows", value: number(1.5), want: "rows is of type i32, which cannot hold 1.5"},
		{arg: "rows", value: ref.Randn(1, 2), want: "rows is a scalar, but is given an array of [2]"},
		{arg: "x", value: must(npu.Zeros(npu.I32, 37, 100)), want: "x points to f32, but its array holds i32"},
		{arg: "cols", want: "is not given cols"},
	} {
		args := softmaxArgs()
		args[c.arg] = c.value
		if err := run(strings.ReplaceAll(text, c.old, c.new), args, 37); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), ".go:") {
			t.Errorf("got %v\nwant %s", err, c.want)
		}
	}
}

func run(text string, args npu.Feed, grid ...int) error {
	kernel, err := triton.Parse("k.ttir", text)
	if err != nil {
		return err
	}
	g, feed, err := kernel.Launch(grid...).Graph(args)
	if err == nil {
		_, err = ref.Run(g, feed)
	}
	return err
}

// launchAnyhow reads a text, and launches it with arguments that its signature suggests. Only a panic is a failure.
func launchAnyhow(t *testing.T, text string, programs, scalar uint8) {
	kernel, err := triton.Parse("k.ttir", text)
	if err != nil {
		return
	}
	g, args := npu.NewGraph("g"), []any(nil)
	signature := strings.TrimSuffix(strings.TrimPrefix(kernel.String(), kernel.Name()+"("), ")")
	for param := range strings.SplitSeq(signature, ", ") {
		if dtype, err := npu.ParseDType(param[strings.LastIndex(param, "*")+1:]); err == nil {
			args = append(args, g.ShapeOnly("", dtype, 1<<16))
		} else {
			args = append(args, int(scalar))
		}
	}
	if _, err := kernel.Launch(int(programs), 2).Apply(args...); err != nil && strings.Contains(err.Error(), "panicked") {
		t.Errorf("%v\n%s", err, text)
	}
}

func texts() []string {
	return lists.Map(must(filepath.Glob("testdata/*.ttir")), func(path string) string { return string(must(os.ReadFile(path))) })
}

// Changing bytes seldom leaves a text that can be read, so this swaps words for others of their kind.
func TestAlteredKernelsDoNotPanic(t *testing.T) {
	rng, all := rand.New(rand.NewPCG(1, 2)), texts()
	kinds := lists.Map([]string{`%[\w#]+`, `\b(tt|arith|math|scf|cf)\.\w+`, `tensor<\S+>|\b[if]\d+\b`, `[ <]\d+\b`}, regexp.MustCompile)
	for range 300 {
		text := all[rng.IntN(len(all))]
		for range 1 + rng.IntN(2) {
			words := kinds[rng.IntN(len(kinds))].FindAllStringIndex(text, -1)
			old, other := words[rng.IntN(len(words))], words[rng.IntN(len(words))]
			text = text[:old[0]] + text[other[0]:other[1]] + text[old[1]:]
		}
		launchAnyhow(t, text, uint8(1+rng.IntN(6)), uint8(rng.IntN(100)))
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range texts() {
		f.Add(text, uint8(3), uint8(8))
	}
	f.Fuzz(launchAnyhow)
}
