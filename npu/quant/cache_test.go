package quant_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// wordy is a language model that is just large enough to be cached. The last weight of its one block is given.
func wordy(last float32) *npu.Graph {
	g, w := npu.NewGraph("wordy"), slices.Clone(ref.Randn(2, 32, 32).Float32s())
	w[len(w)-1] = last
	table := g.Const("table", wordyTable)
	x := npu.MatMul(npu.Gather(table, g.Input("input_ids", npu.I64, 1, 8), 0), g.Const("w", f32(w, 32, 32)))
	g.Output("logits", npu.MatMul(x, npu.Transpose(table)))
	return g
}

var wordyTable = ref.Randn(1, 1<<16, 32)

func words(first int) npu.Feed {
	return npu.Feed{"input_ids": ref.Reshape(ref.Arange(first, first+8), 1, 8)}
}

func TestCache(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("NPULAB_CACHE", dir)
	logits := func(last float32, data int, more ...quant.Option) []byte {
		opts := append(more, quant.EmbeddingBits(0), quant.SmoothQuant(0.5), quant.GPTQ(), quant.BiasCorrection(), quant.ZeroPoints(), quant.Calibrate(words(data)))
		return must(ref.Run(must(quant.Quantize(wordy(last), quant.W4A8, opts...)), words(0)))["logits"].Bytes()
	}
	files := func() []string { return must(filepath.Glob(filepath.Join(dir, "*"))) }
	want := logits(1, 0)
	path := files()[0]
	written, content := must(os.Stat(path)), must(os.ReadFile(path))
	if !bytes.Equal(logits(1, 0), want) || !os.SameFile(written, must(os.Stat(path))) {
		t.Error("a second run gives other logits, or does not use the file")
	}

	logits(2, 0)
	logits(1, 1)
	logits(1, 0, quant.GroupSize(16))
	if len(files()) != 4 {
		t.Fatalf("other weights, data and options should each have a file: %v", files())
	}

	flipped := slices.Clone(content)
	flipped[len(flipped)/2] ^= 1
	another := must(os.ReadFile(files()[(slices.Index(files(), path)+1)%4]))
	for name, damaged := range map[string][]byte{"torn": content[:len(content)/2], "changed": flipped, "another": another} {
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(logits(1, 0), want) || !bytes.Equal(must(os.ReadFile(path)), content) {
			t.Errorf("a %s file is used, or is not made again", name)
		}
	}

	t.Chdir(dir)
	for _, unusable := range []string{"", filepath.Join(path, "below a file")} {
		if t.Setenv("NPULAB_CACHE", unusable); !bytes.Equal(logits(1, 0), want) || len(files()) != 4 {
			t.Errorf("with the cache at %q, the logits differ or a file is written", unusable)
		}
	}
}
