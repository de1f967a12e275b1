package compiler

import (
	"context"

	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/ref"
	"npulab/npu/tile"
)

// weightsArg is the position of a product's right operand.
const weightsArg = 1

// packWeights stores each product's weights in the layout that its plan asks for.
func packWeights(c *compilation) error {
	type packing struct {
		tensor int
		layout string
	}
	module, packed, worthIt := c.Tiles, map[packing]int{}, map[*plan]string{}
	for i, p := range c.currentPlans() {
		if p == nil || p.packed == nil {
			continue
		}
		if _, decided := worthIt[p]; !decided {
			worthIt[p] = c.worthPacking(p)
		}
		arg := &module.Calls[i].Args[weightsArg]
		key, value := packing{arg.Tensor, worthIt[p]}, c.weights[arg.Tensor]
		if key.layout == "" || value == nil {
			continue
		}
		if _, ok := packed[key]; !ok {
			t := module.Tensors[arg.Tensor]
			_, t.Len = p.packed.Span()
			t.Constant, packed[key] = foldedConstant(value, p.packed), len(module.Tensors)
			module.Tensors = append(module.Tensors, t)
		}
		arg.Tensor, arg.Layout = packed[key], *p.packed
	}
	dropUnusedTensors(module)
	return nil
}

// worthPacking returns the text of a plan's packed layout, or nothing if a second copy of
// the weights would save under a hundredth. Panels are always made, since the simulator multiplies those in place.
func (c *compilation) worthPacking(p *plan) string {
	if !p.packed.IsPanels(p.kernel.Params[weightsArg].DType.Bits()) {
		plain := *p
		plain.packed = nil
		with, without := c.timer.Estimate(p.routine.Routine, p.call()), c.timer.Estimate(p.routine.Routine, plain.call())
		if without.Likely-with.Likely <= without.Likely/100 {
			return ""
		}
	}
	return p.packed.String()
}

// foldedConstant returns a value's bytes when they are asked for: row-major, or in the given layout of [batch, k, n].
func foldedConstant(v *npu.Value, packed *layout.Layout) *tile.Constant {
	return shared(v, packed, tile.NewConstant(func(ctx context.Context) ([]byte, error) {
		value, err := ref.Eval(v, ref.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		if packed == nil {
			return value.Bytes(), nil
		}
		_, length := packed.Span()
		data := memory.Must[byte](v.DType().Bytes(length))
		if packed.IsPanels(v.DType().Bits()) {
			layout.PackPanels(data, *packed, v.DType(), value.Bytes())
		} else {
			to, from := layout.Whole(data, v.DType(), *packed), layout.Whole(value.Bytes(), v.DType(), layout.Dense(packed.Shape()...))
			new(layout.Copier).Copy(&to, &from)
		}
		return data, nil
	}))
}
