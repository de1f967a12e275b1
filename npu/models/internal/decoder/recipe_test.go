package decoder

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// work lists what a graph computes at run time.
func work(g *npu.Graph) (steps []string) {
	for _, v := range g.Nodes() {
		if !v.IsConstant() {
			steps = append(steps, fmt.Sprintf("%s %v %v %v", v.Op().Name, v.Attrs(), lists.Map(v.Inputs(), (*npu.Value).DType), v.Shape()))
		}
	}
	return steps
}

func arithmetic(g *npu.Graph) int {
	return len(slices.DeleteFunc(work(g), func(step string) bool { return !strings.HasPrefix(step, "Mul") && !strings.Contains(step, "MatMul") }))
}

func TestDefaultRecipeBeatsRoundingWithNoMoreWork(t *testing.T) {
	for _, name := range []string{"gpt2", "llama", "gemma2"} {
		m := randomModel(t, designs[name])
		g := must(m.Window(32))
		ids := must(m.Write(context.Background(), 1024)) // other passages than the recipe's, which asks for fewer
		text := npu.Feed{"input_ids": ref.Reshape(ref.Array(ids[512:]), -1, 32)}
		q, rounded := must(quant.Quantize(g, quant.W4A8)), must(quant.Quantize(g, quant.W4A8, quant.Round()))
		got, plain := must(quant.Accuracy(q, g, text)).Outputs[0].SQNR, must(quant.Accuracy(rounded, g, text)).Outputs[0].SQNR
		if t.Logf("%s: %.1f dB, and %.1f by rounding", name, got, plain); !(got > plain+1) {
			t.Errorf("%s gains under 1 dB", name)
		}
		if name != "gemma2" && arithmetic(q) > arithmetic(rounded) { // whose tied head is still rotated at run time, and so smoothed
			t.Errorf("%s has %d products and multiplications, and %d with rounding", name, arithmetic(q), arithmetic(rounded))
		}
		shapes := must(must(FromConfig("m", designs[name])).Window(32))
		for _, timed := range []*npu.Graph{must(quant.Quantize(g, quant.W4A8, quant.ForTiming())), must(quant.Quantize(shapes, quant.W4A8))} {
			if arithmetic(timed) != arithmetic(q) || timed.Quantization() != q.Quantization() {
				t.Errorf("%s is timed as %v, and run as %v", name, timed.Quantization(), q.Quantization())
			}
		}
		if !slices.Equal(work(must(quant.Quantize(g, quant.W4A8, quant.ForTiming()))), work(q)) {
			t.Errorf("%s is timed in another form than it runs in", name)
		}
	}
}

func TestFoldedSmoothingKeepsTheLogits(t *testing.T) {
	for _, name := range []string{"llama", "gemma2"} {
		g := must(randomModel(t, designs[name]).Window(10))
		text := npu.Feed{"input_ids": ref.Array(sequences)}
		quantize := func(opts ...quant.Option) *npu.Graph {
			return must(quant.Quantize(g, quant.W8A16, append(opts, quant.Calibrate(text), quant.EmbeddingBits(0))...))
		}
		smoothed, plain := quantize(quant.Fold(), quant.SmoothQuant(0.5)), quantize(quant.Fold())
		got, want := must(quant.Accuracy(smoothed, g, text)).Outputs[0].SQNR, must(quant.Accuracy(plain, g, text)).Outputs[0].SQNR
		if got == want || !(got > want-3) || arithmetic(smoothed) != arithmetic(plain) {
			t.Errorf("%s: smoothing gives %.1f dB for %.1f, in %d products and multiplications for %d", name, got, want, arithmetic(smoothed), arithmetic(plain))
		}
	}
}

func TestNarrowKeysAndValuesGetEightBits(t *testing.T) {
	for kvHeads, want := range map[int]map[string]int{3: {"v_proj": 30, "k_proj": 28}, 9: {}} {
		m := must(FromConfig("m", small("llama", fmt.Sprintf(`, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
			"num_attention_heads": 9, "num_key_value_heads": %d, "head_dim": 64, "tie_word_embeddings": true`, kvHeads))))
		plan, got := must(quant.Prepare(must(m.Window(1)), quant.W4A8)), map[string]int{}
		for _, l := range plan.Layers() {
			if l.Bits == 8 && !l.Embedding {
				got[l.Name[strings.LastIndexByte(l.Name, '.')+1:]]++
			}
		}
		if fmt.Sprint(got) != fmt.Sprint(want) || plan.BlockBitsPerWeight() > 4.5 {
			t.Errorf("with %d heads of keys, these have 8 bits: %v, for %.3f bits a weight", kvHeads, got, plan.BlockBitsPerWeight())
		}
	}
}
