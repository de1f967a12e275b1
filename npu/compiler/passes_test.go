package compiler_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"npulab/internal/readable"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/npu/tile"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/sim/calibrate"
	"npulab/test/kernels"
	"npulab/test/synth"
)

const (
	withTwoArrays = " + array"
	longAttention = "attention heads=8 length=4096 dim=128 type=f16"
	largeProduct  = "matmul m=4096 k=4096 n=4096 type=f16"
)

func workload(name string) *npu.Graph {
	switch {
	case name == "one row by 8192×768 weights, in f16":
		return product(board("ascend-a2"), 1, 8192, 768)
	case name == "a layer with weight normalization":
		g := npu.NewGraph("normalized")
		w := g.ShapeOnly("w", npu.F32, 512, 512)
		g.Output("y", npu.MatMul(g.Input("x", npu.F32, 64, 512), npu.Div(w, npu.Sqrt(npu.ReduceSum(npu.Mul(w, w), 0)))))
		return g
	case name == "a layer norm of 2048×4096":
		g := npu.NewGraph("norm")
		g.Output("y", npu.LayerNorm(g.Input("x", npu.F16, 2048, 4096), g.ShapeOnly("gain", npu.F16, 4096), nil, 1e-5))
		return g
	case name == "a softmax of 256×1024":
		g := npu.NewGraph("softmax")
		g.Output("y", npu.Softmax(g.Input("x", npu.F32, 256, 1024), -1))
		return g
	case name == "attention of 512 tokens in W4A8":
		g, _ := attentionBesideALayer(2, 512, 512)
		return g
	case name == "one row by 4096×128256 weights, in W4A16":
		return wideLayer(1, 4096, 128256, nil)
	case name == "causal attention, 8 heads of 4,096":
		return causalAttention(8, 4096, 0)
	case name == "a causal tile kernel, 32 heads of 1,024":
		g := npu.NewGraph("causal")
		in := func(name string) *npu.Value { return g.Input(name, npu.F16, 32, 1024, 64) }
		g.Output("y", tl.Define("causal", kernels.CausalAttention(kernels.Skipping{})).With("BM", 64).Apply(in("q"), in("k"), in("v")))
		return g
	case name == "a softmax of 9×197 bytes":
		g, _ := quantizedRegion("softmax", 1)
		return g
	case name == "four convolutions into a Concat":
		g := npu.NewGraph("branches")
		x := convolution(g.Input("x", npu.F16, 1, 32, 56, 56), 32, 1)
		g.Output("y", convolution(npu.Concat(1, convolution(x, 32, 1), convolution(x, 32, 1), convolution(x, 32, 3), convolution(x, 32, 3)), 32, 1))
		return g
	case name == "three convolutions of 512×512×32":
		g := npu.NewGraph("chain")
		g.Output("y", convolution(convolution(convolution(g.Input("x", npu.F16, 1, 3, 512, 512), 32, 3), 32, 1), 3, 1))
		return g
	case strings.HasSuffix(name, " in W4A8") || strings.HasSuffix(name, " in W8A8"):
		model, scheme, _ := strings.Cut(name, " in ")
		return must(quant.Quantize(workload(model), map[string]quant.Scheme{"W4A8": quant.W4A8, "W8A8": quant.W8A8}[scheme]))
	case strings.HasPrefix(name, "zoo:"):
		return must(models.Load(name))
	}
	return must(calibrate.Workload(name))
}

// convolution keeps the image's size.
func convolution(x *npu.Value, filters, size int) *npu.Value {
	w := x.Graph().ShapeOnly("w", x.DType(), filters, x.Shape()[1], size, size)
	return npu.ReLU(npu.Conv(x, w, nil, npu.Window{Pads: slices.Repeat([]int{size / 2}, 4)}))
}

// showcases has, for each optional pass, a workload and a device on which it matters.
var showcases = map[string][2]string{
	"fixed-point":       {"a softmax of 9×197 bytes", "xczu7ev"},
	"fold-constants":    {"a layer with weight normalization", "systolic"},
	"compute-functions": {"a softmax of 256×1024", "xczu7ev"},
	"quantize-products": {"attention of 512 tokens in W4A8", "pccx-v002"},
	"fuse-attention":    {longAttention, "ascend-a2"},
	"split-activations": {"one row by 4096×128256 weights, in W4A16", "ascend-a2"},
	"spread-sums":       {"matmul m=16 k=65536 n=32 type=f16", "ascend-a2"},
	"skip-masked":       {"causal attention, 8 heads of 4,096", "ascend-a2"},
	"sink-views":        {"zoo:resnet18", "systolic"},
	"fuse-elementwise":  {"zoo:bert-base", "systolic"},
	"fuse-epilogues":    {"zoo:resnet18", "systolic"},
	"fuse-rows":         {"a layer norm of 2048×4096", "ascend-a2"},
	"unpack-weights":    {"zoo:resnet18 in W4A8", "ascend-a2"},
	"search-tiles":      {largeProduct, "ascend-a2"},
	"pack-weights":      {"one row by 8192×768 weights, in f16", "ascend-a2"},
	"balance-cores":     {"a causal tile kernel, 32 heads of 1,024", "ascend-950"},
	"use-simt":          {"zoo:bert-base", "ascend-950"},
	"fuse-registers":    {longAttention, "ascend-950"},
	"spread-cores":      {largeProduct, "ascend-a2"},
	"concat-in-place":   {"four convolutions into a Concat", "npu3720"},
	"map-depthwise":     {"zoo:mobilenetv2 in W8A8", "xczu7ev"},
	"reuse-panels":      {"matmul m=65536 k=512 n=256 type=f16", "ascend-a2"},
	"keep-weights":      {"zoo:kws in W8A8", "xczu7ev"},
	"stripe":            {"three convolutions of 512×512×32", "npu3720"},
	"keep-on-chip":      {"zoo:resnet18 in W8A8", "npu3720"},
	"prefetch-weights":  {"zoo:mobilenetv2 in W8A8", "npu3720"},
	"delay-stores":      {"zoo:mobilenetv2 in W8A8", "xczu7ev"},
	"share-rows":        {longAttention, "ascend-950"},
	"share-units":       {largeProduct, "systolic" + withTwoArrays},
	"pipeline":          {longAttention, "ascend-950"},
	"multi-buffer":      {largeProduct, "ascend-a2"},
	"minimal-waits":     {largeProduct, "ascend-a2"},
}

func TestEveryOptionalPassSavesAsTheManualSays(t *testing.T) {
	table := "| pass | workload | device | cycles with | without | ratio |\n| --- | --- | --- | ---: | ---: | ---: |\n"
	all := map[[2]string]int64{}
	for _, pass := range compiler.Passes() {
		if pass.Required {
			continue
		}
		c, ok := showcases[pass.Name]
		if !ok {
			t.Fatalf("name a workload on which the pass %s saves", pass.Name)
		}
		name, twoArrays := strings.CutSuffix(c[1], withTwoArrays)
		g, d := workload(c[0]), board(name)
		if twoArrays {
			d = doubled(d, "array")
		}
		if all[c] == 0 {
			all[c] = profile(g, d).TotalCycles
		}
		without := profile(g, d, compiler.Without(pass.Name)).TotalCycles
		if without <= all[c] {
			t.Errorf("%s takes %d cycles on %s without %s, and %d with it", c[0], without, c[1], pass.Name, all[c])
		}
		table += fmt.Sprintf("| %s | %s | `%s` | %s | %s | %.2f |\n", pass.Name, c[0], c[1], readable.Count(all[c]), readable.Count(without), float64(without)/float64(all[c]))
	}
	const path = "../../docs/compiler.md"
	manual := strings.ReplaceAll(string(must(os.ReadFile(path))), "\r\n", "\n")
	start := strings.Index(manual, "| pass | workload |")
	old := manual[start : start+strings.Index(manual[start:], "\n\n")+1]
	if *update {
		if err := os.WriteFile(path, []byte(strings.Replace(manual, old, table, 1)), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if old != table {
		t.Errorf("the table in %s is out of date; run with -update. It should be:\n%s", path, table)
	}
}

func TestAttentionNeverStoresItsScores(t *testing.T) {
	g, moved := workload(longAttention), map[string]int64{}
	for _, name := range []string{"ascend-a2", "ascend-950", "systolic"} {
		p := must(compiler.Compile(g, board(name)))
		if operands := int64(4 * 8 * 4096 * 128 * 2); len(p.Calls) != 1 || p.Footprint() > 2*operands {
			t.Errorf("%s: %d calls and %d bytes of global memory, for operands of %d", name, len(p.Calls), p.Footprint(), operands)
		}
		moved[name] = must(sim.Time(p)).GlobalBytes
	}
	if t.Log(moved); 2*moved["ascend-950"] >= moved["ascend-a2"] {
		t.Errorf("the 950 moves half of A2's bytes or more: %v", moved)
	}
}

// maskedAttention hides whole blocks of keys from some queries.
func maskedAttention(dtype npu.DType) (*npu.Graph, npu.Feed) {
	const heads, queries, keys, width = 3, 70, 300, 24
	g, feed := npu.NewGraph("attention"), npu.Feed{}
	input := func(name string, shape ...int) *npu.Value {
		feed[name] = must(ref.Randn(len(feed), shape...).Cast(dtype))
		return g.Input(name, dtype, shape...)
	}
	hidden := make([]float64, queries*keys)
	for i := range hidden {
		if i%keys < i/keys*4 {
			hidden[i] = -1e300 // rounds to -Inf
		}
	}
	scores := npu.MatMul(input("q", heads, queries, width), npu.Transpose(input("k", heads, keys, width), 0, 2, 1))
	scores = npu.Add(npu.Mul(scores, g.Scalar(dtype, 0.25)), g.Const("mask", must(npu.FromValues(dtype, hidden, queries, keys))))
	g.Output("y", npu.MatMul(npu.Softmax(scores, -1), input("v", heads, keys, width)))
	return g, feed
}

func TestFusedAttentionGivesTheModelsValuesToRounding(t *testing.T) {
	for dtype, least := range map[npu.DType]float64{npu.F32: 110, npu.F16: 55, npu.BF16: 38} {
		g, feed := maskedAttention(dtype)
		want := must(ref.Run(g, feed))["y"]
		for _, name := range []string{"ascend-a2", "ascend-950", "systolic"} {
			p := must(compiler.Compile(g, board(name), compiler.Pin(g.Outputs()[0].Value.Name(), compiler.Mapping{Tiles: map[string]int{"n": 64}})))
			got := must(sim.Run(p, feed)).Outputs["y"]
			if c := ref.Compare(got, want); len(p.Calls) != 1 || !(c.SQNR > least) || !ref.Compare(got, must(ref.Run(p.Graph, feed))["y"]).Identical {
				t.Errorf("%v on %s, in %d calls: %v", dtype, name, len(p.Calls), c)
			}
		}
	}
}

func TestPassSubsetsChangeValuesOnlyByRounding(t *testing.T) {
	names, compared := []string{"ascend-a2", "ascend-950", "systolic"}, 0
	for seed := range 60 {
		r := synth.Rand(seed)
		g, feed := synth.Graph(r)
		d, off := board(names[seed%len(names)]), synth.SomePasses(r)
		all, some := must(compiler.Compile(g, d)), must(compiler.Compile(g, d, compiler.Without(off...), compiler.VerifyEach()))
		want, got := must(sim.Run(all, feed)).Outputs, must(sim.Run(some, feed)).Outputs
		// Only an online softmax rounds differently, by the block that the other passes lead it to choose.
		reorders := strings.Contains(all.Graph.String()+some.Graph.String(), "OnlineAttention")
		for name := range want {
			c := ref.Compare(got[name], want[name])
			least := map[int]float64{32: 80, 16: 20}[want[name].DType().Bits()]
			if compared++; !c.Identical && !(reorders && c.SQNR > least) {
				t.Errorf("seed %d on %s, without %v: %v", seed, d.Name, off, c)
			}
		}
	}
	t.Logf("%d outputs", compared)
}

// A wait of an outer loop may be implied by an inner loop's, but each in the innermost is needed.
func TestEveryTokenOfTheInnermostLoopIsNeeded(t *testing.T) {
	for _, device := range []string{"ascend-a2", "ascend-950", "systolic"} {
		for _, g := range []*npu.Graph{workload("attention heads=64 length=2048 dim=128 type=f16"), workload(largeProduct), layer(8192, 2048, 4096)} {
			p := must(compiler.Compile(g, board(device)))
			r := p.Routines[0]
			whole, loops := r.Body, synth.Statements(r.Body, tile.For)
			for _, wait := range synth.Statements(loops[len(loops)-1].Body, tile.Wait) {
				id, token := wait.ID, r.Tokens[wait.ID]
				r.Body = synth.Without(whole, func(s *tile.Stmt) bool { return (s.Kind == tile.Set || s.Kind == tile.Wait) && s.ID == id })
				if err := p.Check(); err == nil || !strings.Contains(err.Error(), "race") {
					t.Errorf("%s on %s, without token %s: %v", g.Name(), device, token.Name, err)
				}
			}
		}
	}
}

func TestWaitsShareTheFlagsThatADeviceHas(t *testing.T) {
	g, feed := maskedAttention(npu.F16)
	d := board("ascend-a2")
	plenty := must(compiler.Compile(g, d))
	d.TokensPerPair = 3
	scarce := must(compiler.Compile(g, d))
	if a, b := len(scarce.Routines[0].Tokens), len(plenty.Routines[0].Tokens); a >= b {
		t.Errorf("%d tokens with few flags, and %d with plenty", a, b)
	}
	must(sim.Run(scarce, feed))
	plenty.Device.TokensPerPair = 1
	if err := plenty.Check(); err == nil || !strings.Contains(err.Error(), "one too many") {
		t.Errorf("error = %v", err)
	}
}

func TestActivationsStayOnChip(t *testing.T) {
	g := npu.NewGraph("mlp")
	x := g.Input("x", npu.F32, 16, 64)
	for i := range 4 {
		x = npu.ReLU(npu.MatMul(x, g.Const("w", ref.Randn(i, 64, 64))))
	}
	g.Output("y", x)
	feed, p := npu.Feed{"x": ref.Randn(9, 16, 64)}, must(compiler.Compile(g, board("systolic")))
	result := must(sim.Run(p, feed))
	const activation = 4 * 16 * 64
	if want := profile(g, p.Device, compiler.Without("keep-on-chip")).GlobalBytes - 2*2*activation; result.Profile.GlobalBytes > want || !ref.Compare(result.Outputs["y"], must(ref.Run(g, feed))["y"]).Identical {
		t.Errorf("%d bytes moved, want at most %d: two activations neither stored nor loaded", result.Profile.GlobalBytes, want)
	}
	kept := slices.IndexFunc(p.Tensors, func(t program.Tensor) bool { return t.Memory != "" })
	p.Tensors[kept].Addr = 0
	if err := p.Check(); err == nil || !strings.Contains(err.Error(), "buffer") {
		t.Errorf("a tensor that lies on a buffer gives %v", err)
	}
}

func TestAscendQuantizesOnItsVectorUnits(t *testing.T) {
	for _, op := range profile(must(quant.Quantize(layer(256, 256, 256), quant.W8A8)), board("ascend-a2")).Ops {
		if op.HostReason != "" {
			t.Errorf("%s: %s", op.Name, op.HostReason)
		}
	}
}

func TestTheCacheServesWhatFitsInIt(t *testing.T) {
	d := board("ascend-a2")
	rate := func(n int) float64 {
		return float64(2*4096*n) / (kernelCycles(product(d, 1, 4096, n), d) - float64(d.CallCycles))
	}
	hbm := d.Memories["hbm"].Bandwidth.PerCycle(d.ClockMHz)
	if warm, cold := rate(1<<14), rate(1<<16); warm < 1.5*hbm || cold > hbm || cold < 0.85*hbm {
		t.Errorf("128 MiB of weights stream at %.0f bytes a cycle and 512 MiB at %.0f; the memory gives %.0f", warm, cold, hbm)
	}
}

func BenchmarkCompileAndTime(b *testing.B) {
	for _, model := range []string{"resnet50", "bert-base", "inceptionv3", "yolov8n", "whisper-tiny-encoder"} {
		for _, name := range devices.Names() {
			b.Run(model+"/"+name, func(b *testing.B) {
				g, d := suited(workload("zoo:"+model), board(name)), board(name)
				for b.Loop() {
					profile(g, d)
				}
			})
		}
	}
}
