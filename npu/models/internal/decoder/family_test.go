package decoder

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
)

const smallLatent = `, "num_key_value_heads": 4, "q_lora_rank": 24, "kv_lora_rank": 32, "qk_nope_head_dim": 8, "qk_rope_head_dim": 4, "v_head_dim": 8`

// variants have the traits that [designs] lack, with dense MLPs.
var variants = map[string][]byte{
	"fused":       small("phi3", `, "partial_rotary_factor": 0.5`),
	"multipliers": small("granite", `, "embedding_multiplier": 3, "attention_multiplier": 0.2, "residual_multiplier": 0.4, "logits_scaling": 2`),
	"no pre-norm": small("olmo2", ""),
	"parallel":    small("gpt_neox", ""),
	"pre-norm":    small("opt", `, "ffn_dim": 48`),
	"post-norm":   small("opt", `, "ffn_dim": 48, "do_layer_norm_before": false, "word_embed_proj_dim": 16`),
	"sinks":       small("gpt_oss", `, "num_local_experts": 0, "sliding_window": 3`),
	"chunks":      small("llama4_text", `, "num_local_experts": 0, "intermediate_size_mlp": 48, "attention_chunk_size": 4, "no_rope_layers": [1, 0], "floor_scale": 2`),
	"latent":      small("deepseek_v3", smallLatent+`, "n_routed_experts": 0`),
}

// stepLogits runs a prefill, a decode step and a later chunk of two sequences, and joins their logits.
func stepLogits(m *Model, cacheType npu.DType, run func(*npu.Graph, npu.Feed) npu.Feed) *npu.Tensor {
	cache, logits := m.NewCache(), []float32{}
	for _, step := range []Step{{Tokens: 3}, {Tokens: 1, Past: 9}, {Tokens: 6, Past: 4}} {
		step.Batch, step.CacheType = 2, cacheType
		ids := slices.Concat(sequences[0][cache.Len():][:step.Tokens], sequences[1][cache.Len():][:step.Tokens])
		outputs := run(must(m.Graph(step)), must(cache.Feed(step, ids)))
		must(0, cache.Append(outputs))
		logits = append(logits, outputs["logits"].Float32s()...)
	}
	return must(npu.FromFloat32s(logits, len(logits)))
}

func onCPURef(g *npu.Graph, feed npu.Feed) npu.Feed { return must(ref.Run(g, feed)) }

func TestVariantsStandFoldingAndRounding(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 2)), make([][]int, 2)
	for i := range 2 * 32 {
		text[i%2] = append(text[i%2], random.IntN(50))
	}
	for name, config := range variants {
		m := randomModel(t, config)
		want, window := stepLogits(m, npu.F32, onCPURef), must(m.Window(32))
		folded := foldedFloats(window)
		for _, c := range []struct {
			plan      *quant.Plan
			cacheType npu.DType
			leastSQNR float64
		}{
			{folded, npu.F32, 100}, {folded, npu.I8, 30}, {folded, npu.I4, 10},
			{must(quant.Prepare(window, quant.W4A8, quant.Calibrate(npu.Feed{"input_ids": ref.Array(text)}))), npu.F32, 8},
		} {
			got := stepLogits(m, c.cacheType, func(g *npu.Graph, feed npu.Feed) npu.Feed { return onCPURef(must(c.plan.Apply(g)), feed) })
			sqnr := ref.Compare(got, want).SQNR
			if t.Logf("%s, %s, %v cache: %.1f dB", name, c.plan.Recipe(), c.cacheType, sqnr); !(sqnr > c.leastSQNR) {
				t.Errorf("that is under %v dB", c.leastSQNR)
			}
		}
	}
}

func TestNewKindsOfAttentionStayFused(t *testing.T) {
	board := must(devices.Get("ascend-a2"))
	for name, cacheType := range map[string]npu.DType{"sinks": npu.I8, "latent": npu.I8} {
		m := randomModel(t, variants[name])
		got := stepLogits(m, cacheType, func(g *npu.Graph, feed npu.Feed) npu.Feed {
			p := must(compiler.Compile(g, board))
			if slices.ContainsFunc(p.Graph.Nodes(), func(v *npu.Value) bool { return v.Op().Name == "ReduceMax" }) {
				t.Errorf("%s: a softmax is outside the kernels of attention", name)
			}
			return must(sim.Run(p, feed)).Outputs
		})
		if diff := ref.Compare(got, stepLogits(m, npu.F32, onCPURef)); !(diff.SQNR > 30) {
			t.Errorf("%s:\n%v", name, diff)
		}
	}
}

// The sizes are DeepSeek-V3's.
func TestLatentAttentionCosts(t *testing.T) {
	const heads, rank, plain, rotary, value = 128, 512, 128, 64, 128
	m := must(FromConfig("m", []byte(`{"model_type": "deepseek_v3", "num_hidden_layers": 1, "dtype": "float16"}`)))
	measure := func(step Step) (scored, cached int) {
		g := must(m.Graph(step))
		for _, v := range g.Nodes() {
			if v.Op().Name == "Dot" && v.Source().Role == npu.Attention {
				scored += v.Shape().Len() * width(v.Inputs()[0])
			}
		}
		for _, in := range g.Inputs() {
			if g.PortRole(in.Name()) == npu.KVCache {
				cached += in.DType().Bytes(in.Shape().Len())
			}
		}
		return scored / (heads * step.Tokens * (step.Past + step.Tokens)), cached
	}
	const absorbed, expanded = 2*rank + rotary, plain + rotary + value
	// After a long text, expanding it repays from 512 · 256 / (1088 - 320) = 171 tokens on.
	for step, want := range map[Step]int{
		{Tokens: 1, Past: 4096}: absorbed, {Tokens: 160, Past: 4096}: absorbed, {Tokens: 180, Past: 4096}: expanded, {Tokens: 16}: expanded,
	} {
		if macs, bytes := measure(step); macs != want || bytes != step.Past*2*(rank+rotary) {
			t.Errorf("%+v: a score and its value take %d MACs, want %d; the cache has %d bytes", step, macs, want, bytes)
		}
	}
}

// A fused kernel has room for few of the 128 heads, and so would read the cache many times.
func TestLatentDecodeIsNotSlowedByFusing(t *testing.T) {
	m := must(FromConfig("m", small("deepseek_v3", `, "num_hidden_layers": 1, "num_attention_heads": 128, "num_key_value_heads": 128, "dtype": "float16"`)))
	cycles := func(opts ...compiler.Option) int64 {
		g := must(m.Graph(Step{Batch: 2, Tokens: 1, Past: 2048}))
		return must(sim.Time(must(compiler.Compile(g, must(devices.Get("ascend-a2")), opts...)))).TotalCycles
	}
	if got, apart := cycles(), cycles(compiler.Without("fuse-attention")); got > apart {
		t.Errorf("the step takes %d cycles, and %d with no fused attention", got, apart)
	}
}

func TestLayersThatPredictFurtherTokensAreIgnored(t *testing.T) {
	weights := randomWeights(variants["latent"])
	for layer, loads := range map[int]bool{2: true, 3: false} {
		weights[fmt.Sprintf("layers.%d.eh_proj.weight", layer)] = weights["norm.weight"]
		if _, err := loadFiles(t, map[string][]byte{"config.json": variants["latent"], weightsFile: encode(weights)}); (err == nil) != loads {
			t.Errorf("with layer %d: %v", layer, err)
		}
		delete(weights, fmt.Sprintf("layers.%d.eh_proj.weight", layer))
	}
}

func TestAHeadMayHaveItsNameInTransformers5(t *testing.T) {
	weights := randomWeights(variants["parallel"])
	weights["lm_head.weight"] = weights["embed_out.weight"]
	delete(weights, "embed_out.weight")
	if _, err := loadFiles(t, map[string][]byte{"config.json": variants["parallel"], weightsFile: encode(weights)}); err != nil {
		t.Error(err)
	}
}

func TestSmolLM3sLayerTypesNeedNoOtherFlag(t *testing.T) {
	for fields, want := range map[string]int{"": 0, `, "use_sliding_window": true`: 1, `, "layer_types": ["sliding_attention", "full_attention"]`: 1} {
		if got := must(FromConfig("m", small("smollm3", `, "sliding_window": 3, "no_rope_layers": [1, 0]`+fields))).Windows(); len(got) != want {
			t.Errorf("with %q the windows are %v", fields, got)
		}
	}
}

func TestAnIndexMayBeLongButNotDense(t *testing.T) {
	config := small("llama", "")
	load := func(metadata string) error {
		index := `{"weight_map": {"norm.weight": "a"}, "metadata": ` + metadata + `}`
		return errorOf(loadFiles(t, map[string][]byte{"config.json": config, indexFile: []byte(index), "a": encode(randomWeights(config))}))
	}
	if err := load(`"` + strings.Repeat("x", 9<<20) + `"`); err != nil {
		t.Errorf("as long as DeepSeek-V3's: %v", err)
	}
	if err := load("[" + strings.Repeat("{},", 1<<19) + "0]"); err == nil || !strings.Contains(err.Error(), "524288 values") {
		t.Errorf("with a million values: %v", err)
	}
}
