package sim_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
)

func bigTruth(holds bool) *big.Int {
	if holds {
		return big.NewInt(1)
	}
	return new(big.Int)
}

// inBig defines each operator on unbounded integers.
var inBig = map[string]func(x, y *big.Int) *big.Int{
	"Add": new(big.Int).Add, "Sub": new(big.Int).Sub, "Mul": new(big.Int).Mul, "Div": new(big.Int).Quo, "FMod": new(big.Int).Rem,
	"BitwiseAnd": new(big.Int).And, "BitwiseOr": new(big.Int).Or, "BitwiseXor": new(big.Int).Xor,
	"Mod": func(x, y *big.Int) *big.Int {
		r := new(big.Int).Mod(x, y)
		if y.Sign() < 0 && r.Sign() != 0 {
			r.Add(r, y)
		}
		return r
	},
	"Pow": func(x, y *big.Int) *big.Int {
		if y.Sign() < 0 && x.CmpAbs(big.NewInt(1)) != 0 {
			return new(big.Int)
		}
		return new(big.Int).Exp(x, new(big.Int).Abs(y), new(big.Int).Lsh(big.NewInt(1), 64))
	},
	"Max":         func(x, y *big.Int) *big.Int { return slices.MaxFunc([]*big.Int{x, y}, (*big.Int).Cmp) },
	"Min":         func(x, y *big.Int) *big.Int { return slices.MinFunc([]*big.Int{x, y}, (*big.Int).Cmp) },
	"Less":        func(x, y *big.Int) *big.Int { return bigTruth(x.Cmp(y) < 0) },
	"LessOrEqual": func(x, y *big.Int) *big.Int { return bigTruth(x.Cmp(y) <= 0) },
	"Equal":       func(x, y *big.Int) *big.Int { return bigTruth(x.Cmp(y) == 0) },
	"Neg":         func(x, _ *big.Int) *big.Int { return new(big.Int).Neg(x) },
	"Abs":         func(x, _ *big.Int) *big.Int { return new(big.Int).Abs(x) },
	"Sign":        func(x, _ *big.Int) *big.Int { return big.NewInt(int64(x.Sign())) },
	"Relu":        func(x, _ *big.Int) *big.Int { return new(big.Int).Mul(x, bigTruth(x.Sign() > 0)) },
	"Cast":        unchanged, "Floor": unchanged, "Ceil": unchanged, "Round": unchanged,
}

var reducesWith = map[string]string{"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMax": "Max", "ReduceMin": "Min", "CumSum": "Add", "CumProd": "Mul"}

func unchanged(x, _ *big.Int) *big.Int { return x }

// bigs reads a tensor's bytes as integers.
func bigs(t *npu.Tensor) (values []*big.Int) {
	for element := range slices.Chunk(slices.Clone(t.Bytes()), t.DType().Bytes(1)) {
		slices.Reverse(element)
		values = append(values, wrapped(new(big.Int).SetBytes(element), t.DType()))
	}
	return values
}

func wrapped(x *big.Int, dtype npu.DType) *big.Int {
	size := new(big.Int).Lsh(big.NewInt(1), uint(dtype.Bits()))
	if x = new(big.Int).Mod(x, size); dtype.String()[0] == 'i' && x.Bit(dtype.Bits()-1) == 1 {
		x.Sub(x, size)
	}
	return x
}

func TestIntegerOperatorsAreExact(t *testing.T) {
	const n = 70
	r := rand.New(rand.NewPCG(1, 4))
	for _, dtype := range []npu.DType{npu.I8, npu.U8, npu.I16, npu.U16, npu.I32, npu.U32, npu.I64, npu.U64} {
		xs, ys := make([]npu.Word, n), make([]npu.Word, n)
		for i := range xs { // odd, so that no divisor is zero; some pairs are neighbours
			xs[i], ys[i] = npu.Word(int64(r.Uint64())>>(i%3*r.IntN(64))|1), npu.Word(int64(r.Uint64())>>r.IntN(64)|1)
			if i%7 == 0 {
				ys[i] = xs[i] + npu.Word(i%2*2)
			}
		}
		tensor := func(words []npu.Word) *npu.Tensor {
			out := must(npu.Zeros(dtype, len(words)))
			dtype.Store(out.Bytes(), 0, words)
			return out
		}
		g, feed := npu.NewGraph("integers"), npu.Feed{"x": tensor(xs), "y": tensor(ys)}
		x, y := g.Input("x", dtype, n), g.Input("y", dtype, n)
		a, b, want := bigs(feed["x"]), bigs(feed["y"]), map[string][]*big.Int{}
		each := func(name string, v *npu.Value, element func(i int) *big.Int) {
			g.Output(name, v)
			for i := range v.Shape().Len() {
				want[name] = append(want[name], wrapped(element(i), v.DType()))
			}
		}
		upTo := func(op string, last int) *big.Int {
			total := a[0]
			for _, next := range a[1 : last+1] {
				total = wrapped(inBig[reducesWith[op]](total, next), dtype)
			}
			return total
		}
		for _, op := range npu.Ops() {
			attrs := map[string]npu.Attrs{"Cast": {"to": npu.U32}}[op.Name]
			switch {
			case op.Kind == npu.KindElementwise && op.Integer != nil:
				each(op.Name, g.Apply(op.Name, attrs, []*npu.Value{x, y}[:op.Arity()]...), func(i int) *big.Int { return inBig[op.Name](a[i], b[i]) })
			case op.Kind == npu.KindReduce && op.Integer != nil:
				each(op.Name, g.Apply(op.Name, npu.Attrs{"axes": 0}, x), func(int) *big.Int { return upTo(op.Name, n-1) })
			case reducesWith[op.Name] != "":
				each(op.Name, g.Apply(op.Name, npu.Attrs{"axis": 0}, x), func(i int) *big.Int { return upTo(op.Name, i) })
			}
		}
		each("a constant", npu.Add(x, g.Const("", tensor(xs[:1]))), func(i int) *big.Int { return inBig["Add"](a[i], a[0]) })
		each("Where", npu.Where(npu.Less(x, y), x, y), func(i int) *big.Int { return inBig["Min"](a[i], b[i]) })
		each("ArgMax", npu.ArgMax(npu.Concat(0, npu.Slice(x, 0, 21, 1, 1), npu.Slice(y, 0, 21, 1, 1)), 0), func(int) *big.Int { return inBig["Less"](a[21], b[21]) })
		for _, board := range []string{"systolic", "npu3720"} {
			for name, got := range agree(t, must(compiler.Compile(g, must(devices.Get(board)))), feed).Outputs {
				if fmt.Sprint(bigs(got)) != fmt.Sprint(want[name]) {
					t.Errorf("%s on %v, on %s:\n got %v\nwant %v", name, dtype, board, bigs(got), want[name])
				}
			}
		}
	}
}

// A float32 total that takes one term at a time is off by 4% on the longest of these.
func TestLongSumsKeepTheirDigits(t *testing.T) {
	for _, c := range []struct {
		shape, axes []int
	}{
		{[]int{8192}, []int{0}}, {[]int{4_000_037}, []int{0}}, {[]int{3, 70, 130, 131}, []int{1, 2, 3}},
		{[]int{20_011, 9}, []int{0}}, {[]int{5, 2, 20_011}, []int{0, 2}},
	} {
		for _, data := range []*npu.Tensor{ref.Rand(1, c.shape...), ref.Full(0.1, c.shape...)} {
			g := npu.NewGraph("sums")
			g.Output("y", npu.ReduceMean(g.Input("x", npu.F32, c.shape...), c.axes...))
			want := ref.Mean(ref.AsType(data, npu.F64), append(c.axes, ref.KeepDims)...)
			for _, board := range []string{"systolic", "ascend-a2"} {
				got := agree(t, must(compiler.Compile(g, must(devices.Get(board)))), npu.Feed{"x": data}).Outputs["y"]
				if !ref.AllClose(got, want, 1.5e-6, 0) {
					t.Errorf("%v over %v, on %s:\n%v", c.shape, c.axes, board, ref.Compare(got, want))
				}
			}
		}
	}
}

func TestLongProductsAndScansKeepTheirDigits(t *testing.T) {
	const k = 1_000_003
	feed, weights := npu.Feed{"x": ref.Rand(1, 2, k)}, ref.Rand(2, k, 3)
	g := npu.NewGraph("long")
	x := g.Input("x", npu.F32, 2, k)
	g.Output("product", npu.MatMul(x, g.Const("w", weights)))
	g.Output("scan", npu.Slice(g.Apply("CumSum", npu.Attrs{"axis": 1}, x), 1, k-1, 1, 1))
	wide := ref.AsType(feed["x"], npu.F64)
	want := npu.Feed{"product": ref.MatMul(wide, ref.AsType(weights, npu.F64)), "scan": ref.Sum(wide, 1, ref.KeepDims)}
	for name, got := range agree(t, must(compiler.Compile(g, must(devices.Get("systolic")))), feed).Outputs {
		if !ref.AllClose(got, want[name], math.Ldexp(1, -21), 0) {
			t.Errorf("%s:\n%v", name, ref.Compare(got, want[name]))
		}
	}
}
