package llm

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
)

// shapesOf returns a model of one layer, with 8 heads of 64 of which 2 are for keys and values. Later fields replace earlier ones.
func shapesOf(t testing.TB, family, more string) *models.LanguageModel {
	path := filepath.Join(t.TempDir(), "config.json")
	must(0, os.WriteFile(path, fmt.Appendf(nil, `{"model_type": %q, "dtype": "float16", "vocab_size": 1024, "hidden_size": 512, "intermediate_size": 1024,
		"num_hidden_layers": 1, "num_attention_heads": 8, "num_key_value_heads": 2, "max_position_embeddings": 4096 %s}`, family, more), 0o600))
	return must(models.LoadLanguageModel(path))
}

func TestInterpolationIsCloseToTimingEveryStep(t *testing.T) {
	const prompt, steps = 30, 40
	var contexts []int
	for i := range steps {
		contexts = append(contexts, prompt+1+i)
	}
	for _, c := range []struct {
		m      *models.LanguageModel
		device string
		cache  npu.DType
	}{{shapesOf(t, "llama", ""), "pccx-v002", npu.I4}, {shapesOf(t, "mistral", `, "sliding_window": 48`), "systolic", npu.F16}} {
		d, opts := must(devices.Get(c.device)), []Option{Quantize(quant.W4A8), KVCache(c.cache)}
		var seconds, energy float64
		for _, p := range must(Sweep(c.m, d, contexts, opts...)).Points {
			seconds, energy = seconds+1/p.TokensPerS, energy+p.EnergyPerTokenMJ
		}
		r := must(Time(c.m, d, prompt, steps, opts...))
		inRate, inEnergy := r.DecodeTokensPerS*seconds/steps-1, r.EnergyPerTokenMJ*steps/energy-1
		t.Logf("%v: from %d steps, the rate is off by %.2f%% and the energy by %.2f%%", r.Setup, len(r.Points), 100*inRate, 100*inEnergy)
		if max(math.Abs(inRate), math.Abs(inEnergy)) > 0.02 || len(r.Points) > 4 || r.Decode.Steps != steps {
			t.Errorf("%v: too far off, or over %d steps", r.Setup, r.Decode.Steps)
		}
	}
}

func TestCacheBytes(t *testing.T) {
	m := shapesOf(t, "llama", `, "num_hidden_layers": 2`)
	const heads = 2 * 2 * 2 // layers, keys and values, heads
	for _, c := range []struct {
		opt  Option
		want int64
	}{
		{nil, heads * 110 * 128}, {KVCache(npu.F32), heads * 110 * 256}, {KVCache(npu.I8), heads * 110 * (64 + 4)}, {KVCache(npu.I4), heads * 110 * (32 + 4)},
		{Batch(3), 3 * heads * 110 * 128}, {Window(16, 4), heads * 20 * 128}, {PrefillChunk(32), heads * 110 * 128},
	} {
		if r := must(Time(m, pccx(), 100, 10, Quantize(quant.W4A8), c.opt)); r.KVCacheBytes != c.want || r.Prefill.Tokens != 100*r.Batch {
			t.Errorf("%v: the cache has %d bytes, want %d; the prompt %d tokens", r.Setup, r.KVCacheBytes, c.want, r.Prefill.Tokens)
		}
	}
}

func TestWorkGoesToTheUnitsThatSuitIt(t *testing.T) {
	m := shapesOf(t, "llama", `, "num_key_value_heads": 8`)
	floats := must(Time(m, pccx(), 512, 4, Quantize(quant.W4A8), CompileWith(compiler.Without("quantize-products"))))
	integers := must(Time(m, pccx(), 512, 4, Quantize(quant.W4A8), KVCache(npu.I4)))
	if !slices.Contains(floats.Prefill.LinearUnits, "gemm") || !slices.Contains(floats.Decode.LinearUnits, "gemv") {
		t.Errorf("the weights are not on GEMM and then GEMV:\n%v", floats)
	}
	if !floats.Decode.AttentionOnHost || !strings.Contains(floats.String(), "on the host. The matrix units would take a KV cache of i4") {
		t.Errorf("attention in floats is not visibly on the host:\n%v", floats)
	}
	if integers.Prefill.AttentionOnHost || integers.Decode.AttentionOnHost || integers.PrefillMS >= floats.PrefillMS {
		t.Errorf("an i4 cache does not bring attention to the matrix units:\n%v", integers)
	}
}

func TestBatchesAndWindowsPay(t *testing.T) {
	m := shapesOf(t, "llama", "")
	rates := func(opt Option) (short, long float64) {
		points := must(Sweep(m, must(devices.Get("xc7z020")), []int{64, 4096}, Quantize(quant.W8A8), KVCache(npu.I8), opt)).Points
		return points[0].TokensPerS, points[1].TokensPerS
	}
	short, long := rates(nil)
	if batched, _ := rates(Batch(8)); long > short/1.3 || batched < 2*short {
		t.Errorf("%v tokens/s, but %v in a long context and %v in a batch", short, long, batched)
	}
	if _, windowed := rates(Window(64, 0)); math.Abs(windowed/short-1) > 0.02 {
		t.Errorf("%v tokens/s in a window of 64, but %v in a context of 64", windowed, short)
	}
}

func TestAllExpertsCountAsQuantized(t *testing.T) {
	m := shapesOf(t, "mixtral", `, "num_local_experts": 8, "num_experts_per_tok": 2`)
	r := must(Time(m, pccx(), 1, 1, Quantize(quant.W4A8)))
	const experts, rest = 8 * 3 * 512 * 1024 / 2, 5 << 19
	if peak := r.Memories[0].PeakBytes; r.WeightBytes < experts || peak < r.WeightBytes || peak > experts+rest {
		t.Errorf("the weights take %d bytes and all %d, but the experts are %d", r.WeightBytes, peak, experts)
	}
}

func TestLlama2KeepsToItsBounds(t *testing.T) {
	r := must(Time(must(models.LoadLanguageModel("zoo:llama2-7b")), pccx(), 2048, 256, Quantize(quant.W4A8)))
	// The weights' ports carry 8 GB/s, and the array does 819.2 GMAC/s.
	const macs = 6_607_339_520
	if r.DecodeTokensPerS > 8e9/(macs/2) || r.DecodeTokensPerS < 1 || r.PrefillMS < 2048*(macs-32000*4096)/819.2e6 {
		t.Errorf("outside the bounds:\n%v", r)
	}
	if r.KVCacheBytes != 2304<<19 || r.Fits || r.OverBytes < r.WeightBytes+r.KVCacheBytes-4<<30 || !strings.Contains(r.String(), "iB over") {
		t.Errorf("it should not fit, and say by how much:\n%v", r)
	}
}

func TestLlama2sPrefillMultipliesOnTheArray(t *testing.T) {
	m := must(models.LoadLanguageModel("zoo:llama2-7b"))
	for _, cache := range []Option{nil, KVCache(npu.I4)} {
		if r := must(Time(m, pccx(), 2048, 1, Quantize(quant.W4A8), cache)); r.Prefill.AttentionOnHost || r.PrefillMS > 110e3 {
			t.Errorf("%v", r)
		}
	}
}

// The rewrite swaps names, so that projections look like attention and attention does not.
func TestCostsAreClassedByRole(t *testing.T) {
	misleading := strings.NewReplacer("attn.scores", "qk", "attn.mix", "pv", "mlp.up_proj", "attn.scores")
	rename := func(g *npu.Graph) (*npu.Graph, error) {
		return g.Rewrite(func(old *npu.Value, in []*npu.Value) *npu.Value {
			out, source := in[0].Graph(), npu.Source{Name: misleading.Replace(old.Source().Name), Type: old.Source().Type}
			return out.Within(source, func() *npu.Value { return out.Apply(old.Op().Name, old.Attrs(), in...) })
		})
	}
	throughText := func(g *npu.Graph) (*npu.Graph, error) {
		return compiler.ParseGraph(strings.NewReplacer("past.", "earlier.", "as attention", "as Attention").Replace(g.String()))
	}
	m, d := shapesOf(t, "llama", ""), must(devices.Get("systolic"))
	want := must(Time(m, d, 16, 2))
	for i, rewrite := range []func(*npu.Graph) (*npu.Graph, error){rename, throughText} {
		got := must(Time(m, d, 16, 2, Rewrite(rewrite)))
		if want.Decode.AttentionMS == 0 || got.Decode.AttentionMS != want.Decode.AttentionMS || got.KVCacheBytes != want.KVCacheBytes {
			t.Errorf("rewrite %d: got %v ms of attention and %d bytes of cache, want %v and %d", i, got.Decode.AttentionMS, got.KVCacheBytes, want.Decode.AttentionMS, want.KVCacheBytes)
		}
	}
}
