package gguf_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/internal/blocks"
	"npulab/npu/models/internal/decoder"
	"npulab/npu/models/internal/gguf"
	"npulab/npu/ref"
	"npulab/test/memorytest"
	"npulab/test/testenv"
)

func TestAgreesWithTheGGUFPackage(t *testing.T) {
	dir := t.TempDir()
	if _, err := exec.LookPath("llama-quantize"); err != nil {
		testenv.Missing(t, "%v", err)
	}
	if out, err := exec.Command(testenv.Python(t, "gguf"), "testdata/peer.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	f, err := gguf.Parse(read("all.gguf"))
	if err != nil || len(f.Tensors) != 3+len(blocks.Formats) {
		t.Fatalf("want a tensor of each type: %v", err)
	}
	for name, stored := range f.Tensors {
		g := npu.NewGraph(name)
		v := g.Const(name, stored.Data)
		if stored.Format != 0 {
			v = g.Apply("DecodeBlocks", npu.Attrs{"format": stored.Format}, v)
		}
		got, err := ref.Eval(v)
		if err != nil {
			t.Fatal(err)
		}
		want, err := npu.FromBytes(npu.F32, read(name), stored.Shape...)
		if err != nil || !slices.Equal(got.Shape(), npu.Shape{2, 9, 512}) {
			t.Fatalf("%s is %v: %v", name, got.Shape(), err)
		}
		if !slices.EqualFunc(got.Float64s(), want.Float64s(), func(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }) {
			t.Errorf("%s:\n%v\nwant\n%v", name, got, want)
		}
	}
	for key, want := range map[string]any{
		"uint8": 100., "uint16": 100., "uint32": 100., "uint64": 100., "int8": -100., "int16": -100., "int32": -100., "int64": -100.,
		"float32": -100., "float64": -100., "bool": true, "general.architecture": "llama", "numbers": nil, "absent": nil,
	} {
		if got := f.Metadata[key].Scalar(); got != want {
			t.Errorf("%s is %v, want %v", key, got, want)
		}
	}
	if s, n := f.Metadata["strings"].Strings(), f.Metadata["numbers"].Numbers(); !slices.Equal(s, []string{"é", "b c"}) || !slices.Equal(n, []float64{1.5, -2}) {
		t.Errorf("the lists are %q and %v", s, n)
	}
}

// pack writes an int in four bytes, a uint64 in eight, and a string after its length.
func pack(items ...any) (data []byte) {
	for _, item := range items {
		switch item := item.(type) {
		case int:
			data = binary.LittleEndian.AppendUint32(data, uint32(item))
		case uint64:
			data = binary.LittleEndian.AppendUint64(data, item)
		case string:
			data = append(binary.LittleEndian.AppendUint64(data, uint64(len(item))), item...)
		case []byte:
			data = append(data, item...)
		}
	}
	return data
}

func file(tensors, keys uint64, rest ...any) []byte {
	return pack([]byte("GGUF"), 3, tensors, keys, pack(rest...))
}

const huge = uint64(1) << 62

func TestRefusals(t *testing.T) {
	one, zero := uint64(1), uint64(0)
	for words, data := range map[string][]byte{
		"not a GGUF file":            []byte("GGML1234"),
		"version 1,":                 pack([]byte("GGUF"), 1),
		"big-endian":                 pack([]byte("GGUF"), 3<<24),
		"tensors, over the limit":    file(huge, 0),
		"keys, over the limit":       file(0, huge),
		"bytes in a name":            file(0, 1, huge),
		"bytes in a string":          file(0, 1, "k", 8, huge),
		"items in a list":            file(0, 1, "k", 9, 8, huge),
		"over the limit of 64 MiB":   file(0, 2, "k", 8, uint64(64<<20)),
		"lists of lists":             file(0, 1, "k", 9, 9, one),
		"unknown type 13":            file(0, 1, "k", 13),
		`key "k" is listed twice`:    file(0, 2, "k", 4, 1, "k", 4, 1),
		"power of two":               file(0, 1, "general.alignment", 4, 0),
		"axes in a tensor":           file(1, 0, "w", 1<<30),
		"elements along an axis":     file(1, 0, "w", 1, huge),
		"from byte 0 of 0":           file(1, 0, "w", 4, huge>>32, huge>>32, huge>>32, huge>>32, 0, zero),
		"byte 18446744073709551615":  file(1, 0, "w", 1, one, 0, ^zero),
		"not whole Q4_K blocks":      file(1, 0, "w", 1, uint64(32), 12, zero),
		"type IQ2_XS is not support": file(1, 0, "w", 1, uint64(256), 17, zero),
	} {
		memorytest.RefusesCheaply(t, words, func() error { _, err := gguf.Parse(data); return err })
	}
}

// llama is a model of one layer, with further keys whose values are u32.
func llama(more map[string]int) []byte {
	header, keys := pack("general.architecture", 8, "llama", "tokenizer.ggml.model", 8, "gpt2", "tokenizer.ggml.tokens", 9, 8, uint64(2), "a", "b"), uint64(3)
	settings := map[string]int{"llama.embedding_length": 32, "llama.feed_forward_length": 32, "llama.block_count": 1, "llama.attention.head_count": 2,
		"llama.attention.layer_norm_rms_epsilon": 1}
	for _, set := range []map[string]int{more, settings} {
		for key, n := range set {
			delete(settings, key)
			header, keys = pack(header, key, 4, n), keys+1
		}
	}
	names := strings.Fields("output_norm blk.0.attn_norm blk.0.ffn_norm token_embd blk.0.attn_q blk.0.attn_k blk.0.attn_v blk.0.attn_output blk.0.ffn_gate blk.0.ffn_up blk.0.ffn_down")
	for _, name := range names {
		if strings.HasSuffix(name, "norm") {
			header = pack(header, name+".weight", 1, uint64(32), 0, uint64(0))
		} else {
			header = pack(header, name+".weight", 2, uint64(32), uint64(32), 2, uint64(0))
		}
	}
	data := file(uint64(len(names)), keys, header)
	return append(data, make([]byte, -len(data)&31+32*18)...)
}

func load(data []byte) error {
	f, err := gguf.Parse(data)
	if err != nil {
		return err
	}
	if _, err = decoder.FromGGUF("m", f); err == nil {
		_, err = f.Tokenizer()
	}
	return err
}

func TestSettingsAreRefusedByName(t *testing.T) {
	for key, words := range map[string]string{
		"llama.expert_shared_count":      "the setting llama.expert_shared_count is not supported",
		"llama.attention.max_alibi_bias": "the setting llama.attention.max_alibi_bias is not supported",
		"llama.rope.dimension_count":     "llama.rope.dimension_count is 8",
		"llama.attn_logit_softcapping":   "attn_logit_softcapping is 8",
		"llama.block_count":              `"blk.1.attn_norm.weight" is missing`,
	} {
		memorytest.RefusesCheaply(t, words, func() error { return load(llama(map[string]int{key: 8})) })
	}
	olmo3 := bytes.ReplaceAll(llama(map[string]int{"llama.attention.sliding_window": 8}), []byte("llama"), []byte("olmo2"))
	memorytest.RefusesCheaply(t, "olmo2.attention.sliding_window is 8", func() error { return load(olmo3) })
}

func TestEveryCutIsReported(t *testing.T) {
	whole := llama(nil)
	if err := load(whole); err != nil {
		t.Fatal(err)
	}
	for n := 4; n < len(whole); n++ {
		if err := load(whole[:n]); err == nil || !strings.Contains(err.Error(), "download it again") {
			t.Fatalf("cut at %d: %v", n, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(llama(nil))
	f.Add(llama(map[string]int{"general.alignment": 16, "llama.rope.scaling.factor": 2, "tokenizer.ggml.eos_token_id": 1}))
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := gguf.Parse(data)
		if err != nil {
			return
		}
		for _, v := range parsed.Metadata {
			if v.Strings() != nil && v.Numbers() != nil {
				t.Error("a value is both text and numbers")
			}
		}
		_ = load(data) // it must not panic
	})
}

func TestALlamaFileHasNoWindowAndStopsAtTheEndOfATurn(t *testing.T) {
	data := llama(map[string]int{"llama.attention.sliding_window": 4, "tokenizer.ggml.eos_token_id": 0})
	data = bytes.Replace(data, pack("a", "b"), pack("a"+strings.Repeat(" ", 20), "<end_of_turn>"), 1) // longer by one alignment
	m := must(decoder.FromGGUF("m", must(gguf.Parse(data))))
	if m.Windows() != nil || !slices.Equal(m.StopTokens(), []int{0, 1}) || m.DType() != npu.F16 {
		t.Errorf("%v has the windows %v, and stops at %v", m, m.Windows(), m.StopTokens())
	}
}
