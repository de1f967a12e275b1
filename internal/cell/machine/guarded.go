package machine

import (
	"reflect"
	"regexp"
	"strings"

	"npulab/internal/mapped"
)

var (
	printers   = regexp.MustCompile(`^(fmt\.(Print|Sprint|Fprint|Append|Errorf)|(log|\(\*log\.Logger\))\.(Print|Panic|Fatal))`)
	marshalers = regexp.MustCompile(`^(encoding/json\.Marshal|\(\*encoding/json\.Encoder\)\.Encode$)`)
)

// Guarded returns the compiled function of the given full name, with a check
// around it if its arguments could otherwise end the process.
func Guarded(name string, fn reflect.Value) reflect.Value {
	var around func(args values, call func() values) values
	switch size := allocators[name]; {
	case size != nil:
		around = func(args values, call func() values) values {
			need(size(args))
			return call()
		}
	case printers.MatchString(name):
		around = printer
	case marshalers.MatchString(name):
		around = marshaler
	case strings.HasPrefix(strings.TrimLeft(name, "(*"), "npulab/"):
		around = readerOfWeights
	default:
		return fn
	}
	call := fn.Call
	if fn.Type().IsVariadic() {
		call = fn.CallSlice
	}
	return reflect.MakeFunc(fn.Type(), func(args values) values {
		return around(args, func() values { return call(args) })
	})
}

// readerOfWeights fails a call that may have read a mapped file while that changed.
func readerOfWeights(_ values, call func() values) values {
	mark := mapped.Check()
	results := call()
	Check(mark.Changed())
	return results
}
