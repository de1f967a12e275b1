package speed

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/cputime"
	"npulab/test/testenv"
)

// BenchmarkMinifloatsBesideMLDTypes gives cpu_ref and NumPy with ml_dtypes one thread each, and compares their least processor times.
func BenchmarkMinifloatsBesideMLDTypes(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	dir, x, w := b.TempDir(), ref.Randn(1, 1024, 1024), ref.Randn(2, 1024, 1024)
	must(0, models.WriteArrays(filepath.Join(dir, "in.npz"), npu.Feed{"x": x, "w": w}))
	var peer map[string]float64
	must(0, json.Unmarshal(must(exec.Command(testenv.Python(b, "ml_dtypes"), "testdata/minifloats.py", dir).Output()), &peer))
	want := must(models.ReadArrays(filepath.Join(dir, "out.npz")))
	for _, dtype := range []npu.DType{npu.E4M3, npu.E2M1} {
		for _, job := range []string{"narrow", "widen", "microscale", "product"} {
			g, feed := npu.NewGraph(job), npu.Feed{"x": x}
			if job == "widen" {
				feed["x"] = ref.AsType(x, dtype)
			}
			in := g.Input("x", feed["x"].DType(), x.Shape()...)
			elements, scales := npu.Microscale(in, dtype, npu.MXBlock)
			weights, weightScales := npu.Microscale(g.Const("w", w), dtype, npu.MXBlock)
			g.Output("y", map[string]*npu.Value{
				"narrow": npu.Cast(in, dtype), "widen": npu.Cast(in, npu.F32), "microscale": elements,
				"product": npu.QMatMul(elements, scales, npu.Transpose(weights), npu.Transpose(weightScales), npu.MXBlock),
			}[job])
			name := fmt.Sprint(job, "-", dtype)
			b.Run(name, func(b *testing.B) {
				if c := ref.Compare(must(ref.Run(g, feed))["y"], want[name]); !(c.SQNR > 100) {
					b.Fatal(c)
				}
				best := math.Inf(1)
				for b.Loop() {
					start := cputime.Seconds()
					must(ref.Run(g, feed))
					best = min(best, cputime.Seconds()-start)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(1e3*best, "ms")
				b.ReportMetric(1e3*peer[name], "numpy-ms")
				b.ReportMetric(best/peer[name], "ratio")
			})
		}
	}
}
