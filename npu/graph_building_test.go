package npu

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func TestGoroutinesAddToOneGraph(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	g := NewGraph("shared")
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 3000 {
				name := fmt.Sprint(worker, ".", i)
				x := g.Input(name, F32, 2)
				g.Output(name, Add(x, g.Scalar(F32, float64(len(x.String())))))
			}
		})
	}
	wg.Wait()
	if _, err := g.Primitives(); err != nil || len(g.names) != 36000 || len(g.Nodes()) != 36000 || len(g.Inputs()) != 12000 || len(g.Outputs()) != 12000 {
		t.Errorf("got %d nodes, and %v", len(g.Nodes()), err)
	}
}

func TestOverlappingSourcesFailTheGraph(t *testing.T) {
	g := NewGraph("shared")
	x := g.Input("x", F32, 2)
	entered, left := make(chan struct{}), make(chan struct{})
	var wg sync.WaitGroup
	g.Output("y", g.Within(Source{Name: "a", Type: "A"}, func() *Value {
		wg.Go(func() { g.Within(Source{Name: "b", Type: "B"}, func() *Value { close(entered); <-left; return x }) })
		<-entered
		return ReLU(x)
	}))
	close(left)
	if wg.Wait(); g.Err() == nil || !strings.Contains(g.Err().Error(), "another goroutine") {
		t.Errorf("got %v", g.Err())
	}
}

func BenchmarkBuildAndRewrite(b *testing.B) {
	for b.Loop() {
		g := NewGraph("chain")
		x := g.Input("x", F32, 4, 8)
		for range 1000 {
			x = ReLU(Add(x, g.Scalar(F32, 1)))
		}
		g.Output("y", x)
		if _, err := g.Primitives(); err != nil {
			b.Fatal(err)
		}
	}
}
