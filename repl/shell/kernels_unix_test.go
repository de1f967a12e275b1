//go:build unix

package shell

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/custom"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/cputime"
	"npulab/test/testenv"
)

const nativeMain = `
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
int main(void) {
  size_t n = 1 << 24;
  float *x = malloc(4 * n), *y = malloc(4 * n);
  if (fread(x, 4, n, stdin) != n) return 1;
  for (size_t i = 0; i < n; i++) ((volatile float *)y)[i] = 0;
  clock_t start = clock();
  for (size_t i = 0; i < n; i++) y[i] = gelu_c(x[i]);
  printf("%f", (double)(clock() - start) / CLOCKS_PER_SEC);
  return y[rand() % n] > 100;
}`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// BenchmarkGELUBesideCC gives the least CPU time of GELU on 16M normal elements, and
// its ratio to that of the same C built with cc -O2. The two take turns on one thread.
func BenchmarkGELUBesideCC(b *testing.B) {
	if _, err := exec.LookPath("cc"); err != nil {
		testenv.Missing(b, "%v", err)
	}
	s, feed, dir := must(New(nil)), npu.Feed{"x": ref.Randn(1, 1<<24)}, b.TempDir()
	for _, form := range []struct{ name, c, golang string }{
		{"erf", "erff(0.70710678f * x)", "math.Erf(x / math.Sqrt2)"},
		{"tanh", "tanhf(0.7978845608f * (x + 0.044715f * x * x * x))", "math.Tanh(0.7978845608 * (x + 0.044715*x*x*x))"},
	} {
		source := fmt.Sprintf("#include <math.h>\nfloat gelu_c(float x) { return 0.5f * x * (1 + %s); }", form.c)
		answer(b, s, "%%c\n"+source)
		answer(b, s, fmt.Sprintf("custom.Register(`gelu_go`, func(x float64) float64 { return 0.5 * x * (1 + %s) })", form.golang))
		program := filepath.Join(dir, form.name)
		if err := os.WriteFile(program+".c", []byte(source+nativeMain), 0o600); err != nil {
			b.Fatal(err)
		}
		must(exec.Command("cc", "-O2", program+".c", "-o", program, "-lm").Output())
		runNative := func() float64 {
			command := exec.Command(program)
			command.Stdin = bytes.NewReader(feed["x"].Bytes())
			return must(strconv.ParseFloat(string(must(command.Output())), 64))
		}
		for _, kernel := range []string{"gelu_c", "gelu_go"} {
			g := npu.NewGraph("g")
			g.Output("y", custom.Apply(kernel, g.Input("x", npu.F32, 1<<24)))
			p := must(compiler.Compile(g, must(devices.Get("systolic"))))
			measure := func(backend string, run func()) {
				b.Run(form.name+"/"+kernel+"/"+backend, func(b *testing.B) {
					defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
					least, native := math.Inf(1), math.Inf(1)
					for b.Loop() {
						native = min(native, runNative())
						start := cputime.Seconds()
						run()
						least = min(least, cputime.Seconds()-start)
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(1e3*least, "cpu-ms")
					b.ReportMetric(1e3*native, "native-ms")
					b.ReportMetric(least/native, "ratio")
				})
			}
			measure("cpu_ref", func() { must(ref.Run(g, feed)) })
			measure("npu_sim", func() { must(sim.Run(p, feed)) })
		}
	}
}
