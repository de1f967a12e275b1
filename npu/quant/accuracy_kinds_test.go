package quant_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// scaled returns two graphs whose output is head(x), where the first multiplies x by a constant beforehand.
func scaled(name string, head func(*npu.Value) *npu.Value, by *npu.Tensor, shape ...int) (changed, original *npu.Graph) {
	changed, original = npu.NewGraph("changed"), npu.NewGraph("original")
	changed.Output(name, head(npu.Mul(changed.Input("x", npu.F32, shape...), changed.Const("by", by))))
	original.Output(name, head(npu.Mul(original.Input("x", npu.F32, shape...), original.Const("by", f32([]float32{1}, 1)))))
	return changed, original
}

func asIs(v *npu.Value) *npu.Value { return v }

func TestAccuracyTellsWhatAnOutputHolds(t *testing.T) {
	softmax := func(v *npu.Value) *npu.Value { return npu.Softmax(v, 1) }
	fewer := func(v *npu.Value) *npu.Value { return npu.Slice(v, 1, 0, 5, 1) }
	unit := func(v *npu.Value) *npu.Value {
		v = fewer(v)
		return npu.Div(v, npu.Sqrt(npu.Reshape(npu.ReduceSum(npu.Mul(v, v), 1), 1, 1)))
	}
	for _, c := range []struct {
		kind, name string
		head       func(*npu.Value) *npu.Value
		shape      []int
		option     quant.Option
		positions  int
	}{
		{"classifier", "y", fewer, []int{1, 7}, nil, 10},
		{"classifier with a class for each feature", "y", softmax, []int{1, 7}, nil, 10},
		{"autoencoder", "y", asIs, []int{1, 7}, nil, 0},
		{"classifier that ends in a convolution", "y", fewer, []int{4, 7, 1, 1}, nil, 10},
		{"detector", "y", asIs, []int{1, 5, 8, 8}, nil, 0},
		{"detector with a short last batch", "y", asIs, []int{4, 84, 20}, nil, 0},
		{"segmenter", "y", softmax, []int{1, 5, 8, 8}, nil, 640},
		{"segmenter without a softmax", "logits", asIs, []int{3, 5, 8, 8}, nil, 640},
		{"segmenter by its option", "y", asIs, []int{1, 8, 8, 5}, quant.ClassAxis(-1), 640},
		{"embedding by its name", "sentence_embedding", fewer, []int{1, 16}, nil, 0},
		{"embedding by its length", "y", unit, []int{1, 16}, nil, 0},
		{"embedding by its option", "y", fewer, []int{1, 16}, quant.NoClasses(), 0},
		{"regression", "y", asIs, []int{2, 1}, nil, 0},
	} {
		changed, original := scaled(c.name, c.head, f32([]float32{1}, 1), c.shape...)
		s := must(quant.Accuracy(changed, original, npu.Feed{"x": ref.Randn(1, append([]int{10}, c.shape[1:]...)...)}, c.option))
		if s.Samples != 10 || s.Positions != c.positions || math.Abs(s.Value()-1) > 1e-12 || strings.Contains(s.String(), "agreement") != (c.positions > 0) {
			t.Errorf("%s: want %d positions, and got\n%v", c.kind, c.positions, s)
		}
	}
}

func TestADetectorsScoresCountAsMuchAsItsBoxes(t *testing.T) {
	x := ref.Randn(1, 3, 4, 50).Float32s()
	for i := range x {
		if i/50%4 < 2 {
			x[i] *= 1000
		}
	}
	changed, original := scaled("y", asIs, f32([]float32{1, 1, 0, 0}, 4, 1), 1, 4, 50)
	if s := must(quant.Accuracy(changed, original, npu.Feed{"x": f32(x, 3, 4, 50)})); s.SQNR < 50 || math.Abs(s.Value()-0.5) > 1e-9 {
		t.Errorf("two of four channels are lost, and it scores\n%v", s)
	}
}

func TestLabelsOfOtherKinds(t *testing.T) {
	// Two classes at three pixels. Doubling class 1 changes the second pixel's answer from 0 to 1.
	x := f32([]float32{9, 3, 0, 1, 2, 5}, 1, 2, 1, 3)
	changed, original := scaled("y", asIs, f32([]float32{1, 2}, 2, 1, 1), 1, 2, 1, 3)
	for want, labels := range map[string]*npu.Tensor{
		"3 0.67 0.67 1.00 0.00": f32([]float32{0, 0, 1}, 1, 1, 3),
		"2 0.50 1.00 0.50 0.00": f32([]float32{0, 1, 255}, 1, 1, 3),
		"3 0.67 0.67 0.33 0.00": f32([]float32{0, 0, 0, 1, 1, 1}, 1, 2, 1, 3),
		"0 0.00 0.00 0.00 2.24": x,
	} {
		s := must(quant.Accuracy(changed, original, npu.Feed{"x": x, "y": labels}))
		if got := fmt.Sprintf("%d %.2f %.2f %.2f %.2f", s.Positions, s.Agreement, s.Top(1), s.FloatTop(1), s.RMSE); got != want {
			t.Errorf("labels %v: got %s, want %s", labels, got, want)
		}
	}
	if _, err := quant.Accuracy(changed, original, npu.Feed{"x": x, "labels": ref.Randn(1, 1, 5)}); err == nil || !strings.Contains(err.Error(), "leave the labels out") {
		t.Errorf("got %v", err)
	}
}

func TestTargetsTellRegressorsFromClassifiers(t *testing.T) {
	// The change negates the first feature, which turns the answers for the first two samples.
	x := f32([]float32{2, 1, 0, -3, -1, 0, 0.5, 1, 0, 0.25, -1, 0}, 4, 3)
	two := func(v *npu.Value) *npu.Value { return npu.Slice(v, 1, 0, 2, 1) }
	sum := func(v *npu.Value) *npu.Value { return npu.ReduceSum(v, 1) }
	sigmoid := func(v *npu.Value) *npu.Value { return npu.Sigmoid(sum(v)) }
	reals, bits := f32([]float32{2, 1, -3, -1, 0.5, 1, 0.25, -1}, 4, 2), f32([]float32{1, 0, 1, 1}, 4)
	for _, c := range []struct {
		kind, name string
		head       func(*npu.Value) *npu.Value
		labels     *npu.Tensor
		option     quant.Option
		want       string // the positions, both graphs' top-1, and whether there is an RMSE
	}{
		{"regressor", "out", two, reals, nil, "0 0.00 0.00 true"},
		{"teacher's scores", "out", two, reals, quant.ClassAxis(-1), "4 0.50 1.00 false"},
		{"sigmoid", "p", sigmoid, bits, nil, "4 0.25 0.75 false"},
		{"one logit", "logits", sum, bits, nil, "4 0.25 0.75 false"},
		{"sigmoid with no classes", "p", sigmoid, bits, quant.NoClasses(), "0 0.00 0.00 true"},
		{"sigmoid with real targets", "p", sigmoid, f32([]float32{1, 0, 0.5, 1}, 4), nil, "0 0.00 0.00 true"},
		{"regressor that leaves 0 to 1 late", "out", func(v *npu.Value) *npu.Value { return npu.Div(npu.Abs(sum(v)), v.Graph().Scalar(npu.F32, 3.5)) }, bits, nil, "0 0.00 0.00 true"},
	} {
		changed, original := scaled(c.name, c.head, f32([]float32{-1, 1, 1}, 3), 1, 3)
		s := must(quant.Accuracy(changed, original, npu.Feed{"x": x, "y": c.labels}, c.option))
		got := fmt.Sprintf("%d %.2f %.2f %v", s.Positions, s.Top(1), s.FloatTop(1), s.HasTargets)
		if got != c.want || strings.Contains(s.String(), "top-1") == s.HasTargets {
			t.Errorf("%s: got %s, want %s, in\n%v", c.kind, got, c.want, s)
		}
	}
}

func TestALanguageModelIsScoredByToken(t *testing.T) {
	// The model always predicts the next number. Its second output is the token that it chose.
	build := func(name string) *npu.Graph {
		g := npu.NewGraph("count")
		next := g.Const("next", f32([]float32{0, 9, 1, 0, 0, 1, 9, 0, 1, 0, 0, 9, 9, 0, 0, 1}, 4, 4))
		ids := g.Input("ids", npu.I64, 1, 3)
		g.Output(name, npu.Gather(next, ids, 0))
		g.Output("same", npu.Add(ids, ids))
		return g
	}
	ids := must(npu.FromValues(npu.I64, []float64{0, 1, 2, 1, 2, 0}, 2, 3))
	g := build("scores")
	if s := must(quant.Accuracy(g, g, npu.Feed{"ids": ids})); s.Samples != 2 || s.Positions != 6 || len(s.Outputs) != 2 || !s.Outputs[1].Discrete {
		t.Errorf("got %+v", *s)
	}
	if s := must(quant.Accuracy(g, g, npu.Feed{"ids": ids, "labels": ids})); s.Positions != 4 || s.Top(1) != 0.75 {
		t.Errorf("with its input as its labels, got\n%v", s)
	}
	g = build("last_hidden_state")
	if s := must(quant.Accuracy(g, g, npu.Feed{"ids": ids})); s.Samples != 2 || s.Positions != 0 {
		t.Errorf("an encoder got\n%v", s)
	}
}
