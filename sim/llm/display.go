package llm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/parallel"
	"npulab/sim"
)

// String describes the setup in a line.
func (s Setup) String() string {
	parts := []string{s.Model + " on " + cmp.Or(s.Device, "cpu_ref"), s.DType.String()}
	if s.Chips > 1 {
		parts[0] = fmt.Sprintf("%s on %d %s chips", s.Model, s.Chips, s.Device)
	}
	if s.Split != (parallel.Split{}) {
		parts[0] += fmt.Sprintf(" (%v)", s.Split)
	}
	if s.AllReduce {
		parts = append(parts, "all-reduce")
	}
	if s.Quant != "none" && s.Quant != "" {
		parts = append(parts, s.Quant)
	}
	parts = append(parts, fmt.Sprintf("%v cache", s.KVCache))
	if s.Batch > 1 {
		parts = append(parts, fmt.Sprint("batch ", s.Batch))
	}
	if s.Window > 0 {
		parts = append(parts, fmt.Sprint("window ", s.Window))
	}
	if s.Sinks > 0 {
		parts = append(parts, readable.Plural(int64(s.Sinks), "sink"))
	}
	if s.Speculation != nil {
		parts = append(parts, readable.Plural(int64(s.Speculation.DraftTokens), "draft token"))
	}
	if s.ServerMS > 0 {
		parts = append(parts, duration(s.ServerMS)+" of host time a step")
	}
	return strings.Join(parts, ", ")
}

func (q Quantization) describe() string {
	return fmt.Sprintf("%s; %.2f bits a weight in the blocks, %.2f in all", q.Recipe, q.BlockBitsPerWeight, q.BitsPerWeight)
}

const simulated = " (simulated, not measured)"

// String gives the text, if any, then the totals, and tables of the two phases and of their operators.
func (r *Report) String() string { return table.Text(r.tables()...) }

// MIMEBundle gives the tables of [Report.String] as HTML, for notebooks.
func (r *Report) MIMEBundle() (map[string][]byte, error) { return table.Bundle(r.tables()...), nil }

func (r *Report) tables() []table.Table {
	if r == nil {
		return []table.Table{{Title: "no report; llm.Time and llm.Generate make one"}}
	}
	t := table.Table{Title: r.Setup.String()}
	if r.Text != "" {
		t.Add("text", r.Text)
	}
	t.Add("tokens", fmt.Sprintf("%s in the prompt, %s new", readable.Count(int64(r.PromptTokens)), readable.Count(int64(r.NewTokens))))
	if r.Recipe != "" {
		t.Add("recipe", r.describe())
	}
	if r.CachedTokens > 0 {
		t.Add("already cached", readable.Plural(int64(r.CachedTokens), "token"))
	}
	if r.Speculation != nil {
		t.Add("speculation", r.Speculation.String())
	}
	if r.Device == "" {
		return []table.Table{t}
	}
	t.Title += simulated
	t.Add("decodes in", r.ComputeType)
	t.Add("time to first token", duration(r.PrefillMS))
	t.Add("decode", readable.Number(r.DecodeTokensPerS)+" tokens/s")
	if r.Decode.DraftMS > 0 {
		t.Add("draft model", r.shareOfPhases(r.Prefill.DraftMS, r.Decode.DraftMS))
	}
	if r.ServerMS > 0 {
		t.Add("server's host time", r.shareOfPhases(r.Prefill.ServerMS, r.Decode.ServerMS))
	}
	t.Add("expected error", r.errorText())
	t.Add("energy", energy(r.EnergyPerTokenMJ, " a token"))
	t.Add("weights", devices.Size(r.WeightBytes).String())
	t.Add("KV cache", devices.Size(r.KVCacheBytes).String())
	t.Add("fits", r.verdict())
	if r.ChipsNeeded > 0 {
		t.Add("needs", fmt.Sprintf("%d chips or more; try --chips %[1]d (in Go, llm.Chips)", r.ChipsNeeded))
	}
	if r.Chips > 1 {
		t.Add("between chips", fmt.Sprintf("%s of prefill, %s of decode", readable.Percent(r.Prefill.CollectiveMS, r.Prefill.MS), readable.Percent(r.Decode.CollectiveMS, r.Decode.MS)))
	}
	if len(r.Overflows) > 0 {
		t.Add("overflows", overflowText(r.Overflows))
	}
	if !r.Fits && r.Decode.Profile != nil && r.Decode.Profile.Fits {
		t.Note = "Decoding fits. A smaller prefill chunk would need less memory."
	} else if r.OverBytes > 0 && r.Chips > 1 && r.ChipsNeeded == 0 {
		t.Note = "Another split may fit; --chips alone looks for one."
	}
	tables := []table.Table{t, r.phaseTable()}
	if len(r.Decode.Operators) > 0 {
		tables = append(tables, r.Prefill.operatorTable("Operators of prefill", 1), r.Decode.operatorTable("Operators of a mean decode step", r.Decode.exactSteps()))
	}
	if r.Prefill.Why != nil && r.Decode.Why != nil {
		tables = append(tables, table.Table{Title: "Why the last step of prefill takes its time", Next: r.Prefill.Why}, table.Table{Title: "Why the last decode step takes its time", Next: r.Decode.Why})
	}
	return tables
}

func (r *Report) shareOfPhases(prefillMS, decodeMS float64) string {
	return fmt.Sprintf("%s of prefill, %s of decoding", readable.Percent(prefillMS, r.Prefill.MS), readable.Percent(decodeMS, r.Decode.MS))
}

func (r *Report) errorText() string {
	if r.ExpectedErrorPercent == nil {
		return r.ErrorAround(0)
	}
	return "of a decode step: " + r.ErrorAround(ratio(r.Decode.MS-r.Decode.ServerMS, r.Decode.exactSteps()))
}

func duration(ms float64) string {
	if ms >= 1e3 {
		return readable.Number(ms/1e3) + " s"
	}
	return readable.Number(ms) + " ms"
}

// energy is 0 only on a device that gives no figures for it.
func energy(mj float64, per string) string {
	if mj == 0 {
		return "unknown"
	}
	return readable.SI(mj/1e3, "J") + per
}

func overflowText(layers []sim.Overflow) string {
	var total int64
	for _, o := range layers {
		total += o.Count
	}
	worst := slices.MaxFunc(layers, func(a, b sim.Overflow) int { return cmp.Compare(a.Count, b.Count) })
	return fmt.Sprintf("%s left an accumulator's range, in %s; most in %s",
		readable.Plural(total, "addition"), readable.Plural(int64(len(layers)), "layer"), worst.Name)
}

// Lacks describes each memory, and each resource of the chip, that is too small.
func (r *Report) Lacks() []string {
	if r == nil {
		return nil
	}
	over := lists.Map(r.Shortages, sim.Shortage.String)
	for _, m := range r.Memories {
		if m.PeakBytes > m.CapacityBytes {
			over = append(over, fmt.Sprintf("%s needs %v and has %v, so is %v over", m.Name, devices.Size(m.PeakBytes), devices.Size(m.CapacityBytes), devices.Size(m.PeakBytes-m.CapacityBytes)))
		}
	}
	return over
}

func (r *Report) verdict() string {
	over := r.Lacks()
	if len(over) == 0 {
		return "yes"
	}
	return "no: " + strings.Join(over, "; ") + ". It is timed as if it did"
}

func (r *Report) phaseTable() table.Table {
	t := table.New("Phases", "", ">time", ">tokens/s", ">DRAM a token", ">attention", ">host busy", "weights on", "attention on")
	for i, p := range []Phase{r.Prefill, r.Decode} {
		t.Add([]string{"prefill", "decode"}[i], duration(p.MS), readable.Number(p.TokensPerS()), devices.Size(p.perToken(p.DRAMBytes)).String(),
			readable.Percent(p.AttentionMS, p.MS), readable.Percent(p.HostMS, p.MS), strings.Join(p.LinearUnits, ", "), strings.Join(p.AttentionUnits, ", "))
	}
	t.Note = strings.Join(r.hostNotes(), " ")
	return t
}

// hostNotes say which products miss the matrix units, and what would bring them there.
func (r *Report) hostNotes() (notes []string) {
	if r.Prefill.AttentionOnHost || r.Decode.AttentionOnHost {
		notes = append(notes, "Attention multiplies on the host.")
		if len(r.multiplied) > 0 {
			notes = append(notes, fmt.Sprintf("The matrix units would take a KV cache of %v.", r.multiplied[0]))
		}
	}
	if r.Prefill.LinearOnHost || r.Decode.LinearOnHost {
		notes = append(notes, "Some weights multiply on the host.")
		if !slices.Contains(r.multiplied, npu.I8) && strings.HasPrefix(r.Quant, "w4") {
			notes = append(notes, "A tied head has 8 bits unless the embedding is given 4.")
		}
	}
	return notes
}

// String gives a table of the points.
func (c *Curve) String() string { return table.Text(c.table()) }

// MIMEBundle gives the table of [Curve.String] as HTML, for notebooks.
func (c *Curve) MIMEBundle() (map[string][]byte, error) { return table.Bundle(c.table()), nil }

func (c *Curve) table() table.Table {
	if c == nil {
		return table.Table{Title: "no curve; llm.Sweep makes one"}
	}
	t := table.New("Decoding "+c.Setup.String()+simulated, ">context", ">tokens/s", ">energy a token", ">KV cache", "fits")
	if t.Note = "The expected error is " + c.ErrorBrief(); c.ExpectedErrorPercent != nil {
		t.Note += " of a step's time, for half / nine in ten of workloads like those measured"
	}
	t.Note += "."
	for _, p := range c.Points {
		t.Add(readable.Count(int64(p.Context)), readable.Number(p.TokensPerS), energy(p.EnergyPerTokenMJ, ""), devices.Size(p.KVCacheBytes).String(), fitText(p.Fits, p.OverBytes))
	}
	return t
}

func fitText(fits bool, overBytes int64) string {
	switch {
	case overBytes > 0:
		return fmt.Sprintf("no, %v over", devices.Size(overBytes))
	case !fits:
		return "no, the design is too large for its chip"
	}
	return "yes"
}

// String gives the perplexity, and what it was taken over.
func (s *Score) String() string {
	if s == nil {
		return "no score; llm.Perplexity makes one"
	}
	text := fmt.Sprintf("perplexity %.6g, over %s in %s of %s, in %v", s.Perplexity, readable.Plural(int64(s.Tokens), "token"),
		readable.Plural(int64(s.Windows), "window"), readable.Count(int64(s.WindowTokens)), s.DType)
	if s.Recipe != "" {
		text += "\n" + s.describe()
	}
	if len(s.Overflows) > 0 {
		text += "\n" + overflowText(s.Overflows)
	}
	return text
}
