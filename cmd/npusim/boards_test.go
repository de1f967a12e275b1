package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/sim"
	"npulab/sim/sweep"
	"npulab/test/testenv"
)

func read(path string) string { return string(must(os.ReadFile(path))) }

func spotterWorkspace(t *testing.T) {
	spec := read(filepath.Join(testenv.Root(t), "examples", "kws.yaml"))
	t.Chdir(t.TempDir())
	write(t, "kws.yaml", []byte(spec))
}

func TestKeywordSpotterThroughEveryCommand(t *testing.T) {
	spotterWorkspace(t)
	writeArrays(t, "x.npz", npu.Feed{"mfcc": ref.Randn(1, 1, 1, 49, 10)})
	writeArrays(t, "data.npz", npu.Feed{"mfcc": ref.Randn(2, 4, 1, 49, 10)})
	succeed(t, "compile --spec kws.yaml --board xc7z020 --quant w8a8 --out kws.npu")
	succeed(t, "run --artifact kws.npu --input x.npz --out y.npz --profile p.json")
	want := must(ref.Run(must(models.Load("kws.yaml")), must(models.ReadArrays("x.npz"))))
	if c := ref.Compare(must(models.ReadArrays("y.npz"))["output"], want["output"]); !(c.Cosine > 0.99) {
		t.Errorf("against the float model: %v", c)
	}
	contains(t, succeed(t, "profile show p.json"), "bottleneck", "peak bandwidth", "KV cache", "560 KiB on chip", "DMA", "static", "dsp")
	contains(t, succeed(t, "profile p.json --all-boards"), "xc7z045", "xczu7ev", "xczu9eg", "xc7z020 fits")
	contains(t, succeed(t, "profile p.json --all-boards --systolic 32"), "1064 dsp, of 220 (runs out at stem)", "xczu7ev 32×32 fits")
	contains(t, succeed(t, "profile p.json --roofline --board xc7z020"), "wrote roofline.png")
	contains(t, succeed(t, "trace p.json --top 3 --perfetto t.json"), "the 3 costliest", "gru", "bandwidth", "wrote t.json")
	if top := decode[sim.Ranking](t, succeed(t, "trace p.json --top 1 --json")); len(top.Ops) != 1 || decode[object](t, read("t.json"))["traceEvents"] == nil {
		t.Errorf("got %+v", top)
	}
	write(t, "q.json", []byte(succeed(t, "profile p.json --board xc7z020 --set units.array.matrix.fill_cycles=0 --json")))
	if d := decode[sim.Difference](t, succeed(t, "profile diff p.json q.json --json")); d.Totals[0].After >= d.Totals[0].Before || len(d.Ops) == 0 {
		t.Errorf("an array with no skew gives %v", &d)
	}
	contains(t, succeed(t, "sweep --spec kws.yaml --boards xc7z020,xczu9eg --systolic 8,32x32 --quant w8a8 --calib data.npz --data data.npz --out out"), "Pareto", "accuracy", "Infeasible: 1 point")
	if rows := strings.Count(read("out/results.csv"), "\n"); rows != 5 || !strings.HasPrefix(read("out/pareto.png"), "\x89PNG") {
		t.Errorf("%d rows, or no plot", rows)
	}
}

func TestSweepOfRefusalsSucceeds(t *testing.T) {
	workspace(t)
	stdout, _, status := npusim(t, "sweep --spec net.onnx --boards xc7z020 --set units.vector.vector.types=[f32,i8],[f32] --json --out out")
	if r := decode[sweep.Results](t, stdout); status != 0 || len(r.Points) != 2 || r.Points[0].Fits || !strings.Contains(r.Points[0].Reason, "--quant") {
		t.Errorf("status %d: %s", status, stdout)
	}
}

func TestBadSweepsAndTraces(t *testing.T) {
	workspace(t)
	write(t, "p.json", []byte(succeed(t, "profile --spec net.onnx --board systolic --json")))
	const start = "sweep --spec net.onnx --out out --boards systolic"
	for line, want := range map[string]string{
		start + ",":                                      "empty name",
		start + " --systolic 8x16":                       "square",
		start + " --set clock_mhz":                       "path and its values",
		start + " --shard 0/2":                           "from 1 to N",
		start + " --shard 3/2":                           "from 1 to N",
		start + " --quant w8a8,w9":                       "w9",
		start + " --calib x.npz":                         "needs --quant",
		"sweep merge a b":                                "--out is missing",
		"trace p.json --top -1":                          "--top",
		"profile diff p.json":                            "missing",
		"devices systolic --schema":                      "leave it out",
		"profile p.json --board systolic --systolic 4,8": "npusim sweep",
	} {
		fail(t, statusUsage, line, want)
	}
	for line, want := range map[string]string{
		start + " --set units.array.matrix.row=4": `did you mean "rows"`,
		start + " --data none.npz":                "none.npz",
		start + " --out p.json":                   "p.json",
		"sweep merge .":                           "not a sweep's folder",
		"trace p.json --perfetto p.json":          "same file",
		"profile diff p.json net.onnx":            "not an npulab profile",
	} {
		fail(t, statusFailed, line, want)
	}
}
