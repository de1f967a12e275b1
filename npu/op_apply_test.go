package npu

import (
	"math"
	"math/rand/v2"
	"testing"
)

// awkwardElements mixes ordinary values with those at which a shortcut is likely to go wrong.
func awkwardElements(random *rand.Rand, t DType, n int, special bool) Elements {
	awkward := []float64{0, math.Copysign(0, -1), 2, 0.5, 1e-42, 65504, 65520, 3e38, 1<<24 + 1, math.Inf(1), math.Inf(-1), math.NaN()}
	e := Elements{t, make([]byte, t.Working().Bytes(n))}
	for i := range n {
		v := 5 * random.NormFloat64()
		if special && random.IntN(4) == 0 {
			v = awkward[random.IntN(len(awkward))]
		}
		e.SetWords(i, []Word{t.Word(v)})
	}
	return e
}

func sameElements(t *testing.T, op *Op, from DType, got, want Elements) {
	t.Helper()
	a, b := make([]Word, got.Len()), make([]Word, want.Len())
	got.Words(a, 0)
	want.Words(b, 0)
	for i := range a {
		if x, y := got.DType.Float64(a[i]), want.DType.Float64(b[i]); a[i] != b[i] && !(math.IsNaN(x) && math.IsNaN(y)) {
			t.Fatalf("%s from %v to %v, element %d: %v, want %v", op.Name, from, got.DType, i, x, y)
		}
	}
}

// Registering an operator or a type is enough to have it tested here.
func TestFloat32FormsKeepTheDefinedBits(t *testing.T) {
	const n = 2100 // over a chunk, and no multiple of a vector
	random := rand.New(rand.NewPCG(1, 2))
	room := func(t DType, n int) Elements { return Elements{t, make([]byte, t.Working().Bytes(n))} }
	for _, op := range Ops() {
		for from := F32; from.valid(); from++ {
			if op.Kind == KindReduce && (from.IsFloat() || !op.floatOnly) {
				rows, got, want := awkwardElements(random, from, n, true), room(from, 21), room(from, 21)
				op.Reduce(got, rows, true)
				op.Plain().Reduce(want, rows, true)
				sameElements(t, op, from, got, want)
			}
			for to := F32; (op.fast != nil || op.int32s != nil) && to.valid(); to++ {
				g, attrs := NewGraph(""), Attrs{}
				if op.needs["to"] != nil {
					attrs["to"] = to
				}
				types := []DType{from, from, from}[:op.Arity()]
				if op.selects {
					types[0] = Bool
				}
				var values []*Value
				var in []Elements
				for _, dtype := range types {
					values, in = append(values, g.ShapeOnly("", dtype, n)), append(in, awkwardElements(random, dtype, n, to%2 == from%2))
				}
				if g.Apply(op.Name, attrs, values...).DType() == to {
					got, want := room(to, n), room(to, n)
					op.Apply(got, in...)
					op.Plain().Apply(want, in...)
					sameElements(t, op, from, got, want)
				}
			}
		}
	}
}

// Unlike the awkward values above, these are what the SIMD form of Requantize takes.
func TestRequantizeKeepsItsBitsInVectors(t *testing.T) {
	const n = 1<<16 + 5
	random := rand.New(rand.NewPCG(3, 4))
	column := func(next func() int32) Elements {
		e := Elements{I32, make([]byte, I32.Bytes(n))}
		for i := range n {
			e.SetWords(i, []Word{Word(next())})
		}
		return e
	}
	// Short numbers times 2^30 make many ties.
	number := func() int32 {
		return []int32{int32(random.Uint32()), int32(random.Uint32()) >> random.IntN(32), math.MinInt32, math.MaxInt32, 1 << 30}[random.IntN(5)]
	}
	x, multiplier, shift := column(number), column(func() int32 { return number() & math.MaxInt32 }), column(func() int32 { return -random.Int32N(32) })
	op, got, want := DoubleRounding.Op(), column(number), column(number)
	op.Apply(got, x, multiplier, shift)
	op.Plain().Apply(want, x, multiplier, shift)
	sameElements(t, op, I32, got, want)
}
