package models_test

import (
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// The stored outputs are onnxruntime's.
func TestTrainedModels(t *testing.T) {
	for name, answer := range map[string]int{"mnist": 2, "kws-dscnn": 5, "resnet8-cifar10": 4} {
		t.Run(name, func(t *testing.T) {
			g := must(models.Load(testenv.Data(t, "models", name, "model.onnx")))
			if g.Name() != name {
				t.Errorf("the graph is named %q", g.Name())
			}
			feed := must(models.ReadArrays(testenv.Data(t, "models", name, "input.npz")))
			output := g.Outputs()[0].Name
			want := must(models.ReadArrays(testenv.Data(t, "models", name, "expected.npz")))[output]
			spread := slices.Max(want.Float64s()) - slices.Min(want.Float64s())
			relative := ref.Compare(must(ref.Run(g, feed))[output], want).MaxAbs / spread
			t.Logf("float: error %.1e of the range", relative)
			if relative > 1e-4 {
				t.Error("the error is over 1e-4")
			}

			for _, scheme := range []quant.Scheme{quant.W8A8, quant.W4A8} {
				for _, scales := range []struct {
					name   string
					option quant.Option
				}{{"dynamic", nil}, {"calibrated", quant.Calibrate(feed)}} {
					q := must(quant.Quantize(g, scheme, scales.option))
					if slices.ContainsFunc(q.Nodes(), func(v *npu.Value) bool { return v.Op().Name == "Conv" || v.Op().Name == "MatMul" }) {
						t.Errorf("a layer is left in float:\n%v", q)
					}
					got := must(ref.Run(q, feed))[output]
					scores := got.Float64s()
					best := slices.Index(scores, slices.Max(scores))
					t.Logf("%v, %s: answer %d, with score %.3g for %d; SQNR %.1f dB", scheme, scales.name, best, scores[answer], answer, ref.Compare(got, want).SQNR)
					if scheme == quant.W8A8 && best != answer {
						t.Errorf("the answer is no longer %d", answer)
					}
				}
			}
		})
	}
}
