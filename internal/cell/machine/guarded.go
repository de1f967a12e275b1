package machine

import (
	"reflect"
	"slices"
	"strings"

	"npulab/internal/mapped"
)

// These are prefixes of full names.
var (
	printers   = []string{"fmt.Print", "fmt.Sprint", "fmt.Fprint", "fmt.Append", "fmt.Errorf", "log.Print", "log.Panic", "log.Fatal", "(*log.Logger).Print", "(*log.Logger).Panic", "(*log.Logger).Fatal"}
	marshalers = []string{"encoding/json.Marshal", "(*encoding/json.Encoder).Encode"}
	project    = []string{"npulab/", "(npulab/", "(*npulab/"}
)

// Guarded returns the compiled function of the given full name, with a check
// around it if its arguments could otherwise end the process.
func Guarded(name string, fn reflect.Value) reflect.Value {
	among := func(prefixes []string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	var around func(args values, call func() values) values
	switch size := allocators[name]; {
	case size != nil:
		around = func(args values, call func() values) values {
			Need(size(args))
			return call()
		}
	case among(printers):
		around = printer
	case among(marshalers):
		around = marshaler
	case among(project):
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
