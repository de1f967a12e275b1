package models_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/onnxtest"
)

// wantError wants one line that names the file once, and the cause.
func wantError(t *testing.T, err error, path, cause string) {
	t.Helper()
	if err == nil || strings.Count(err.Error(), path) != 1 || strings.Contains(err.Error(), "\n") ||
		!strings.Contains(strings.Replace(err.Error(), path, "", 1), cause) {
		t.Errorf("error = %v, want %s and %q", err, path, cause)
	}
}

func TestLoad(t *testing.T) {
	path := onnxtest.MLP().Write(t)
	g := must(models.Load(path))
	if shape := g.Outputs()[0].Value.Shape(); g.Name() != "net" || !slices.Equal(shape, npu.Shape{1, 4}) {
		t.Errorf("got\n%v", g)
	}
	if g := must(models.Load(path, models.Shape("x", 5, 16))); !slices.Equal(g.Outputs()[0].Value.Shape(), npu.Shape{5, 4}) {
		t.Errorf("got\n%v", g)
	}
	path = onnxtest.WriteFile(t, "Model.ONNX", onnxtest.MLP().Bytes())
	t.Chdir(filepath.Dir(path))
	if got, want := must(models.Load("Model.ONNX")).Name(), filepath.Base(filepath.Dir(path)); got != want {
		t.Errorf("the name is %q, want the folder's, %q", got, want)
	}
}

func TestFailedDownloads(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(onnxtest.LFSPointer, ""), "\x00")
	for content, cause := range map[string]string{
		"":                  "the file is empty",
		onnxtest.LFSPointer: "Git LFS pointer",
		"\ufeff" + strings.ReplaceAll(onnxtest.LFSPointer, "\n", "\r\n"): "Git LFS pointer",
		utf16:                   "Git LFS pointer",
		onnxtest.HTMLPage:       "HTML page",
		"<HTML><BODY>Forbidden": "HTML page",
		"Entry not found":       "it is not a",
		"GGUF\x03\x00\x00\x00":  "it is a GGUF model, not a",
	} {
		path := onnxtest.WriteFile(t, "net.onnx", []byte(content))
		_, err := models.Load(path)
		wantError(t, err, path, cause)
		_, err = models.ReadArrays(path)
		wantError(t, err, path, cause)
	}
}

func TestOtherKindsOfModel(t *testing.T) {
	beside := filepath.Dir(onnxtest.MLP().Write(t))
	huge := onnxtest.MLP().Write(t)
	if err := os.Truncate(huge, 2<<30+1); err != nil {
		t.Fatal(err)
	}
	for path, cause := range map[string]string{
		"zoo:resnet180": "the zoo has no such model",
		"ResNet18":      "needs zoo: before it",
		t.TempDir():     "a folder with no config.json",
		beside:          `it is a folder; did you mean the file "net.onnx" in it?`,
		huge:            "over ONNX's limit of 2 GiB",

		filepath.Join(beside, "nett.onnx"):                          `no such file; did you mean "net.onnx"?`,
		onnxtest.WriteFile(t, "a.GGUF", []byte("GGUF")):             "it ends inside its header",
		onnxtest.WriteFile(t, "a.yaml", []byte("layers: []")):       "format_version: is missing",
		onnxtest.WriteFile(t, "config.json", []byte("{}")):          "it has no model_type",
		onnxtest.WriteFile(t, "a.pt", []byte("PK\x03\x04")):         "PyTorch checkpoint",
		onnxtest.WriteFile(t, "a.safetensors", []byte("\x08\x01.")): "give the folder",
	} {
		_, err := models.Load(path)
		wantError(t, err, path, cause)
	}
}

func TestTruncatedAtEveryByte(t *testing.T) {
	dir, arrays := t.TempDir(), npu.Feed{"x": ref.Randn(1, 2, 3)}
	saved := func(name string) []byte {
		if err := models.WriteArrays(filepath.Join(dir, name), arrays); err != nil {
			t.Fatal(err)
		}
		return must(os.ReadFile(filepath.Join(dir, name)))
	}
	for name, whole := range map[string][]byte{"cut.onnx": onnxtest.MLP().Bytes(), "cut.npy": saved("x.npy"), "cut.npz": saved("x.npz")} {
		path := onnxtest.WriteFile(t, name, whole)
		for size := len(whole) - 1; size > 0; size-- {
			err := os.Truncate(path, int64(size))
			if err != nil {
				t.Fatal(err)
			}
			if name == "cut.onnx" {
				_, err = models.Load(path)
			} else {
				_, err = models.ReadArrays(path)
			}
			wantError(t, err, path, "truncated")
		}
	}
}

func TestRefusedWritesLeaveNoFile(t *testing.T) {
	dir, x := t.TempDir(), ref.Randn(1, 2)
	for name, test := range map[string]struct {
		arrays npu.Feed
		cause  string
	}{
		"two.npy": {npu.Feed{"a": x, "b": x}, "use .npz"},
		"y.csv":   {npu.Feed{"a": x}, "written as .npz or .npy"},
		"nil.npz": {npu.Feed{"a": x, "b": nil}, `array "b": the tensor is nil`},
	} {
		path := filepath.Join(dir, name)
		wantError(t, models.WriteArrays(path, test.arrays), path, test.cause)
	}
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}
