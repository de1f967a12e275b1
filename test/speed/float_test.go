package speed

import (
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

var modelFolder = flag.String("models", "", "a folder in which to keep the public models between runs")

func BenchmarkFloat32BesideONNXRuntime(b *testing.B) {
	folder := *modelFolder
	if folder == "" {
		folder = b.TempDir()
	}
	script := filepath.Join(testenv.Root(b), "npu", "models", "testdata", "public_models.py")
	if out, err := exec.Command(testenv.Python(b, "onnxruntime"), script, folder, "resnet18", "minilm").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	run := func(name, model string, feed npu.Feed) {
		b.Run(name, func(b *testing.B) {
			var shapes []models.Option
			for name, t := range feed {
				shapes = append(shapes, models.Shape(name, t.Shape()...))
			}
			c := contest{path: filepath.Join(folder, model, "model.onnx"), feed: feed, decibels: 90, parts: 1}
			g := must(models.Load(c.path, shapes...))
			c.race(b, func() npu.Feed { return must(ref.Run(g, feed)) })
		})
	}
	run("resnet18", "resnet18", npu.Feed{"image": ref.Randn(1, 1, 3, 224, 224)})
	run("minilm-16", "minilm", sentence(16))
	run("minilm-128", "minilm", sentence(128))
}

func sentence(tokens int) npu.Feed {
	all := func(value float64) *npu.Tensor {
		return must(npu.FromValues(npu.I64, slices.Repeat([]float64{value}, tokens), 1, tokens))
	}
	return npu.Feed{"input_ids": must(ref.RandInt(1, 1000, 30000, 1, tokens).Cast(npu.I64)), "attention_mask": all(1), "token_type_ids": all(0)}
}
