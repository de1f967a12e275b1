package models_test

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/parallel"
	"npulab/npu/ref"
	"npulab/sim/chips"
)

func planOf(t *testing.T, m *models.LanguageModel, step models.Step, split parallel.Split) *parallel.Plan {
	step.ExpertGroups = split.Expert
	return orFatal(orFatal(parallel.Prepare(orFatal(m.Graph(step))(t)))(t).Plan(split))(t)
}

// checkOnChips requires the one-chip bits of the chips' graphs, on cpu_ref.
func checkOnChips(t *testing.T, m *models.LanguageModel, ids []int) {
	splits := []parallel.Split{{Tensor: 2, Pipeline: 2}, {Tensor: 3}}
	if m.Experts() > 0 && m.Experts()%2 == 0 {
		splits = append(splits, parallel.Split{Tensor: 2, Expert: 2})
	}
	cache := m.NewCache()
	for _, step := range []models.Step{{Tokens: 6, CacheType: npu.I8}, {Tokens: 1, Past: 9, CacheType: npu.I8}} {
		feed := orFatal(cache.Feed(step, ids[cache.Len():][:step.Tokens]))(t)
		want := orFatal(ref.Run(orFatal(m.Graph(step))(t), feed))(t)
		for _, split := range splits {
			plan, divided := planOf(t, m, step, split), chips.Step{Split: split}
			for place := range split.Width() {
				for _, chip := range orFatal(new(parallel.Builder).Build(t.Context(), plan, place))(t) {
					divided.Chips = append(divided.Chips, &chips.Chip{Chip: chip})
				}
			}
			slices.SortFunc(divided.Chips, func(a, b *chips.Chip) int { return a.Number - b.Number })
			got := orFatal(divided.Run(t.Context(), feed, func(ctx context.Context, chip *chips.Chip, feed npu.Feed) (npu.Feed, error) {
				return ref.Run(chip.Graph, feed, ref.WithContext(ctx))
			}))(t)
			for name := range want {
				if !bytes.Equal(got[name].Bytes(), want[name].Bytes()) {
					t.Errorf("under %v, %s of %+v differs:\n%v", split, name, step, ref.Compare(got[name], want[name]))
				}
			}
		}
		orFatal(0, cache.Append(want))(t)
	}
}

// macs counts those of a graph's products.
func macs(g *npu.Graph) (n float64) {
	for _, v := range g.Nodes() {
		if name := v.Op().Name; !v.IsConstant() && (name == "Dot" || name == "MatMul") {
			left := v.Inputs()[0].Shape()
			n += float64(v.Shape().Len()) * float64(left[len(left)-1])
		}
	}
	return n
}

// A graph whose operators hide its heads would still give the right values, but every chip would do all of their work.
func TestTwoChipsHalveEveryPublishedModelsWork(t *testing.T) {
	for name, p := range publishedModels(t) {
		m := orFatal(models.LoadLanguageModel(p.file(t)))(t)
		step := models.Step{Batch: 2, Tokens: 1, Past: 1000, CacheType: npu.I4}
		chip := orFatal(new(parallel.Builder).Build(t.Context(), planOf(t, m, step, parallel.Split{Tensor: 2}), 0))(t)[0]
		if share := macs(chip.Graph) / macs(orFatal(m.Graph(step))(t)); share < 0.5 || share > 0.52 {
			t.Errorf("%s: the first chip has %.3f of the MACs", name, share)
		}
	}
}
