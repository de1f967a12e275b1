package parallel

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"npulab/npu"
	"npulab/npu/ref"
	"npulab/test/synth"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func randomBox(r *rand.Rand, all box) box {
	for a, s := range all {
		if lo := r.IntN(s.hi); r.IntN(2) == 0 {
			all = all.with(a, span{lo, lo + 1 + r.IntN(s.hi-lo)})
		}
	}
	return all
}

// Every rule must make, from the parts that it asks for, just that part of the operator's whole result.
func TestAPartIsMadeFromTheOperandsParts(t *testing.T) {
	partial := 0
	for seed := range 60 {
		r := synth.Rand(seed)
		step, feed := synth.Graph(r)
		if seed%2 == 0 {
			step = must(step.Primitives())
		}
		g := must(Prepare(step))
		for _, n := range g.nodes {
			g.original.Output(n.Name(), n.Value)
		}
		values := must(ref.Run(g.original, feed, ref.AllowOverflow()))
		for _, n := range g.nodes {
			if len(n.operands) == 0 {
				continue
			}
			want, own := randomBox(r, n.all), npu.NewGraph("")
			c := n.cut(want)
			var operands []*npu.Value
			for i, operand := range n.operands {
				if c.needs[i] != nil {
					operands = append(operands, own.Const("", must(Part{operand.all, c.needs[i]}.Of(values[operand.Name()]))))
				}
			}
			got := must(ref.Eval(n.apply(own, c, operands), ref.AllowOverflow()))
			if !c.made.contains(want) || !bytes.Equal(got.Bytes(), must(Part{n.all, c.made}.Of(values[n.Name()])).Bytes()) {
				t.Fatalf("seed %d: %s %v gives the wrong part %v, for %v", seed, n.Op().Name, n.attrs, c.made, want)
			}
			if !c.made.contains(n.all) {
				partial++
			}
		}
	}
	if partial < 300 {
		t.Errorf("only %d operators were made in part", partial)
	}
}

func TestJoinNeedsEveryElement(t *testing.T) {
	x := must(npu.FromValues(npu.I4, []float64{1, 2, 3, -4, 5, 6}, 2, 3))
	all := whole(x.Shape())
	parts, values := []Part{{all, box{{0, 2}, {0, 2}}}, {all, box{{0, 1}, {1, 3}}}, {all, box{{1, 2}, {2, 3}}}}, []*npu.Tensor{}
	for _, p := range parts {
		values = append(values, must(p.Of(x)))
	}
	if got := must(Join(parts, values)); !bytes.Equal(got.Bytes(), x.Bytes()) {
		t.Errorf("the parts give %v", got.Float64s())
	}
	if _, err := Join(parts[:2], values[:2]); err == nil {
		t.Error("a missing corner went unnoticed")
	}
}

func FuzzParseSplit(f *testing.F) {
	for _, text := range []string{"tp=2,pp=2,ep=1", " TP = 4", "tp=2,tp=2", "dp=2", "tp=", "tp=4294967296,pp=4294967296"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := ParseSplit(text); err == nil && (s.Chips() < 1 || s.Chips() > npu.MaxChips || must(ParseSplit(s.String())) != s) {
			t.Errorf("%q gives %v", text, s)
		}
	})
}
