package calibrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/program"
	"npulab/npu/timing"
)

// bench simulates the measurements for trial values of the parameters, and remembers what it found.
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

func newBench(ctx context.Context, d *devices.Device, measured []Measurement, parameters []string) (*bench, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	if len(measured) == 0 {
		return nil, errors.New("there are no measurements")
	}
	b := &bench{ctx: ctx, device: d, measured: measured, programs: map[trial]*program.Program{}, known: map[trial]float64{}}
	for i, text := range parameters {
		p, err := newParameter(d, text)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(b.parameters[:i], func(other *parameter) bool { return other.path == p.path }) {
			return nil, fmt.Errorf("%s is named twice", p.path)
		}
		b.parameters = append(b.parameters, p)
	}
	for i, m := range measured {
		g, err := m.graph(ctx)
		if err == nil {
			_, err = b.variant(i, b.start())
		}
		if err != nil {
			return nil, m.blame(err)
		}
		b.graphs = append(b.graphs, g)
	}
	return b, nil
}

func (b *bench) start() (values []float64) {
	for _, p := range b.parameters {
		values = append(values, p.start)
	}
	return values
}

func (b *bench) allBut(left int) (points []int) {
	for i := range b.measured {
		if i != left {
			points = append(points, i)
		}
	}
	return points
}

func (b *bench) with(values []float64) (*devices.Device, error) {
	d := b.device.Clone()
	for i, p := range b.parameters {
		if err := d.Set(p.path, p.format(values[i])); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// variant returns the device as it was set up for one measurement.
func (b *bench) variant(point int, values []float64) (*devices.Device, error) {
	d, err := b.with(values)
	if err != nil {
		return nil, err
	}
	set := b.measured[point].Set
	for _, path := range slices.Sorted(maps.Keys(set)) {
		if err := d.Set(path, set[path]); err != nil {
			return nil, err
		}
	}
	return d, d.Validate()
}

// ratios returns simulated over measured time. Programs compiled for one set of
// values are timed with another, which costs far less than compiling again.
func (b *bench) ratios(points []int, compiled, timed []float64) ([]float64, error) {
	ratios := make([]float64, len(points))
	for i, point := range points {
		key := trial{point, fmt.Sprint(compiled), fmt.Sprint(timed)}
		if _, ok := b.known[key]; !ok {
			ratio, err := b.ratio(point, compiled, timed)
			if err != nil {
				return nil, b.measured[point].blame(err)
			}
			b.known[key] = ratio
		}
		ratios[i] = b.known[key]
	}
	return ratios, nil
}

func (b *bench) ratio(point int, compiled, timed []float64) (float64, error) {
	p, err := b.compile(point, compiled)
	if err != nil {
		return 0, err
	}
	retimed := *p
	if retimed.Device, err = b.variant(point, timed); err != nil {
		return 0, err
	}
	timer, err := timing.NewTimer(retimed.Device)
	if err != nil {
		return 0, err
	}
	result, err := timer.Program(b.ctx, &retimed)
	if err != nil {
		return 0, err
	}
	return float64(result.Total) / b.measured[point].cycles(retimed.Device.ClockMHz), nil
}

func (b *bench) compile(point int, values []float64) (*program.Program, error) {
	key := trial{point: point, compiled: fmt.Sprint(values)}
	if p := b.programs[key]; p != nil {
		return p, nil
	}
	d, err := b.variant(point, values)
	if err != nil {
		return nil, err
	}
	p, err := compiler.Compile(b.graphs[point], d, compiler.WithContext(b.ctx))
	if err != nil {
		return nil, err
	}
	// Every leave-one-out fit begins at the start values, so only those programs are used again.
	start := fmt.Sprint(b.start())
	maps.DeleteFunc(b.programs, func(old trial, _ *program.Program) bool { return old.point == point && old.compiled != start })
	b.programs[key] = p
	return p, nil
}
