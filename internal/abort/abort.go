// Package abort lets a parser, a checker, a search or an interpreter stop at its first fault from any
// depth, so that its functions can return values alone. Its entry point defers [Catch], or calls [Try].
// No abort crosses an exported function of a library, and code that is only a call or two deep returns its errors.
package abort

import "fmt"

type fault struct{ error }

// With unwinds to the nearest [Catch].
func With(err error) { panic(fault{err}) }

// Withf is [With] for a new error.
func Withf(format string, args ...any) { With(fmt.Errorf(format, args...)) }

// Check calls [With] unless err is nil.
func Check(err error) {
	if err != nil {
		With(err)
	}
}

// Must is [Check] for the results of a call.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Catch sets *err if [With] was called. Other panics go on.
func Catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case fault:
		*err = r.error
	default:
		panic(r)
	}
}

// Try returns the error with which work aborts, or nil.
func Try(work func()) (err error) {
	defer Catch(&err)
	work()
	return nil
}
