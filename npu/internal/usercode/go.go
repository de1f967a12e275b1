package usercode

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"npulab/npu"
	"npulab/npu/internal/scalar"
)

// Go returns a kernel of a function: translated if it can be, and otherwise to run as it is.
func Go(ctx context.Context, name string, fn Function, s Settings) (*npu.Kernel, error) {
	f, err := newFunction(fn)
	if err != nil {
		return nil, blame(name, err)
	}
	d := s.definition(cmp.Or(s.Signature, floats(f.inputs, f.outputs)))
	if err = errors.New("it works on slices"); !f.overSlices {
		d.Program, err = fn.Translate(fn.Value)
	}
	if err != nil {
		d.Untranslated, d.Identity = err.Error(), rand.Text()
	}
	return define(ctx, name, d, f)
}

// Translated returns a kernel of a function that is translated already.
func Translated(ctx context.Context, name string, program *scalar.Program, s Settings) (*npu.Kernel, error) {
	d := s.definition(cmp.Or(s.Signature, floats(program.Params, len(program.Results))))
	d.Program = program
	return define(ctx, name, d, nil)
}

// Reference returns a function as a kernel of another's signature, to run as it is. It is not tried.
func Reference(of *npu.Kernel, fn Function) (*npu.Kernel, error) {
	name := of.Name + "'s reference"
	f, err := newFunction(fn)
	if err != nil {
		return nil, blame(name, err)
	}
	k, err := build(name, Settings{}.definition(of.Signature()), f)
	if err != nil {
		return nil, blame(name, err)
	}
	return k.Kernel, nil
}

func (k *kernel) loadProgram() error {
	runner, err := scalar.NewRunner(k.Program)
	if err != nil {
		return err
	}
	k.code = func(_ context.Context, b *batch) error { return runner.Run(b.output, b.out, b.in, b.counts) }
	return k.needScalars(k.Program.Params, len(k.Program.Results))
}

// loadFunction takes nil for a kernel from a profile, which can only be timed.
func (k *kernel) loadFunction(f *function) error {
	k.Unsaved = fmt.Sprintf("a file cannot hold a Go function that runs as it is (%s); "+
		"write it in C, in the tile language, or in a cell as a scalar function of arithmetic, branches and math calls", k.Untranslated)
	switch {
	case f == nil:
		k.code = func(context.Context, *batch) error {
			return errors.New("its Go function was not saved, so it can be timed but not run")
		}
		return nil
	case f.overSlices:
		k.code = f.guarded(func(b *batch) error { return f.callOnRows(k.Kernel, b) })
		if f.slices != len(k.In)+len(k.Out) || f.sizes > 0 && f.sizes != len(axisNames(k.In)) {
			return fmt.Errorf("its signature is %q, so its function must take %d slices, the outputs first, and then no ints or one for each named axis; it is a %v",
				k.definition.Signature, len(k.In)+len(k.Out), f.Type())
		}
		return nil
	}
	k.code = f.guarded(f.callOnElements)
	return k.needScalars(f.inputs, f.outputs)
}
