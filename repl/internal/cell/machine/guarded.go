package machine

import (
	"reflect"
	"slices"
	"strings"

	"npulab/internal/memory"
)

// These are prefixes of full names.
var (
	printers   = []string{"fmt.Print", "fmt.Sprint", "fmt.Fprint", "fmt.Append", "fmt.Errorf", "log.Print", "log.Panic", "log.Fatal", "(*log.Logger).Print", "(*log.Logger).Panic", "(*log.Logger).Fatal"}
	marshalers = []string{"encoding/json.Marshal", "(*encoding/json.Encoder).Encode"}
	project    = []string{"npulab/", "(npulab/", "(*npulab/"}
	// changers write to maps of their receiver, and call no code of a cell.
	changers = []string{
		"(*npulab/npu/devices.Device).Set", "(*npulab/npu/models.Cache).Feed", "(*npulab/npu/models.Cache).Append",
		"(*npulab/npu/isa/pccx.Driver).", "(*npulab/npu/tl.Kernel).Block", "(*npulab/sim.Debugger).",
	}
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
		around = projectCall(fn.Type(), among(changers))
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

// projectCall guards a function of npulab. It claims the maps that the call is given, and fails
// a call that may have read a mapped file while that changed.
func projectCall(t reflect.Type, changesReceiver bool) func(args values, call func() values) values {
	var withMaps []int
	for i := range t.NumIn() {
		if in := t.In(i); in.Kind() == reflect.Map || in.Kind() == reflect.Struct || isDevice(in) {
			withMaps = append(withMaps, i)
		}
	}
	return func(args values, call func() values) values {
		p := Printing{json: true} // It follows the fields that a cell can reach.
		defer p.Done()
		if changesReceiver && !isDevice(args[0].Type()) {
			p.claims = append(p.claims, changing(args[0]))
		}
		for _, i := range withMaps {
			p.writes = changesReceiver && i == 0
			p.walk(args[i])
		}
		mark := memory.CheckMapped()
		results := call()
		Check(mark.Changed())
		return results
	}
}

// isDevice reports whether t is *devices.Device, the only pointer whose maps cells often edit.
func isDevice(t reflect.Type) bool { return t.String() == "*devices.Device" }
