package vectors

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/internal/fileio"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/isa/pccx"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/npu/tile"
	"npulab/npu/tl"
	"npulab/sim"
	"npulab/test/kernels"
	"npulab/test/synth"
	"npulab/test/testenv"
)

// network is a padded convolution, a layer and a softmax.
func network() (*npu.Graph, npu.Feed) {
	g := npu.NewGraph("small")
	x := npu.ReLU(npu.Conv(g.Input("x", npu.F32, 1, 3, 7, 6), g.Const("k", ref.Randn(1, 8, 3, 3, 3)), g.Const("b", ref.Randn(2, 8)), npu.Window{Pads: []int{1, 1, 1, 1}}))
	g.Output("y", npu.Softmax(npu.MatMul(npu.Reshape(x, 6, 56), g.Const("w", must(ref.Mul(ref.Randn(3, 56, 24), 0.02).Cast(npu.F32)))), -1))
	return g, npu.Feed{"x": ref.Randn(4, 1, 3, 7, 6)}
}

func compileFor(board string) (*program.Program, npu.Feed) {
	g, feed := network()
	d, scheme := must(devices.Get(board)), quant.W8A8
	if pccx.Fits(d) {
		scheme = quant.W4A8
	}
	if p, err := compiler.Compile(must(quant.Quantize(g, scheme, quant.Calibrate(feed))), d); err == nil {
		return p, feed
	}
	return must(compiler.Compile(must(quant.Quantize(g, quant.W4A16)), d)), feed
}

func TestEveryDeviceReplaysFromItsFiles(t *testing.T) {
	for _, board := range devices.Names() {
		t.Run(board, func(t *testing.T) {
			p, feed := compileFor(board)
			b, _ := replay(t, p, feed)
			if !slices.ContainsFunc(b.stream, func(in Instruction) bool { return !in.Host && (in.Kind == "matmul" || in.Kind == "gemm") }) {
				t.Error("the array has no instruction")
			}
		})
	}
}

var programs = flag.Int("programs", 3, "how many random programs to replay, beside those that first have some feature")

// features names what makes a program's addresses differ from the simulator's.
func features(p *program.Program) (found []string) {
	for _, t := range p.Tensors {
		perCore := t.Memory != "" && p.Device.Memories[t.Memory] == nil
		for name, has := range map[string]bool{
			"ring": t.Ring > 0, "parts": t.Part > 0, "multicast": perCore && t.Part == 0 && t.Constant == nil, "resident weights": perCore && t.Constant != nil,
		} {
			if has {
				found = append(found, name)
			}
		}
	}
	for _, r := range p.Routines {
		if r.Split != "" {
			found = append(found, "split rows")
		}
		for i := range r.Body {
			if s := &r.Body[i]; s.Kind == tile.For && s.Loop.Across != "" {
				if _, body := tile.Grid(s); len(tile.Stages(body)) > 1 {
					found = append(found, "stages across cores")
				}
			}
		}
	}
	return found
}

func TestRandomProgramsReplay(t *testing.T) {
	const all = 6
	seen := map[string]bool{}
	for seed := 0; seed < *programs || testenv.InCI() && len(seen) < all; seed++ {
		if seed > *programs+500 {
			t.Fatalf("the programs have only %v", seen)
		}
		build := synth.Program
		if seed%2 == 1 {
			build = synth.ConvNetProgram
		}
		p, feed := build(t, seed/2)
		before := len(seen)
		if p.CheckFit() != nil || len(p.Calls) == 0 {
			continue
		}
		for _, name := range features(p) {
			seen[name] = true
		}
		if seed >= *programs && len(seen) == before {
			continue
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := synth.Rand(seed)
			first := r.IntN(len(p.Calls))
			replay(t, p, feed, WordBytes(1<<(seed%7)))
			replay(t, p, feed, Calls(first, first+1+r.IntN(3)))
		})
	}
}

func integers(limit int, shape ...int) *npu.Tensor {
	r, values := synth.Rand(limit), make([]float64, npu.Shape(shape).Len())
	for i := range values {
		values[i] = float64(r.IntN(limit))
	}
	return must(npu.FromValues(npu.I32, values, shape...))
}

func kernelProgram(board string, body func(*tl.Kernel), inputs ...*npu.Tensor) (*program.Program, npu.Feed) {
	g, feed := npu.NewGraph("kernel"), npu.Feed{}
	var in []*npu.Value
	for i, x := range inputs {
		name := fmt.Sprint("x", i)
		in, feed[name] = append(in, g.Input(name, x.DType(), x.Shape()...)), x
	}
	for i, y := range tl.Define("exported", body).ApplyAll(in...) {
		g.Output(fmt.Sprint("y", i), y)
	}
	return must(compiler.Compile(g, must(devices.Get(board)))), feed
}

func TestKernelsReplay(t *testing.T) {
	random := func(shape ...int) *npu.Tensor {
		return must(ref.Mul(ref.Randn(len(shape), shape...), 0.1).Cast(npu.F32))
	}
	for name, c := range map[string]struct {
		body   func(*tl.Kernel)
		inputs []*npu.Tensor
	}{
		"gather":  {kernels.Embedding, []*npu.Tensor{random(20, 9), integers(20, 37)}},
		"scatter": {kernels.CacheWrite, []*npu.Tensor{random(50, 9), random(5, 9), must(npu.FromValues(npu.I32, []float64{7, -1, 49, 0, 8}, 5))}},
		"atomic":  {kernels.ScatterAdd, []*npu.Tensor{integers(99, 5, 6), integers(5, 50), integers(1000, 50, 6)}},
		"counts":  {kernels.Histogram(5), []*npu.Tensor{integers(5, 90)}},
		"paged":   {kernels.PagedAttention, []*npu.Tensor{random(2, 1, 2, 8), random(4, 1, 8, 8), random(4, 1, 8, 8), integers(4, 2, 2), must(npu.FromValues(npu.I32, []float64{5, 13}, 2))}},
		"top-k":   {kernels.TopKGating(2), []*npu.Tensor{random(9, 8)}},
		"scan":    {kernels.SelectiveScan, []*npu.Tensor{random(5, 12), random(5, 12), random(5, 4), random(4, 12), random(4, 12)}},
		"causal":  {kernels.CausalAttention(kernels.Skipping{TwoLoops: true}), []*npu.Tensor{random(1, 140, 4), random(1, 140, 4), random(1, 140, 4)}},
	} {
		for _, board := range []string{"ascend-a2", "ascend-950", "systolic"} {
			if board != "ascend-a2" && !testenv.InCI() {
				continue
			}
			t.Run(name+" on "+board, func(t *testing.T) {
				p, feed := kernelProgram(board, c.body, c.inputs...)
				replay(t, p, feed)
			})
		}
	}
}

// Cores must take their turns as the simulator has them, or the sums would round otherwise.
func TestAtomicSumsOfFloatsAreTheSimulators(t *testing.T) {
	p, feed := kernelProgram("ascend-a2", kernels.ScatterAdd, ref.Randn(1, 3, 4), integers(3, 1700), ref.Randn(2, 1700, 4))
	dir := t.TempDir()
	must(Export(dir, p, feed))
	if got := must(models.ReadArrays(filepath.Join(dir, "outputs.npz"))); !slices.Equal(got["y0"].Bytes(), must(sim.Run(p, feed)).Outputs["y0"].Bytes()) {
		t.Error("the outputs differ")
	}
}

func TestPCCXWordsRunOnItsMachine(t *testing.T) {
	p, feed := compileFor("pccx-v002")
	b, _ := replay(t, p, feed)
	listing := must(pccx.Assemble("listing", string(b.file("listing.pccx"))))
	words := must(pccx.Assemble("words", string(b.file("words.hex")))).Words()
	if !slices.Equal(words, must(pccx.Emit(p)).Words()) || !slices.Equal(words, listing.Words()) || len(words) < 10 {
		t.Fatalf("the %d words are not those of the program", len(words))
	}
	for _, in := range b.stream {
		if isWord := in.Kind != "call" && !in.Host; isWord != (in.WordIndex != nil) || isWord && words[*in.WordIndex] != must(pccx.Encode(in.Text)) {
			t.Fatalf("instruction %d is not its word", in.Number)
		}
	}
	want, out := must(pccx.Run(listing, p, feed)).Outputs["y"].Bytes(), b.Outputs[0]
	if !slices.Equal(b.memories[out.Memory][out.Address:][:len(want)], want) {
		t.Error("the writes do not give the machine's output")
	}
	for first := 0; first < len(p.Calls); first += 4 {
		replay(t, p, feed, Calls(first, first+4))
	}
	if b, _ = replay(t, p, feed, Descriptors()); b.Stream != "descriptors" || b.Files["words.hex"] != "" {
		t.Error("the option has no effect")
	}
}

func TestCompressedWeightsAndBranches(t *testing.T) {
	g := npu.NewGraph("sparse")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 4, 64), g.Const("w", ref.Randn(1, 64, 32))))
	d := must(devices.Get("xc7z020"))
	must(0, d.Set("units.array.matrix.sparsity", "2:4"))
	p := must(compiler.Compile(must(quant.Quantize(g, quant.W8A8, quant.Sparse(2, 4))), d))
	if b, _ := replay(t, p, npu.Feed{"x": ref.Randn(2, 4, 64)}); !strings.HasSuffix(b.Memories[len(b.Memories)-1].Name, ".expanded") {
		t.Errorf("the memories are %v", b.Memories)
	}

	g = npu.NewGraph("branch")
	x := g.Input("x", npu.F32, 4, 8)
	g.Output("y", npu.If(g.Input("c", npu.Bool), npu.MatMul(x, g.Const("w", ref.Randn(1, 8, 8))), npu.Exp(x)))
	p = must(compiler.Compile(g, must(devices.Get("systolic"))))
	for side := range 2 {
		b, _ := replay(t, p, npu.Feed{"x": ref.Randn(2, 4, 8), "c": must(npu.FromValues(npu.Bool, []float64{float64(side)}))})
		if multiplies := slices.ContainsFunc(b.stream, func(in Instruction) bool { return in.Kind == "matmul" }); multiplies != (side == 1) {
			t.Errorf("side %d: the stream is not that of the path taken", side)
		}
	}
}

func TestEveryTypeHasANumber(t *testing.T) {
	for _, dtype := range npu.DTypes() {
		if typeNumber(dtype) < 0 {
			t.Errorf("add %v to types, and to docs/vectors.md", dtype)
		}
	}
}

func contents(dir string) map[string]string {
	files := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		files[entry.Name()] = string(data)
	}
	return files
}

func refused(t *testing.T, dir string, p *program.Program, feed npu.Feed, words string, opts ...Option) {
	t.Helper()
	before := contents(dir)
	if _, err := Export(dir, p, feed, opts...); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q", err, words)
	}
	if !maps.Equal(before, contents(dir)) {
		t.Errorf("the folder has changed, after the refusal %q", words)
	}
}

func TestAFolderLosesNothing(t *testing.T) {
	p, feed := compileFor("pccx-v002")
	dir := t.TempDir()
	put := func(name, text string) { must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666)) }
	for _, name := range []string{"manifest.json", "writes.hex", "output0.hex"} {
		put(name, "{}")
		refused(t, dir, p, feed, "give another folder")
		must(0, os.Remove(filepath.Join(dir, name)))
	}
	put("mine.hex", "00")
	must(Export(dir, p, feed))
	first := contents(dir)
	if must(Export(dir, p, feed)); !maps.Equal(first, contents(dir)) {
		t.Error("a second export differs")
	}
	put("listing.pccx", "edited")
	refused(t, dir, p, feed, "has been changed since")
	must(Export(dir, p, feed, Descriptors()))
	if now := contents(dir); now["mine.hex"] != "00" || now["listing.pccx"] != "edited" || now["words.hex"] != "" {
		t.Errorf("the folder has %v", slices.Sorted(maps.Keys(now)))
	}
	fileio.Reset()
	must(models.ReadArrays(filepath.Join(dir, "outputs.npz")))
	refused(t, dir, p, feed, "an input was read from", Descriptors())
	refused(t, filepath.Join(dir, "mine.hex"), p, feed, "it is a file")
}

func TestRefusals(t *testing.T) {
	p, feed := compileFor("xc7z020")
	dir := filepath.Join(t.TempDir(), "new")
	refused(t, dir, p, feed, "has calls 0 to", Calls(len(p.Calls), 99))
	refused(t, dir, p, feed, "power of two", WordBytes(3))
	refused(t, dir, p, nil, `"x"`)
	refused(t, dir, nil, feed, "nil")
	refused(t, dir, p, feed, "--calls", Limit(must(Export(t.TempDir(), p, feed)).bytes*3/4))

	// Its inputs are small, and it would write terabytes.
	g := npu.NewGraph("large")
	g.Output("y", npu.MatMul(npu.Broadcast(g.Input("a", npu.F32, 1, 1), 2048, 1<<20), npu.Broadcast(g.Input("b", npu.F32, 1, 1), 1<<20, 2048)))
	p, feed = must(compiler.Compile(g, must(devices.Get("systolic")))), npu.Feed{"a": ref.Randn(1, 1, 1), "b": ref.Randn(2, 1, 1)}
	refused(t, dir, p, feed, "--instructions N")
	if _, err := os.Stat(dir); err == nil {
		t.Error("a refused export has left its folder")
	}
}
