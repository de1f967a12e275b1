package decoder

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/test/testenv"
)

// mixtures has each kind of router.
var mixtures = map[string][]byte{
	"mixtral":   small("mixtral", `, "num_local_experts": 4`),
	"qwen2_moe": small("qwen2_moe", `, "num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 16, "shared_expert_intermediate_size": 24`),
	"gpt_oss":   small("gpt_oss", `, "num_local_experts": 4, "num_experts_per_tok": 2, "swiglu_limit": 1.5`),
	"llama4":    small("llama4_text", `, "num_local_experts": 4, "intermediate_size_mlp": 40, "interleave_moe_layer_step": 2`),
	"deepseek": small("deepseek_v3", `, "n_routed_experts": 12, "num_experts_per_tok": 3, "n_group": 4, "topk_group": 2, "moe_intermediate_size": 16,
		"first_k_dense_replace": 1, "num_key_value_heads": 4, "q_lora_rank": 16, "kv_lora_rank": 16, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8`),
}

func someTokens(m *Model, step Step) npu.Feed {
	return must(m.NewCache().Feed(step, lists.Map(lists.Range(0, max(step.Batch, 1)*step.Tokens), func(i int) int { return (7*i + 3) % m.vocab })))
}

func TestBlocksHoldAnyRouting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		groups, tokens := 1+random.IntN(3), 1+random.IntN(1<<random.IntN(9))
		e := experts{count: groups * (1 + random.IntN(8))}
		e.active = 1 + random.IntN(e.count)
		room, favoured := e.blocks(tokens, groups, false), e.active+random.IntN(e.count-e.active+1)
		var chosen []float64
		for range tokens {
			chosen = append(chosen, lists.Map(random.Perm(favoured)[:e.active], func(i int) float64 { return float64(i) })...)
		}
		a, b, c := npu.SortChoices(npu.NewGraph("").Const("", must(npu.FromValues(npu.I32, chosen, tokens, e.active))), room)
		ids, owners := must(npu.Picks(must(ref.Eval(a)).Float64s(), groups, e.count)), must(ref.Eval(b)).Float64s()
		for choice, row := range must(ref.Eval(c)).Float64s() {
			if ids[int(row)/room.Rows] != int(chosen[choice]) || int(owners[int(row)]) != choice/e.active {
				t.Fatalf("%+v: choice %d is in row %v, which is another's", room, choice, row)
			}
		}
	}
	// A long prompt's spare rows are few.
	if room := (experts{count: 8, active: 2}).blocks(2048, 1, false); room.Count*room.Rows > 2*2048*5/4 {
		t.Errorf("4,096 choices take %+v", room)
	}
}

func TestMixturesDoNotDependOnTheirBlocks(t *testing.T) {
	for name, config := range mixtures {
		m := randomModel(t, config)
		logits := func(step Step) []float32 {
			return must(ref.Run(must(m.Graph(step)), someTokens(m, step)))["logits"].Float32s()
		}
		want := logits(Step{Tokens: 20})
		for _, step := range []Step{{Tokens: 20, ExpertGroups: 2}, {Tokens: 1}, {Tokens: 1, ExpertGroups: 2}, {Tokens: 1, EvenRouting: true}, {Tokens: 2}, {Tokens: 2, ExpertGroups: 2}} {
			if got := logits(step); !slices.Equal(got, want[:len(got)]) {
				t.Errorf("%s: the logits of %+v differ", name, step)
			}
		}
		even := Step{Tokens: 20, EvenRouting: true}
		if _, err := ref.Run(must(m.Graph(even)), someTokens(m, even)); err == nil || !strings.Contains(err.Error(), "EvenRouting") {
			t.Errorf("%s: an uneven routing in even blocks gave %v", name, err)
		}
		if _, err := m.Graph(Step{Tokens: 1, ExpertGroups: 5}); err == nil || !strings.Contains(err.Error(), "5 equal groups") {
			t.Errorf("%s: five groups gave %v", name, err)
		}
	}
}

func TestMixturesRunOnEveryBoard(t *testing.T) {
	names, turn := slices.Sorted(maps.Keys(mixtures)), 0
	for i, board := range testenv.Boards() {
		steps := []Step{{Tokens: 1}, {Tokens: 9, ExpertGroups: 1 + i/2%2}}
		if !testenv.InCI() {
			steps = steps[i%2:][:1]
		}
		for _, step := range steps {
			name, device := names[turn%len(names)], must(devices.Get(board))
			m := randomModel(t, mixtures[name])
			g := must(m.Graph(step))
			var p *program.Program
			var err error
			// Each board gets the first form that it takes, from a start that moves on.
			for _, scheme := range []quant.Scheme{quant.None, quant.W4A16, quant.W8A8, quant.W4A8}[turn%4:] {
				if p, err = compiler.Compile(must(quant.Quantize(g, scheme, quant.Round())), device); err == nil || !strings.Contains(err.Error(), "multiplies only") {
					break
				}
			}
			if turn++; err != nil {
				t.Errorf("%s on %s, %+v: %v", name, board, step, err)
				continue
			}
			feed := someTokens(m, step)
			if !slices.Equal(must(sim.Run(p, feed)).Outputs["logits"].Bytes(), must(ref.Run(p.Graph, feed))["logits"].Bytes()) {
				t.Errorf("%s on %s, %+v: the logits are not cpu_ref's", name, board, step)
			}
		}
	}
}

func TestFoldingKeepsTheLogitsOfMixtures(t *testing.T) {
	for name, config := range mixtures {
		m := randomModel(t, config)
		plan := foldedFloats(must(m.Window(4)))
		for _, step := range []Step{{Tokens: 1}, {Tokens: 7, ExpertGroups: 2}} {
			g, feed := must(m.Graph(step)), someTokens(m, step)
			folded := must(plan.Apply(g))
			if diff := ref.Compare(must(ref.Run(folded, feed))["logits"], must(ref.Run(g, feed))["logits"]); !(diff.MaxAbs < 1e-4) || gains(m, folded) > 0 {
				t.Errorf("%s, %+v: %d norms have gains, and\n%v", name, step, gains(m, folded), diff)
			}
		}
	}
}

func TestDefaultRecipeSuitsMixtures(t *testing.T) {
	m := randomModel(t, small("gpt_oss", `, "num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 16, "num_hidden_layers": 1`))
	g := must(m.Window(32))
	text := npu.Feed{"input_ids": ref.Reshape(ref.Array(must(m.Write(context.Background(), 512))[256:]), -1, 32)}
	sqnr := func(plan *quant.Plan) float64 {
		return must(quant.Accuracy(must(plan.Apply(g)), g, text)).Outputs[0].SQNR
	}
	plan := must(quant.Prepare(g, quant.W4A8))
	if got, plain := sqnr(plan), sqnr(must(quant.Prepare(g, quant.W4A8, quant.Round()))); !(got > plain+2) {
		t.Errorf("the recipe gives %.1f dB, and rounding %.1f", got, plain)
	}
	for _, l := range plan.Layers() {
		if strings.HasSuffix(l.Name, "router") && l.Bits != 0 || strings.Contains(l.Name, "experts") && l.Bits != 4 {
			t.Errorf("%s has %d bits", l.Name, l.Bits)
		}
	}
}

func TestEvenBlocksGiveTheRightValuesOrFail(t *testing.T) {
	m, failed := randomModel(t, small("mixtral", `, "num_local_experts": 8, "num_hidden_layers": 1`)), 0
	even, roomy := Step{Batch: 2, Tokens: 1, ExpertGroups: 4, EvenRouting: true}, must(m.Graph(Step{Batch: 2, Tokens: 1}))
	g := must(m.Graph(even))
	for token := range 20 {
		feed := must(m.NewCache().Feed(even, []int{token, token + 20}))
		if got, err := ref.Run(g, feed); err != nil {
			failed++
		} else if !ref.Compare(got["logits"], must(ref.Run(roomy, feed))["logits"]).Identical {
			t.Errorf("token %d has other logits in even blocks", token)
		}
	}
	if failed == 0 || failed == 20 {
		t.Errorf("%d of 20 routings overflow", failed)
	}
}
