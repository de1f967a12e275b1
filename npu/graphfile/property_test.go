package graphfile_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/graphfile"
	"npulab/npu/precision"
	"npulab/npu/quant"
	"npulab/test/synth"
)

// awkwardNames clash with each other, with made-up names, and with the words and marks of the text.
var awkwardNames = []string{
	"", "x", "x", "x_1", "x_2", "input_0", "const_1", "as", "from", "Output", "weights", "on", "nan", "inf-1", "-1", "1e3",
	"a b", "a#b", "f(x)", "a->b", "^x", `"x"`, "two\nlines", "\x00", "\xff", "\xfe", "\ufeff", "é/ü.0", "a:b=c",
}

// awkward has scalars of random bits in every type, and random names, sources and roles.
func awkward(r *rand.Rand) *npu.Graph {
	name := func() string { return awkwardNames[r.IntN(len(awkwardNames))] }
	g, inputs := npu.NewGraph(name()), map[string]bool{}
	for range 12 {
		dtype, as := npu.F32+npu.DType(r.IntN(int(npu.Bool))), name()
		build := func() *npu.Value {
			shape := [][]int{{}, {1, 1}, {3}}[r.IntN(3)]
			data := make([]byte, dtype.Bytes(npu.Shape(shape).Len()))
			for i := range data {
				data[i] = []byte{0, 0x7f, 0x80, 0xff, byte(r.Uint32())}[r.IntN(5)]
			}
			switch choice := r.IntN(6); {
			case choice == 0 && !inputs[as]:
				inputs[as] = true
				return g.Input(as, dtype, shape...)
			case choice == 1:
				return g.ShapeOnly(as, dtype, shape...)
			case choice == 2:
				fill := []float64{math.Copysign(0, -1), math.Inf(1), math.NaN(), 1e300, 5e-324, r.NormFloat64()}[r.IntN(6)]
				return npu.Pad(g.ShapeOnly(name(), npu.F64, 2), fill, 1, 0).Named(as)
			}
			return g.Const(as, must(npu.FromBytes(dtype, data, shape...)))
		}
		switch r.IntN(3) {
		case 0:
			g.Output(name(), g.Within(npu.Source{Name: name(), Type: name(), Role: []npu.Role{"", npu.Attention}[len(name())%2]}, build))
		default:
			g.Output(name(), build())
		}
	}
	return g
}

func describe(v *npu.Value) string {
	var inputs []int
	for _, in := range v.Inputs() {
		inputs = append(inputs, slices.Index(v.Graph().Nodes(), in))
	}
	return fmt.Sprintf("%q %q %#v %#v %v%v %v %v", v.Name(), v.Op().Name, v.Source(), v.Attrs(), v.DType(), v.Shape(), inputs, v.Data() != nil)
}

func TestRandomGraphsComeBackExactly(t *testing.T) {
	keep := func(*npu.Value, []*npu.Value) *npu.Value { return nil }
	for seed := range 200 {
		r := synth.Rand(seed)
		model, _ := synth.Graph(r)
		odd := awkward(r)
		graphs := []*npu.Graph{odd, must(odd.Rewrite(keep)), model, must(must(precision.Narrow(model, npu.F16, precision.ByDevice, nil)).Primitives())}
		if quantized, err := quant.Quantize(model, quant.W4A16); err == nil {
			graphs = append(graphs, quantized)
		}
		for _, g := range graphs {
			var blobs [][]byte
			encoded := must(graphfile.Encode(g, func(data []byte) int { blobs = append(blobs, data); return len(blobs) - 1 }))
			back, err := decode(must(json.Marshal(encoded)), blobs)
			if err != nil || back.String() != g.String() {
				t.Fatalf("seed %d: %v; got\n%v\nwant\n%v", seed, err, back, g)
			}
			for i, v := range back.Nodes() {
				want := g.Nodes()[i]
				if describe(v) != describe(want) || v.Data() != nil && !bytes.Equal(v.Data().Bytes(), want.Data().Bytes()) {
					t.Fatalf("seed %d: got\n%s\nwant\n%s", seed, describe(v), describe(want))
				}
			}
		}
	}
}
