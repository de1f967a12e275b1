package sweep

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/sim"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func model() *npu.Graph {
	g := npu.NewGraph("net")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 32, 64), g.Const("w", ref.Randn(1, 64, 48))))
	return g
}

func smallSpace() Space {
	return Space{
		Boards: []string{"xc7z020", "XCZU7EV"}, Systolic: []int{4, 16}, Quant: []quant.Scheme{quant.None, quant.W8A8},
		Set: []Field{{"memories.weights.size", []string{"32KiB", "64KiB"}}},
	}
}

func csvOf(t *testing.T, r *Results) string {
	path := filepath.Join(t.TempDir(), "r.csv")
	if err := r.SaveCSV(path); err != nil {
		t.Fatal(err)
	}
	return string(must(os.ReadFile(path)))
}

func TestAPointIsTheProfileOfItsDesign(t *testing.T) {
	r := must(Run(model(), smallSpace()))
	d := must(devices.Get("xczu7ev"))
	d.Units["array"].Matrix.Rows, d.Units["array"].Matrix.Cols, d.Memories["weights"].Size = 16, 16, 32<<10
	want := must(sim.Time(must(compiler.Compile(must(quant.Quantize(model(), quant.W8A8, quant.ForTiming())), d))))
	if p := r.Points[14]; len(r.Points) != 16 || p.String() != "xczu7ev 16×16 w8a8 32KiB" || !p.Fits ||
		p.TotalCycles != want.TotalCycles || p.EnergyMJ != tidy(want.EnergyMJ) || *p.Resources != want.Area.Used {
		t.Errorf("got %+v, want\n%v", p, want)
	}
	if p := r.Points[0]; p.Fits || p.Cost != nil || !strings.Contains(p.Reason, "--quant w8a8") {
		t.Errorf("a refusal is %+v", p)
	}
	if p := r.Points[6]; p.Fits || p.Pareto || p.Cost == nil || !strings.Contains(p.Reason, "296 dsp") {
		t.Errorf("an array that is too large is %+v", p)
	}
	if small, large := r.Points[2], r.Points[3]; *small.AreaMM2 >= *large.AreaMM2 || small.PowerW >= large.PowerW {
		t.Errorf("a larger memory costs nothing: %+v and %+v", small, large)
	}
}

func TestFrontAgainstAllPairs(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		value := func() float64 { return float64(random.IntN(2 + int(seed%12))) }
		objectives := []string{"latency", "area", "energy", "accuracy", "dram"}
		random.Shuffle(len(objectives), func(i, j int) { objectives[i], objectives[j] = objectives[j], objectives[i] })
		objectives = objectives[:1+seed%5]
		points, costs := make([]Point, random.IntN(60)), map[int]map[string]float64{}
		for i := range points {
			p := Point{Fits: random.IntN(8) > 0, Pareto: true, Cost: &Cost{LatencyMS: value(), EnergyMJ: value(), DRAMBytes: int64(value())}, Accuracy: new(value())}
			costs[i] = map[string]float64{"latency": p.LatencyMS, "area": 99, "energy": cmp.Or(p.EnergyMJ, 99), "accuracy": -*p.Accuracy, "dram": float64(p.DRAMBytes)}
			if random.IntN(8) > 0 {
				p.AreaMM2 = new(value())
				costs[i]["area"] = *p.AreaMM2
			}
			points[i] = p
		}
		markFront(points, objectives)
		betterInOne := func(a, b int) bool {
			return slices.ContainsFunc(objectives, func(o string) bool { return costs[a][o] < costs[b][o] })
		}
		for i, p := range points {
			beaten := false
			for other := range points {
				beaten = beaten || points[other].Fits && betterInOne(other, i) && !betterInOne(i, other)
			}
			if p.Pareto != (p.Fits && !beaten) {
				t.Fatalf("seed %d: by %v, %v is marked %v", seed, objectives, costs[i], p.Pareto)
			}
		}
	}
}

func TestASlowerDesignThatTakesMoreEnergyIsBeaten(t *testing.T) {
	dir := t.TempDir()
	space := Space{Boards: []string{"xc7z020"}, Quant: []quant.Scheme{quant.W8A8}, Set: []Field{{"clock_mhz", []string{"50", "100"}}}}
	r := must(Run(model(), space, KeepIn(dir)))
	if slow, fast := r.Points[0], r.Points[1]; slow.EnergyMJ <= fast.EnergyMJ || slow.PowerW >= fast.PowerW || slow.Pareto || !fast.Pareto {
		t.Errorf("got\n%s", csvOf(t, r))
	}
	log := must(os.ReadFile(logOf(dir)))
	for _, r := range []*Results{must(Run(model(), space, KeepIn(dir), RankBy("latency", " Power"))), must(Merge(dir))} {
		if len(r.Front()) != 2 || !strings.Contains(r.String(), "as good in latency and power") {
			t.Errorf("got\n%v", r)
		}
	}
	if again := must(os.ReadFile(logOf(dir))); len(again) > len(log)+1 || len(must(os.ReadDir(filepath.Join(dir, logFolder)))) != 1 {
		t.Error("another ranking timed the points again")
	}
	for objective, want := range map[string]string{"enrgy": `did you mean "energy"`, "accuracy": "without samples"} {
		if _, err := Run(model(), space, RankBy(objective)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func logOf(dir string) string { return must(filepath.Glob(filepath.Join(dir, logFolder, "*")))[0] }

func TestResumingFromAnyCutOfTheLog(t *testing.T) {
	dir := t.TempDir()
	want := csvOf(t, must(Run(model(), smallSpace(), KeepIn(dir))))
	log := must(os.ReadFile(logOf(dir)))
	for _, left := range [][]byte{nil, log[:40], log[:len(log)/2], log[:len(log)-2], log, bytes.Replace(log, []byte(`"total_cycles":`), []byte(`"total_cycles":1`), 1)} {
		if err := os.WriteFile(logOf(dir), left, 0o666); err != nil {
			t.Fatal(err)
		}
		if got := csvOf(t, must(Run(model(), smallSpace(), KeepIn(dir)))); got != want {
			t.Fatalf("after %d bytes: got\n%s\nwant\n%s", len(left), got, want)
		}
		if lines := len(strings.Fields(strings.ReplaceAll(string(must(os.ReadFile(logOf(dir)))), " ", ""))); lines > 17 {
			t.Errorf("after %d bytes the log has %d lines: points were timed twice", len(left), lines)
		}
	}
}

func TestShardsMerge(t *testing.T) {
	whole := must(Run(model(), smallSpace()))
	dirs := []string{t.TempDir(), t.TempDir()}
	for shard := 1; shard <= 20; shard++ { // the last four are empty
		if _, err := Merge(dirs...); shard == 16 && (err == nil || !strings.Contains(err.Error(), "lacks 1 of its 16 points, starting with 16")) {
			t.Errorf("an early merge gave %v", err)
		}
		must(Run(model(), smallSpace(), Shard(shard, 20), KeepIn(dirs[shard%2])))
	}
	if merged := must(Merge(append(dirs, dirs[0])...)); !reflect.DeepEqual(merged, whole) {
		t.Errorf("got\n%v\nwant\n%v", merged, whole)
	}
	must(Run(model(), Space{Boards: []string{"systolic"}}, KeepIn(dirs[1])))
	for want, dirs := range map[string][]string{"different sweeps": dirs, "not a sweep's folder": {t.TempDir()}, "is a file": {logOf(dirs[0])}} {
		if _, err := Merge(dirs...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestAnInterruptionIsNotRecordedAsARefusal(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	dir := t.TempDir()
	if _, err := Run(model(), Space{Boards: []string{"systolic"}}, KeepIn(dir), WithContext(ctx)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if r := must(Run(model(), Space{Boards: []string{"systolic"}}, KeepIn(dir))); !r.Points[0].Fits {
		t.Errorf("got %v", r)
	}
}

func TestAccuracyIsAColumn(t *testing.T) {
	data := npu.Feed{"x": ref.Randn(2, 256, 64)}
	r := must(Run(model(), Space{Boards: []string{"systolic"}, Quant: []quant.Scheme{quant.None, quant.W8A8, quant.W4A8}}, Accuracy(data)))
	float, eight, four := *r.Points[0].Accuracy, *r.Points[1].Accuracy, *r.Points[2].Accuracy
	if float != 1 || eight <= four || four < 0.5 || !strings.Contains(csvOf(t, r), ",accuracy,") {
		t.Errorf("got %v", r)
	}
}

func TestCSVKeepsTextAsText(t *testing.T) {
	board := must(devices.Get("systolic"))
	board.Name = "=1+1,\"x\"\n"
	r := must(Run(model(), Space{Devices: []*devices.Device{board}, Set: []Field{{"launch_cycles", []string{"-1"}}}}))
	rows := must(csv.NewReader(strings.NewReader(csvOf(t, r))).ReadAll())
	if row := rows[1]; row[1] != `'=1+1,"x"\n` || row[4] != "'-1" || !strings.Contains(row[len(row)-1], "launch_cycles: must be between") {
		t.Errorf("got %q", rows)
	}
}

func TestBadSpaces(t *testing.T) {
	many := slices.Repeat([]string{"1"}, 2000)
	for want, space := range map[string]Space{
		`did you mean "xc7z020"`:   {Boards: []string{"xc7z02"}},
		"the device is nil":        {Devices: []*devices.Device{nil}},
		"at least 1":               {Systolic: []int{0}},
		`did you mean "clock_mhz"`: {Set: []Field{{"clock_hz", []string{"1"}}}},
		"expected a number":        {Set: []Field{{"clock_mhz", []string{"1", "fast"}}}},
		"no values":                {Set: []Field{{"clock_mhz", nil}}},
		"set twice":                {Set: []Field{{"clock_mhz", many[:1]}, {"clock_mhz", many[:1]}}},
		"more than 1,000,000":      {Set: []Field{{"clock_mhz", many}, {"launch_cycles", many}}},
	} {
		if _, err := Run(model(), space); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
	if _, err := Run(nil, Space{}); err == nil {
		t.Error("a nil graph was swept")
	}
	r := must(Run(model(), Space{Boards: []string{"systolic", "xc7z020"}, Set: []Field{{"memories.ifmap.size", []string{"1MiB"}}}}))
	if !r.Points[0].Fits || !strings.Contains(r.Points[1].Reason, "memories.ifmap: there is no such field") {
		t.Errorf("a field that one board lacks gave %v", r)
	}
}

func FuzzReadLog(f *testing.F) {
	dir := f.TempDir()
	must(Run(model(), smallSpace(), KeepIn(dir)))
	f.Add(must(os.ReadFile(logOf(dir))))
	m := must(readManifest(dir))
	f.Fuzz(func(t *testing.T, log []byte) {
		points, r := map[int]Point{}, m.Results
		_ = m.readLog(bytes.NewReader(log), points)
		for _, p := range points {
			if r.Points = append(r.Points, p); len(r.row(&p)) != len(r.header()) {
				t.Errorf("%+v does not fit the header", p)
			}
		}
		markFront(r.Points, defaultObjectives)
		_ = r.String()
	})
}
