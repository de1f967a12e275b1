package onnx_test

import (
	"fmt"
	"log"

	"npulab/npu/models/onnx"
	"npulab/test/onnxtest"
)

func ExampleDecode() {
	file := onnxtest.MLP().Bytes() // as from os.ReadFile; its batch size is open
	g, err := onnx.Decode(file, onnx.Options{Name: "mlp", Shapes: map[string][]int{"x": {5, 16}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.Outputs()[0].Value.Shape())
	// Output: [5x4]
}
