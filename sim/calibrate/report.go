package calibrate

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"npulab/internal/lists"
	"npulab/internal/readable"
	"npulab/internal/table"
	"npulab/npu/devices"
)

// reportVersion is the format_version of a report's JSON.
const reportVersion = 1

// Report sets simulated times beside measured ones.
type Report struct {
	FormatVersion int `json:"format_version"`
	// Device is a copy of the one that was given. After a fit it has the fitted values, and says so in its Validation.
	Device     *devices.Device `json:"-"`
	DeviceName string          `json:"device"`
	Parameters []Parameter     `json:"parameters,omitempty"`
	Points     []Point         `json:"points"`
	// The medians are of the errors' sizes.
	MedianErrorPercent   float64  `json:"median_error_percent"`
	MedianLeftOutPercent *float64 `json:"median_leave_one_out_percent,omitempty"`
}

// Parameter is a fitted field, with its values as a device file spells them.
type Parameter struct {
	Path   string `json:"path"`
	Start  string `json:"start"`
	Fitted string `json:"fitted"`
	// AtLimit says that the fit ended at an end of the range, which hints at a cause that the parameters lack.
	AtLimit bool `json:"at_limit"`
}

// Point is one measurement. A positive error means that the simulation is too slow.
type Point struct {
	Name string `json:"name"`
	// Unit is "cycles" or "s".
	Unit         string  `json:"unit"`
	Measured     float64 `json:"measured"`
	Simulated    float64 `json:"simulated"`
	ErrorPercent float64 `json:"error_percent"`
	// LeftOutPercent is the error of a fit that did not see this point, if there was one.
	LeftOutPercent *float64 `json:"leave_one_out_percent,omitempty"`
}

func (b *bench) report(values []float64) *Report {
	d, ratios := b.with(values), b.ratios(lists.Indices(b.measured), values, values)
	r := &Report{FormatVersion: reportVersion, Device: d, DeviceName: d.Name}
	for i, p := range b.parameters {
		atLimit := values[i] <= p.round(p.low) || values[i] >= p.round(p.high)
		r.Parameters = append(r.Parameters, Parameter{p.path, p.format(p.start), p.format(values[i]), atLimit})
	}
	for i, m := range b.measured {
		p := Point{Name: m.name(), Unit: "s", Measured: m.Seconds, Simulated: ratios[i] * m.Seconds, ErrorPercent: 100 * (ratios[i] - 1)}
		if m.Cycles > 0 {
			p.Unit, p.Measured, p.Simulated = "cycles", m.Cycles, math.Round(ratios[i]*m.Cycles)
		}
		r.Points = append(r.Points, p)
	}
	r.summarize()
	return r
}

func (r *Report) summarize() {
	var errors, leftOut []float64
	for _, p := range r.Points {
		if errors = append(errors, math.Abs(p.ErrorPercent)); p.LeftOutPercent != nil {
			leftOut = append(leftOut, math.Abs(*p.LeftOutPercent))
		}
	}
	if r.MedianErrorPercent = median(errors); leftOut != nil {
		r.MedianLeftOutPercent = new(median(leftOut))
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// claim is the summary for the fitted device's validation.
func (r *Report) claim() string {
	claim := fmt.Sprintf("%s calibrated on %s", readable.Plural(int64(len(r.Parameters)), "parameter"), readable.Plural(int64(len(r.Points)), "measured time"))
	if r.MedianLeftOutPercent == nil {
		return claim + ", with none left over to validate on"
	}
	worst := 0.0
	for _, p := range r.Points {
		worst = max(worst, math.Abs(*p.LeftOutPercent))
	}
	return fmt.Sprintf("%s; leave-one-out error %.1f%% at the median, %.1f%% at worst", claim, *r.MedianLeftOutPercent, worst)
}

func (p *Point) time(value float64) string {
	if p.Unit == "cycles" {
		return readable.Count(int64(value)) + " cycles"
	}
	prefix, scale := readable.Prefix(p.Measured)
	return strconv.FormatFloat(value/scale, 'g', 4, 64) + " " + prefix + "s"
}

func (r *Report) tables() []table.Table {
	points := table.New(fmt.Sprintf("%s against %s: median error %.1f%%", r.DeviceName, readable.Plural(int64(len(r.Points)), "measured time"), r.MedianErrorPercent),
		"measurement", ">measured", ">simulated", ">error")
	points.Note = "error = simulated / measured - 1"
	if r.MedianLeftOutPercent != nil {
		points.Columns = append(points.Columns, ">left out")
		points.Note += "; left out = the error of a fit that did not see that measurement"
	}
	for _, p := range r.Points {
		row := []string{readable.Name(p.Name, 60), p.time(p.Measured), p.time(p.Simulated), fmt.Sprintf("%+.1f%%", p.ErrorPercent)}
		if p.LeftOutPercent != nil {
			row = append(row, fmt.Sprintf("%+.1f%%", *p.LeftOutPercent))
		}
		points.Add(row...)
	}
	if r.Parameters == nil {
		return []table.Table{points}
	}
	fitted := table.New(r.claim(), "parameter", ">start", ">fitted", "")
	for _, p := range r.Parameters {
		fitted.Add(p.Path, p.Start, p.Fitted, map[bool]string{true: "at the end of its range"}[p.AtLimit])
	}
	return []table.Table{fitted, points}
}

// String gives the fitted parameters, if any, and each measurement's error.
func (r *Report) String() string { return table.Text(r.tables()...) }

// MIMEBundle shows the report as tables in a notebook.
func (r *Report) MIMEBundle() (map[string][]byte, error) { return table.Bundle(r.tables()...), nil }
