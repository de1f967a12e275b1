package ref_test

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"npulab/npu"
	"npulab/npu/ref"
)

func TestArraysFromGoValues(t *testing.T) {
	m := mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})
	nibbles := ref.AsType([][]int{{-8, 7, 1}, {2, -3, 4}}, npu.I4)
	for want, got := range map[string]*npu.Tensor{
		"i64[2x2]\n[[1 2]\n [3 4]]":                   ref.Array([][]int{{1, 2}, {3, 4}}),
		"f32[1x2]\n[[0.1 2. ]]":                       ref.Array([1][2]float32{{0.1, 2}}),
		"f64[3]\n[1.  2.5 1. ]":                       ref.Array([]any{1, 2.5, true}),
		"u64(18446744073709551615)":                   ref.Array(uint64(math.MaxUint64)),
		"bool[2x0]\n[]":                               ref.Array([][]bool{{}, {}}),
		"i64[2]\n[1 5]":                               ref.Array([]*npu.Tensor{ref.Array(1), ref.Sum([]int{2, 3})}),
		"f64[3x2]\n[[1. 4.]\n [2. 5.]\n [3. 6.]]":     ref.Array(m.T()),
		"f64[2]\n[2. 5.]":                             ref.Array(m.ColView(1)),
		"f64[2]\n[ 6. 15.]":                           ref.MatMul(m, ref.Ones(3)),
		"f64[2]\n[1. 2.]":                             ref.Map([]int{1, 4}, math.Sqrt),
		"i16[1]\n[300]":                               ref.Add([]int8{100}, uint8(200)),
		"i4[2]\n[4 1]":                                ref.Index(nibbles, "::-1, -1"),
		"i4[1x3]\n[[-8  2  1]]":                       ref.Transpose(ref.Replace(ref.Index(nibbles, "0, :, None"), 2, 1)),
		"i8[3]\n[-16  14   2]":                        ref.Mul(ref.Index(nibbles, 0), 2),
		"bf16[3]\n[0.1   3.14  0.334]":                ref.AsType([]float64{0.1, 3.14, 1.0 / 3}, npu.BF16),
		"f32(2.0)":                                    ref.Add(ref.AsType(1, npu.BF16), ref.AsType(1, npu.F16)),
		"i64[2]\n[9007199254740993 9007199254740994]": ref.Arange(1<<53+1, 1<<53+3),
	} {
		if text := string(must(got.MIMEBundle())["text/plain"]); text != want {
			t.Errorf("got\n%s\nwant\n%s", text, want)
		}
	}
	if !mat.Equal(ref.Matrix(ref.Array(m)), m) || !mat.Equal(ref.Matrix([]int{2, 5}), m.ColView(1)) {
		t.Error("a matrix did not come back as it was")
	}
}

func TestLongSumsAreAccurate(t *testing.T) {
	x := ref.Full(0.1, 1<<20, 2)
	if got, want := ref.Sum(x, 0), float32(0.1)*(1<<20); !slices.Equal(got.Float32s(), []float32{want, want}) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := ref.Item(ref.Var([]float64{1e9 + 1, 1e9 + 3})); got != 1 {
		t.Errorf("the variance is %v", got)
	}
}

func TestUniformRandom(t *testing.T) {
	x, n := ref.Rand(1, 100_000), ref.RandInt(1, -2, 3, 100_000)
	ref.AssertClose(ref.Sort(x, 0), ref.Linspace(0, 1, 100_000), 0, 0.01)
	ref.AssertClose(ref.Mean(ref.Equal(n, ref.Reshape(ref.Arange(-2, 3), -1, 1)), 1), 0.2, 0.03)
	if ref.Item(ref.Max(x)) >= 1 || !ref.AllClose(x, ref.Rand(1, 100_000), 0, 0) || ref.AllClose(x, ref.Rand(2, 100_000)) {
		t.Error("the values are out of range, or do not follow the seed")
	}
}

func TestFaultsNameTheCall(t *testing.T) {
	x, loop := ref.Ones(2, 3), []any{nil}
	loop[0] = loop
	for want, f := range map[string]func(){
		"ref.Add: shapes [2x3] and [2] do not broadcast":                                             func() { ref.Sum(ref.Add(x, ref.Ones(2))) },
		"ref.MatMul: cannot multiply [2x3] by [2x3]":                                                 func() { ref.MatMul(x, x) },
		`ref.Einsum: equation "ij,jk": axis 0 of operand 2`:                                          func() { ref.Einsum("ij,jk", x, x) },
		"ref.Exp: an operand is nil":                                                                 func() { ref.Exp(npu.Feed{}["y"]) },
		"ref.Stack: an operand is nil":                                                               func() { ref.Stack(0, nil, x) },
		"ref.Sum: an operand is the zero Tensor":                                                     func() { ref.Sum(new(npu.Tensor)) },
		`ref.Mul: "x" is a node of a graph`:                                                          func() { ref.Mul(npu.NewGraph("g").Input("x", npu.F32, 1), 2) },
		"ref.Array: item 1 has shape [1], but item 0 has [2]":                                        func() { ref.Array([][]int{{1, 2}, {3}}) },
		"ref.Array: a string is not an array":                                                        func() { ref.Array("1") },
		"ref.Array: the slices nest":                                                                 func() { ref.Array(loop) },
		"ref.Randn: shape [-1] has a size below 0":                                                   func() { ref.Randn(1, -1) },
		"ref.Ones: a tensor of f32[1000000x1000000]: out of memory: 4,000,000,000,000 bytes":         func() { ref.Ones(1e6, 1e6) },
		"ref.Reshape: the 6 elements of [2x3] do not fill":                                           func() { ref.Reshape(x, 4, -1) },
		"ref.Index: index 2 is out of range for axis 0":                                              func() { ref.Index(x, 2) },
		`ref.Index: "i" is not an integer`:                                                           func() { ref.Index(x, ":, i") },
		"ref.Add: 300 is out of range for i8":                                                        func() { ref.Add([]int8{1}, 300) },
		"ref.AsType: 0 is not an element type":                                                       func() { ref.AsType([]int{1}, 0) },
		"ref.Item: shape [2x3] has 6 elements":                                                       func() { ref.Item(x) },
		"ref.Matrix: a matrix needs one or two axes":                                                 func() { ref.Matrix(1) },
		"ref.Arange: it takes one, two or three":                                                     func() { ref.Arange() },
		"ref.RandInt: there is no integer":                                                           func() { ref.RandInt(1, 2, 2) },
		"ref.AssertClose: the shapes differ":                                                         func() { ref.AssertClose(x, ref.Ones(3)) },
		"ref.AssertClose: 2 of 6 elements are not close; the first is [0 1], which is 1.5, want 1.0": func() { ref.AssertClose(ref.Replace(x, 1.5, ":, 1"), x) },
	} {
		if got := failure(f); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// The wanted values are NumPy's. Go's own functions miss each of them.
func TestFloat64FunctionsAtTheirEdges(t *testing.T) {
	for i, c := range []struct {
		got  *npu.Tensor
		want float64
	}{
		{ref.Exp(709.5), 1.3549863193146328e+308}, {ref.Log(5e-324), -744.4400719213812}, {ref.Log(1e-310), -713.8013788281542},
		{ref.Log2(1 + 0x1p-40), 1.3121234959619935e-12}, {ref.Log10(3e-310), -309.52287874528037},
	} {
		if got := ref.Item(c.got); !(math.Abs(got/c.want-1) < 1e-15) {
			t.Errorf("case %d gives %v, want %v", i, got, c.want)
		}
	}
	for n := -310; n <= 308; n++ {
		power, _ := strconv.ParseFloat("1e"+strconv.Itoa(n), 64)
		if got := ref.Item(ref.Log10(power)); got != float64(n) {
			t.Errorf("Log10(%v) = %v", power, got)
		}
	}
}
