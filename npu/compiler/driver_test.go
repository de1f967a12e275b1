package compiler_test

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/program"
	"npulab/npu/ref"
	"npulab/npu/tile"
	"npulab/sim"
	"npulab/test/synth"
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

func absInRoutine(r *program.Routine) error {
	return absInTiles(&tile.Module{Kernels: []*tile.Kernel{{Body: r.Body}}})
}

// A pass that takes up most of a memory leaves room only for smaller tiles, which the search must then choose.
func TestOwnKernelPassesAreSearched(t *testing.T) {
	g, d := stack(1, 1024, 1024), must(devices.Get("systolic"))
	const memory = "ifmap"
	taken := int(d.Memories[memory].Size) * 15 / 16
	reserve := func(r *program.Routine) error {
		scratch := tile.Tile{Name: "scratch", DType: npu.I8, Layout: layout.Dense(taken), Memory: memory, Slots: 1}
		r.Buffers = append(r.Buffers, program.Buffer{Tile: scratch, Replicas: 1})
		return nil
	}
	if _, err := compiler.Compile(g, d, compiler.RoutinePass("reserve", "place", reserve)); err != nil {
		t.Errorf("the search ignores the pass: %v", err)
	}
	unsearched := compiler.ProgramPass("reserve", "place", func(p *program.Program) error { return reserve(p.Routines[0]) })
	if _, err := compiler.Compile(g, d, unsearched); err == nil {
		t.Error("the default tiles fit beside the scratch buffer, so this test shows nothing")
	}
}

// The search runs a pass on many candidates, but each kernel of the program must be edited just once.
func TestOwnKernelPassesEditEachKernelOnce(t *testing.T) {
	d, x := must(devices.Get("systolic")), npu.Feed{"x": ref.Randn(1, 300, 200)}
	scaled := func(factor float64) *npu.Graph {
		g := npu.NewGraph("scaled")
		g.Output("y", npu.Mul(npu.MatMul(g.Input("x", npu.F32, 300, 200), g.Const("w", ref.Randn(2, 200, 500))), g.Scalar(npu.F32, factor)))
		return g
	}
	double := func(body []tile.Stmt) error {
		for op := range tile.Ops(body) {
			for i := range op.Steps {
				op.Steps[i].Value *= 2
			}
		}
		return nil
	}
	for i, pass := range []compiler.Option{
		compiler.KernelPass("double", "", func(k *tile.Kernel) error { return double(k.Body) }),
		compiler.RoutinePass("double", "", func(r *program.Routine) error { return double(r.Body) }),
		compiler.RoutinePass("double", "minimal-waits", func(r *program.Routine) error { return double(r.Body) }),
	} {
		got := must(sim.Run(must(compiler.Compile(scaled(3), d, pass)), x)).Outputs["y"]
		if want := must(ref.Run(scaled(6), x))["y"]; !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("pass %d: got %v, want %v", i, got, want)
		}
	}
}

func TestPassesThatChangeNothingLeaveTheProgram(t *testing.T) {
	for seed := range 40 {
		plain, _ := synth.Program(t, seed)
		passed, _ := synth.Program(t, seed,
			compiler.KernelPass("kernels", "", func(*tile.Kernel) error { return nil }),
			compiler.RoutinePass("routines", "", func(*program.Routine) error { return nil }))
		if plain.String() != passed.String() {
			t.Errorf("seed %d: got\n%v\nwant\n%v", seed, passed, plain)
		}
	}
}

func TestEachPassHasAFileOfItsName(t *testing.T) {
	for _, p := range compiler.Passes() {
		name := strings.ReplaceAll(p.Name, "-", "_") + ".go"
		if found := append(must(filepath.Glob(name)), must(filepath.Glob("internal/*/"+name))...); len(found) != 1 {
			t.Errorf("the pass %s has the files %q", p.Name, found)
		}
	}
}

func TestOwnPassesRunAndShow(t *testing.T) {
	g, feed := dense()
	want := must(ref.Run(must(absInGraph(g)), feed))["y"]
	for i, pass := range []compiler.Option{
		compiler.GraphPass("<abs>", "", absInGraph),
		compiler.GraphPass("<abs>", "Expand", absInGraph),
		compiler.TilePass("<abs>", "", absInTiles),
		compiler.KernelPass("<abs>", "", func(k *tile.Kernel) error { return absInTiles(&tile.Module{Kernels: []*tile.Kernel{k}}) }),
		compiler.RoutinePass("<abs>", "", absInRoutine),
		compiler.RoutinePass("<abs>", "minimal-waits", absInRoutine),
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
		`the pass "mine": it comes too early`: compiler.KernelPass("mine", "tile", func(*tile.Kernel) error { return nil }),
		`(Relu): your pass "mine": no luck`:   compiler.KernelPass("mine", "", func(*tile.Kernel) error { return errors.New("no luck") }),
		`"mine" leaves faulty IR: routine`:    compiler.RoutinePass("mine", "", func(r *program.Routine) error { r.Buffers = nil; return nil }),
		`"Rellu" is not an element-wise operator; did you mean "Relu"`: compiler.KernelPass("mine", "", func(k *tile.Kernel) error {
			for op := range tile.Ops(k.Body) {
				for i := range op.Steps {
					op.Steps[i].Op = "Rellu"
				}
			}
			return nil
		}),
		`"mine" leaves faulty IR: device "systolic" has no unit "aray"; did you mean "array"`: compiler.RoutinePass("mine", "", func(r *program.Routine) error {
			for op := range r.Ops() {
				op.Unit = "aray"
			}
			return nil
		}),
		`"mine" leaves faulty IR: tile a_tile is pinned to "nope"`: compiler.KernelPass("mine", "", func(k *tile.Kernel) error { k.Tiles[0].Memory = "nope"; return nil }),
		`after your pass "mine": dense does not fit`:               compiler.TilePass("mine", "", func(m *tile.Module) error { m.Tensors[0].Len = 1 << 40; return nil }),
	} {
		if _, err := compiler.Compile(g, d, option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %s", err, want)
		}
	}
	failing := compiler.KernelPass("second", "", func(*tile.Kernel) error { return errors.New("no luck") })
	if _, err := compiler.Compile(g, d, compiler.GraphPass("first", "", absInGraph), failing); err == nil || strings.Contains(err.Error(), "first") {
		t.Errorf("error = %v, want one that blames only the second pass", err)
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
