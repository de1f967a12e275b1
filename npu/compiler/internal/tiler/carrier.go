package tiler

import (
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/internal/carrier"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

// carrierOf returns the stock operator whose place a node takes on a unit, or nil.
func carrierOf(v *npu.Value, unit *machine.Unit) *devices.Carrier {
	if v.Op().Kernel == nil || !unit.IsPrebuilt() {
		return nil
	}
	c, _ := carrier.Choose(unit.Vector.Carriers, v)
	if c == nil || !unit.Computes(npu.LookupOp(c.Op), append([]npu.DType{c.Out}, c.In...)...) {
		return nil
	}
	return c
}

// carrierChunks returns the steps that a kernel's carrier would be tiled with.
func (t *tiler) carrierChunks(c *devices.Carrier, p vectorProblem, unit *machine.Unit) ([]int, error) {
	p.op.Steps = carrierSteps(c, p.op.Steps, len(p.in))
	stock, err := t.planVector(p, unit, t.memoryOf(unit))
	if err == nil && t.WillSearch {
		stock, err = t.searcher.Improve(stock, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("its carrier %s: %w", carrier.Describe(c), err)
	}
	return stock.Steps(), nil
}

// carrierSteps puts the carrier in the place of the last step, which is the kernel's.
func carrierSteps(c *devices.Carrier, steps []tile.Step, inputs int) []tile.Step {
	last := len(steps) - 1
	args := steps[last].Args
	first := min(len(args), 2)
	steps = append(slices.Clone(steps[:last]), tile.Step{Op: c.Op, DType: c.Out, Args: args[:first]})
	for _, arg := range args[first:] {
		steps = append(steps, tile.Step{Op: c.Op, DType: c.Out, Args: []int{inputs + len(steps) - 1, arg}})
	}
	return steps
}
