package calibrate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/timing"
)

// bench simulates the measurements for trial values of the parameters, and remembers what it found.
// A fault aborts the whole fit.
type bench struct {
	ctx        context.Context
	device     *devices.Device
	measured   []Measurement
	graphs     []*npu.Graph
	parameters []*parameter

	programs map[trial]*program.Program
	known    map[trial]float64
}

// trial is a measurement, the values for which it is compiled, and those with which it is then timed.
type trial struct {
	point           int
	compiled, timed string
}

func newBench(ctx context.Context, d *devices.Device, measured []Measurement, parameters []string) *bench {
	abort.Check(d.Validate())
	if len(measured) == 0 {
		abort.Withf("there are no measurements")
	}
	b := &bench{ctx: ctx, device: d, measured: measured, programs: map[trial]*program.Program{}, known: map[trial]float64{}}
	for i, text := range parameters {
		p := newParameter(d, text)
		if slices.ContainsFunc(b.parameters[:i], func(other *parameter) bool { return other.path == p.path }) {
			abort.Withf("%s is named twice", p.path)
		}
		b.parameters = append(b.parameters, p)
	}
	for i, m := range measured {
		m.blameFor(func() {
			b.graphs = append(b.graphs, m.graph(ctx))
			b.variant(i, b.start()) // That checks its settings.
		})
	}
	return b
}

func (b *bench) start() []float64 {
	return lists.Map(b.parameters, func(p *parameter) float64 { return p.start })
}

func (b *bench) with(values []float64) *devices.Device {
	d := b.device.Clone()
	for i, p := range b.parameters {
		abort.Check(d.Set(p.path, p.format(values[i])))
	}
	return d
}

// variant returns the device as it was set up for one measurement.
func (b *bench) variant(point int, values []float64) *devices.Device {
	d, set := b.with(values), b.measured[point].Set
	for _, path := range slices.Sorted(maps.Keys(set)) {
		abort.Check(d.Set(path, set[path]))
	}
	abort.Check(d.Validate())
	return d
}

// ratios returns simulated over measured time. Programs compiled for one set of
// values are timed with another, which costs far less than compiling again.
func (b *bench) ratios(points []int, compiled, timed []float64) []float64 {
	return lists.Map(points, func(point int) float64 {
		key := trial{point, fmt.Sprint(compiled), fmt.Sprint(timed)}
		if _, ok := b.known[key]; !ok {
			b.measured[point].blameFor(func() { b.known[key] = b.ratio(point, compiled, timed) })
		}
		return b.known[key]
	})
}

func (b *bench) ratio(point int, compiled, timed []float64) float64 {
	retimed := *b.compile(point, compiled)
	retimed.Device = b.variant(point, timed)
	result := abort.Must(timing.Time(b.ctx, &retimed))
	return float64(result.Total) / b.measured[point].cycles(retimed.Device.ClockMHz)
}

func (b *bench) compile(point int, values []float64) *program.Program {
	key := trial{point: point, compiled: fmt.Sprint(values)}
	if p := b.programs[key]; p != nil {
		return p
	}
	p := abort.Must(compiler.Compile(b.graphs[point], b.variant(point, values), compiler.WithContext(b.ctx)))
	// Every leave-one-out fit begins at the start values, so only those programs are used again.
	start := fmt.Sprint(b.start())
	maps.DeleteFunc(b.programs, func(old trial, _ *program.Program) bool { return old.point == point && old.compiled != start })
	b.programs[key] = p
	return p
}
