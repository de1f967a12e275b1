package graphfile_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"os"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/graphfile"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// network has each type of attribute, an infinity, an empty list, and an input named like a weight.
func network() *npu.Graph {
	g := npu.NewGraph("net <é>")
	w := g.Const("x", ref.Randn(1, 4, 2, 3, 3))
	y := g.Within(npu.Source{Name: "stem", Type: "Conv"}, func() *npu.Value {
		return npu.Conv(g.Input("x", npu.F32, 1, 2, 6, 6), w, nil, npu.Window{Pads: []int{1, 1, 1, 1}})
	})
	y = npu.MaxPool(npu.Pad(y, math.Inf(-1), 0, 0, 1, 1, 0, 0, 1, 1), []int{2, 2}, npu.Window{Strides: []int{2, 2}})
	y = npu.MatMul(npu.Reshape(y, 1, -1), g.Const("w", ref.Randn(2, 64, 5)))
	y = npu.LayerNorm(npu.Mul(y, g.Scalar(npu.F32, 0.1)), g.Const("gain", ref.Randn(3, 5)), nil, 1e-5)
	g.Output("scores", npu.Cast(npu.Softmax(y, -1), npu.F16))
	g.Output("sum", npu.Reshape(g.ApplyNamed("total", "ReduceSum", npu.Attrs{"axes": []int{1}}, y)))
	return g
}

func forms() []*npu.Graph {
	q := must(quant.Quantize(network(), quant.W4A8))
	return []*npu.Graph{network(), q, must(q.Primitives())}
}

func decode(text []byte, blobs [][]byte) (*npu.Graph, error) {
	var encoded *graphfile.Graph
	if err := json.Unmarshal(text, &encoded); err != nil {
		return nil, err
	}
	return encoded.Decode(blobs)
}

func shapesOf(g *npu.Graph) []byte { return must(json.Marshal(must(graphfile.Encode(g, nil)))) }

func TestRoundTripKeepsTextAndValues(t *testing.T) {
	feed := npu.Feed{"x": ref.Randn(4, 1, 2, 6, 6)}
	for _, g := range forms() {
		var blobs [][]byte
		encoded := must(graphfile.Encode(g, func(data []byte) int {
			blobs = append(blobs, data)
			return len(blobs) - 1
		}))
		back := must(decode(must(json.Marshal(encoded)), blobs))
		if back.String() != g.String() {
			t.Fatalf("got\n%v\nwant\n%v", back, g)
		}
		for i, v := range back.Nodes() {
			if want := g.Nodes()[i].Source(); v.Source() != want {
				t.Errorf("%s comes from %v, want %v", v.Name(), v.Source(), want)
			}
		}
		got := must(ref.Run(back, feed))
		for name, want := range must(ref.Run(g, feed)) {
			if !ref.Compare(got[name], want).Identical {
				t.Errorf("%s is %v, want %v", name, got[name], want)
			}
		}
	}
}

func TestShapesOnlyKeepsScalars(t *testing.T) {
	for _, g := range forms() {
		back := must(decode(shapesOf(g), nil))
		if back.String() != g.String() { // the text shows scalars' values
			t.Errorf("got\n%v\nwant\n%v", back, g)
		}
		for _, v := range back.Nodes() {
			if v.Op().Kind == npu.KindConst && (v.Data() != nil) != (v.Shape().Len() == 1) {
				t.Errorf("%v has the values %v", v, v.Data())
			}
		}
	}
}

// nodeListOf gives the graph as a profile of version 2 has it.
func nodeListOf(g *npu.Graph) []byte { return must(json.Marshal(graphfile.NodeList(g))) }

func TestNodeListsAreMigrated(t *testing.T) {
	for _, g := range forms() {
		g.SetQuantization(npu.Quantization{}) // which those profiles did not have
		if got, want := shapesOf(must(decode(nodeListOf(g), nil))), shapesOf(g); !bytes.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestKeptNodeListsLoseNothing(t *testing.T) {
	for _, name := range []string{"0.1/w8a8", "0.2/w8a8"} {
		var profile struct{ Graph json.RawMessage }
		var want bytes.Buffer
		file := must(os.ReadFile("../../test/compat/testdata/" + name + ".profile.json"))
		if err := errors.Join(json.Unmarshal(file, &profile), json.Compact(&want, profile.Graph)); err != nil {
			t.Fatal(err)
		}
		if got := nodeListOf(must(decode(profile.Graph, nil))); !bytes.Equal(got, want.Bytes()) {
			t.Errorf("got\n%s\nwant\n%s", got, &want)
		}
	}
}

func TestBadGraphsAreRefused(t *testing.T) {
	good := string(shapesOf(network()))
	for _, c := range []struct{ old, new, want string }{
		{`= Softmax(`, `= Softmix(`, `its graph:14: unknown operator "Softmix"`},
		{`= Softmax(`, `= rows@01234567(`, "kernel rows@01234567 is not registered"},
		{`f32[1x4x6x6]`, `f32[1x4x6x7]`, "gives f32[1x4x6x6]"},
		{`{"text"`, `{"weights":[0],"text"`, "not in the file"},
		{`{"text"`, `{"weights":[null],"text"`, "not in the file"},
		{`{"text"`, `{"kernels":[{"name":"k","form":"Rust"}],"text"`, "unknown form"},
		{good, `{}`, "no output"},
	} {
		_, err := decode([]byte(strings.Replace(good, c.old, c.new, 1)), nil)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestBadNodeListsAreRefused(t *testing.T) {
	good := string(nodeListOf(network()))
	for _, c := range []struct{ old, new, want string }{
		{`"op":"Softmax"`, `"op":"Softmix"`, `unknown operator "Softmix"`},
		{`"inputs":[2]`, `"inputs":[3]`, "does not come before"},
		{`"inputs":[2]`, `"inputs":[-1]`, "does not come before"},
		{`"shape":[1,4,6,6]`, `"shape":[1,4,6,7]`, "gives f32[1x4x6x6]"},
		{`{"float":"-Inf"}`, `{"float":"-Inf","int":1}`, `attribute "value"`},
		{`"op":"Const"`, `"op":"Const","blob":0`, "not in the file"},
		{`"op":"Const"`, `"op":"Const","scalar":"AAAA"`, "takes 288 bytes"},
		{`"shape":[4,2,3,3]`, `"shape":[4000000,2000000,3000,3]`, "over the limit"},
		{`"name":"sum","node":`, `"name":"sum","node":9`, "does not come before"},
		{good, `null`, "missing"},
	} {
		_, err := decode([]byte(strings.Replace(good, c.old, c.new, 1)), nil)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.new, err, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, g := range forms() {
		f.Add(shapesOf(g))
		f.Add(nodeListOf(g))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		g, err := decode(text, nil)
		if err != nil {
			return
		}
		once := shapesOf(g)
		if twice := shapesOf(must(decode(once, nil))); !bytes.Equal(once, twice) {
			t.Errorf("%s\nbecomes\n%s", once, twice)
		}
	})
}

func TestATextStatesTheOldestFormatThatHasItsOperators(t *testing.T) {
	g := npu.NewGraph("fixed")
	g.Output("y", npu.QuantizeLinear(g.Input("x", npu.F32, 4), g.Scalar(npu.F32, 0.5), g.Scalar(npu.F32, 3), npu.I8))
	for want, g := range map[string]*npu.Graph{"format 1\n": network(), "format 3\n": g} {
		if !bytes.Contains([]byte(g.String()), []byte(want)) {
			t.Errorf("want %q in\n%v", want, g)
		}
	}
}
