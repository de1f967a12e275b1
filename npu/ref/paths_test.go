package ref

import (
	"flag"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"npulab/npu"
)

var chains = flag.Int("chains", 600, "how many random chains of views and operators to hold to the plain definitions")

// trial is a graph whose leaves are inputs or weights at random, since weights take the cached paths.
type trial struct {
	*rand.Rand
	g    *npu.Graph
	feed npu.Feed
	want plain
}

func newTrial(seed int) trial {
	return trial{rand.New(rand.NewPCG(uint64(seed), 7)), npu.NewGraph("trial"), npu.Feed{}, plain{}}
}

func (r trial) leaf(dtype npu.DType, shape ...int) *npu.Value {
	values := make([]float64, npu.Shape(shape).Len())
	for i := range values {
		if values[i] = r.NormFloat64(); !dtype.IsFloat() {
			values[i] = float64(r.IntN(256) - 128)
		}
	}
	x, _ := npu.FromValues(dtype, values, shape...)
	v := r.g.Const("", x)
	if r.IntN(2) == 0 {
		v = r.g.Input("in_"+v.Name(), dtype, shape...)
		r.feed[v.Name()], r.want[v] = x, x.Float64s()
	}
	return v
}

// scattered is a leaf whose axes lie in any order in memory, perhaps with gaps.
func (r trial) scattered(dtype npu.DType, shape ...int) *npu.Value {
	perm, stored := r.Perm(len(shape)), make([]int, len(shape))
	for a, size := range shape {
		stored[perm[a]] = size
	}
	axis, start, step := r.IntN(len(shape)), r.IntN(2), 1+r.IntN(4)/3
	size := stored[axis]
	stored[axis] = start + size*step
	return npu.Transpose(npu.Slice(r.leaf(dtype, stored...), axis, start, size, step), perm...)
}

// check runs twice, since the second run has the first one's buffers and packed weights.
func (r trial) check(t *testing.T, outputs ...*npu.Value) {
	t.Helper()
	for _, v := range outputs {
		r.g.Output(v.Name(), v)
	}
	same := func(x, y float64) bool { return math.Float64bits(x) == math.Float64bits(y) || x != x && y != y }
	for range 2 {
		got, err := Run(r.g, r.feed)
		if err != nil {
			t.Fatal(err)
		}
		for _, v := range outputs {
			if values, want := got[v.Name()].Float64s(), r.want.values(v); !slices.EqualFunc(values, want, same) {
				t.Fatalf("%v is wrong in\n%v\n%v", v, r.g, Compare(Array(values), Array(want)))
			}
		}
	}
}

func TestRowsOfEveryLength(t *testing.T) {
	lengths := ascending(71)[1:]
	for _, n := range append(lengths, chunk-1, chunk, chunk+1, chunk+17, 2*chunk+9) {
		for _, m := range []int{1, 7, 8, 9, 33} {
			r := newTrial(n*100 + m)
			var outputs []*npu.Value
			for _, x := range []*npu.Value{r.leaf(npu.F32, m, n), npu.Transpose(r.leaf(npu.F32, n, m))} {
				for _, op := range slices.Sorted(maps.Keys(acrossResults)) {
					outputs = append(outputs, r.g.Apply(op, npu.Attrs{"axes": []int{1}}, x))
				}
				outputs = append(outputs, npu.Sub(x, r.leaf(npu.F32, n)), npu.Div(r.leaf(npu.F32, m, 1), x), npu.Tanh(x))
			}
			r.check(t, outputs...)
		}
	}
}

func TestProductsOfEverySmallSize(t *testing.T) {
	for seed, m := range append(ascending(14)[1:], rowsPerBlock+1, rowsPerBlock+4) {
		for n := 1; n <= 82; n += 1 + m/rowsPerBlock*15 {
			r := newTrial(seed*100 + n)
			k, group := 1+r.IntN(9), 1+r.IntN(4)
			if m*n < 24 {
				k += []int{0, 508, exactTerms - 4}[r.IntN(3)]
			}
			float, weights := []npu.DType{npu.F32, npu.BF16}[r.IntN(2)], []npu.DType{npu.I8, npu.I4}[r.IntN(2)]
			a, b := r.scattered(npu.I8, m, k), r.scattered(weights, k, n)
			r.check(t, npu.Dot(r.scattered(float, m, k), r.scattered(float, k, n), nil, 0),
				npu.Dot(a, b, nil, 0), npu.Dot(a, b, r.scattered(npu.F32, (k+group-1)/group, n), group))
		}
	}
}

func TestDepthwiseProductsOfEveryWidth(t *testing.T) {
	for channels := 2; channels <= 35; channels++ {
		r := newTrial(channels)
		x := npu.Unfold(npu.Transpose(r.leaf(npu.F32, 2, 12, channels), 2, 0, 1), 2, 3, 1+r.IntN(2), 1+r.IntN(2))
		r.check(t, npu.Dot(x, r.scattered(npu.F32, channels, 1, 3, 1), nil, 0))
	}
}

func TestChainsOfViewsAndOperators(t *testing.T) {
	types := []npu.DType{npu.F32, npu.F32, npu.F32, npu.F16, npu.F64, npu.I8, npu.I4, npu.I32}
	for seed := range *chains {
		r := newTrial(seed)
		values := []*npu.Value{r.scattered(types[seed%len(types)], 1+r.IntN(6), 1+r.IntN(12), 1+r.IntN(40))}
		for range 7 {
			x := values[max(r.IntN(len(values)), r.IntN(2)*(len(values)-1), len(values)-3)]
			if y := r.next(x); y.Shape().Len() <= 40*chunk && len(y.Shape()) <= 5 {
				values = append(values, y)
			}
		}
		r.check(t, values[len(values)-1], values[r.IntN(len(values))])
	}
}

func (r trial) next(x *npu.Value) *npu.Value {
	shape, dtype := x.Shape(), x.DType()
	axis, last := r.IntN(len(shape)), len(shape)-1
	size, step := shape[axis], 1+r.IntN(3)
	narrowed := func(axes int) npu.Shape { // to broadcast on some of its first axes
		other := x.Shape()
		for a := range axes {
			other[a] = max(1, other[a]*r.IntN(2))
		}
		return other
	}
	switch r.IntN(12) {
	case 0:
		return npu.Transpose(x, r.Perm(len(shape))...)
	case 1:
		start := r.IntN(size)
		return npu.Slice(x, axis, start, 1+r.IntN((size-1-start)/step+1), step)
	case 2:
		return npu.Unfold(x, axis, 1+r.IntN(min(4, (size-1)/step+1)), 1+r.IntN(2), step)
	case 3:
		return npu.Broadcast(npu.Reshape(x, slices.Insert(x.Shape(), axis, 1)...), slices.Insert(shape, axis, step)...)
	case 4:
		pads := make([]int, 2*len(shape))
		pads[axis], pads[r.IntN(len(pads))] = step, 1
		return npu.Pad(x, -3, pads...)
	case 5:
		shape[axis] = step
		return npu.Concat(axis, x, r.scattered(dtype, shape...), x)
	case 6:
		op := []string{"ReduceSum", "ReduceMax", "ReduceMin"}[r.IntN(3)]
		return r.g.Apply(op, npu.Attrs{"axes": slices.Sorted(slices.Values(r.Perm(len(shape))[:1+r.IntN(min(2, len(shape)))]))}, x)
	case 7:
		op := []string{"Add", "Sub", "Mul", "Max", "Min"}[r.IntN(5)]
		return r.g.Apply(op, nil, r.scattered(dtype, narrowed(len(shape))[axis:]...), x)
	case 8:
		return npu.Where(npu.Less(x, r.leaf(dtype, narrowed(len(shape))...)), r.leaf(dtype, narrowed(len(shape))...), x)
	case 9:
		if last > 0 && shape[last] < 200 && npu.DotType(dtype, dtype) != 0 {
			other := narrowed(last)
			if r.IntN(2) == 0 && shape[last-1] < 200 {
				other[last-1], other[last] = step, shape[last-1]
				return npu.Dot(r.scattered(dtype, other...), x, nil, 0)
			}
			other[last-1], other[last] = shape[last], step
			return npu.Dot(x, r.scattered(dtype, other...), nil, 0)
		}
	}
	sizes := slices.Repeat([]int{1}, 1+r.IntN(4))
	for factor, rest := 2, shape.Len(); rest > 1; factor++ {
		for ; rest%factor == 0; rest /= factor {
			sizes[r.IntN(len(sizes))] *= factor
		}
	}
	return npu.Reshape(x, sizes...)
}
