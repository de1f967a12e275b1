package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"npulab/internal/memory"
	"npulab/repl"
	"npulab/test/memorytest"
)

// Each of these cells would end a Go program with a fatal error.

func failsAndGoesOn(t *testing.T, s *repl.Session, code, want string) {
	t.Helper()
	run(t, s, "keep := 42")
	if _, err := s.Run(t.Context(), repl.Cell{Code: code}); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s\ngot %v, want %q", code, err, want)
	}
	if got := run(t, s, "keep"); got != "42" {
		t.Errorf("afterwards, keep is %s", got)
	}
}

func TestRacesOnMaps(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	const write = "func() { for i := 0; ; i++ { m[i%100] = i } }"
	for _, race := range [][2]string{
		{"go %s()", "m[1]++"},
		{"new(sync.WaitGroup).Go(%s)", "_ = m[1]"},
		{"time.AfterFunc(0, %s)", "for range m {}"},
		{"go %s()", "delete(m, 1)"},
		{"go %s()", "clear(m)"},
		{"go %s()", "maps.Clone(m)"},
		{"go %s()", "fmt.Sprint([]any{m})"},
		{"go %s()", "json.Marshal(&struct{ M *map[int]int }{&m})"},
		{"go %s()", "display(m)"},
	} {
		s := newSession(t)
		run(t, s, `import ("encoding/json"; "maps"; "sync"; "time"); m := map[int]int{}`)
		failsAndGoesOn(t, s, fmt.Sprintf(race[0]+"\nfor { %s }", write, race[1]), "Panic: concurrent map")
	}
}

func TestRacesOnTheLibrarysValues(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	const setCost = `d.Set("units.*.host.cycles.simple", "2")`
	for _, race := range [][3]string{
		{"", setCost, setCost},
		{"", setCost, "d.Clone()"},
		{"", setCost, "fmt.Sprint(d)"},
		{"", `d.Memories["more"] = nil; delete(d.Memories, "more")`, "compiler.Compile(g, d)"},
		{"", `feed["x"] = x`, "ref.Run(g, feed)"},
		{`attrs := npu.Attrs{"axis": 0}`, `attrs["axis"] = 1`, `g.Apply("Softmax", attrs, in)`},
		{`c := must(models.LoadLanguageModel("zoo:llama2-7b")).NewCache(); step := models.Step{Tokens: 1, Past: 2}`, "c.Feed(step, []int{1})", "c.Feed(step, []int{1})"},
		{`import "npulab/npu/isa/pccx"; driver := must(pccx.NewDriver(must(devices.Get("pccx-v002"))))`, `driver.Write("a", x)`, `driver.Write("b", x)`},
	} {
		s := newSession(t)
		run(t, s, `d, g, x := must(devices.Get("systolic")), npu.NewGraph("g"), ref.Randn(1, 4, 4)
			in, feed := g.Input("x", npu.F32, 4, 4), npu.Feed{"x": x}
			g.Output("y", npu.ReLU(in))
			`+race[0])
		failsAndGoesOn(t, s, fmt.Sprintf("go func() { for { %s } }()\nfunc() { for { %s } }()", race[1], race[2]), "Panic: concurrent")
	}
}

func TestGoroutinesShareAGraphADeviceAndAFeed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	got := run(t, newSession(t), `import "sync"
		d, g, feed := must(devices.Get("systolic")), npu.NewGraph("g"), npu.Feed{"x": ref.Randn(1, 4, 4)}
		x := g.Input("x", npu.F32, 4, 4)
		g.Output("y", npu.ReLU(x))
		together := func(work func()) {
			var wg sync.WaitGroup
			for range 4 { wg.Go(work) }
			wg.Wait()
		}
		together(func() {
			for range 5 {
				must(sim.Run(must(compiler.Compile(g, d)), feed))
				must(d.Clone().Set("units.*.host.cycles.simple", fmt.Sprint(len(fmt.Sprint(d)))))
			}
		})
		together(func() { for range 5000 { npu.ReLU(x) } })
		len(g.Nodes())`)
	if got != "20002" {
		t.Error(got)
	}
}

func TestMapsThatAreSharedProperly(t *testing.T) {
	got := run(t, newSession(t), `import "sync"
		shared, counts := map[int]int{1: 1}, map[int]int{}
		var mu sync.Mutex
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				own := map[int]int{}
				for i := range 3000 {
					own[i] = shared[1] + len(fmt.Sprint(shared))
					mu.Lock()
					for k := range counts { counts[k] += 0 }
					counts[0]++
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		counts[0]`)
	if got != "12000" {
		t.Error(got)
	}
}

func TestRunningOutOfMemory(t *testing.T) {
	if !memorytest.Limit(t, 500<<20) {
		return
	}
	for _, code := range []string{
		`make([]float32, 1<<36)`,
		`make(map[int]int, 1<<33)`,
		`make(chan int, 1<<33)`,
		`p := new([1 << 36]byte)`,
		`var a [1 << 36]byte`,
		`func f() byte { var a [1 << 36]byte; a[1] = 1; return a[0] }; f()`,
		`strings.Repeat("ab", 1<<36)`,
		`mat.NewDense(1<<18, 1<<18, nil)`,
		`ref.Zeros(1<<18, 1<<18)`,
		`io.ReadAll(must(os.Open("/dev/zero")))`,
		`for s := "x"; ; { s += s }`,
		`for s := "x"; ; { s = fmt.Sprintf("%s%s", s, s) }`,
		`for s := []int{1}; ; { s = append(s, s...) }`,
		`for b, s := new(strings.Builder), strings.Repeat("x", 1<<20); ; { b.WriteString(s) }`,
		`for b, s := new(bytes.Buffer), strings.Repeat("x", 1<<20); ; { fmt.Fprint(b, s) }`,
		`for all := [][]byte{}; ; { all = append(all, make([]byte, 1<<20)) }`,
		`for m := map[int][512]int{}; ; { m[len(m)] = [512]int{} }`,
		`type node struct { next *node; _ [512]int }; for n := new(node); ; { n = &node{next: n} }`,
		`func f() { f() }; f()`,
	} {
		s := newSession(t)
		run(t, s, `import ("bytes"; "io"; "os"; "strings"; "gonum.org/v1/gonum/mat")`)
		failsAndGoesOn(t, s, code, "out of memory: ")
		run(t, s, "big := make([]byte, 20<<20)") // what the cell held is free again
	}
}

func TestAGoroutineThatOutlivesItsCellAndFillsTheMemory(t *testing.T) {
	if !memorytest.Limit(t, 500<<20) {
		return
	}
	s, stopped := newSession(t), filepath.Join(t.TempDir(), "stopped")
	run(t, s, fmt.Sprintf(`import "os"; m := map[int][512]int{}
		go func() { defer os.WriteFile(%q, nil, 0o600); for { m[len(m)] = [512]int{} } }()`, stopped))
	for _, err := os.Stat(stopped); err != nil; _, err = os.Stat(stopped) {
		time.Sleep(10 * time.Millisecond)
	}
	if got := run(t, s, "m = nil; len(make([]byte, 1<<20))"); got != "1048576" {
		t.Error(got)
	}
}

func TestACellReadsAMappedFileThatHasChanged(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be truncated")
	}
	path := filepath.Join(t.TempDir(), "weights")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 64<<20)); err != nil {
		t.Fatal(err)
	}
	data, err := memory.MapFile(path)
	if err != nil {
		t.Fatal(err)
	}
	s := newSession(t)
	run(t, s, fmt.Sprintf(`import ("os"; "unsafe")
		data := unsafe.Slice((*byte)(unsafe.Pointer(uintptr(%p))), %d)
		w := must(npu.FromBytes(npu.F32, data, 4096, 4096))`, data, len(data)))
	failsAndGoesOn(t, s, fmt.Sprintf("os.WriteFile(%q, make([]byte, len(data)), 0o600); ref.Sum(w)", path), path+" was changed")
	failsAndGoesOn(t, s, "go func() { display(data[5]) }(); select {}", path+" was changed")
}
