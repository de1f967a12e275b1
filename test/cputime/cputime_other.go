//go:build !unix

package cputime

import "time"

var start = time.Now()

// Seconds falls back on the wall clock.
func Seconds() float64 { return time.Since(start).Seconds() }
