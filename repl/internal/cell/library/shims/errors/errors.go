// Package errors stands in for the generic functions of its namesake.
package errors

import "errors"

// AsType is errors.AsType.
func AsType[E error](err error) (E, bool) {
	var target E
	ok := errors.As(err, any(&target))
	return target, ok
}
