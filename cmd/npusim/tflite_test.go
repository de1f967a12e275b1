package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

// tfliteWorkspace moves to a new folder with a model, its input, and what TFLite gives for that.
func tfliteWorkspace(t *testing.T, name string) {
	stem := filepath.Join(testenv.Root(t), "npu/models/internal/tflite/testdata/kept", name)
	t.Chdir(t.TempDir())
	for suffix, to := range map[string]string{".tflite": "net.tflite", ".in.npz": "x.npz", ".out.npz": "want.npz"} {
		write(t, to, must(os.ReadFile(stem+suffix)))
	}
}

func TestATFLiteModelKeepsItsBitsInEveryForm(t *testing.T) {
	for _, name := range []string{"network-int8", "network-int16", "network-uint8", "lstm_clipped-int8"} {
		t.Run(name, func(t *testing.T) {
			tfliteWorkspace(t, name)
			succeed(t, "export --spec net.tflite --out net.onnx")
			succeed(t, "compile --spec net.tflite --emit graph --out graph.ir")
			succeed(t, "compile --spec net.tflite --board systolic --emit program --out program.ir")
			for _, spec := range []string{"net.tflite", "net.onnx", "graph.ir", "program.ir"} {
				succeed(t, "compile --board systolic --out net.npu --spec "+spec)
				succeed(t, "run --artifact net.npu --input x.npz --out "+spec+".out.npz")
				got := must(models.ReadArrays(spec + ".out.npz"))
				for output, want := range must(models.ReadArrays("want.npz")) {
					if c := ref.Compare(got[output], want); c.MaxAbs != 0 || got[output].DType() != want.DType() {
						t.Errorf("from %s, %q differs: %v", spec, output, c)
					}
				}
			}
		})
	}
}

func TestAnIntegerAddJoinsTheLayerBeforeIt(t *testing.T) {
	tfliteWorkspace(t, "network-int8")
	profile := succeed(t, "profile --spec net.tflite --board xczu7ev")
	if contains(t, profile, "DEPTHWISE_CONV_2D +1 fused"); strings.Contains(profile, " ADD ") {
		t.Errorf("a part of the add runs by itself:\n%s", profile)
	}
}

func TestQuantizingATFLiteModel(t *testing.T) {
	tfliteWorkspace(t, "network-float32")
	succeed(t, "compile --spec net.tflite --quant w8a8 --calib x.npz --board xczu7ev --out net.npu")
	succeed(t, "run --artifact net.npu --input x.npz --out y.npz")
	for output, want := range must(models.ReadArrays("want.npz")) {
		if c := ref.Compare(must(models.ReadArrays("y.npz"))[output], want); c.SQNR < 25 {
			t.Errorf("%q is far from the float model's: %v", output, c)
		}
	}
}

func TestAQuantizedModelIsNotPassedOffAsAnother(t *testing.T) {
	tfliteWorkspace(t, "network-int8")
	fail(t, statusFailed, "compile --spec net.tflite --quant w4a8 --board xczu7ev --out net.npu", "net.tflite is already quantized as w8a8")
	fail(t, statusFailed, "profile --spec net.tflite --quant w8a8 --method gptq --board xczu7ev", "already quantized as w8a8")
	fail(t, statusUsage, "profile net.tflite --board xczu7ev", "--spec")
	succeed(t, "profile --spec net.tflite --quant w8a8 --board xczu7ev")
}
