package ref

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// FuzzIndex wants a refusal that names the call, or distinct elements that Replace agrees on.
func FuzzIndex(f *testing.F) {
	for _, seed := range []string{
		"1:, ::-1", "..., None", " -1 , newaxis, 1:3:2,", "", ",", "::0", "1:2:3:4", "..., ...", "0,0,0,0", "[0, 1]", "+1",
		"::-9223372036854775808", "-99999999999999999999:99999999999999999999", "9223372036854775807", strings.Repeat("None,", 40),
	} {
		f.Add(seed)
	}
	x := Reshape(Arange(24), 2, 3, 4)
	f.Fuzz(func(t *testing.T, index string) {
		defer func() {
			r := recover()
			if err, ok := r.(error); r != nil && (!ok || errors.As(err, new(runtime.Error)) || !strings.HasPrefix(err.Error(), "ref.Index: ")) {
				t.Fatalf("%q: %v", index, r)
			}
		}()
		picked := slices.Sorted(slices.Values(Index(x, index).Float64s()))
		if replaced := Index(x, Less(Replace(x, -1, index), 0)).Float64s(); !slices.Equal(picked, replaced) {
			t.Fatalf("%q picks %v, but replaces %v", index, picked, replaced)
		}
	})
}
