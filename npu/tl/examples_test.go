package tl_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"npulab/npu"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/test/kernels"
)

// example is a kernel beside the same function in the graph's own operators.
type example struct {
	name   string
	kernel func(*tl.Kernel)
	shapes [][]int
	plain  func(in ...*npu.Value) *npu.Value
}

func plainSoftmax(in ...*npu.Value) *npu.Value   { return npu.Softmax(in[0], -1) }
func plainLayerNorm(in ...*npu.Value) *npu.Value { return npu.LayerNorm(in[0], in[1], in[2], 1e-5) }
func plainMatMulGELU(in ...*npu.Value) *npu.Value {
	return npu.GELU(npu.Add(npu.MatMul(in[0], in[1]), in[2]))
}

func plainAttention(causal bool) func(in ...*npu.Value) *npu.Value {
	return func(in ...*npu.Value) *npu.Value {
		g, queries, keys := in[0].Graph(), in[0].Shape(), in[1].Shape()
		m, n, width := queries[1], keys[1], queries[2]
		mask := make([]float64, m*n)
		for at := range mask {
			if causal && at%n > at/n {
				mask[at] = math.Inf(-1)
			}
		}
		q := npu.Reshape(in[0], keys[0], queries[0]/keys[0], m, width)
		k, v := npu.Reshape(in[1], keys[0], 1, n, width), npu.Reshape(in[2], keys[0], 1, n, width)
		scores := npu.Mul(npu.MatMul(q, npu.Transpose(k, 0, 1, 3, 2)), g.Scalar(npu.F32, 1/math.Sqrt(float64(width))))
		scores = npu.Add(scores, g.Const("mask", must(npu.FromValues(npu.F32, mask, m, n))))
		return npu.Reshape(npu.MatMul(npu.Softmax(scores, -1), v), queries...)
	}
}

var examples = []example{
	{"softmax", kernels.Softmax, [][]int{{16, 512}}, plainSoftmax},
	{"softmax", kernels.Softmax, [][]int{{3, 7, 601}}, plainSoftmax},
	{"softmax", kernels.Softmax, [][]int{{1}}, plainSoftmax},
	{"layernorm", kernels.LayerNorm, [][]int{{16, 256}, {256}, {256}}, plainLayerNorm},
	{"layernorm", kernels.LayerNorm, [][]int{{3, 67, 77}, {77}, {77}}, plainLayerNorm},
	{"matmul_gelu", kernels.MatMulGELU, [][]int{{128, 128}, {128, 128}, {128}}, plainMatMulGELU},
	{"matmul_gelu", kernels.MatMulGELU, [][]int{{131, 150}, {150, 65}, {65}}, plainMatMulGELU},
	{"matmul_gelu", kernels.MatMulGELU, [][]int{{1, 5}, {5, 3}, {3}}, plainMatMulGELU},
	{"attention", kernels.Attention(false), [][]int{{2, 64, 64}, {2, 128, 64}, {2, 128, 64}}, plainAttention(false)},
	{"attention", kernels.Attention(false), [][]int{{4, 33, 24}, {2, 197, 24}, {2, 197, 24}}, plainAttention(false)},
	{"causal", kernels.Attention(true), [][]int{{1, 128, 32}, {1, 128, 32}, {1, 128, 32}}, plainAttention(true)},
	{"causal", kernels.Attention(true), [][]int{{3, 129, 40}, {3, 129, 40}, {3, 129, 40}}, plainAttention(true)},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// graphOf applies a function to inputs of the given shapes, with random values that the type holds.
func graphOf(apply func(...*npu.Value) *npu.Value, dtype npu.DType, shapes ...[]int) (*npu.Graph, npu.Feed) {
	g, feed := npu.NewGraph("test"), npu.Feed{}
	var in []*npu.Value
	for i, shape := range shapes {
		name := fmt.Sprint("x", i)
		in, feed[name] = append(in, g.Input(name, dtype, shape...)), must(ref.Randn(i+1, shape...).Cast(dtype))
	}
	g.Output("y", apply(in...))
	return g, feed
}

func (e example) want(dtype npu.DType) *npu.Tensor {
	g, feed := graphOf(func(in ...*npu.Value) *npu.Value {
		for i := range in {
			in[i] = npu.Cast(in[i], npu.F32)
		}
		return e.plain(in...)
	}, dtype, e.shapes...)
	return must(ref.Run(g, feed))["y"]
}

// leastSQNR is in dB: a few roundings of each type.
var leastSQNR = map[npu.DType]float64{npu.F32: 115, npu.F16: 65}

func eachExample(t *testing.T, test func(t *testing.T, g *npu.Graph, feed npu.Feed, check func(*npu.Tensor))) {
	for _, e := range examples {
		for _, dtype := range []npu.DType{npu.F32, npu.F16} {
			t.Run(fmt.Sprint(e.name, e.shapes[0], dtype), func(t *testing.T) {
				g, feed := graphOf(tl.Define(e.name, e.kernel).Apply, dtype, e.shapes...)
				want := e.want(dtype)
				test(t, g, feed, func(got *npu.Tensor) {
					if c := ref.Compare(got, want); !(c.SQNR >= leastSQNR[dtype]) {
						t.Errorf("against the plain operators:\n%v", c)
					}
				})
			})
		}
	}
}

func run(t *testing.T, g *npu.Graph, feed npu.Feed) npu.Feed {
	t.Helper()
	outputs, err := ref.Run(g, feed)
	if err != nil {
		t.Fatal(err)
	}
	return outputs
}

func sameBits(t *testing.T, got, want *npu.Tensor) {
	t.Helper()
	if !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Errorf("the bits differ:\n%v", ref.Compare(got, want))
	}
}

func TestExamplesOnCPURef(t *testing.T) {
	eachExample(t, func(t *testing.T, g *npu.Graph, feed npu.Feed, check func(*npu.Tensor)) { check(run(t, g, feed)["y"]) })
}
