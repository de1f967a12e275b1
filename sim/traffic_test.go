package sim_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/sim"
)

// checkDRAM holds each figure of DRAM traffic to the bandwidth in the device's file.
func checkDRAM(t *testing.T, p *program.Program, profile *sim.Profile) {
	t.Helper()
	memory := p.Device.Memories[p.Device.GlobalMemory]
	limit := memory.Bandwidth.PerCycle(p.Device.ClockMHz)
	if limit > 0 && profile.DRAMBytesPerCycle > limit {
		t.Errorf("the peak is %v bytes a cycle, and the memory has %v", profile.DRAMBytesPerCycle, limit)
	}
	var dram, global int64
	for _, op := range profile.Ops {
		dram, global = dram+op.DRAMBytes, global+op.Bytes
		if op.DRAMBytes > op.Bytes || float64(op.DRAMBytes) > float64(op.Cycles)*profile.DRAMBytesPerCycle+0.5 {
			t.Errorf("%+v beats %v bytes a cycle", op, profile.DRAMBytesPerCycle)
		}
	}
	if dram != profile.DRAMBytes || global != profile.GlobalBytes || memory.Cache == nil && dram != global {
		t.Errorf("the operators have %d and %d bytes, and the totals %d and %d", dram, global, profile.DRAMBytes, profile.GlobalBytes)
	}
	// What does not fit in the cache has to come from the memory at least once.
	if weights := profile.Footprint.WeightBytes; memory.Cache != nil && p.Footprint() > int64(memory.Cache.Size) && dram < min(weights*15/16, global)/2 {
		t.Errorf("%d bytes reach the memory, with %d of weights", dram, weights)
	}
}

func TestNoDeviceBeatsItsMemory(t *testing.T) {
	large := npu.NewGraph("large")
	large.Output("y", npu.Softmax(npu.MatMul(large.Input("x", npu.F32, 2048, 8192), large.ShapeOnly("w", npu.F32, 8192, 8192)), -1))
	for _, name := range devices.Names() {
		for _, g := range []*npu.Graph{large, must(models.Load("zoo:kws"))} {
			p := must(compiler.Compile(must(quant.Quantize(g, quant.W4A8)), must(devices.Get(name)), compiler.AllowOverflow()))
			checkDRAM(t, p, must(sim.Time(p)))
		}
	}
}

func TestCacheHitsAreNoDRAMTraffic(t *testing.T) {
	const n = 8192
	g := npu.NewGraph("product")
	g.Output("y", npu.MatMul(g.Input("x", npu.F16, n, n), g.ShapeOnly("w", npu.F16, n, n)))
	p := must(compiler.Compile(g, must(devices.Get("ascend-a2"))))
	profile := must(sim.Time(p))
	checkDRAM(t, p, profile)
	if each := int64(2 * n * n); profile.DRAMBytes < 3*each || profile.GlobalBytes < 4*profile.DRAMBytes {
		t.Errorf("%d of %d bytes reach the memory, and each matrix has %d", profile.DRAMBytes, profile.GlobalBytes, each)
	}
	if hbm := profile.Energy[slices.IndexFunc(profile.Energy, func(e sim.EnergyPart) bool { return e.Name == "hbm" })]; hbm.Count < float64(profile.DRAMBytes) || hbm.Count > 1.1*float64(profile.DRAMBytes) {
		t.Errorf("the memory's energy is for %v bytes, of %d", hbm.Count, profile.DRAMBytes)
	}
	trace := filepath.Join(t.TempDir(), "trace.json")
	if err := profile.SavePerfetto(trace); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		profile.String():                    devices.Size(profile.DRAMBytes).String() + ", which misses the cache",
		profile.Top(1).String():             "with hits",
		sim.Diff(profile, profile).String(): "global_bytes",
		string(must(os.ReadFile(trace))):    "DRAM, behind the cache",
	} {
		if !strings.Contains(text, want) || !strings.Contains(text, "f16") {
			t.Errorf("%q or the type is missing from\n%.2000s", want, text)
		}
	}
}

func TestARunInTheCacheHasNoPeakBandwidth(t *testing.T) {
	for board, want := range map[string]bool{"ascend-a2": false, "systolic": true} {
		p := must(sim.Time(must(compiler.Compile(must(models.Load("zoo:kws")), must(devices.Get(board))))))
		if p.DRAMBytes > 0 != want || strings.Contains(p.String(), "peak bandwidth") != want {
			t.Errorf("got\n%v", p)
		}
	}
}

func TestComputeType(t *testing.T) {
	net := must(models.Load("zoo:kws"))
	add := npu.NewGraph("add")
	add.Output("y", npu.Add(add.Input("a", npu.I32, 64), add.Input("b", npu.I32, 64)))
	for _, c := range []struct {
		g           *npu.Graph
		board, want string
	}{
		{net, "systolic", "f32"},
		{net, "npu3720", "f16"},
		{must(quant.Quantize(net, quant.W4A8)), "pccx-v002", "i8"},
		{must(quant.Quantize(net, quant.W4A16)), "ascend-950", "f16"},
		{add, "systolic", "i32"},
	} {
		if got := must(sim.Time(must(compiler.Compile(c.g, must(devices.Get(c.board)))))).ComputeType; got != c.want {
			t.Errorf("%s on %s computes in %q, want %q", c.g.Name(), c.board, got, c.want)
		}
	}
}

func TestVersion1ProfileOfACachedDevice(t *testing.T) {
	const old = "testdata/version1-cached.json"
	again := filepath.Join(t.TempDir(), "again.json")
	if err := must(sim.LoadProfile(old)).Save(again); err != nil {
		t.Fatal(err)
	}
	var was, is map[string]any
	if json.Unmarshal(must(os.ReadFile(old)), &was) != nil || json.Unmarshal(must(os.ReadFile(again)), &is) != nil {
		t.Fatal("a profile is not JSON")
	}
	lastOp := is["ops"].([]any)[1].(map[string]any)
	if is["global_bytes"] != was["dram_bytes"] || is["global_bytes_per_cycle"] != was["dram_bytes_per_cycle"] || is["format_version"] != 7.0 ||
		is["dram_bytes"] != nil || lastOp["dram_bytes"] != nil || lastOp["bytes"] != was["dram_bytes"] {
		t.Errorf("it is saved as %v", is)
	}
	p := must(sim.LoadProfile(again))
	if text := p.String(); !strings.Contains(text, "unknown: the profile was saved without it") || strings.Contains(text, "peak bandwidth") || strings.Contains(sim.Diff(p, p).String(), "dram_bytes") {
		t.Errorf("it shows DRAM traffic that it does not know:\n%s", text)
	}
}
