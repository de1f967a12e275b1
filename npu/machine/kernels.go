package machine

import (
	"cmp"
	"slices"

	"npulab/npu"
	"npulab/npu/devices"
)

// kernelRates returns how the unit runs users' kernels, if it does. A host takes every type.
func (u *Unit) kernelRates() (rates devices.KernelRates, ok bool) {
	if u.Host != nil {
		return devices.KernelRates{Cycles: u.Host.Cycles}, true
	}
	if u.Vector == nil || !u.Vector.Programmable {
		return rates, false
	}
	if u.Vector.KernelRates != nil {
		rates = *u.Vector.KernelRates
	}
	if rates.Lanes = cmp.Or(rates.Lanes, u.Vector.Lanes); rates.Types == nil {
		rates.Types = slices.Concat(u.Vector.Types, u.Vector.Converts)
	}
	if rates.Cycles == nil {
		rates.Cycles = u.Vector.Cycles
	}
	return rates, true
}

// KernelCost returns the cycles, in the terms of the unit's own costs, and the operations
// that a user's kernel spends on a row or an element. It fails if the unit cannot run the kernel.
func (u *Unit) KernelCost(k *npu.Kernel, rows []npu.Shape) (cycles, operations float64, ok bool) {
	rates, ok := u.kernelRates()
	if !ok || k.Work == nil {
		return 0, 0, false
	}
	work, err := k.Work(rows)
	cycles, operations, ok = work.Declared, work.Declared, err == nil
	for _, count := range work.Counted {
		each, has := rates.Cycles[count.Name]
		if op := npu.LookupOp(count.Name); op != nil {
			each, has = rates.Cycles.Of(op)
		}
		cycles, operations, ok = cycles+float64(each*count.Times), operations+count.Times, ok && has
	}
	if u.Vector != nil {
		cycles *= float64(u.Vector.Lanes) / float64(rates.Lanes)
	}
	return cycles, operations, ok
}

// RunsKernel reports whether the unit can run a user's kernel on rows of the given shapes and types.
func (u *Unit) RunsKernel(k *npu.Kernel, rows []npu.Shape, types ...npu.DType) bool {
	rates, _ := u.kernelRates()
	_, _, ok := u.KernelCost(k, rows)
	return ok && (u.Host != nil || !slices.ContainsFunc(types, func(t npu.DType) bool { return !slices.Contains(rates.Types, t) }))
}
