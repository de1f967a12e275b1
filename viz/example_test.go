package viz_test

import (
	"fmt"

	"npulab/sim"
	"npulab/viz"
)

func ExampleRoofline() {
	// sim.Run and sim.Time make profiles; this one is written out to be short.
	profile := &sim.Profile{
		Model: "mlp", Device: "board", ClockMHz: 100, TotalCycles: 2000, DRAMBytesPerCycle: 8, Fits: true,
		Ops:   []sim.OpProfile{{Name: "dense", Cycles: 2000, MACs: 100_000, Bytes: 4000, Bound: "compute"}},
		Units: []sim.UnitProfile{{Name: "array", Kind: "matrix", PeakMACsPerCycle: 64}},
	}
	fmt.Println(viz.Roofline(profile)) // its Save method writes the picture
	// Output: Simulated roofline of mlp on board: 100 kMAC in 20 µs, or 5 GMAC/s
}
