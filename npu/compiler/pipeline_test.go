package compiler_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/npu/tile"
	"npulab/sim"
)

func absInGraph(g *npu.Graph) (*npu.Graph, error) { return g.Rewrite(reluToAbs) }

func absInTiles(m *tile.Module) error {
	for _, k := range m.Kernels {
		for op := range tile.Ops(k.Body) {
			for i, step := range op.Steps {
				op.Steps[i].Op = strings.Replace(step.Op, "Relu", "Abs", 1)
			}
		}
	}
	return nil
}

func TestOwnPassesRunAndShow(t *testing.T) {
	g, feed := dense()
	want := must(ref.Run(must(absInGraph(g)), feed))["y"]
	for i, pass := range []compiler.Option{
		compiler.GraphPass("<abs>", "", absInGraph),
		compiler.GraphPass("<abs>", "Expand", absInGraph),
		compiler.TilePass("<abs>", "", absInTiles),
		compiler.ProgramPass("<abs>", "", func(p *program.Program) error { return absInTiles(p.Module()) }),
	} {
		h := must(compiler.Trace(g, must(devices.Get("systolic")), pass))
		if got := must(sim.Run(h.Program, feed)).Outputs["y"]; !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("pass %d: got %v, want %v", i, got, want)
		}
		var removed, added bool
		for line := range strings.Lines(must(h.Diff("<abs>")).String()) {
			removed, added = removed || line[0] == '-' && strings.Contains(line, "Relu"), added || line[0] == '+' && strings.Contains(line, "= Abs")
		}
		if !removed || !added {
			t.Errorf("pass %d: the diff is\n%v", i, must(h.Diff("<abs>")))
		}
		if page := string(must(h.MIMEBundle())["text/html"]); strings.Contains(page, "<abs>") || !strings.Contains(page, "<summary>&lt;abs&gt;") {
			t.Errorf("pass %d: the page is\n%s", i, page)
		}
		if must(h.After("check")).String() != h.Program.String() || must(h.After("start")).String() != g.String() {
			t.Errorf("pass %d: the history does not run from the model to the program", i)
		}
		for _, p := range compiler.Passes() {
			if !strings.Contains(h.String(), p.Name) {
				t.Errorf("%s is not in\n%v", p.Name, h)
			}
		}
		if off := must(compiler.Compile(g, h.Program.Device, pass, compiler.Without("<ABS>"))); strings.Contains(off.String(), "Abs") {
			t.Errorf("pass %d ran though it is off", i)
		}
	}
}

func TestFaultsNameThePass(t *testing.T) {
	g, _ := dense()
	d := must(devices.Get("systolic"))
	for want, option := range map[string]compiler.Option{
		`no pass "expnad"; did you mean "expand"`:      compiler.Without("expnad"),
		`"tile" cannot be switched off`:                compiler.Without("tile"),
		`cannot add the pass "cast": it needs a name`:  compiler.GraphPass("cast", "", absInGraph),
		`did you mean "cast"`:                          compiler.GraphPass("mine", "cost", absInGraph),
		`works on the graph, but "tile" leaves`:        compiler.GraphPass("mine", "tile", absInGraph),
		`the pass "mine": it comes too late`:           compiler.GraphPass("mine", "sink-views", absInGraph),
		`your pass "mine": the graph is nil`:           compiler.GraphPass("mine", "", func(*npu.Graph) (*npu.Graph, error) { return nil, nil }),
		`your pass "mine": no luck`:                    compiler.TilePass("mine", "", func(*tile.Module) error { return errors.New("no luck") }),
		`your pass "mine" panicked: runtime error`:     compiler.TilePass("mine", "", func(m *tile.Module) error { m.Kernels[9].Name = ""; return nil }),
		`"mine" leaves faulty IR: module "dense": out`: compiler.TilePass("mine", "", func(m *tile.Module) error { m.Calls = nil; return nil }),
		`"mine" leaves faulty IR: program "dense"`: compiler.ProgramPass("mine", "", func(p *program.Program) error {
			p.Routines[0].Buffers[0].Slots = 0
			return nil
		}),
		`after your pass "mine": dense does not fit`: compiler.TilePass("mine", "", func(m *tile.Module) error { m.Tensors[0].Len = 1 << 40; return nil }),
	} {
		if _, err := compiler.Compile(g, d, option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %s", err, want)
		}
	}
	p := must(compiler.Compile(g, d))
	if _, err := compiler.CompileText(p.String(), d, compiler.TilePass("mine", "", absInTiles)); !strings.Contains(fmt.Sprint(err), `"mine" would not run`) {
		t.Errorf("a pass above the text's level: %v", err)
	}
}

func TestSavingsAreThoseOfCompilingWithoutEachPass(t *testing.T) {
	g, d := stack(2, 256, 256), must(devices.Get("systolic"))
	skipLayer := compiler.TilePass("one-layer", "", func(m *tile.Module) error {
		last := m.Calls[0].Args[len(m.Calls[0].Args)-1]
		m.Calls, m.Outputs[0].Tensor = m.Calls[:1], last.Tensor
		return nil
	})
	a := must(compiler.Savings(g, d, skipLayer))
	cycles := func(off ...string) int64 {
		return must(sim.Time(must(compiler.Compile(g, d, skipLayer, compiler.Without(off...))))).TotalCycles
	}
	optional := 1
	for _, p := range compiler.Passes() {
		if !p.Required {
			optional++
		}
	}
	if a.Cycles != cycles() || len(a.Passes) != optional {
		t.Fatalf("want %d cycles and %d passes, got\n%v", cycles(), optional, a)
	}
	for _, s := range a.Passes {
		if s.Refusal != "" || s.Saved != cycles(s.Pass)-a.Cycles || s.Pass == "one-layer" && s.Saved < a.Cycles/2 {
			t.Errorf("%+v, in\n%v", s, a)
		}
	}
}

func ExampleCompileText() {
	d, _ := devices.Get("systolic")
	p, err := compiler.CompileText(`graph halve
		x: f32[3] = Input()
		half: f32[] = Const(0.5)
		y = Mul(x, half)
		output y = y`, d)
	if err != nil {
		panic(err)
	}
	edited, err := compiler.CompileText(strings.Replace(p.Tiles.String(), "0.5", "10", 1), d, compiler.Weights(p))
	if err != nil {
		panic(err)
	}
	x, _ := npu.FromFloat32s([]float32{1, 2, 3}, 3)
	result, _ := sim.Run(edited, npu.Feed{"x": x})
	fmt.Println(result.Outputs["y"])
	// Output: [10. 20. 30.]
}
