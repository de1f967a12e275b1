package npy_test

import (
	"bytes"
	"fmt"
	"log"

	"npulab/npu/models/npy"
	"npulab/npu/ref"
)

func Example() {
	var file bytes.Buffer
	if err := npy.Write(&file, ref.Arange(3)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(npy.Read(&file, int64(file.Len())))
	// Output: [0 1 2] <nil>
}
