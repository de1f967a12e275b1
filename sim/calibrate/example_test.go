package calibrate_test

import (
	"fmt"
	"log"

	"npulab/npu/devices"
	"npulab/sim/calibrate"
)

func Example() {
	device, err := devices.Get("systolic")
	if err != nil {
		log.Fatal(err)
	}
	measured := []calibrate.Measurement{{Model: "matmul m=32 k=32 n=32 type=i8", Cycles: 2000}}
	_, before := calibrate.Lock(device, measured)
	report, err := calibrate.Fit(device, measured, []string{"launch_cycles"})
	if err != nil {
		log.Fatal(err)
	}
	_, after := calibrate.Lock(report.Device, measured)
	fmt.Println(before != nil, after != nil)
	fmt.Println(report.Device.Validated())
	// Output:
	// true false
	// 1 parameter calibrated on 1 measured time, with none left over to validate on
}
