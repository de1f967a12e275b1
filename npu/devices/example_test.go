package devices_test

import (
	"fmt"
	"log"

	"npulab/npu/devices"
)

func Example() {
	d, err := devices.Get("systolic")
	if err != nil {
		log.Fatal(err)
	}
	if err := d.Set("units.array.matrix.rows", "64"); err != nil {
		log.Fatal(err)
	}
	array := d.Units["array"].Matrix
	fmt.Println(array.Rows, "by", array.Cols)
	// Output: 64 by 32
}
