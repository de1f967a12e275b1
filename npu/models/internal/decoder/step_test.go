package decoder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/memorytest"
	"npulab/test/testenv"
)

var sequences = [][]int{{3, 1, 41, 5, 9, 26, 5, 35, 8, 49}, {27, 18, 2, 8, 18, 28, 45, 9, 0, 4}}

func TestStepsAgreeWithOnePass(t *testing.T) {
	for name, config := range designs {
		m := randomModel(t, config)
		cache := m.NewCache()
		// The cache is empty, part full and full; steps are longer and shorter than the windows.
		for _, step := range []Step{{Tokens: 2, Past: 3}, {Tokens: 1, Past: 9}, {Tokens: 5, Past: 3}, {Tokens: 2, Past: 20, LastOnly: true}} {
			step.Batch = 2
			from, to := cache.Len(), cache.Len()+step.Tokens
			outputs := must(ref.Run(must(m.Graph(step)), must(cache.Feed(step, slices.Concat(sequences[0][from:to], sequences[1][from:to])))))
			if err := cache.Append(outputs); err != nil {
				t.Fatal(err)
			}
			if step.LastOnly {
				from = to - 1
			}
			var want []float64
			for _, ids := range sequences {
				want = append(want, must(m.Logits(ids)).Float64s()[from*m.vocab:to*m.vocab]...)
			}
			if diff := ref.Compare(outputs["logits"], must(npu.FromValues(npu.F32, want, 2, to-from, m.vocab))); !(diff.MaxAbs < 1e-4) {
				t.Errorf("%s, %+v:\n%v", name, step, diff)
			}
		}
	}
}

func TestStepsRunOnEveryDevice(t *testing.T) {
	for name, config := range designs {
		m, steps := randomModel(t, config), []Step{{Tokens: 5}, {Tokens: 1, Past: 8}}
		quantized := lists.Map(steps, func(step Step) *npu.Graph { return must(quant.Quantize(must(m.Graph(step)), quant.W4A8)) })
		for _, device := range testenv.Boards() {
			t.Run(name+"/"+device, func(t *testing.T) {
				cache := m.NewCache()
				for i, step := range steps {
					g := must(m.Graph(step))
					p := must(compiler.Compile(quantized[i], must(devices.Get(device))))
					feed := must(cache.Feed(step, sequences[0][:step.Tokens]))
					got, want := must(sim.Run(p, feed)).Outputs, must(ref.Run(p.Graph, feed))
					for output := range want {
						if diff := ref.Compare(got[output], want[output]); diff.MaxAbs != 0 {
							t.Errorf("%+v, %s:\n%v", step, output, diff)
						}
					}
					// Random weights in four bits lose much, but a fault would leave nothing.
					if diff := ref.Compare(got["logits"], must(ref.Run(g, feed))["logits"]); !(diff.Cosine > 0.6) {
						t.Errorf("%+v, against floats:\n%v", step, diff)
					}
					if err := cache.Append(got); err != nil {
						t.Fatal(err)
					}
				}
			})
		}
	}
}

func TestEveryMatrixIsQuantizedUnderItsName(t *testing.T) {
	var got []string
	for _, v := range must(quant.Quantize(must(must(FromConfig("m", small("llama", `, "num_hidden_layers": 1`))).Plain(nil)), quant.W4A8)).Nodes() {
		if v.Op().Name == "QMatMul" {
			got = append(got, v.Source().Name)
		}
	}
	want := "[layers.0.attn.q_proj layers.0.attn.k_proj layers.0.attn.v_proj layers.0.attn.o_proj layers.0.mlp.up_proj layers.0.mlp.gate_proj layers.0.mlp.down_proj lm_head]"
	if fmt.Sprint(got) != want {
		t.Errorf("the layers are %v", got)
	}
}

func TestMixtureStoresAllExpertsAndComputesTheActiveOnes(t *testing.T) {
	const hidden, layers = 32, 2
	dense := must(FromConfig("m", small("qwen2", `, "intermediate_size": 24`))) // the shared expert alone
	for _, tokens := range []int{1, 2, 5, 10} {
		measure := func(m *Model) (macs int64, weights int) {
			p := must(compiler.Compile(must(m.Graph(Step{Tokens: tokens, EvenRouting: true})), must(devices.Get("systolic"))))
			for _, tensor := range p.Tensors {
				if tensor.Constant != nil && tensor.DType == npu.F32 && tensor.Len > 1 {
					weights += tensor.Len
				}
			}
			return must(sim.Time(p)).MACs, weights
		}
		macs, weights := measure(must(FromConfig("m", mixture)))
		denseMACs, denseWeights := measure(dense)
		const expert, routers = 3 * hidden * 16, hidden * (5 + 1)
		if want := int64(layers * tokens * (2*expert + routers)); macs-denseMACs != want {
			t.Errorf("%d tokens: the experts add %d MACs, want %d", tokens, macs-denseMACs, want)
		}
		if want := layers * (5*expert + routers); weights-denseWeights != want {
			t.Errorf("%d tokens: the experts add %d weights, want %d", tokens, weights-denseWeights, want)
		}
	}
}

func TestGenerateStops(t *testing.T) {
	m := randomModel(t, designs["llama"])
	all := must(m.Generate(sequences[0], 5))
	m.stop = []int{all[2]}
	if got, want := must(m.Generate(sequences[0], 5)), all[:slices.Index(all, all[2])+1]; len(all) != 5 || !slices.Equal(got, want) {
		t.Errorf("made %v of %v, want %v", got, all, want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.Generate(sequences[0], 5, ref.WithContext(ctx)); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestMisuse(t *testing.T) {
	m := randomModel(t, designs["gpt2"])
	cache, step := m.NewCache(), Step{Tokens: 3}
	outputs := must(ref.Run(must(m.Graph(step)), must(cache.Feed(step, []int{1, 2, 3}))))
	if err := cache.Append(outputs); err != nil {
		t.Fatal(err)
	}
	delete(outputs, "new.1.value")
	for words, err := range map[string]error{
		"at least one sequence and one token": errorOf(m.Graph(Step{})),
		"over the limit":                      errorOf(m.Graph(Step{Tokens: 1 << 40})),
		"32 positions, too few for 33":        errorOf(m.Graph(Step{Tokens: 1, Past: 32})),
		"too few for 40":                      errorOf(m.Generate([]int{1}, 40)),
		"no token ids":                        errorOf(m.Logits(nil)),
		"id -1 is outside":                    errorOf(m.Logits([]int{-1})),
		"timed but not run":                   errorOf(must(FromConfig("m", designs["gpt2"])).Logits([]int{1})),
		`did you mean "input_ids"`:            errorOf(m.Plain(map[string][]int{"input_id": {1, 2}})),
		"batch x tokens":                      errorOf(m.Plain(map[string][]int{"input_ids": {128}})),
		"room for 2":                          errorOf(cache.Feed(Step{Tokens: 1, Past: 2}, []int{1})),
		"1 x 1 token ids, not 2":              errorOf(cache.Feed(Step{Tokens: 1, Past: 3}, []int{1, 2})),
		"the step has 2":                      errorOf(cache.Feed(Step{Batch: 2, Tokens: 1, Past: 3}, []int{1, 2})),
		`"new.1.value" must be`:               cache.Append(outputs),
		"have no keys":                        cache.Append(nil),
	} {
		memorytest.RefusesCheaply(t, words, func() error { return err })
	}
	if cache.Len() != 3 {
		t.Errorf("after the errors the cache has %d tokens, want 3", cache.Len())
	}
}

// One pass masks what is out of reach. Steps must forget the same tokens, as the ring wraps.
func TestEveryFormOfCacheAgreesWithOnePass(t *testing.T) {
	m, ids := randomModel(t, small("llama", "")), sequences[0]
	logits := func(cache *Cache, step Step, ids []int) []float64 {
		step.Tokens, step.Past = len(ids), cache.Len()+cache.Len()%3
		outputs := must(ref.Run(must(m.Graph(step)), must(cache.Feed(step, ids))))
		must(0, cache.Append(outputs))
		return outputs["logits"].Float64s()
	}
	compare := func(a, b []float64) ref.Comparison {
		return ref.Compare(must(npu.FromValues(npu.F32, a, len(a))), must(npu.FromValues(npu.F32, b, len(b))))
	}
	plain := logits(m.NewCache(), Step{}, ids)
	for _, form := range []Step{{Window: 3}, {Window: 3, Sinks: 2}, {Window: 1, Sinks: 1}, {CacheType: npu.BF16}, {CacheType: npu.I8, Window: 4}, {CacheType: npu.I4}} {
		cache, whole := m.NewCache(), logits(m.NewCache(), form, ids)
		var stepped []float64
		for _, n := range []int{1, 4, 1, 1, 3} {
			stepped = append(stepped, logits(cache, form, ids[cache.Len():][:n])...)
		}
		if same, other := compare(stepped, whole), compare(whole, plain); !(same.SQNR > 35) || other.MaxAbs == 0 {
			t.Errorf("%+v: steps against one pass:\n%v\none pass against the plain model:\n%v", form, same, other)
		}
	}
	mistral := must(loadFiles(t, map[string][]byte{"config.json": small("mistral", `, "sliding_window": 3`), weightsFile: encode(randomWeights(small("llama", "")))}))
	if own := must(mistral.Logits(ids)).Float64s(); compare(logits(m.NewCache(), Step{Window: 3}, ids), own).MaxAbs > 1e-4 {
		t.Error("a step's window is not as a model's own")
	}
}
