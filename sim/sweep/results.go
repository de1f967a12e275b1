package sweep

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"npulab/internal/fileio"
	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/sim"
)

// formatVersion is that of the results' JSON, and of the folder that [KeepIn] fills. Version 3 added language models.
const formatVersion = 3

// Results are the points of a sweep, or of one shard of it. No figure in them is measured on a board.
type Results struct {
	FormatVersion int    `json:"format_version"`
	Model         string `json:"model"`
	// Workload is nil unless the sweep is of a language model.
	*Workload
	// Total counts the points of all shards.
	Total int `json:"total"`
	// Fields are the paths that each point's Values belong to.
	Fields []string `json:"fields"`
	// RankedBy are the [Objectives] of the Pareto front.
	RankedBy []string `json:"ranked_by"`
	// AccuracyIs says what a point's Accuracy means. It is empty if no data were given.
	AccuracyIs string  `json:"accuracy_is,omitempty"`
	Points     []Point `json:"points"`
}

// Point is a design and what it achieves.
type Point struct {
	Design
	Fits bool `json:"fits"`
	// Pareto says that the design fits, and that no other that fits is as good in
	// all of RankedBy and better in one. An unknown figure counts as the worst.
	Pareto bool `json:"pareto"`
	// Reason says why the design does not fit, or refused the model.
	Reason string `json:"reason,omitempty"`
	// Cost is nil after a refusal. A design that does not fit is timed as if it did.
	*Cost
	// ExpectedError is the board's, unless the design departs from its figures.
	sim.ExpectedError
	// AreaMM2 and Resources are nil if the device does not say.
	AreaMM2   *float64           `json:"area_mm2"`
	Resources *devices.Resources `json:"resources,omitempty"`
	// Accuracy is that of the scheme on cpu_ref, without a board's own casts.
	Accuracy *float64 `json:"accuracy,omitempty"`
}

// Cost is the totals of a point's profile. Energy and power are 0, and left out of JSON, if the device gives no figures for them.
type Cost struct {
	TotalCycles int64   `json:"total_cycles"`
	LatencyMS   float64 `json:"latency_ms"`
	EnergyMJ    float64 `json:"energy_mj,omitempty"`
	PowerW      float64 `json:"power_w,omitempty"`
	GlobalBytes int64   `json:"global_bytes"`
	DRAMBytes   int64   `json:"dram_bytes"`
	// DRAMUnknown marks a point of format version 1, which did not tell cache hits from misses.
	// Its DRAMBytes are 0, and null in JSON. It has no ComputeType either.
	DRAMUnknown bool   `json:"-"`
	ComputeType string `json:"compute_type,omitempty"`
	npu.Quantization
	// Tokens is nil unless the sweep is of a language model.
	*Tokens
}

// MarshalJSON gives the point's fields.
func (p Point) MarshalJSON() ([]byte, error) {
	type fields Point
	if p.Cost == nil || !p.DRAMUnknown {
		return json.Marshal(fields(p))
	}
	return json.Marshal(struct {
		fields
		DRAMBytes *int64 `json:"dram_bytes"`
	}{fields: fields(p)})
}

// Front returns the points of the Pareto front, the fastest first.
func (r *Results) Front() (front []Point) {
	if r == nil {
		return nil
	}
	for _, p := range r.Points {
		if p.Pareto && p.Cost != nil {
			front = append(front, p)
		}
	}
	slices.SortStableFunc(front, func(a, b Point) int {
		if a.Tokens != nil && b.Tokens != nil {
			return cmp.Compare(b.DecodeTokensPerS, a.DecodeTokensPerS)
		}
		return cmp.Compare(a.LatencyMS, b.LatencyMS)
	})
	return front
}

// SaveCSV writes a row for each point. The file appears whole or not at all.
func (r *Results) SaveCSV(path string) error {
	if r == nil {
		return fmt.Errorf("cannot write %s: the results are nil", path)
	}
	return fileio.Write(path, "table", func(w io.Writer) error {
		out := csv.NewWriter(w)
		// The writer keeps its first error, for Error.
		_ = out.Write(r.header())
		for i := range r.Points {
			_ = out.Write(r.row(&r.Points[i]))
		}
		out.Flush()
		return out.Error()
	})
}

// countedResources are all but the last, mm2, which area_mm2 includes.
var countedResources = devices.ResourceNames()[:len(devices.ResourceNames())-1]

func (r *Results) header() []string {
	header := []string{"point", "board", "systolic", "quant"}
	header = append(header, lists.Map(r.Fields, asText)...)
	header = append(header, "fits", "pareto", "latency_ms", "area_mm2", "power_w")
	if r.Workload != nil {
		header = append(header, "batch", "decode_tokens_per_s", "energy_per_token_mj", "prefill_ms", "parallel")
	}
	if r.AccuracyIs != "" {
		header = append(header, "accuracy")
	}
	return slices.Concat(header, []string{"total_cycles", "energy_mj", "dram_bytes"}, countedResources,
		[]string{"global_bytes", "compute_type", "recipe", "bits_per_weight", "expected_error_percent", "expected_error_90_percent", "reason"})
}

// row leaves what is unknown empty, since a 0 would win any comparison.
func (r *Results) row(p *Point) []string {
	number := func(v float64, known bool) string {
		if !known {
			return ""
		}
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	optional := func(v *float64) string { return number(*cmp.Or(v, new(0.0)), v != nil) }
	figure := func(objective string) string { return number(p.Figure(objective)) }
	var side, cycles, dram, global, computeType, recipe, bits string
	if p.Systolic > 0 {
		side = strconv.Itoa(p.Systolic)
	}
	if c := p.Cost; c != nil {
		cycles, global, computeType = strconv.FormatInt(c.TotalCycles, 10), strconv.FormatInt(c.GlobalBytes, 10), asText(c.ComputeType)
		recipe, bits = asText(c.Recipe), number(c.BitsPerWeight, c.Recipe != "")
		if !c.DRAMUnknown {
			dram = strconv.FormatInt(c.DRAMBytes, 10)
		}
	}
	row := []string{strconv.Itoa(p.Index), asText(p.Board), side, asText(p.Quant)}
	row = append(row, lists.Map(p.Values, asText)...)
	row = append(row, strconv.FormatBool(p.Fits), strconv.FormatBool(p.Pareto), figure("latency"), figure("area"), figure("power"))
	if r.Workload != nil {
		row = slices.Concat(row, []string{number(float64(p.Batch), p.Batch > 0)}, lists.Map(tokenObjectives, figure), []string{p.split()})
	}
	if r.AccuracyIs != "" {
		row = append(row, figure("accuracy"))
	}
	resources := make([]string, len(countedResources))
	for i := 0; i < len(resources) && p.Resources != nil; i++ {
		resources[i] = number(p.Resources.Amounts()[i], true)
	}
	return slices.Concat(row, []string{cycles, figure("energy"), dram}, resources,
		[]string{global, computeType, recipe, bits, optional(p.ExpectedErrorPercent), optional(p.ExpectedError90Percent), asText(p.Reason)})
}

func (p *Point) split() string {
	if p.Cost == nil || p.Tokens == nil {
		return ""
	}
	return p.Parallel
}

// asText keeps a spreadsheet from taking a user's text for a formula.
func asText(cell string) string {
	if cell = readable.Line(cell); strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
		return "'" + cell
	}
	return cell
}

// What the display holds at most.
const (
	shownPoints   = 20
	shownFailures = 5
)

// String gives tables of the front, and of the first points that are infeasible.
func (r *Results) String() string { return table.Text(r.tables()...) }

// MIMEBundle gives the tables of [Results.String] as HTML, for notebooks.
func (r *Results) MIMEBundle() (map[string][]byte, error) { return table.Bundle(r.tables()...), nil }

func (r *Results) tables() []table.Table {
	r = cmp.Or(r, &Results{})
	failures := table.New("", ">point", "design", "why")
	infeasible := 0
	for _, p := range r.Points {
		if !p.Fits {
			if infeasible++; infeasible <= shownFailures {
				failures.Add(strconv.Itoa(p.Index), p.String(), p.Reason)
			}
		}
	}
	tables := []table.Table{r.frontTable()}
	if len(tables[0].Rows) > 0 {
		tables = append(tables, table.Table{Rows: sim.ErrorKey("error")})
	}
	if infeasible == 0 {
		return tables
	}
	failures.Title = "Infeasible: " + readable.Plural(int64(infeasible), "point")
	if infeasible > shownFailures {
		failures.Note = "The CSV and the results' Points have the others."
	}
	return append(tables, failures)
}

func (r *Results) frontTable() table.Table {
	front, points := r.Front(), readable.Plural(int64(len(r.Points)), "point")
	if len(r.Points) < r.Total {
		points = fmt.Sprintf("this shard's %s, of %s", points, readable.Count(int64(r.Total)))
	}
	if len(front) == 0 {
		return table.Table{Title: fmt.Sprintf("%s: no design fits among %s", r.Model, points)}
	}
	t := table.New(fmt.Sprintf("%s: a Pareto front of %d among %s (simulated, not measured)", r.Model, len(front), points),
		">point", "board", ">array", "quant", ">batch", "split", "type")
	t.Note = "No other design is as good in " + readable.List(r.RankedBy) + ". Areas are estimates."
	objectives := []string{"latency", "area", "power", "energy"}
	if r.Workload != nil {
		objectives = append(slices.Clone(tokenObjectives), "area", "power")
		t.Note += fmt.Sprintf(" Each sequence has %s in its prompt, and %s new.", readable.Plural(int64(r.PromptTokens), "token"), readable.Count(int64(r.NewTokens)))
	}
	objectives = append(objectives, slices.DeleteFunc(slices.Clone(r.RankedBy), func(o string) bool { return o == "accuracy" || slices.Contains(objectives, o) })...)
	for _, heading := range slices.Concat(r.Fields, objectives) {
		t.Columns = append(t.Columns, ">"+heading)
	}
	if r.AccuracyIs != "" {
		t.Columns, t.Note = append(t.Columns, ">accuracy"), t.Note+" accuracy: "+r.AccuracyIs+"."
	}
	t.Columns = append(t.Columns, ">error")
	shown := min(len(front), shownPoints)
	if shown < len(front) {
		t.Note += fmt.Sprintf(" These %d are spread evenly along the front.", shown)
	}
	for i := range shown {
		p, array := front[i*(len(front)-1)/max(shown-1, 1)], "as is"
		if p.Systolic > 0 {
			array = fmt.Sprintf("%d×%[1]d", p.Systolic)
		}
		cells := append([]string{strconv.Itoa(p.Index), p.Board, array, p.Quant, strconv.Itoa(p.Batch), p.split(), cmp.Or(p.ComputeType, "unknown")}, p.Values...)
		for _, objective := range objectives {
			value, known := p.Figure(objective)
			cells = append(cells, figureText(value, known, units[objective]))
		}
		if p.Accuracy != nil {
			cells = append(cells, fmt.Sprintf("%.4g", *p.Accuracy))
		}
		t.Add(append(cells, p.ErrorBrief())...)
	}
	if !slices.ContainsFunc(front, func(p Point) bool { return p.Systolic > 0 }) {
		t.Drop(">array")
	}
	if !slices.ContainsFunc(r.Points, func(p Point) bool { return p.Quant != quant.None.String() }) {
		t.Drop("quant")
	}
	if front[0].Batch == 0 {
		t.Drop(">batch")
	}
	if !slices.ContainsFunc(front, func(p Point) bool { return p.split() != "" }) {
		t.Drop("split")
	}
	return t
}

// units are those of the objectives that are not counts.
var units = map[string]string{
	"latency": "ms", "area": "mm²", "power": "W", "energy": "mJ", "tokens-per-s": "tokens/s", "energy-per-token": "mJ", "first-token": "ms",
}

func figureText(v float64, known bool, unit string) string {
	switch {
	case !known:
		return "unknown"
	case unit == "":
		return readable.Count(int64(math.Ceil(v)))
	}
	return readable.Number(v) + " " + unit
}
