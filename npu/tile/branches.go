package tile

import (
	"iter"
	"slices"

	"npulab/npu/internal/branch"
)

// Condition is an outcome of a flag: a tensor of one bool in global memory.
type Condition struct {
	Flag  int  `json:"flag"`
	Holds bool `json:"holds"`
}

// Side is a [Condition], with the number of the call that sets its flag.
type Side = branch.Side[int]

// Conditions returns those that some sides stand for.
func Conditions(sides []Side) (all []Condition) {
	for _, s := range sides {
		all = append(all, Condition{s.Condition, s.Holds})
	}
	return all
}

// Branches returns, for each call, the sides that must all be taken for it to run, outer ones first. Those are its own
// conditions, and any that all the readers of its results have, if the flag is set by then. So only a branch's last calls need stating.
func (m *Module) Branches() [][]Side {
	sides := make([][]Side, len(m.Calls))
	if !slices.ContainsFunc(m.Calls, func(c Call) bool { return len(c.When) > 0 }) {
		return sides
	}
	lastWrite := slices.Repeat([]int{-1}, len(m.Tensors))
	for i := range m.Calls {
		for tensor := range m.touched(&m.Calls[i], true) {
			lastWrite[tensor] = i
		}
	}
	needs := branch.Needs[int, int]{}
	for _, port := range m.Outputs {
		needs.Read(port.Tensor, nil)
	}
	for i, call := range slices.Backward(m.Calls) {
		own := branch.Needs[int, int]{}
		for tensor := range m.touched(&call, true) {
			if wanted, isRead := needs[tensor]; isRead {
				own.Read(i, wanted)
			}
		}
		sides[i] = branch.KnownBefore(own[i], i)
		for _, c := range call.When {
			sides[i] = branch.With(sides[i], Side{Condition: c.Flag, Holds: c.Holds, Known: lastWrite[c.Flag]})
		}
		for _, c := range call.When {
			needs.Read(c.Flag, branch.KnownBefore(sides[i], lastWrite[c.Flag]))
		}
		for tensor := range m.touched(&call, false) {
			needs.Read(tensor, sides[i])
		}
	}
	return sides
}

// touched yields the tensors that a call writes, or those that it reads, with their views, some of them more than once.
func (m *Module) touched(call *Call, writes bool) iter.Seq2[int, *Layout] {
	return func(yield func(int, *Layout) bool) {
		k := m.Kernels[call.Callee]
		for param := range k.Params {
			if ids := k.Picker(param); ids >= 0 && !writes && !yield(call.Args[ids].Tensor, &call.Args[ids].Layout) {
				return
			}
		}
		for op := range Ops(k.Body) {
			for ref := range op.Refs() {
				if ref.Global && (ref == &op.Out) == writes && !yield(call.Args[ref.ID].Tensor, &call.Args[ref.ID].Layout) {
					return
				}
			}
		}
	}
}
