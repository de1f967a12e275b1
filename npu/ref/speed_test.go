package ref_test

import (
	"flag"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"npulab/internal/onnxtest"
	"npulab/internal/testenv"
	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
)

var modelFiles = flag.String("models", "", "ONNX files for BenchmarkBesidePeers, with commas between; an input.npz lies beside each")

// BenchmarkBesidePeers reports the best time of each, all on GOMAXPROCS threads.
func BenchmarkBesidePeers(b *testing.B) {
	single := func(op string, x, w *npu.Tensor, attrs map[string]any) (string, npu.Feed) {
		var dims []any
		for _, size := range x.Shape() {
			dims = append(dims, size)
		}
		return onnxtest.Model{
			Inputs: []onnxtest.Value{{Name: "x", Dims: dims}}, Outputs: []onnxtest.Value{{Name: "y"}},
			Weights: []onnxtest.Weight{{Name: "w", Tensor: w}},
			Nodes:   []onnxtest.Node{{Op: op, In: []string{"x", "w"}, Out: []string{"y"}, Attrs: attrs}},
		}.Write(b), npu.Feed{"x": x}
	}
	for _, size := range [][3]int{{1024, 1024, 1024}, {1, 4096, 4096}} {
		m, k, n := size[0], size[1], size[2]
		b.Run(fmt.Sprintf("matmul%dx%dx%d", m, k, n), func(b *testing.B) {
			x, w := ref.Randn(1, m, k), ref.Randn(2, k, n)
			path, feed := single("MatMul", x, w, nil)
			besideRuntime(b, path, feed)
			general := func(t *npu.Tensor) blas32.General {
				return blas32.General{Rows: t.Shape()[0], Cols: t.Shape()[1], Stride: t.Shape()[1], Data: t.Float32s()}
			}
			left, right, out := general(x), general(w), general(ref.Randn(3, m, n))
			best := math.Inf(1)
			for range b.N {
				best = min(best, milliseconds(func() { blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, left, right, 0, out) }))
			}
			b.ReportMetric(best, "gonum-ms")
		})
	}
	b.Run("conv3x3x128", func(b *testing.B) {
		path, feed := single("Conv", ref.Randn(1, 1, 128, 56, 56), ref.Randn(2, 128, 128, 3, 3), map[string]any{"pads": []int{1, 1, 1, 1}})
		besideRuntime(b, path, feed)
	})
	for path := range strings.FieldsFuncSeq(*modelFiles, func(r rune) bool { return r == ',' }) {
		b.Run(filepath.Base(filepath.Dir(path)), func(b *testing.B) {
			besideRuntime(b, path, must(models.ReadArrays(filepath.Join(filepath.Dir(path), "input.npz"))))
		})
	}
}

func besideRuntime(b *testing.B, path string, feed npu.Feed) {
	python, input := testenv.Python(b, "onnxruntime"), filepath.Join(b.TempDir(), "input.npz")
	var shapes []models.Option
	for name, t := range feed {
		shapes = append(shapes, models.Shape(name, t.Shape()...))
	}
	g, best := must(models.Load(path, shapes...)), math.Inf(1)
	for b.Loop() {
		best = min(best, milliseconds(func() { must(ref.Run(g, feed)) }))
	}
	if err := models.WriteArrays(input, feed); err != nil {
		b.Fatal(err)
	}
	out := must(exec.Command(python, "testdata/speed.py", path, input, strconv.Itoa(runtime.GOMAXPROCS(0)), strconv.Itoa(b.N)).Output())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(best, "cpu_ref-ms")
	b.ReportMetric(must(strconv.ParseFloat(strings.TrimSpace(string(out)), 64)), "onnxruntime-ms")
}

func milliseconds(f func()) float64 {
	start := time.Now()
	f()
	return 1e3 * time.Since(start).Seconds()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
