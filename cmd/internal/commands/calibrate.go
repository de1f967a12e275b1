package commands

import (
	"context"
	"errors"
	"fmt"

	"npulab/internal/fileio"
	"npulab/npu/devices"
	"npulab/sim/calibrate"
)

// Measured is a board, and a file of times measured on it.
type Measured struct {
	Board, File string
	JSON        bool
}

func (m *Measured) load(source string) (*devices.Device, []calibrate.Measurement, error) {
	d, err := devices.Parse(m.Board, []byte(source))
	if err != nil {
		return nil, nil, err
	}
	measured, err := calibrate.Read(m.File)
	return d, measured, err
}

func (m *Measured) print(console Console, report *calibrate.Report) error {
	if m.JSON {
		return console.printJSON(report)
	}
	return console.print(fmt.Sprintln(report))
}

// Calibrate is `npusim calibrate`.
type Calibrate struct {
	Measured
	Parameters []string
	// Out may be the board's own file: updating that is what a fit is for.
	Out string
}

// Run fits the parameters, and writes the fitted device if Out is set.
func (c *Calibrate) Run(ctx context.Context, console Console) error {
	source, err := devices.Source(c.Board)
	if err != nil {
		return err
	}
	const format = "device"
	fileio.Adopt(c.Board, format)
	if err := claimOutputs(file{"--out", c.Out}); err != nil {
		return err
	}
	d, measured, err := c.load(source)
	if err != nil {
		return err
	}
	report, err := calibrate.Fit(d, measured, c.Parameters, calibrate.WithContext(ctx))
	if err == nil && c.Out != "" {
		err = writing(ctx, func(context.Context) error { return fileio.WriteBytes(c.Out, format, []byte(report.Rewrite(source))) })
	}
	if err != nil {
		return err
	}
	return c.print(console.avoiding(c.Out), report)
}

// Lock is `npusim lock`.
type Lock struct {
	Measured
	Tolerance float64
}

// Run prints each error, and fails if one is past the tolerance.
func (l *Lock) Run(ctx context.Context, console Console) error {
	if !(l.Tolerance > 0) {
		return Usagef("--tolerance must be a positive percentage, such as 10")
	}
	source, err := devices.Source(l.Board)
	if err != nil {
		return err
	}
	d, measured, err := l.load(source)
	if err != nil {
		return err
	}
	report, err := calibrate.Lock(d, measured, calibrate.Tolerance(l.Tolerance), calibrate.WithContext(ctx))
	if report == nil {
		return err
	}
	return errors.Join(l.print(console, report), err)
}
