package timing_test

import (
	"context"
	"fmt"
	"log"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/timing"
)

func ExampleTimer() {
	g := npu.NewGraph("layer")
	g.Output("y", npu.MatMul(g.Input("x", npu.F32, 64, 128), g.ShapeOnly("w", npu.F32, 128, 32)))
	device, err := devices.Get("systolic")
	if err != nil {
		log.Fatal(err)
	}
	p, err := compiler.Compile(g, device)
	if err != nil {
		log.Fatal(err)
	}
	timer, err := timing.NewTimer(device)
	if err != nil {
		log.Fatal(err)
	}
	timed, err := timer.Program(context.Background(), p)
	if err != nil {
		log.Fatal(err)
	}
	const ideal = 64 * 128 * 32 / (32 * 32)
	fmt.Println(len(timed.Calls), "call, slower than a full array:", timed.Total > ideal)
	// Output: 1 call, slower than a full array: true
}
