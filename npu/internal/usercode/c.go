package usercode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"npulab/npu"
	"npulab/npu/internal/sandbox"
)

// C builds a source, and returns the kernels of the given names, or with no name, all that it has.
func C(ctx context.Context, source sandbox.Source, s Settings, names ...string) ([]*npu.Kernel, error) {
	built, err := sandbox.Build(ctx, source)
	if err == nil && len(names) == 0 {
		if names, err = built.Kernels(); err == nil && len(names) == 0 {
			err = errors.New("the source has no kernel; " + sandbox.Forms)
		}
	}
	switch {
	case err != nil && len(names) > 0:
		return nil, blame(names[0], err)
	case err != nil && sandbox.GuessName(source.Text) != "":
		return nil, blame(sandbox.GuessName(source.Text), err)
	case err != nil:
		return nil, err
	}
	kernels := make([]*npu.Kernel, len(names))
	for i, name := range names {
		if kernels[i], err = fromWasm(ctx, name, built, s); err != nil {
			return nil, err
		}
	}
	return kernels, nil
}

// fromWasm returns a kernel of code that is built already.
func fromWasm(ctx context.Context, name string, built *sandbox.Code, s Settings) (*npu.Kernel, error) {
	f, err := built.Function(name)
	if err != nil {
		return nil, blame(name, err)
	}
	if f.Cost != "" && s.Cost == 0 {
		if s.Cost, err = strconv.ParseFloat(f.Cost, 64); err != nil || s.Cost <= 0 {
			return nil, blame(name, fmt.Errorf("NPU_COST takes a plain positive number, not %s", f.Cost))
		}
	}
	signature := cmp.Or(s.Signature, f.Signature)
	if signature == "" && f.Scalars > 0 {
		signature = floats(f.Scalars, 1)
	}
	d := s.definition(signature)
	d.Version, d.C = formatVersion, built
	return define(ctx, name, d, nil)
}

func (k *kernel) loadC() error {
	f, err := k.C.Function(k.Name)
	if err != nil {
		return err
	}
	if f.Scalars > 0 {
		k.code = func(_ context.Context, b *batch) error { return f.Map(b.out, b.in, b.counts) }
		return k.needScalars(f.Scalars, 1)
	}
	var types []npu.DType
	for _, o := range slices.Concat(k.In, k.Out) {
		if types = append(types, cmp.Or(o.DType, npu.F32)); !slices.Contains(sandbox.Types, cmp.Or(o.DType, npu.F32)) {
			return fmt.Errorf("C kernels take the types %v, not %v", sandbox.Types, o.DType)
		}
	}
	k.code = func(ctx context.Context, b *batch) error {
		operands := make([]sandbox.Operand, len(types))
		for i, shape := range slices.Concat(b.inShape, b.outShape) {
			operands[i] = sandbox.Operand{DType: types[i], Shape: shape, Output: i >= len(b.in)}
		}
		for i, values := range b.in {
			operands[i].Values = values
		}
		operands[len(b.in)+b.output].Values = b.out
		return f.Rows(ctx, b.rows, operands, b.counts)
	}
	return nil
}
