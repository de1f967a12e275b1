package program_test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/tile"
	"npulab/test/synth"
)

var seeds = flag.Int("seeds", 150, "how many random programs to damage")

// damaged returns the checker's verdict on p with one routine edited, and leaves p as it was.
func damaged(p *program.Program, routine int, check func(*program.Program) error, edit func(*program.Routine)) error {
	broken, r := *p, *p.Routines[routine]
	r.Buffers, r.Tokens = slices.Clone(r.Buffers), slices.Clone(r.Tokens)
	edit(&r)
	broken.Routines = slices.Clone(p.Routines)
	broken.Routines[routine] = &r
	return check(&broken)
}

func dropToken(id int) func(*program.Routine) {
	return func(r *program.Routine) {
		r.Body = synth.Without(r.Body, func(s *tile.Stmt) bool { return (s.Kind == tile.Set || s.Kind == tile.Wait) && s.ID == id })
	}
}

func TestDroppingAnyWaitIsCaught(t *testing.T) {
	races := 0
	for seed := range *seeds {
		p, _ := synth.Program(t, seed)
		for i, r := range p.Routines {
			for _, wait := range synth.Statements(r.Body, tile.Wait) {
				err := damaged(p, i, (*program.Program).Check, func(r *program.Routine) {
					r.Body = synth.Without(r.Body, func(s *tile.Stmt) bool { return s == wait })
				})
				if err == nil {
					t.Fatalf("seed %d: nothing noticed the loss of wait %s in\n%v", seed, r.Tokens[wait.ID].Name, r)
				}
				if strings.Contains(err.Error(), "race") {
					races++
				}
			}
		}
	}
	if races < *seeds {
		t.Errorf("only %d were reported as races", races)
	}
}

func TestOverlappingLiveBuffersIsCaught(t *testing.T) {
	tried := 0
	for seed := range *seeds {
		p, _ := synth.Program(t, seed)
		for i, r := range p.Routines {
			for op := range r.Ops() {
				// The operands of one instruction are certainly live together.
				for _, pair := range pairs(append([]tile.Ref{op.Out}, op.In...)) {
					a, b := pair[0], pair[1]
					if a.Global || b.Global || a.ID == b.ID || r.Buffers[a.ID].Memory != r.Buffers[b.ID].Memory {
						continue
					}
					tried++
					if damaged(p, i, (*program.Program).Check, func(r *program.Routine) {
						x, y := &r.Buffers[a.ID], &r.Buffers[b.ID]
						x.Addr, x.Slots, y.Slots = y.Addr, 1, 1
						for t := range r.Tokens {
							r.Tokens[t].Initial = min(r.Tokens[t].Initial, 1)
						}
					}) == nil {
						t.Fatalf("seed %d: %s may lie on %s in\n%v", seed, r.Buffers[a.ID].Name, r.Buffers[b.ID].Name, r)
					}
				}
			}
		}
	}
	if tried < *seeds {
		t.Errorf("only %d overlaps were tried", tried)
	}
}

func pairs[T any](items []T) (all [][2]T) {
	for i, a := range items {
		for _, b := range items[:i] {
			all = append(all, [2]T{a, b})
		}
	}
	return all
}

// These edits keep the counts of tokens balanced, so only the walk can find them.
func TestShortenedLoopsGiveTheFullVerdict(t *testing.T) {
	verdicts := map[bool]int{}
	for seed := range *seeds {
		p, _ := synth.Program(t, seed)
		random := synth.Rand(seed)
		for i, r := range p.Routines {
			if len(r.Tokens) == 0 {
				continue
			}
			synth.Reslot(random, r)
			token, a, b := random.IntN(len(r.Tokens)), random.IntN(len(r.Buffers)), random.IntN(len(r.Buffers))
			for _, edit := range []func(*program.Routine){
				dropToken(token),
				func(r *program.Routine) { r.Tokens[token].Initial++ },
				func(r *program.Routine) { r.Buffers[a].Slots = max(r.Buffers[a].Slots-1, 1) },
				func(r *program.Routine) { r.Buffers[a].Addr = r.Buffers[b].At(r.Buffers[b].Slots-1, 0) &^ 31 },
			} {
				short, full := damaged(p, i, (*program.Program).Check, edit), damaged(p, i, (*program.Program).CheckInFull, edit)
				if (short == nil) != (full == nil) {
					t.Fatalf("seed %d, routine %s: the short walk gives %v, and the full one %v", seed, r.Name, short, full)
				}
				verdicts[full == nil]++
			}
		}
	}
	if min(verdicts[true], verdicts[false]) < *seeds {
		t.Errorf("the verdicts are too one-sided to show much: %v", verdicts)
	}
}

func twoLayers(t *testing.T) *program.Program {
	t.Helper()
	g := npu.NewGraph("net")
	x := g.Input("x", npu.F32, 1000, 1000)
	hidden := npu.MatMul(x, g.ShapeOnly("w", npu.F32, 1000, 1000))
	g.Output("y", npu.Add(npu.ReduceSum(npu.MatMul(hidden, g.ShapeOnly("v", npu.F32, 1000, 1000)), 0), x))
	d, err := devices.Get("systolic")
	if err != nil {
		t.Fatal(err)
	}
	p, err := compiler.Compile(g, d)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestFaultsAreNamed(t *testing.T) {
	token := func(p *program.Program, name string) int {
		return slices.IndexFunc(p.Routines[0].Tokens, func(t tile.Token) bool { return t.Name == name })
	}
	op := func(p *program.Program, i int) *tile.Op { return slices.Collect(p.Routines[0].Ops())[i] }
	for _, c := range []struct {
		edit func(p *program.Program)
		want []string
	}{
		{func(p *program.Program) { dropToken(token(p, "a_tile_full"))(p.Routines[0]) }, []string{"race: `array: sums_tile", "reads a_tile (ifmap+0x", "`load_ifmap: a_tile"}},
		{func(p *program.Program) { dropToken(token(p, "b_tile_free"))(p.Routines[0]) }, []string{"race: `load_filter: b_tile", "no wait after `array:"}},
		{func(p *program.Program) { p.Routines[0].Tokens[token(p, "a_tile_free")].Initial = 0 }, []string{"deadlock: `load_ifmap: wait a_tile_free`"}},
		{func(p *program.Program) { op(p, 0).In[0].Origin[1].Const = 1 }, []string{"out of bounds", "on axis 1"}},
		{func(p *program.Program) { p.Calls[0].Args[0].Layout.Offset = 1 }, []string{"out of bounds", "tensor x has"}},
		{func(p *program.Program) { op(p, 0).Unit = "load_filter" }, []string{`unit "load_filter" cannot do this`}},
		{func(p *program.Program) { op(p, 3).Out.Origin[1], op(p, 3).Out.Origin[2] = tile.Expr{}, tile.Expr{} }, []string{"may touch the same elements"}},
		{func(p *program.Program) { op(p, 2).In[0].ID = 9 }, []string{"refers to nothing"}},
		{func(p *program.Program) { p.Tensors[p.Calls[1].Args[2].Tensor].Addr = p.Tensors[0].Addr }, []string{"reads tensor x", "has overwritten"}},
		{func(p *program.Program) { p.Tensors[p.Calls[0].Args[2].Tensor].Addr = p.Tensors[0].Addr }, []string{"race", "while it uses x"}},
		{func(p *program.Program) { p.Tensors[0].Addr = 64 }, []string{"one is a constant"}},
		{func(p *program.Program) { p.Calls = p.Calls[1:] }, []string{"which nothing has written"}},
	} {
		p := twoLayers(t)
		c.edit(p)
		err := p.Check()
		if err == nil || slices.ContainsFunc(c.want, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
			t.Errorf("error = %v, want %q", err, c.want)
		}
	}
}

func TestAUnitMustWaitForItsOwnResult(t *testing.T) {
	p := twoLayers(t)
	units := p.Device.Units
	units["array"].Copy = units["load_filter"].Copy
	delete(units, "load_filter")
	p, err := compiler.Compile(p.Model, p.Device)
	if err != nil {
		t.Fatal(err)
	}
	full := slices.IndexFunc(p.Routines[0].Tokens, func(t tile.Token) bool { return t.Name == "b_tile_full" })
	if err := damaged(p, 0, (*program.Program).Check, dropToken(full)); err == nil || !strings.Contains(err.Error(), "reads b_tile") {
		t.Errorf("error = %v, want a race on b_tile", err)
	}
}
