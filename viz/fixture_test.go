package viz

import (
	"fmt"
	"math"
	"math/rand/v2"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/quant"
	"npulab/npu/ref"
	"npulab/npu/timing"
	"npulab/sim"
)

// sample is a profile of a launch and then ops operators, each a loop of iterations
// in which the array waits for a load. Every fourth has no MACs.
func sample(ops int, iterations int64) *sim.Profile {
	random := rand.New(rand.NewPCG(1, 2))
	p := &sim.Profile{
		Model: "net", Device: "board", ClockMHz: 400, Fits: true, DRAMBytesPerCycle: 40, TotalCycles: 400,
		Ops: []sim.OpProfile{{Name: "launch", Type: "Launch", Cycles: 400, Bound: "latency"}},
		Units: []sim.UnitProfile{
			{Name: "load", Kind: "copy", Copies: 1},
			{Name: "array", Kind: "matrix", Copies: 4, PeakMACsPerCycle: 2048},
			{Name: "gemv", Kind: "matrix", Copies: 1, PeakMACsPerCycle: 128},
			{Name: "cpu", Kind: "host", Copies: 1, PeakMACsPerCycle: 12},
		},
		Timeline: timing.Timeline{Lanes: []string{"load", "array", "gemv", "cpu"}},
	}
	for i := range ops {
		start, period := timing.Cycles(p.TotalCycles), timing.Cycles(100+random.IntN(900))
		op := sim.OpProfile{Name: fmt.Sprintf("layer%d/conv", i), Type: "Conv", Cycles: int64(period) * iterations, Bound: bounds[i%3].name}
		first := len(p.Timeline.Entries)
		spans := []timing.Span{{Lane: 3, Start: start, End: start + period}}
		if op.Bytes = int64(float64(op.Cycles) * 40 * math.Pow(30, -random.Float64())); i%4 == 3 {
			op.Name, op.Type = fmt.Sprintf("layer%d/softmax", i), "Softmax"
		} else {
			op.MACs = int64(float64(op.Cycles) * 2048 * math.Pow(100, -random.Float64()))
			loaded := start + period*timing.Cycles(1+random.IntN(8))/10
			spans = []timing.Span{{Start: start, End: loaded}, {Lane: 1, Start: start, End: loaded, Stalled: true}, {Lane: 1, Start: loaded, End: start + period}}
		}
		for _, s := range spans {
			p.Timeline.Entries = append(p.Timeline.Entries, timing.Entry{Span: s})
		}
		p.Timeline.Entries = append(p.Timeline.Entries, timing.Entry{Repeat: &timing.Repeat{First: first, End: first + len(spans), Times: iterations - 1, Period: period}})
		p.Ops, p.TotalCycles, p.MACs = append(p.Ops, op), p.TotalCycles+op.Cycles, p.MACs+op.MACs
	}
	return p
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// compiled is a quantized matrix product and an activation on a built-in device.
func compiled(device string, m, k, n int) *program.Program {
	g := npu.NewGraph("mlp")
	g.Output("y", npu.GELU(npu.MatMul(g.Input("x", npu.F32, m, k), g.Const("w", ref.Randn(1, k, n)))))
	return must(compiler.Compile(must(quant.Quantize(g, quant.W4A8)), must(devices.Get(device))))
}

func simulated(device string, m, k, n int) *sim.Profile {
	return must(sim.Time(compiled(device, m, k, n)))
}

var testedDevices = []string{"ascend-a2", "pccx-v002", "systolic"}

var plotters = map[string]func(*sim.Profile) *Plot{"timeline": Timeline, "roofline": func(p *sim.Profile) *Plot { return Roofline(p) }}
