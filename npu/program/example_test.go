package program_test

import (
	"fmt"
	"log"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
)

func ExampleProgram_CheckFit() {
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
	fmt.Println(p.Check(), p.CheckFit())

	if err := p.Device.Set("memories.dram.size", "1KiB"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.CheckFit() != nil)
	// Output:
	// <nil> <nil>
	// true
}
