package program_test

import (
	"testing"

	"npulab/npu/compiler"
	"npulab/npu/devices"
	"npulab/npu/models"
)

// Check runs in every Compile, sim.Run and sim.Time.
func BenchmarkCheck(b *testing.B) {
	for _, c := range []struct{ model, device string }{{"resnet50", "ascend-a2"}, {"bert-base", "ascend-950"}, {"mobilenetv2", "npu3720"}} {
		b.Run(c.model, func(b *testing.B) {
			g, err := models.Load("zoo:" + c.model)
			if err != nil {
				b.Fatal(err)
			}
			d, _ := devices.Get(c.device)
			p, err := compiler.Compile(g, d)
			for err == nil && b.Loop() {
				err = p.Check()
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
