package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/lmtest"
	"npulab/test/onnxtest"
	"npulab/test/testenv"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o700))
}

// classifier stands for the reader's own net.onnx.
func classifier() onnxtest.Model {
	return onnxtest.Model{
		Inputs:  []onnxtest.Value{{Name: "image", Dims: []any{"batch", 3, 224, 224}}},
		Outputs: []onnxtest.Value{{Name: "y", Dims: []any{"batch", 10}}},
		Weights: []onnxtest.Weight{{Name: "w1", Tensor: ref.Randn(1, 8, 3, 4, 4)}, {Name: "w2", Tensor: ref.Randn(2, 8*7*7, 10)}},
		Nodes: []onnxtest.Node{
			{Op: "Conv", Name: "conv", In: []string{"image", "w1"}, Out: []string{"a"}, Attrs: map[string]any{"strides": []int{32, 32}}},
			{Op: "Relu", Name: "relu", In: []string{"a"}, Out: []string{"b"}},
			{Op: "Flatten", Name: "flatten", In: []string{"b"}, Out: []string{"c"}},
			{Op: "MatMul", Name: "fc", In: []string{"c", "w2"}, Out: []string{"y"}},
		},
	}
}

// furnish fills the folder in which a page runs.
func (p page) furnish(t *testing.T, dir string) {
	for _, name := range []string{"docs", "examples", "notebooks"} {
		check(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(filepath.Join(testenv.Root(t), name))))
	}
	write(t, filepath.Join(dir, "net.onnx"), string(classifier().Bytes()))
	check(t, models.WriteArrays(filepath.Join(dir, "x.npz"), npu.Feed{"image": ref.Randn(3, 1, 3, 224, 224)}))
	for name, kept := range map[string]string{"net.tflite": "network-int8.tflite", "image.npz": "network-int8.in.npz", "float.tflite": "network-float32.tflite"} {
		data, err := os.ReadFile(filepath.Join(testenv.Root(t), "npu/models/internal/tflite/testdata/kept", kept))
		check(t, err)
		write(t, filepath.Join(dir, name), string(data))
	}
	if strings.Contains(fmt.Sprint(p.blocks), "script.go") { // elsewhere it would spoil a Go package
		write(t, filepath.Join(dir, "script.go"), "import \"os\"\nos.Args[1:]\n")
	}
	tokenizer, err := os.ReadFile(filepath.Join(lmtest.GPT2(t), "tokenizer.json"))
	check(t, err)
	write(t, filepath.Join(dir, "tokenizer.json"), string(tokenizer))
}

var hubName = regexp.MustCompile(`hf:([\w.-]+)/([\w.-]+)`)

// fillHubCache puts a tiny model in the cache under each name that the code would download.
func fillHubCache(t *testing.T, cache, code string) {
	commit := strings.Repeat("0", 40)
	for _, name := range hubName.FindAllStringSubmatch(code, -1) {
		folder := filepath.Join(cache, "models--"+name[1]+"--"+name[2])
		if _, err := os.Stat(folder); err == nil {
			continue
		}
		model := lmtest.Llama
		if strings.Contains(name[2], "gpt2") {
			model = lmtest.GPT2
		}
		write(t, filepath.Join(folder, "refs", "main"), commit)
		check(t, os.CopyFS(filepath.Join(folder, "snapshots", commit), os.DirFS(model(t))))
		if strings.Contains(name[2], "Instruct") {
			lmtest.Chat(t, filepath.Join(folder, "snapshots", commit))
		}
	}
}
