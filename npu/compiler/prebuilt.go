package compiler

import (
	"fmt"
	"slices"

	"npulab/npu"
	"npulab/npu/internal/carrier"
	"npulab/npu/machine"
	"npulab/npu/tile"
)

func isPrebuilt(u *machine.Unit) bool { return u.Vector != nil && u.Vector.Prebuilt }

// sharesKernel reports whether a unit may compute a node in the kernel of its user.
func sharesKernel(u *machine.Unit, in, user *npu.Value) bool {
	return !isPrebuilt(u) || in.Source() == user.Source() && in.Op().Kernel == nil && user.Op().Kernel == nil
}

// maxPostSteps is how far from its product a post-processing unit follows the sums.
const maxPostSteps = 8

// followsProduct reports whether a node is made from a product's sums by a few steps that the unit has.
func followsProduct(u *machine.Unit, v *npu.Value, steps int) bool {
	return v != nil && steps > 0 && slices.ContainsFunc(v.Inputs(), func(in *npu.Value) bool {
		op := in.Op()
		passes := op.Name == "Reshape" || op.Name == "Transpose" || op.Kind == npu.KindElementwise && u.Computes(op, typesOf(in)...)
		return in.Shape().Len() == v.Shape().Len() && (op.Kind == npu.KindDot || passes && followsProduct(u, in, steps-1))
	})
}

// carrierChunks returns the steps that a kernel's carrier would be tiled with, or nil if it has none.
func (t *tiler) carrierChunks(v *npu.Value, p vectorProblem, unit *machine.Unit) ([]int, error) {
	if v.Op().Kernel == nil || !isPrebuilt(unit) {
		return nil, nil
	}
	c, _ := carrier.Choose(v)
	if c == nil || !unit.Computes(npu.LookupOp(c.Op), c.In, c.Out) {
		return nil, nil
	}
	p.op.Steps = carrierSteps(c, p.op.Steps, len(p.in))
	stock, err := t.planVector(p, unit, t.memoryOf(unit))
	if err == nil && t.enabled("search-tiles") {
		stock, err = t.solve(stock.problem, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("its carrier %v: %w", c, err)
	}
	return stock.steps, nil
}

// carrierSteps puts the carrier in the place of the last step, which is the kernel's.
func carrierSteps(c *carrier.Carrier, steps []tile.Step, inputs int) []tile.Step {
	last := len(steps) - 1
	args := steps[last].Args
	first := min(len(args), 2)
	steps = append(slices.Clone(steps[:last]), tile.Step{Op: c.Op, DType: c.Out, Args: args[:first]})
	for _, arg := range args[first:] {
		steps = append(steps, tile.Step{Op: c.Op, DType: c.Out, Args: []int{inputs + len(steps) - 1, arg}})
	}
	return steps
}
