package traced_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"npulab/npu"
	"npulab/npu/internal/traced"
	"npulab/npu/ref"
	"npulab/npu/tl"
	"npulab/test/kernels"
)

func storedSoftmax() *npu.Kernel {
	x := npu.NewGraph("").Input("x", npu.F32, 9, 5)
	return tl.Define("softmax", kernels.Softmax).With("BN", 2).Apply(x).Op().Kernel
}

func storedScatter() *npu.Kernel {
	return tl.Define("scatter", func(k *tl.Kernel) {
		x := k.Update("x")
		rows := k.Arange(k.Program(9, 4)).T()
		x.AtomicAddWhere(rows.Less(7), 1, rows, tl.All)
	}).Apply(npu.NewGraph("").Input("x", npu.F32, 9, 5)).Op().Kernel
}

func TestAnUpdatedOutputMustBeLikeItsInput(t *testing.T) {
	code := strings.Replace(string(storedScatter().Code), `[9,5]`, `[9,4]`, 1)
	if _, err := traced.Decode("scatter", []byte(code)); err == nil || !strings.Contains(err.Error(), "no input like it") {
		t.Errorf("the error is %v", err)
	}
}

func TestDamagedTracesAreRefused(t *testing.T) {
	for _, c := range []struct{ old, damaged, want string }{
		{`"format_version":2`, `"format_version":3`, "reads up to 2"},
		{`"operand":0`, `"operand":7`, "not a view of one of its operands"},
		{`"op":"Exp"`, `"op":"Exq"`, "Exq"},
	} {
		code := strings.Replace(string(storedSoftmax().Code), c.old, c.damaged, 1)
		if _, err := traced.Decode("softmax", []byte(code)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s the error is %v, want %q", c.damaged, err, c.want)
		}
	}
}

// A trace that decodes must run or fail, and never panic.
func FuzzDecode(f *testing.F) {
	f.Add(storedSoftmax().Code)
	f.Add(storedScatter().Code)
	f.Fuzz(func(t *testing.T, code []byte) {
		k, err := traced.Decode("softmax", code)
		if err == nil {
			k, err = npu.DefineKernel(k)
		}
		if err != nil {
			return
		}
		g := npu.NewGraph("fuzzed")
		y := k.Apply(g.Const("x", ref.Randn(1, 9, 5)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if out, err := ref.Eval(y, ref.WithContext(ctx)); err == nil && out.Len() != y.Shape().Len() {
			t.Errorf("the result has %d elements, for the shape %v", out.Len(), y.Shape())
		}
	})
}
