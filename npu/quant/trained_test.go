package quant_test

import (
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

func TestDefaultW4A8KeepsResNet8Accurate(t *testing.T) {
	t.Parallel()
	g := must(models.Load(testenv.Data(t, "models", "resnet8-cifar10", "model.onnx")))
	test, calib := must(models.ReadArrays(testenv.Data(t, "cifar10", "test.npz"))), must(models.ReadArrays(testenv.Data(t, "cifar10", "calib.npz")))
	for least, opt := range map[float64]quant.Option{0.82: nil, 0.867: quant.Calibrate(calib)} {
		plan := must(quant.Prepare(g, quant.W4A8, opt))
		score := must(quant.Accuracy(must(plan.Apply(g)), g, test))
		if t.Log(plan.Recipe(), score); score.Top(1) < least || plan.BitsPerWeight() > 6 {
			t.Errorf("want a top-1 of %g in at most 6 bits, not %.2f", least, plan.BitsPerWeight())
		}
	}
}

// A spectrogram is no photograph, though it has the shape of one.
func TestDefaultW4A8KeepsAKeyword(t *testing.T) {
	g := must(models.Load(testenv.Data(t, "models", "kws-dscnn", "model.onnx")))
	feed := must(models.ReadArrays(testenv.Data(t, "models", "kws-dscnn", "input.npz")))
	scores := must(ref.Run(must(quant.Quantize(g, quant.W4A8)), feed))[g.Outputs()[0].Name].Float64s()
	if slices.Index(scores, slices.Max(scores)) != 5 {
		t.Errorf("the scores are %.2f, and in floats class 5 has 0.80", scores)
	}
}

func TestDefaultW8A8KeepsMobileDetectors(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"yolox-nano": {"416", "255"}, "fastestdet": {"352", "1"}} {
		g, path := must(models.Load(testenv.Data(t, "exports", name+".onnx"))), filepath.Join(t.TempDir(), "x.npz")
		if out, err := exec.Command(testenv.Python(t, "skimage"), "testdata/photographs.py", args[0], args[1], path).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		q, in, out := must(quant.Quantize(g, quant.W8A8)), g.Inputs()[0], g.Outputs()[0].Name
		least := math.Inf(1)
		for pixels := range slices.Chunk(must(models.ReadArrays(path))["x"].Float32s(), in.Shape().Len()) {
			feed := npu.Feed{in.Name(): f32(pixels, in.Shape()...)}
			got := ref.Compare(must(ref.Run(q, feed))[out], must(ref.Run(g, feed))[out]).SQNR
			t.Logf("%s: %.1f dB", name, got)
			least = min(least, got)
		}
		if !(least >= 20) {
			t.Errorf("%s has only %.1f dB on a photograph", name, least)
		}
	}
}
