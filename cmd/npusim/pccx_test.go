package main

import (
	"os"
	"strings"
	"testing"

	"npulab/npu/models"
	"npulab/npu/ref"
)

func TestPCCXListingsRoundTrip(t *testing.T) {
	workspace(t)
	succeed(t, "compile --spec net.onnx --board pccx-v002 --quant w4a8 --out a.npu")
	succeed(t, "run --artifact a.npu --input x.npz --out want.npz")
	succeed(t, "pccx --artifact a.npu --out a.pccx")
	succeed(t, "pccx a.pccx --hex --out a.hex")
	listing := string(must(os.ReadFile("a.pccx")))
	contains(t, listing, ".host", "w_scale")
	contains(t, listing, strings.Split(succeed(t, "pccx a.hex"), "\n")...)
	contains(t, succeed(t, "pccx a.pccx --artifact a.npu --input x.npz --out got.npz"), "simulated cycles")
	for name, want := range must(models.ReadArrays("want.npz")) {
		if c := ref.Compare(must(models.ReadArrays("got.npz"))[name], want); !c.Identical {
			t.Error(c)
		}
	}

	write(t, "bad.pccx", []byte("MEMSET a=1\nGEMV dets=4\n"))
	succeed(t, "compile --spec net.onnx --board systolic --out other.npu")
	fail(t, statusFailed, "pccx bad.pccx --out b.pccx", "bad.pccx:2", `did you mean "dest"`)
	fail(t, statusFailed, "pccx a.hex --artifact a.npu --input x.npz --out y.npz", "a.hex:2", ".dma")
	fail(t, statusFailed, "pccx --artifact other.npu", "use pccx-v002")
	fail(t, statusFailed, "pccx a.pccx --out a.pccx", "same file")
	fail(t, statusUsage, "pccx", "LISTING")
	fail(t, statusUsage, "pccx a.pccx --input x.npz", "--artifact")
}
