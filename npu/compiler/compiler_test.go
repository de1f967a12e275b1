package compiler_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
)

var update = flag.Bool("update", false, "rewrite the expected text in testdata")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// stack is a chain of layers whose weights have only shapes.
func stack(layers, rows, width int) *npu.Graph {
	g := npu.NewGraph("stack")
	x := g.Input("x", npu.F32, rows, width)
	for range layers {
		x = npu.ReLU(npu.MatMul(x, g.ShapeOnly("w", npu.F32, width, width)))
	}
	g.Output("y", x)
	return g
}

func TestEachLevelPrints(t *testing.T) {
	g := npu.NewGraph("conv")
	x, w := g.Input("x", npu.F32, 1, 32, 56, 56), g.ShapeOnly("w", npu.F32, 64, 32, 3, 3)
	g.Output("y", npu.Conv(x, w, g.ShapeOnly("bias", npu.F32, 64), npu.Window{Pads: []int{1, 1, 1, 1}}))
	p := must(compiler.Compile(must(quant.Quantize(g, quant.W8A8, quant.Round())), must(devices.Get("xc7z020"))))
	got := fmt.Sprintf("%v\n\n%v\n\n%v\n", p.Graph, p.Tiles, p)
	const path = "testdata/conv.txt"
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if want := strings.ReplaceAll(string(must(os.ReadFile(path))), "\r\n", "\n"); got != want {
		t.Errorf("the text differs from %s; if that is meant, run with -update. Got:\n%s", path, got)
	}
}

func TestTextDoesNotGrowWithTheWork(t *testing.T) {
	d := must(devices.Get("systolic"))
	small, large := must(compiler.Compile(stack(1, 2048, 2048), d)), must(compiler.Compile(stack(12, 8192, 8192), d))
	if len(large.Routines) != 1 || len(large.Calls) != 12 {
		t.Errorf("12 like layers make %d routines and %d calls", len(large.Routines), len(large.Calls))
	}
	if a, b := small.Routines[0].String(), large.Routines[0].String(); strings.Count(a, "\n") != strings.Count(b, "\n") {
		t.Errorf("the routine's length depends on its sizes:\n%s\n%s", a, b)
	}
}

func TestOneRoutineServesSeveralSizes(t *testing.T) {
	g := npu.NewGraph("two")
	for _, n := range []int{4096, 8192} {
		g.Output(fmt.Sprint(n), npu.MatMul(g.Input(fmt.Sprint("x", n), npu.I8, n, n), g.Input(fmt.Sprint("w", n), npu.I8, n, n)))
	}
	if p := must(compiler.Compile(g, must(devices.Get("systolic")))); len(p.Routines) != 1 || len(p.Calls) != 2 {
		t.Errorf("got\n%v", p)
	}
}

func TestActivationsShareAddresses(t *testing.T) {
	const layers, rows, width = 10, 4096, 64
	p := must(compiler.Compile(stack(layers, rows, width), must(devices.Get("systolic"))))
	if got, want := must(p.Usage())[0], int64(4*(layers*width*width+2*rows*width)); got.Name != "dram" || got.PeakBytes != want {
		t.Errorf("%+v, want the weights and two activations: %d bytes", got, want)
	}
}

func TestTheProgramOwnsItsDeviceAndGraph(t *testing.T) {
	g, d := stack(1, 8, 8), must(devices.Get("systolic"))
	p := must(compiler.Compile(g, d))
	d.Units["array"].Matrix.Rows = 1
	g.Output("more", g.Inputs()[0])
	if p.Device.Units["array"].Matrix.Rows != 32 || len(p.Model.Outputs()) != 1 {
		t.Error("later edits reached the program")
	}
}

func TestRefusals(t *testing.T) {
	board := func(name string) *devices.Device { return must(devices.Get(name)) }
	float := stack(1, 8, 256)
	w4 := must(quant.Quantize(float, quant.W4A8, quant.Round()))
	tiny, broken, noConversion := board("xc7z020"), board("systolic"), board("pccx-v002")
	tiny.Memories["weights"].Size = 64
	broken.Units["array"].Matrix.Rows = 0
	noConversion.Units["gemm"].Matrix.Types[0].Stepwise, noConversion.Units["gemm"].Matrix.MaxGroup = false, 0
	faulty := npu.NewGraph("faulty")
	faulty.Output("y", npu.Reshape(faulty.Input("x", npu.F32, 3), 2))
	for _, c := range []struct {
		graph  *npu.Graph
		device *devices.Device
		want   string
	}{
		{float, board("xc7z020"), `multiplies only i8 by i4 and i8 by i8, but node "matmul_2" multiplies f32 by f32; quantize it with --quant w8a8`},
		{float, board("pccx-v002"), "--quant w4a8"},
		{must(quant.Quantize(stack(3, 1, 16384), quant.W8A8)), board("xc7z020"), `of memory "ddr", which has 512 MiB`},
		{w4, tiny, `smallest tiles of "matmul_2"`},
		{w4, noConversion, "converts: true"},
		{float, broken, "units.array.matrix.rows"},
		{float, nil, "device is nil"},
		{nil, board("systolic"), "graph is nil"},
		{faulty, board("systolic"), `node "reshape_1"`},
	} {
		if _, err := compiler.Compile(c.graph, c.device); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error = %v, want %q", err, c.want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := compiler.Compile(float, board("systolic"), compiler.WithContext(ctx)); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled compilation gave %v", err)
	}
}

func TestAConvolutionsEpilogueReachesPastItsViews(t *testing.T) {
	g := npu.NewGraph("block")
	x := g.Input("x", npu.F32, 2, 16, 20, 20)
	y := npu.Conv(x, g.ShapeOnly("w", npu.F32, 16, 16, 1, 1), nil, npu.Window{})
	y = npu.ReLU(npu.Add(npu.Add(y, g.ShapeOnly("bias", npu.F32, 16, 1, 1)), x))
	g.Output("y", npu.ReduceMax(y))
	p := must(compiler.Compile(g, must(devices.Get("systolic"))))
	if len(p.Calls) != 2 || len(p.Calls[0].Sources) != 4 {
		t.Errorf("want one call for the convolution, both sums and the ReLU; got\n%v", p.Tiles)
	}
}
