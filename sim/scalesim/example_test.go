package scalesim_test

import (
	"fmt"
	"log"

	"npulab/sim/scalesim"
)

func Example() {
	sram := scalesim.SRAM{KiB: 64}
	config := &scalesim.Config{Rows: 8, Cols: 8, Dataflow: "ws", Ifmap: sram, Filter: sram, Ofmap: sram}
	report, err := scalesim.Run(config, []scalesim.Layer{scalesim.GEMM("fc", 32, 8, 48)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Rows[0].TotalCycles, report.Rows[0].MappingEfficiency)
	// Output: 323 100
}
