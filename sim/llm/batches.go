package llm

import (
	"cmp"
	"fmt"
	"slices"

	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/parallel"
)

// Batches is the cost of one prompt and answer for each sequence, at several sizes of batch. Plot it with viz.Batches.
type Batches struct {
	// Reports are those of [Time], from the smallest batch up.
	Reports []*Report `json:"batches"`
}

// mostBatches bounds a list, each of whose sizes is several compilations.
const mostBatches = 64

// TimeBatches is [Time] for each size of batch.
func TimeBatches(m *models.LanguageModel, device *devices.Device, promptTokens, newTokens int, batches []int, opts ...Option) (*Batches, error) {
	batches = slices.Compact(slices.Sorted(slices.Values(batches)))
	if len(batches) == 0 || len(batches) > mostBatches || batches[0] < 1 {
		return nil, fmt.Errorf("give from 1 to %d sizes of batch, each 1 or more", mostBatches)
	}
	b := &Batches{}
	for _, n := range batches {
		r, err := Time(m, device, promptTokens, newTokens, append(slices.Clip(opts), Batch(n))...)
		if err != nil {
			return nil, fmt.Errorf("with a batch of %d: %w", n, err)
		}
		b.Reports = append(b.Reports, r)
	}
	return b, nil
}

// Setup returns what all the reports have in common: no batch, and no split, which each chooses for itself.
func (b *Batches) Setup() Setup {
	if b == nil || len(b.Reports) == 0 || b.Reports[0] == nil {
		return Setup{}
	}
	s := b.Reports[0].Setup
	s.Batch, s.Split = 0, parallel.Split{}
	return s
}

// String gives a row for each batch.
func (b *Batches) String() string { return table.Text(b.table()) }

// MIMEBundle gives the table of [Batches.String] as HTML, for notebooks.
func (b *Batches) MIMEBundle() (map[string][]byte, error) { return table.Bundle(b.table()), nil }

func (b *Batches) table() table.Table {
	reports := cmp.Or(b, &Batches{}).Reports
	if len(reports) == 0 || slices.Contains(reports, nil) {
		return table.Table{Title: "no batches; llm.TimeBatches makes them"}
	}
	t := table.New(b.Setup().String()+simulated, ">batch", ">first token", ">tokens/s", ">for a sequence", ">energy a token", ">KV cache", "split", "fits")
	t.Note = fmt.Sprintf("Each sequence has %s in its prompt, and %s new. The expected error is %s.",
		readable.Plural(int64(reports[0].PromptTokens), "token"), readable.Count(int64(reports[0].NewTokens)), reports[0].ErrorBrief())
	for _, r := range reports {
		t.Add(readable.Count(int64(r.Batch)), duration(r.PrefillMS), readable.Number(r.DecodeTokensPerS), readable.Number(r.DecodeTokensPerS/float64(r.Batch)),
			energy(r.EnergyPerTokenMJ, ""), devices.Size(r.KVCacheBytes).String(), fmt.Sprint(r.Split), fitText(r.Fits, r.OverBytes))
	}
	if reports[0].Chips < 2 {
		t.Drop("split")
	}
	return t
}
