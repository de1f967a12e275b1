package rtype

import (
	"fmt"
	"reflect"
	"runtime"
	"sort"
	"time"
)

// Verify reports whether this build can make types: its architecture needs
// stubs, and its run time must lay descriptors out as layout.go says.
func Verify() error {
	if firstStub() == nil {
		return fmt.Errorf("cells need amd64 or arm64, and this is %s", runtime.GOARCH)
	}
	for _, sample := range []any{time.Second, time.Time{}, sort.IntSlice{}, probe{}, new(time.Timer)} {
		t := reflect.TypeOf(sample)
		h := headerOf(t)
		direct := t.Kind() == reflect.Map || t.Kind() == reflect.Pointer
		if h.size != t.Size() || reflect.Kind(h.kind) != t.Kind() || (h.flags&flagDirect != 0) != direct || int(h.uncommon().exported) != t.NumMethod() {
			return fmt.Errorf("cells do not know how %s lays out types; build with GOTOOLCHAIN=go1.26.0", runtime.Version())
		}
	}
	return nil
}
