package decoder

import (
	"context"
	"maps"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/quant"
	"npulab/npu/ref"
)

// foldedFloats is a plan that folds, and rounds nothing.
func foldedFloats(g *npu.Graph) *quant.Plan {
	return must(quant.Prepare(g, quant.W8A8, quant.Fold(), quant.LayerBits("*", 0)))
}

// gains counts the norms of the residual stream that still multiply by one.
func gains(m *Model, g *npu.Graph) (n int) {
	for _, v := range g.Nodes() {
		if op := v.Op().Name; (op == "RMSNorm" || op == "LayerNorm") && len(v.Inputs()) > 1 && width(v) == m.hidden {
			n++
		}
	}
	return n
}

func TestFoldingKeepsTheLogits(t *testing.T) {
	all := maps.Clone(designs)
	all["tied"] = small("qwen3", `, "tie_word_embeddings": true`)
	all["gemma"] = small("gemma", "")
	all["no power of two"] = small("qwen2", `, "hidden_size": 60, "head_dim": 12`)
	for name, config := range all {
		m := randomModel(t, config)
		plan := foldedFloats(must(m.Window(4)))
		for _, cacheType := range []npu.DType{npu.F32, npu.I8} {
			before, after := m.NewCache(), m.NewCache()
			for _, step := range []Step{{Tokens: 3}, {Tokens: 1, Past: 9}, {Tokens: 4, Past: 4, LastOnly: true}} {
				step.Batch, step.CacheType = 2, cacheType
				g, at := must(m.Graph(step)), before.Len()
				folded, ids := must(plan.Apply(g)), slices.Concat(sequences[0][at:at+step.Tokens], sequences[1][at:at+step.Tokens])
				want, got := must(ref.Run(g, must(before.Feed(step, ids)))), must(ref.Run(folded, must(after.Feed(step, ids))))
				if before.Append(want) != nil || after.Append(got) != nil {
					t.Fatal("a cache refuses the outputs")
				}
				// A cache of integers rounds rotated values differently.
				if diff := ref.Compare(got["logits"], want["logits"]); !(diff.MaxAbs < map[npu.DType]float64{npu.F32: 1e-4, npu.I8: 0.1}[cacheType]) {
					t.Errorf("%s, %+v:\n%v", name, step, diff)
				}
				// A norm's gain lies between these Gemmas' layers and their stream, and Gemma 3n norms its values too.
				if foldsStream := name != "gemma2" && name != "gemma3n"; (gains(m, folded) == 0) != foldsStream {
					t.Errorf("%s, %+v: %d norms have gains", name, step, gains(m, folded))
				}
				if same := ref.AllClose(got["new.0.value"], want["new.0.value"], 0.0, 1e-4); same != (name == "gemma3n") {
					t.Errorf("%s, %+v: that the values are as before is %v", name, step, same)
				}
			}
		}
	}
}

func TestFoldingKeepsTheMeaningOfACacheThatItIsGiven(t *testing.T) {
	m, step := randomModel(t, designs["llama"]), Step{Tokens: 3}
	g, feed := must(m.Graph(step)), must(m.NewCache().Feed(step, sequences[0][:3]))
	got := must(ref.Run(must(foldedFloats(g).Apply(g)), feed))
	for name, want := range must(ref.Run(g, feed)) {
		if diff := ref.Compare(got[name], want); !(diff.MaxAbs < 1e-4) {
			t.Errorf("%s:\n%v", name, diff)
		}
	}
}

func TestWrittenTextFollowsTheModelsProbabilities(t *testing.T) {
	m := randomModel(t, designs["gpt2"])
	ids := must(m.Write(context.Background(), 4000))
	if len(ids) != 4000 || !slices.Equal(ids, must(m.Write(context.Background(), 4000))) {
		t.Fatalf("it wrote %d ids, or others the second time", len(ids))
	}
	// The mean probability of a drawn token is the sum of the squared probabilities.
	var got, want float64
	for passage := range slices.Chunk(ids, m.positions) {
		powers := ref.Exp(must(m.Logits(passage)))
		probabilities := ref.Div(powers, ref.Sum(powers, -1, ref.KeepDims)).Float64s()
		for i, id := range passage[1:] {
			got += probabilities[i*m.vocab+id]
			for _, p := range probabilities[i*m.vocab:][:m.vocab] {
				want += p * p
			}
		}
	}
	if got < 0.95*want || got > 1.05*want || want < 1.2*4000/float64(m.vocab) {
		t.Errorf("the drawn tokens' probabilities sum to %v, and should to about %v", got, want)
	}
}
