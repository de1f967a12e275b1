//go:build unix

// Package cputime is the clock of benchmarks that must not count waiting for a core.
package cputime

import (
	"syscall"
	"time"
)

// Seconds returns the processor time that the process has used, on all threads.
func Seconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
