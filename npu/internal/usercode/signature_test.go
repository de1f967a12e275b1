package usercode

import (
	"reflect"
	"testing"

	"npulab/npu"
)

func FuzzSignature(f *testing.F) {
	for _, seed := range []string{"f16, F16->float", " f32[h, w],i32 [3] -> f32[w,h], f32[1], f32[]", "f32[n -> f32", "-> f32", "f32, -> f32"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		in, out, err := parseSignature(text)
		if err != nil {
			return
		}
		printed := (&npu.Kernel{In: in, Out: out}).Signature()
		if in2, out2, err := parseSignature(printed); err != nil || !reflect.DeepEqual(in, in2) || !reflect.DeepEqual(out, out2) {
			t.Errorf("%q prints as %q, which reads back otherwise: %v", text, printed, err)
		}
	})
}
