package memory

import (
	"errors"
	"runtime/debug"
	"syscall"
)

// A Guard turns into errors the two faults that would end a process in the middle of a
// library call: memory that runs out, and a mapped file of weights that has changed.
type Guard struct {
	mark         MappedMark
	panicOnFault bool
}

// BeginGuard guards the calling function, which writes: defer memory.BeginGuard().End(&err).
func BeginGuard() Guard { return Guard{CheckMapped(), debug.SetPanicOnFault(true)} }

// End sets *err if the call met one of the faults. Other panics go on.
func (c Guard) End(err *error) {
	debug.SetPanicOnFault(c.panicOnFault)
	if fault := recover(); fault != nil {
		if *err = ExplainFault(fault); *err == nil {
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

// ExplainFault returns the error for a recovered panic that is one of the faults, and otherwise nil.
func ExplainFault(fault any) error {
	switch fault := fault.(type) {
	case interface{ Addr() uintptr }:
		return mappedFault(fault.Addr())
	case error:
		if errors.As(fault, new(*Error)) {
			return fault
		}
	}
	return nil
}
