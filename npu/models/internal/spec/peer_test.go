package spec_test

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/testenv"
)

func TestAgreesWithPyTorch(t *testing.T) {
	dir := t.TempDir()
	if out, err := exec.Command(testenv.Python(t, "torchvision"), "testdata/peer.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name, text := range map[string]string{
		"image":    read("testdata/image.yaml"),
		"sequence": read("testdata/sequence.yaml"),
		"resnet18": read("../zoo/specs/resnet18.yaml") + "weights: resnet18.npz\n",
	} {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path+".yaml", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		feed := must(models.ReadArrays(path + "-in.npz"))
		var shapes []models.Option
		for input, array := range feed {
			shapes = append(shapes, models.Shape(input, array.Shape()...))
		}
		got := must(ref.Run(must(models.Load(path+".yaml", shapes...)), feed))
		for output, want := range must(models.ReadArrays(path + "-out.npz")) {
			var peak float64
			for _, v := range want.Float64s() {
				peak = max(peak, math.Abs(v))
			}
			c := ref.Compare(got[output], want)
			if t.Logf("%s, %s: %.1g of the peak", name, output, c.MaxAbs/peak); !(c.MaxAbs <= 1e-5*peak) {
				t.Errorf("%s, %s:\n%v", name, output, c)
			}
		}
	}
}
