// Mamba runs a Mamba block, made of custom kernels in C, on npu3720.
//
//	python examples/mamba/block.py block.npz
//	go run ./examples/mamba block.npz
package main

import (
	"fmt"
	"io"
	"log"
	"os"

	"npulab/npu"
	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/sim"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: mamba BLOCK.npz")
	}
	if _, err := run(os.Args[1], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run prints the profile, and how the output compares with the file's y.
func run(path string, w io.Writer) (*npu.Tensor, error) {
	arrays, err := models.ReadArrays(path)
	if err != nil {
		return nil, err
	}
	g, err := block(arrays)
	if err != nil {
		return nil, err
	}
	device, err := devices.Get("npu3720")
	if err != nil {
		return nil, err
	}
	p, err := compiler.Compile(g, device)
	if err != nil {
		return nil, err
	}
	r, err := sim.Run(p, npu.Feed{"x": arrays["x"]})
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(w, "%v\n%v\n", r.Profile, ref.Compare(r.Outputs["y"], arrays["y"]))
	return r.Outputs["y"], err
}
