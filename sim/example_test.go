package sim_test

import (
	"fmt"
	"log"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/ref"
	"npulab/sim"
)

func ExampleRun() {
	g := npu.NewGraph("sums")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 2, 3), g.Const("w", ref.Ones(3, 1))))
	device, err := devices.Get("systolic")
	if err != nil {
		log.Fatal(err)
	}
	p, err := compiler.Compile(g, device)
	if err != nil {
		log.Fatal(err)
	}
	r, err := sim.Run(p, npu.Feed{"x": ref.Reshape(ref.Arange(6.0), 2, 3)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Outputs["y"].Float32s(), r.Profile.MACs, "MACs")
	// Output: [3 12] 6 MACs
}
