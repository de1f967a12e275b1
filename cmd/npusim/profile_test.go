package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"npulab/npu/devices"
	"npulab/sim"
)

type object = map[string]any

// checkKeys holds the keys that scripts rely on.
func checkKeys(t *testing.T, profile object) {
	t.Helper()
	has := func(o object, keys string) {
		for key := range strings.FieldsSeq(keys) {
			if _, ok := o[key]; !ok {
				t.Errorf("%q is not among %q", key, slices.Sorted(maps.Keys(o)))
			}
		}
	}
	has(profile, "format_version model device clock_mhz total_cycles bound_cycles latency_ms expected_error_percent macs compute_type global_bytes dram_bytes energy_mj fits")
	for list, keys := range map[string]string{
		"ops": "name type cycles macs bytes bound", "units": "name busy_cycles", "memories": "name capacity_bytes peak_bytes",
	} {
		items, ok := profile[list].([]any)
		if !ok || (len(items) == 0) != (profile["error"] != nil) {
			t.Errorf("%s is %v", list, profile[list])
		}
		for _, item := range items {
			has(item.(object), keys)
		}
	}
}

func TestAllBoardsDrawsARanking(t *testing.T) {
	workspace(t)
	text := succeed(t, "profile --spec net.onnx --quant w8a8 --all-boards --out ranking.svg")
	plot, err := os.ReadFile("ranking.svg")
	for _, name := range devices.Names() {
		if !strings.Contains(string(plot), name) {
			t.Errorf("the plot lacks %s (%v):\n%s", name, err, text)
		}
	}
}

func TestProfileJSON(t *testing.T) {
	workspace(t)
	const model = " --spec net.onnx --board xc7z020 --quant w8a8 --calib x.npz"
	text := succeed(t, "profile --json"+model)
	checkKeys(t, decode[object](t, text))
	p := decode[sim.Profile](t, text)
	if p.FormatVersion != 7 || p.Model != "net" || p.Device != "xc7z020" || p.MACs != 16*8+8*4 || !p.Fits ||
		math.Abs(p.LatencyMS*p.ClockMHz*1e3-float64(p.TotalCycles)) > 0.5 {
		t.Errorf("got %s", text)
	}
	if succeed(t, "profile --json --spec net.onnx --board xc7z020 --quant w8a8") == text {
		t.Error("--calib had no effect")
	}

	succeed(t, "compile --out a.npu"+model)
	succeed(t, "run --artifact a.npu --input x.npz --out y.npz --profile p.json")
	for how, got := range map[string]string{
		"run --profile": folder()["p.json"],
		"shown":         succeed(t, "profile show p.json --json"),
		"timed again":   succeed(t, "profile p.json --board xc7z020 --json"),
	} {
		if got != text {
			t.Errorf("%s: got\n%s\nwant\n%s", how, got, text)
		}
	}
	shown := succeed(t, "profile show p.json")
	if contains(t, shown, "net", "xc7z020", "fc1", "simulated"); shown != succeed(t, "profile"+model) {
		t.Errorf("the saved profile is shown differently:\n%s", shown)
	}
}

func TestAllBoards(t *testing.T) {
	workspace(t)
	rows := decode[[]object](t, succeed(t, "profile --spec net.onnx --all-boards --json"))
	text := succeed(t, "profile --spec net.onnx --all-boards")
	contains(t, text, append(devices.Names(), "refused", "--quant w4a8")...)
	if len(rows) != len(devices.Names()) {
		t.Fatalf("%d rows", len(rows))
	}
	for i, name := range devices.Names() {
		checkKeys(t, rows[i])
		stdout, stderr, status := npusim(t, "profile --spec net.onnx --json --board "+name)
		switch row := rows[i]; {
		case row["device"] != name || row["format_version"] != rows[0]["format_version"]:
			t.Errorf("%s has the row %v", name, row)
		case status == 0 && row["total_cycles"] != decode[object](t, stdout)["total_cycles"]:
			t.Errorf("%s alone takes other cycles than %v", name, row["total_cycles"])
		case status != 0 && (row["total_cycles"] != nil || row["fits"] != false || stderr != "npusim: "+row["error"].(string)+"\n"):
			t.Errorf("%s refuses, but has the row %v", name, row)
		}
	}
}

func TestSavedProfileStandsForItsModel(t *testing.T) {
	workspace(t)
	write(t, "float.json", []byte(succeed(t, "profile --spec net.onnx --board systolic --json")))
	write(t, "w4a8.json", []byte(succeed(t, "profile --spec net.onnx --board systolic --quant w4a8 --json")))
	want := succeed(t, "profile --spec net.onnx --quant w4a8 --all-boards")
	for _, saved := range []string{"w4a8.json", "w4a8.json --quant w4a8", "float.json --quant w4a8"} {
		if got := succeed(t, "profile --all-boards "+saved); got != want {
			t.Errorf("%s gives\n%s\nwant\n%s", saved, got, want)
		}
	}
	fail(t, statusFailed, "profile w4a8.json --all-boards --quant w8a8", "w4a8.json", "already quantized as w4a8")
	fail(t, statusUsage, "profile net.onnx --all-boards", "net.onnx", "--spec")
	write(t, "bare.json", []byte(strings.Replace(folder()["float.json"], `"graph":`, `"dropped":`, 1)))
	fail(t, statusFailed, "profile bare.json --all-boards", "bare.json", "no graph")
	write(t, "newer.json", []byte(strings.Replace(folder()["float.json"], `"format_version": 7`, `"format_version": 8`, 1)))
	fail(t, statusFailed, "profile show newer.json", "format version 8", "upgrade")
}

func TestLeastMemory(t *testing.T) {
	workspace(t)
	const model = "profile --spec net.onnx --board xc7z020 --quant w8a8 --integer-io"
	least := int(decode[object](t, succeed(t, model+" --least-memory ddr --json"))["least_bytes"].(float64))
	for size, fits := range map[int]bool{least: true, least - 1: false} {
		if p := decode[sim.Profile](t, succeed(t, fmt.Sprint(model, " --json --set memories.ddr.size=", size))); p.Fits != fits {
			t.Errorf("the least is %d, and with %d it is\n%v", least, size, &p)
		}
	}
	if !strings.Contains(succeed(t, model+" --least-memory weights --out curve.svg"), "speed-up") || !strings.Contains(folder()["curve.svg"], "<svg") {
		t.Error("the plot or the table is missing")
	}
	fail(t, statusFailed, model+" --least-memory weighs", `did you mean "weights"`)
	fail(t, statusUsage, model+" --least-memory ddr --why", "--least-memory")
	fail(t, statusUsage, model+" --least-memory ddr --out curve.txt", ".png")
}

func TestProfileOfAModelThatDoesNotFit(t *testing.T) {
	workspace(t)
	text := succeed(t, "profile --spec net.onnx --board tiny.yaml --json")
	if p := decode[object](t, text); p["fits"] != false || p["total_cycles"].(float64) <= 0 {
		t.Errorf("got %s", text)
	}
	contains(t, succeed(t, "profile --spec net.onnx --all-boards --shape x=1000000000x16"), "no: it needs")
}

func TestRoofline(t *testing.T) {
	workspace(t)
	stdout, stderr, _ := npusim(t, "profile --spec net.onnx --board systolic --roofline --json")
	checkKeys(t, decode[object](t, stdout))
	contains(t, stderr, "wrote roofline.png")
	write(t, "p.json", []byte(stdout))
	contains(t, succeed(t, "profile p.json --roofline --board systolic --out again.png"), "wrote again.png")
	if files := folder(); !strings.HasPrefix(files["roofline.png"], "\x89PNG") || files["again.png"] != files["roofline.png"] {
		t.Error("the saved profile gives another plot, or neither is a PNG")
	}
	succeed(t, "profile p.json --roofline --all-boards --out r.svg")
	contains(t, folder()["r-systolic.svg"], "<svg", "systolic")
	if _, err := os.Stat("r-xc7z020.svg"); err == nil {
		t.Error("a board that refused has a plot")
	}
	fail(t, statusFailed, "profile p.json --roofline --out r.gif", ".png")
}
