package quant_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/testenv"
)

const vocabulary, hidden = 1400, 48

var embeddings, other, mixing = ref.Randn(1, vocabulary, hidden), ref.Randn(2, vocabulary, hidden), ref.Randn(3, hidden, hidden)

// language has a tied table, one that is not, and one of positions.
func language(tokens int) *npu.Graph {
	g := npu.NewGraph("language")
	ids, table := g.Input("ids", npu.I64, tokens), g.Const("table", embeddings)
	x := npu.Add(npu.Gather(table, ids, 0), g.ApplyNamed("extra", "Gather", npu.Attrs{"axis": 0}, g.Const("other", other), ids))
	x = npu.Add(x, npu.Gather(g.Const("positions", other), g.Input("position_ids", npu.I64, 1), 0))
	x = g.ApplyNamed("mix", "MatMul", nil, x, g.Const("w", mixing))
	g.Output("y", g.ApplyNamed("head", "MatMul", nil, x, npu.Transpose(table)))
	return g
}

func tokens(n int) npu.Feed {
	ids := make([]float64, n)
	for i := range ids {
		ids[i] = float64(i * 37 % vocabulary)
	}
	return npu.Feed{"ids": must(npu.FromValues(npu.I64, ids, n)), "position_ids": must(npu.Zeros(npu.I64, 1))}
}

func integerTensors(g *npu.Graph) (tensors []*npu.Tensor) {
	for _, v := range nodesOf(g, "Const") {
		if v.DType() == npu.I4 || v.DType() == npu.I8 {
			tensors = append(tensors, v.Data())
		}
	}
	return tensors
}

func TestOnePlanServesEveryGraphOfAModel(t *testing.T) {
	plan := must(quant.Prepare(language(64), quant.W4A8, quant.GPTQ(), quant.AWQ(), quant.Calibrate(tokens(256))))
	long, short := must(plan.Apply(language(9))), must(plan.Apply(language(1)))
	if a, b := integerTensors(long), integerTensors(short); len(a) != 3 || !slices.Equal(a, b) {
		t.Errorf("the graphs do not share three tensors:\n%v\n%v", long, short)
	}
	row := must(ref.Run(short, tokens(1)))["y"].Float64s()
	if all := must(ref.Run(long, tokens(9)))["y"].Float64s(); !slices.Equal(all[:vocabulary], row) {
		t.Error("the graphs give different values")
	}
	stranger := linear(ref.Randn(4, hidden, hidden), 1)
	if _, err := plan.Apply(stranger); err == nil || !strings.Contains(err.Error(), `its weights "w" are not in the plan`) {
		t.Errorf("error = %v", err)
	}
}

func TestWidthsGroupsAndBytes(t *testing.T) {
	g, n := language(5), vocabulary*hidden
	for _, test := range []struct {
		opts  []quant.Option
		want  string
		bytes int
		least float64
	}{
		{nil, "extra 8/0 mix 4/128 head 8/0", 2*(n+4*vocabulary) + hidden*hidden/2 + 4*hidden, 17},
		{[]quant.Option{quant.EmbeddingBits(4), quant.GroupSize(20)}, "extra 4/20 mix 4/20 head 4/20", 2*(n/2+12*vocabulary) + hidden*hidden/2 + 12*hidden, 14},
		{[]quant.Option{quant.EmbeddingBits(0), quant.GroupSize(21), quant.EvenGroups()}, "extra 0/0 mix 4/24 head 0/0", 8*n + hidden*hidden/2 + 8*hidden, 17},
		{[]quant.Option{quant.LayerBits("*", 4), quant.LayerBits("m*", 8), quant.PerTensor()}, "extra 4/0 mix 8/0 head 4/0", n + hidden*hidden + 12, 9},
	} {
		plan := must(quant.Prepare(g, quant.W4A8, test.opts...))
		var got []string
		for _, l := range plan.Layers() {
			got = append(got, fmt.Sprintf("%s %d/%d", l.Name, l.Bits, l.Group))
		}
		if score := sqnr(must(plan.Apply(g)), g, tokens(5)); strings.Join(got, " ") != test.want || plan.Bytes() != int64(test.bytes) || !(score > test.least) {
			t.Errorf("%v in %d bytes at %.1f dB, want %s in %d", got, plan.Bytes(), score, test.want, test.bytes)
		}
	}
}

func TestScalesCostBytesAndCycles(t *testing.T) {
	const k, n = 2048, 512
	g := npu.NewGraph("gemv")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 1, k), g.ShapeOnly("w", npu.F32, k, n)))
	profile := func(opts ...quant.Option) *sim.Profile {
		return must(sim.Time(must(compiler.Compile(must(quant.Quantize(g, quant.W4A8, opts...)), must(devices.Get("pccx-v002"))))))
	}
	coarse, fine, rotated := profile(), profile(quant.GroupSize(16)), profile(quant.Hadamard(), quant.GPTQ(), quant.AWQ())
	if more := fine.DRAMBytes - coarse.DRAMBytes; more < 2*n*(k/16-k/128) || fine.TotalCycles <= coarse.TotalCycles {
		t.Errorf("finer groups add %d bytes and %d cycles", more, fine.TotalCycles-coarse.TotalCycles)
	}
	if rotated.MACs != coarse.MACs+128*k || rotated.TotalCycles <= coarse.TotalCycles {
		t.Errorf("a rotation adds %d MACs and %d cycles", rotated.MACs-coarse.MACs, rotated.TotalCycles-coarse.TotalCycles)
	}
}

type recipeCase struct {
	name string
	q    *npu.Graph
	feed npu.Feed
}

func everyRecipe() (cases []recipeCase) {
	cnn := npu.NewGraph("cnn")
	x := npu.Conv(cnn.Input("x", npu.F32, 2, 24, 6, 6), cnn.Const("w1", ref.Randn(1, 8, 24, 3, 3)), cnn.Const("b1", ref.Randn(2, 8)), npu.Window{Pads: []int{1, 0, 1, 2}})
	cnn.Output("y", npu.MatMul(npu.Reshape(npu.ReLU(x), 2, -1), cnn.Const("w2", ref.Randn(3, 288, 10))))
	for g, feed := range map[*npu.Graph]npu.Feed{cnn: {"x": ref.Randn(4, 2, 24, 6, 6)}, language(5): tokens(5)} {
		for name, opts := range map[string][]quant.Option{
			"w4a8-clip":     {quant.ClipSearch(), quant.EmbeddingBits(4), quant.GroupSize(20)},
			"w4a8-all":      {quant.SmoothQuant(0.5), quant.AWQ(), quant.Hadamard(), quant.ClipSearch(), quant.GPTQ()},
			"w4a8-mixed":    {quant.MixedPrecision(22), quant.GroupSize(0)},
			"w8a8-smooth":   {quant.SmoothQuant(0.5), quant.Percentile(99.9)},
			"w8a8-tensor":   {quant.PerTensor(), quant.MSE()},
			"w4a16-awq":     {quant.AWQ()},
			"w4a16-rotated": {quant.Hadamard(), quant.PerTensor(), quant.EmbeddingBits(4)},
		} {
			scheme, _, _ := strings.Cut(name, "-")
			cases = append(cases, recipeCase{g.Name() + "-" + name, must(quant.Quantize(g, must(quant.ParseScheme(scheme)), append(opts, quant.Calibrate(feed))...)), feed})
		}
	}
	return cases
}

func TestEveryRecipeRunsOnTheSimulator(t *testing.T) {
	for _, c := range everyRecipe() {
		p, err := compiler.Compile(c.q, must(devices.Get("systolic")))
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
			continue
		}
		if result := ref.Compare(must(sim.Run(p, c.feed)).Outputs["y"], must(ref.Run(p.Graph, c.feed))["y"]); !result.Identical {
			t.Errorf("%s:\n%v", c.name, result)
		}
	}
}

func TestEveryRecipeRunsInONNXRuntime(t *testing.T) {
	python, dir, cases := testenv.Python(t, "onnx", "onnxruntime"), t.TempDir(), everyRecipe()
	for _, c := range cases {
		path := filepath.Join(dir, c.name)
		if err := models.Save(path+".onnx", c.q); err != nil {
			t.Fatal(err)
		}
		if err := models.WriteArrays(path+".in.npz", c.feed); err != nil {
			t.Fatal(err)
		}
		if got := sqnr(must(models.Load(path+".onnx")), c.q, c.feed); !(got > 50) {
			t.Errorf("%s, loaded again, agrees to %.1f dB", c.name, got)
		}
	}
	if out, err := exec.Command(python, "../models/testdata/run_exports.py", dir, "optimized").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, c := range cases {
		// A value at a tie may land a step away, so the bits need not agree. Of its own
		// accord, onnxruntime rounds the float inputs of 4-bit weights to 8 bits.
		least := map[bool]float64{false: 60, true: 40}[strings.Contains(c.name, "w4a16")]
		if result := ref.Compare(must(models.ReadArrays(filepath.Join(dir, c.name+".out.npz")))["y"], must(ref.Run(c.q, c.feed))["y"]); !(result.SQNR > least) {
			t.Errorf("%s:\n%v", c.name, result)
		}
	}
}

func BenchmarkShapesOnly70B(b *testing.B) {
	g := must(models.Load("zoo:llama3-70b"))
	for b.Loop() {
		must(quant.Quantize(g, quant.W4A8))
	}
}

func TestAQuantizedGraphHasNoLayersLeft(t *testing.T) {
	q := must(quant.Quantize(language(5), quant.W4A8, quant.Hadamard(), quant.EmbeddingBits(4), quant.GroupSize(1)))
	if layers := must(quant.Prepare(q, quant.W4A8)).Layers(); len(layers) > 0 {
		t.Errorf("these would be quantized again: %v", layers)
	}
}
