package calibrate

import (
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"npulab/npu/devices"
)

var (
	update = flag.Bool("update", false, "write the engine's figures into docs/accuracy.md")
	refit  = flag.Bool("refit", false, "redo the fits, and write them into the device files and docs/accuracy.md")
)

const root = "../../"

// study is a device file, and what it is held against. Each name in it starts a row of the manual.
type study struct {
	name, file string
	// fit gives each parameter with the value that it had before any calibration, so that a fit never starts from a point that it is to predict.
	fit [][2]string
	// unseen names a second file of measurements, which no fit uses.
	unseen  string
	targets []target
}

// target limits the median error of the points whose names match.
type target struct {
	row, points string
	percent     float64
}

var studies = []study{
	{
		name: "ascend-a2", file: "npu/devices/builtin/ascend-a2.yaml", unseen: "ascend-a2-schedules",
		fit: [][2]string{
			{"launch_cycles", "7200"},
			{"memories.hbm.cache.bandwidth=4750GB/s..8470GB/s", "4750GB/s"},
			{"memories.hbm.bandwidth=1000GB/s..1600GB/s", "1600GB/s"},
			{"memories.hbm.latency=200..1000", "500"},
		},
		targets: []target{{"**median of products**", "matmul|conv", 10}, {"**median of attention**", "attention", 25}},
	},
	{name: "ascend-950", file: "npu/devices/builtin/ascend-950.yaml"},
	{
		name: "dpu-b4096", file: "examples/dpu-b4096.yaml",
		fit:     [][2]string{{"launch_cycles", "0"}, {"memories.ddr.bandwidth=8B/cycle..32B/cycle", "32B/cycle"}},
		targets: []target{{"**median of networks**", "", 15}},
	},
	{name: "xc7z020", file: "npu/devices/builtin/xc7z020.yaml", fit: [][2]string{{"launch_cycles", "100"}}, targets: []target{{percent: 10}}},
}

// manual is the lines of docs/accuracy.md.
type manual []string

// set writes cells into the table row that starts with name, from a column on.
func (m manual) set(t *testing.T, name string, column int, cells ...string) {
	t.Helper()
	i := slices.IndexFunc(m, func(line string) bool { return strings.HasPrefix(line, "| "+name+" |") })
	if i < 0 {
		t.Fatalf("docs/accuracy.md has no row for %q", name)
	}
	row := strings.Split(m[i], "|")
	for j, cell := range cells {
		row[1+column+j] = " " + cell + " "
	}
	line := strings.Join(row, "|")
	if line != m[i] && !*update && !*refit {
		t.Errorf("docs/accuracy.md is stale; run go test ./sim/calibrate -run Accuracy -update\n has %s\nwant %s", m[i], line)
	}
	m[i] = line
}

func TestAccuracyManual(t *testing.T) {
	const path = root + "docs/accuracy.md"
	m := manual(strings.Split(string(must(os.ReadFile(path))), "\n"))
	for _, s := range studies {
		t.Run(s.name, func(t *testing.T) { s.check(t, m) })
	}
	if *update || *refit {
		must(0, os.WriteFile(path, []byte(strings.Join(m, "\n")), 0o666))
	}
	for _, name := range devices.Names() {
		if !strings.Contains(strings.Join(m, "\n"), "`"+name+"`") {
			t.Errorf("docs/accuracy.md does not say whether %s has been measured", name)
		}
	}
}

func (s study) check(t *testing.T, m manual) {
	d, measured := must(devices.Get(root+s.file)), must(Read(root+"examples/measured/"+s.name+".csv"))
	var report *Report
	if *refit && s.fit != nil {
		report = s.refit(d, measured)
		t.Log(report)
	} else {
		report = must(compare(d, measured))
	}
	for _, p := range s.fit {
		path, _, _ := strings.Cut(p[0], "=")
		m.set(t, fmt.Sprintf("`%s` of %s", path, s.name), 1, p[1], must(report.Device.Field(path)))
	}
	points := report.Points
	if s.unseen != "" {
		points = slices.Concat(points, must(compare(report.Device, must(Read(root+"examples/measured/"+s.unseen+".csv")))).Points)
	}
	for _, p := range points {
		m.set(t, p.Name, 1, p.time(p.Measured), p.time(p.Simulated), fmt.Sprintf("%+.1f%%", p.ErrorPercent))
		if p.LeftOutPercent != nil {
			m.set(t, p.Name, 4, fmt.Sprintf("%+.1f%%", *p.LeftOutPercent))
		}
	}
	for _, goal := range s.targets {
		part := &Report{Points: slices.DeleteFunc(slices.Clone(report.Points), func(p Point) bool { return !must(regexp.MatchString(goal.points, p.Name)) })}
		part.summarize()
		worse := part.MedianErrorPercent
		if goal.row != "" {
			m.set(t, goal.row, 3, fmt.Sprintf("%.1f%%", worse))
		}
		if leftOut := part.MedianLeftOutPercent; leftOut != nil {
			m.set(t, goal.row, 4, fmt.Sprintf("%.1f%%", *leftOut))
			worse = math.Max(worse, *leftOut)
		}
		if worse > goal.percent {
			t.Errorf("the median error on %q is %.1f%%, past %g%%; look for the cause, then run with -refit", goal.points, worse, goal.percent)
		}
	}
}

func (s study) refit(d *devices.Device, measured []Measurement) *Report {
	var parameters []string
	for _, p := range s.fit {
		path, _, _ := strings.Cut(p[0], "=")
		parameters = append(parameters, p[0])
		must(0, d.Set(path, p[1]))
	}
	report := must(Fit(d, measured, parameters))
	if slices.Contains(devices.Names(), s.name) {
		report.Device.Validation.Digest = ""
	}
	must(0, os.WriteFile(root+s.file, []byte(report.Rewrite(must(devices.Source(root+s.file)))), 0o666))
	return report
}
