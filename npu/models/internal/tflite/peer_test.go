package tflite_test

import (
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/models/internal/tflite"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/cputime"
	"npulab/test/testenv"
)

var more = flag.String("models", "", "a `pattern` of .tflite files for TestModelsAgreeWithThePeers, in place of the shared ones")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// written runs a script of testdata, and returns the paths of the models that it writes.
func written(t *testing.T, script string, files ...string) []string {
	python, folder := testenv.Python(t, "tflite_micro", "ai_edge_litert"), t.TempDir()
	if out, err := exec.Command(python, append([]string{"-B", "testdata/" + script, folder}, files...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return must(filepath.Glob(filepath.Join(folder, "*.tflite")))
}

func simulate(t *testing.T, g *npu.Graph, feed npu.Feed) npu.Feed {
	t.Helper()
	p, err := compiler.Compile(g, must(devices.Get("systolic")))
	if err != nil {
		t.Fatal(err)
	}
	result, err := sim.Run(p, feed)
	if err != nil {
		t.Fatal(err)
	}
	return result.Outputs
}

// tolerance is the largest error that a case may have. Only a few of LiteRT's kernels on uint8 work in floats.
func tolerance(name string, want *npu.Tensor) float64 {
	values := want.Float64s()
	switch peak := max(slices.Max(values), -slices.Min(values)); {
	case want.DType().IsFloat() && !strings.Contains(name, "-int"):
		return 2e-5 * peak
	case want.DType() == npu.U8 && (strings.HasPrefix(name, "resize_bilinear") || strings.HasPrefix(name, "near_ties_dense")):
		return 1
	}
	return 0
}

func checkCase(t *testing.T, path string) *npu.Graph {
	stem := strings.TrimSuffix(path, ".tflite")
	feed, wanted := must(models.ReadArrays(stem+".in.npz")), must(models.ReadArrays(stem+".out.npz"))
	g, err := models.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	reference, err := ref.Run(g, feed)
	if err != nil {
		t.Fatal(err)
	}
	for backEnd, outputs := range map[string]npu.Feed{"cpu_ref": reference, "npu_sim": simulate(t, g, feed)} {
		for name, want := range wanted {
			got := outputs[name]
			if got == nil || got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
				t.Fatalf("%s gives %v for %q, and the peer %v", backEnd, got, name, want)
			}
			if worst, limit := ref.Compare(got, want).MaxAbs, tolerance(filepath.Base(stem), want); !(worst <= limit) {
				t.Errorf("on %s, %q is off by %g, and the limit is %g", backEnd, name, worst, limit)
			}
		}
	}
	return g
}

func TestOperatorsAgreeWithThePeers(t *testing.T) {
	paths, untried := written(t, "cases.py"), tflite.Operators()
	ran := 0
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			ran++
			for _, v := range checkCase(t, path).Nodes() {
				untried = slices.DeleteFunc(untried, func(op string) bool { return op == v.Source().Type })
			}
		})
	}
	// SHAPE leaves no node.
	if ran == len(paths) && !slices.Equal(untried, []string{"SHAPE"}) {
		t.Errorf("no case has %v", untried)
	}
}

// The kept files are a few of those that testdata/cases.py writes.
func keptCases() []string { return must(filepath.Glob("testdata/kept/*.tflite")) }

func TestKeptCasesAgreeWithThePeers(t *testing.T) {
	if len(keptCases()) == 0 {
		t.Fatal("there are none")
	}
	for _, path := range keptCases() {
		t.Run(filepath.Base(path), func(t *testing.T) { checkCase(t, path) })
	}
}

func TestModelsAgreeWithThePeers(t *testing.T) {
	pattern := *more
	if pattern == "" {
		pattern = filepath.Join(testenv.Data(t, "tflite"), "*.tflite")
	}
	for _, path := range written(t, "cases.py", must(filepath.Glob(pattern))...) {
		t.Run(filepath.Base(path), func(t *testing.T) { checkCase(t, path) })
	}
}

func TestResNet8EqualsTFLiteMicroOnAThousandImages(t *testing.T) {
	images := must(models.ReadArrays(testenv.Data(t, "cifar10", "test.npz")))["input_1"]
	want := must(models.ReadArrays(testenv.Data(t, "tflite", "tiny-ic-int8.expected.npz")))["micro"]
	const input = "input_1_int8"
	g := must(models.Load(testenv.Data(t, "tflite", "tiny-ic-int8.tflite"), models.Shape(input, images.Shape()...)))
	feed := npu.Feed{input: ref.AsType(ref.Sub(ref.AsType(images, npu.I32), 128), npu.I8)}
	for backEnd, outputs := range map[string]npu.Feed{"cpu_ref": must(ref.Run(g, feed)), "npu_sim": simulate(t, g, feed)} {
		if got := outputs[g.Outputs()[0].Name]; want.Len() != 10_000 || !slices.Equal(got.Float64s(), want.Float64s()) {
			t.Errorf("%s differs: %v", backEnd, ref.Compare(got, want))
		}
	}
}

// testdata/timing.py times the peers on the same files.
func BenchmarkRun(b *testing.B) {
	for _, path := range must(filepath.Glob(filepath.Join(testenv.Data(b, "tflite"), "*.tflite"))) {
		g := must(models.Load(path))
		x := g.Inputs()[0]
		feed := npu.Feed{x.Name(): ref.AsType(ref.RandInt(1, 0, 128, x.Shape()...), x.DType())}
		session := must(sim.NewSession(must(compiler.Compile(g, must(devices.Get("systolic"))))))
		for _, step := range []struct {
			name string
			run  func()
		}{
			{"load", func() { must(models.Load(path)) }},
			{"cpu_ref", func() { must(ref.Run(g, feed)) }},
			{"npu_sim", func() { must(session.Run(feed)) }},
		} {
			b.Run(g.Name()+"/"+step.name, func(b *testing.B) {
				start := cputime.Seconds()
				for b.Loop() {
					step.run()
				}
				b.ReportMetric((cputime.Seconds()-start)*1000/float64(b.N), "cpu-ms/op")
			})
		}
	}
}
