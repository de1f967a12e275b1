// Package guard turns into errors the two faults that would end a process in the middle of a
// library call: memory that runs out, and a mapped file of weights that has changed.
package guard

import (
	"errors"
	"runtime/debug"
	"syscall"

	"npulab/internal/mapped"
	"npulab/internal/memory"
)

// A Call is a guarded call in progress.
type Call struct {
	mark         mapped.Mark
	panicOnFault bool
}

// Begin guards the calling function, which writes: defer guard.Begin().End(&err).
func Begin() Call { return Call{mapped.Check(), debug.SetPanicOnFault(true)} }

// End sets *err if the call met one of the faults. Other panics go on.
func (c Call) End(err *error) {
	debug.SetPanicOnFault(c.panicOnFault)
	if fault := recover(); fault != nil {
		if *err = Explain(fault); *err == nil {
			panic(fault)
		}
	}
	if c.mark > 0 && errors.Is(*err, syscall.EFAULT) { // a system call was given the old bytes
		c.mark--
	}
	if changed := c.mark.Changed(); changed != nil {
		*err = changed
	}
}

// Explain returns the error for a recovered panic that is one of the faults, and otherwise nil.
func Explain(fault any) error {
	switch fault := fault.(type) {
	case interface{ Addr() uintptr }:
		return mapped.Fault(fault.Addr())
	case error:
		if errors.As(fault, new(*memory.Error)) {
			return fault
		}
	}
	return nil
}
