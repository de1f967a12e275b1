// Package abort lets a parser stop at its first fault from any depth, so that
// its functions can return values alone. Its entry point defers [Catch].
package abort

import "fmt"

type fault struct{ error }

// With unwinds to the nearest [Catch].
func With(err error) { panic(fault{err}) }

// Withf is [With] for a new error.
func Withf(format string, args ...any) { With(fmt.Errorf(format, args...)) }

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
