package sweep_test

import (
	"fmt"
	"log"
	"testing"

	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/sim/sweep"
)

func ExampleRun() {
	g, err := models.Load("zoo:kws")
	if err != nil {
		log.Fatal(err)
	}
	results, err := sweep.Run(g, sweep.Space{Boards: []string{"xc7z020"}, Systolic: []int{4, 8, 16}, Quant: []quant.Scheme{quant.W8A8}})
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range results.Points {
		fmt.Println(p.Design, p.Resources.DSP, "DSPs; on the front:", p.Pareto)
	}
	// Output:
	// xc7z020 4×4 w8a8 56 DSPs; on the front: true
	// xc7z020 8×8 w8a8 104 DSPs; on the front: true
	// xc7z020 16×16 w8a8 296 DSPs; on the front: false
}

// BenchmarkResNet50 times 100 and 1,000 designs. Each is compiled for itself.
func BenchmarkResNet50(b *testing.B) {
	g, err := models.Load("zoo:resnet50")
	if err != nil {
		b.Fatal(err)
	}
	clocks := []string{"100", "125", "150", "175", "200", "225", "250", "275", "300", "325"}
	for _, n := range []int{1, 10} {
		space := sweep.Space{
			Boards: []string{"xc7z020", "xc7z045", "xczu7ev", "xczu9eg"}, Systolic: []int{4, 8, 16, 32, 64}, Quant: []quant.Scheme{quant.W8A8},
			Set: []sweep.Field{
				{Path: "memories.scratch.size", Values: []string{"32KiB", "64KiB", "128KiB", "256KiB", "512KiB"}},
				{Path: "clock_mhz", Values: clocks[:n]},
			},
		}
		b.Run(fmt.Sprint(100*n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := sweep.Run(g, space); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
