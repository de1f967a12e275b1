// Package calibrate holds a device against measured times. [Fit] finds the values of named
// parameters that explain them best, and [Lock] fails when the device has drifted from them.
// docs/accuracy.md describes the file of measurements.
package calibrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"npulab/internal/abort"
	"npulab/internal/lists"
	"npulab/internal/progress"
	"npulab/npu/devices"
)

// Option changes how [Fit] and [Lock] work.
type Option func(*settings)

type settings struct {
	ctx       context.Context
	tolerance float64
}

// WithContext stops the work when ctx ends.
func WithContext(ctx context.Context) Option { return func(s *settings) { s.ctx = ctx } }

// Tolerance sets the largest error that [Lock] accepts, in percent. The default is 10.
func Tolerance(percent float64) Option { return func(s *settings) { s.tolerance = percent } }

func newSettings(opts []Option) settings {
	return *lists.Configure(&settings{ctx: context.Background(), tolerance: 10}, opts)
}

// compare simulates each measurement on the device as it is.
func compare(d *devices.Device, measured []Measurement, opts ...Option) (_ *Report, err error) {
	defer abort.Catch(&err)
	return newBench(newSettings(opts).ctx, d, measured, nil).report(nil), nil
}

// errDrift is what the error of [Lock] wraps when a simulated time is too far from the measured one.
var errDrift = errors.New("the device has drifted from its measurements")

// Lock simulates each measurement, and fails if any error is past the [Tolerance]. It then returns the report too.
func Lock(d *devices.Device, measured []Measurement, opts ...Option) (*Report, error) {
	tolerance := newSettings(opts).tolerance
	if !(tolerance > 0) {
		return nil, fmt.Errorf("the tolerance must be a positive percentage, not %g", tolerance)
	}
	r, err := compare(d, measured, opts...)
	if err != nil {
		return nil, err
	}
	var drifted []string
	for _, p := range r.Points {
		if math.Abs(p.ErrorPercent) > tolerance {
			drifted = append(drifted, fmt.Sprintf("%q by %+.1f%%", p.Name, p.ErrorPercent))
		}
	}
	if drifted != nil {
		return r, fmt.Errorf("%w, past ±%g%%: %s", errDrift, tolerance, strings.Join(drifted, ", "))
	}
	return r, nil
}

// Fit finds values for the parameters that bring the simulated times nearest to the measured
// ones, by least squares on the logarithms of their ratios. It does not change d.
//
// A parameter is a path of [devices.Device.Set] to a time or a rate, perhaps with its
// range: "call_cycles", "memories.ddr.bandwidth=5GB/s..19GB/s". The search starts from the device's value.
//
// If there are more measurements than parameters, the fit is redone without each
// measurement in turn, from the same start, to see how well it predicts that one.
func Fit(d *devices.Device, measured []Measurement, parameters []string, opts ...Option) (_ *Report, err error) {
	defer abort.Catch(&err)
	if len(parameters) == 0 {
		return nil, errors.New("name at least one parameter to fit, such as call_cycles")
	}
	ctx := newSettings(opts).ctx
	b := newBench(ctx, d, measured, parameters)
	if len(parameters) > len(measured) {
		return nil, fmt.Errorf("%d parameters cannot be told apart by %d measured times; fit fewer, or measure more", len(parameters), len(measured))
	}
	task := progress.Start(ctx, "fit", 1+len(measured))
	defer task.Done()
	b.scaleParameters()
	r := b.report(b.fit(lists.Indices(measured)))
	for i := 0; i < len(measured) && len(measured) > len(parameters); i++ {
		task.Add(1)
		r.Points[i].LeftOutPercent = new(b.leaveOut(i))
	}
	r.summarize()
	r.Device.Validation = &devices.Validation{Summary: r.claim(), Digest: r.Device.Digest()}
	return r, nil
}

// leaveOut returns the error on a point, in percent, of a fit to all the others.
func (b *bench) leaveOut(point int) float64 {
	values := b.fit(slices.Delete(lists.Indices(b.measured), point, point+1))
	return 100 * (b.ratios([]int{point}, values, values)[0] - 1)
}
