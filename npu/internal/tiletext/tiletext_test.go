package tiletext_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"npulab/internal/lex"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/internal/tiletext"
	"npulab/npu/layout"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// device is given groups, only so that texts can name them.
var device = sync.OnceValues(func() (*devices.Device, *machine.Machine) {
	d, err := devices.Get("systolic")
	if err != nil {
		panic(err)
	}
	m, err := machine.New(d)
	if err != nil {
		panic(err)
	}
	m.Groups = append(m.Groups, &machine.Group{Name: "core"}, &machine.Group{Name: "two lanes"})
	return d, m
})

// parse stops short of the verifiers, so that texts need not make sense.
func parse(source string) (module *tile.Module, printed string, err error) {
	d, m := device()
	weights := func(tile.Tensor) (*tile.Constant, error) { return &tile.Constant{}, nil }
	err = lex.Parse("text", source, func(text *lex.Text) {
		if text.Level == lex.Program {
			p := tiletext.Program(text, m, weights)
			p.Device = d
			module, printed = p.Module(), p.String()
		} else {
			module = tiletext.Module(text, m, weights)
			printed = module.String()
		}
	})
	return module, printed, err
}

const everyStatement = `
  token "a b" = 2, vector -> array
  for i in (n+1)/2 step 4 across core
    for "j-1" in 2*|i|-1 step 1 across core  @ "cell 2:4"
      array: wait "a b"
      next t
      t[-i+7+:|"j-1"|, :0*n] <- a[]
      array: t[:1] += matmul(a[:1], t[:1], a[:1], group=32, dataflow=os) over i, "j-1"
      vector: t[:1] <- a[:1] picked axis 0 at t[:1] axis 2 at t[i+:2] if t[:n] transposed within else -Inf
      array: a[:1] <- t[:1] picked by Max
      behind
      vector: t[:1] = Add.f16(position.i32(axis=1, origin=i+3), f32(-Inf))
      vector: t[:1] = Sub.f32(exactly 0.1, NaN)
      vector: t[:1] = i8(-3)
      vector: t[:1] += ReduceMax(t[:n])
      vector: t[:1, :n] = transpose(t[:n, :1])
      vector: set "a b"
    for max in max(0, i-4) to min(n, i+|i|, 2*iteration(i)) step 2
      for to in -max to 3 step 1
        for min in min(to, max) step 1
          vector: t[iteration(to)-3*iteration(min)+min+:1] <- a[]
  host: a[:6] = Gather(a[:6], t[:2], axis=[0]) shapes [2x3], [2x3], [2]
`

const everyCall = `
call "k 0" n=5  from "1":Conv, b/c:Relu  lacking Gather, "i64 Add"
  a = "next"[3(2:8+1*g0-2*g1 2:1), 1, 1:0]-8 if 0<=g0-1<2 stride 8 and 0<=g1+2<3 stride 0 else -Inf`

var everyField = []string{`module "m m", format 5

tensor "next": f32[64] in ofmap
const w: i4[3]
input "" = "next"[]
output y = "next"[8x8]

kernel "k 0"(a: f32 in ofmap updates "a b"; n) manual
  tile t: bf16[4:2, 2:1] in ifmap slots 3` + everyStatement + everyCall, `program p on systolic, format 5

tensor "next": f32[64] at ofmap+0x40
const w: i4[3] at dram+0x0

routine "k 0"(a: f32 in ofmap updates "a b"; n) split "two lanes"
  buffer t: bf16[4:2, 2:1] at dram+0xabc0, 3 x 64 B for each of 24 cores` + strings.Replace(everyStatement, " t[-i", " host: t[-i", 1) + everyCall,
}

func TestEveryFieldReadsBack(t *testing.T) {
	for _, text := range everyField {
		m, printed, err := parse(text)
		if err != nil || printed != text {
			t.Fatalf("%v\n%s\nreads back as\n%s", err, text, printed)
		}
		if got := m.Kernels[0].Body[0].Body[0].Line; !strings.HasPrefix(got, "text:") || !strings.HasSuffix(got, ", from cell 2:4") {
			t.Errorf("the line is %q", got)
		}
	}
}

// Formulas have like, unused and repeated inputs, and steps in any order.
func TestRandomFormulasKeepTheirOrder(t *testing.T) {
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 0))
		box := func() tile.Ref {
			return tile.Ref{Global: true, Origin: []tile.Expr{{}}, Extent: []tile.Expr{{Const: 1 + r.IntN(5)}}}
		}
		op := &tile.Op{Kind: tile.Map, Out: box()}
		for range r.IntN(4) {
			op.In = append(op.In, box())
		}
		for i := range 1 + r.IntN(6) {
			step := tile.Step{DType: []npu.DType{npu.F32, npu.F16, npu.I8}[r.IntN(3)]}
			if operands := len(op.In) + i; operands > 0 && r.IntN(4) > 0 {
				step.Op, step.Args = "Add", []int{r.IntN(operands), r.IntN(operands)}
			} else {
				step.Value = layout.Number([]float64{step.DType.Round(r.NormFloat64()), r.NormFloat64(), math.NaN(), math.Inf(1), math.Copysign(0, -1)}[r.IntN(5)])
			}
			op.Steps = append(op.Steps, step)
		}
		k := &tile.Kernel{Signature: tile.Signature{Name: "k", Params: []tile.Param{{Name: "x", DType: npu.F32}}}, Body: []tile.Stmt{{Kind: tile.Do, Op: op}}}
		m, _, err := parse(fmt.Sprint("module m\n", k))
		if err != nil {
			t.Fatalf("%v\n%v", err, k)
		}
		got, _ := json.Marshal(m.Kernels[0].Body[0].Op)
		if want, _ := json.Marshal(op); string(got) != string(want) {
			t.Fatalf("%v\n%s\nreads back as\n%s", k, want, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range everyField {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, printed, err := parse(text)
		if err != nil {
			return
		}
		_ = m.Verify() // which must not panic
		if _, again, err := parse(printed); err != nil || again != printed {
			t.Fatalf("%v\n%s\nreads back as\n%s", err, printed, again)
		}
	})
}
