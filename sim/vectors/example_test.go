package vectors_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/sim/vectors"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func Example() {
	g := npu.NewGraph("layer")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 4, 8), g.Const("w", ref.Randn(1, 8, 8))))
	p := must(compiler.Compile(g, must(devices.Get("systolic"))))

	dir := must(os.MkdirTemp("", "vectors"))
	defer os.RemoveAll(dir)
	must(vectors.Export(dir, p, npu.Feed{"x": ref.Randn(2, 4, 8)}))

	// A testbench that does nothing leaves its memory as it was.
	report := must(vectors.Check(dir, []string{filepath.Join(dir, "initial.dram.hex")}))
	fmt.Println(report.Passed, report.Difference.Instruction.Kind, report.Difference.Index)
	// Output: false copy [0 0 0]
}
