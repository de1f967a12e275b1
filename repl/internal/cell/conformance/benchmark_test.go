package conformance

import (
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/traefik/yaegi/interp"

	"npulab/repl"
)

func run(tb testing.TB, s *repl.Session, code string) string {
	tb.Helper()
	bundle, err := s.Run(tb.Context(), repl.Cell{Code: code})
	if err != nil {
		tb.Fatal(describe(err))
	}
	return string(bundle["text/plain"])
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func median(times []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(times))[len(times)/2])
}

// least is the time that other work on the machine disturbed least.
func least(times []time.Duration) float64 { return float64(slices.Min(times)) }

// BenchmarkLongSession runs 2,000 cells, each with new names. The last hundred
// take turns with the first hundred of another session, so that both meet the
// same load, and their medians are compared.
func BenchmarkLongSession(b *testing.B) {
	const cells, sample = 2000, 100
	cell := func(s *repl.Session, i int) time.Duration {
		code := fmt.Sprintf("func f%d(n int) int { return n + %[1]d }\nx%[1]d := f%[1]d(2)\nfmt.Sprint(x%[1]d)", i)
		return timed(func() { run(b, s, code) })
	}
	var first, last []time.Duration
	var kept int64
	for b.Loop() {
		s, before := newSession(b), liveBytes()
		for i := range cells - sample {
			cell(s, i)
		}
		young := newSession(b)
		for i := range sample {
			first, last = append(first, cell(young, i)), append(last, cell(s, cells-sample+i))
		}
		kept = liveBytes() - before
		runtime.KeepAlive(s)
	}
	b.ReportMetric(median(first)/1e3, "first-µs")
	b.ReportMetric(median(last)/1e3, "last-µs")
	b.ReportMetric(median(last)/median(first), "last/first")
	b.ReportMetric(float64(kept)/cells/1e3, "kept-KB/cell")
}

func BenchmarkFirstResult(b *testing.B) {
	for b.Loop() {
		run(b, newSession(b), `fmt.Sprint(npu.F32)`)
	}
}

// Each of these defines work, which returns a number.
var workloads = []snippet{
	{"axpy", `func work() float64 {
		x, y := make([]float64, 1000), make([]float64, 1000)
		for r := 0; r < 10; r++ { x[r] = 1; for i := 0; i < len(y); i++ { y[i] += 2 * x[i] } }
		return y[0] }`},
	{"matmul", `func work() float32 {
		n := 20
		a, c := make([]float32, n*n), make([]float32, n*n)
		for i := range a { a[i] = float32(i % 7) }
		for i := 0; i < n; i++ { for j := 0; j < n; j++ {
			var sum float32
			for k := 0; k < n; k++ { sum += a[i*n+k] * a[k*n+j] }
			c[i*n+j] = sum } }
		return c[99] }`},
	{"series", `func work() float64 {
		sum := 0.0
		for i := 1; i < 10000; i++ { sum += 1 / (float64(i) * float64(i)) }
		return sum }`},
	{"softmax", `import "math"
		func work() float64 {
		x, sum := make([]float64, 2000), 0.0
		for i := range x { x[i] = math.Exp(float64(i%9) - 8); sum += x[i] }
		for i := range x { x[i] /= sum }
		return x[8] }`},
	{"collatz", `func work() int {
		steps := 0
		for i := 1; i < 300; i++ { for n := i; n != 1; steps++ { if n%2 == 0 { n /= 2 } else { n = 3*n + 1 } } }
		return steps }`},
	{"globals", `var x, y = make([]float64, 1000), make([]float64, 1000)
		func work() float64 {
		for r := 0; r < 10; r++ { for i := 0; i < len(y); i++ { y[i] += 2 * x[i] } }
		return y[0] }`},
	{"maps", `func work() int {
		m := map[int]int{}
		for i := 0; i < 1000; i++ { m[i%100] += i }
		return m[7] }`},
	{"calls", `func fib(n int) int { if n < 2 { return n }; return fib(n-1) + fib(n-2) }
		func work() int { return fib(12) }`},
}

// BenchmarkAgainstYaegi runs the same function in a session and in plain
// yaegi, by turns.
func BenchmarkAgainstYaegi(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			s, plain := newSession(b), interp.New(interp.Options{})
			run(b, s, w.code)
			if err := plain.Use(interp.Exports{"math/math": {"Exp": reflect.ValueOf(math.Exp)}}); err != nil {
				b.Fatal(err)
			}
			if _, err := plain.Eval(w.code); err != nil {
				b.Fatal(err)
			}
			// Each is timed from inside, so that compiling the call does not count.
			run(b, s, `import "time"`)
			work, err := plain.Eval("work")
			if err != nil {
				b.Fatal(err)
			}
			var ours, theirs []time.Duration
			for b.Loop() {
				var want reflect.Value
				theirs = append(theirs, timed(func() { want = work.Call(nil)[0] }))
				var took time.Duration
				var got string
				text := run(b, s, "start := time.Now(); got := work(); fmt.Sprint(int64(time.Since(start)), got)")
				if _, err := fmt.Sscan(text, &took, &got); err != nil || got != fmt.Sprint(want) {
					b.Fatal(text, want, err)
				}
				ours = append(ours, took)
			}
			b.ReportMetric(least(ours)/1e6, "session-ms")
			b.ReportMetric(least(theirs)/1e6, "yaegi-ms")
			b.ReportMetric(least(ours)/least(theirs), "session/yaegi")
		})
	}
}
