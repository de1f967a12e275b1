package quant_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

// rolled stacks copies of an [1, height, ...] sample, moved by each number of rows.
func rolled(sample *npu.Tensor, by ...int) npu.Feed {
	values, shape := sample.Float32s(), sample.Shape()
	var all []float32
	for _, rows := range by {
		cut := (rows + shape[1]) % shape[1] * shape[2:].Len()
		all = append(append(all, values[cut:]...), values[:cut]...)
	}
	shape[0] = len(by)
	return npu.Feed{"x": f32(all, shape...)}
}

// blotches are n samples of noise that is blurred over height and width: no real input is among them.
func blotches(n int, shape npu.Shape, mean, deviation float64, blur ...int) npu.Feed {
	g, channels := npu.NewGraph(""), shape[3]
	noise := func(seed, channels int) *npu.Value {
		return npu.AveragePool(g.Const("", ref.Randn(seed, n, channels, shape[1]+blur[0]-1, shape[2]+blur[1]-1)), blur, npu.Window{})
	}
	x := npu.Add(noise(1, 1), npu.Mul(noise(2, channels), g.Scalar(npu.F32, 0.5)))
	x = npu.Mul(x, g.Scalar(npu.F32, deviation*math.Sqrt(float64(blur[0]*blur[1])/1.25)))
	return npu.Feed{"x": must(ref.Eval(npu.Transpose(npu.Add(x, g.Scalar(npu.F32, mean)), 0, 2, 3, 1)))}
}

// With -v, this tries all the recipes, and prints the table of docs/quantization.md.
func TestRecipesKeepTrainedModelsAnswers(t *testing.T) {
	for _, model := range []struct {
		name            string
		answer          int
		mean, deviation float64
		blur            []int
	}{{"kws-dscnn", 5, 0, 5, []int{5, 1}}, {"resnet8-cifar10", 4, 120, 50, []int{5, 5}}} {
		g := must(models.Load(testenv.Data(t, "models", model.name, "model.onnx")))
		feed := must(models.ReadArrays(testenv.Data(t, "models", model.name, "input.npz")))
		sample := feed[g.Inputs()[0].Name()]
		data := quant.Calibrate(blotches(32, sample.Shape(), model.mean, model.deviation, model.blur...))
		var shifts []int
		for rows := range sample.Shape()[1] {
			shifts = append(shifts, rows)
		}
		for _, recipe := range []struct {
			name  string
			keeps bool
			opts  []quant.Option
		}{
			{"rounding", false, nil},
			{"clip", false, []quant.Option{quant.ClipSearch()}},
			{"gptq", true, []quant.Option{quant.GPTQ(), data}},
			{"clip,gptq", false, []quant.Option{quant.ClipSearch(), quant.GPTQ(), data}},
			{"gptq, 20 dB", true, []quant.Option{quant.GPTQ(), quant.MixedPrecision(20), data}},
		} {
			if !testing.Verbose() && recipe.name != "gptq" {
				continue
			}
			plan := must(quant.Prepare(g, quant.W4A8, recipe.opts...))
			q := must(plan.Apply(g))
			scores := must(ref.Run(q, feed))[g.Outputs()[0].Name].Float64s()
			best, moved := slices.Index(scores, slices.Max(scores)), must(quant.Accuracy(q, g, rolled(sample, shifts...)))
			row := fmt.Sprintf("%s, %s, %.2f bits: class %d, p(%d) = %.2f; moved: %.0f%% of %d agree, %.1f dB",
				model.name, recipe.name, plan.BitsPerWeight(), best, model.answer, scores[model.answer], 100*moved.Agreement, moved.Samples, moved.SQNR)
			if t.Log(row); recipe.keeps && (best != model.answer || moved.Agreement < 0.7) {
				t.Error("the answers are lost")
			}
		}
	}
}
