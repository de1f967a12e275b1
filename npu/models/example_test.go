package models_test

import (
	"fmt"
	"log"

	"npulab/npu/models"
)

func ExampleLoad() {
	g, err := models.Load("zoo:resnet18", models.Shape("image", 4, 3, 224, 224))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.Outputs()[0].Value.Shape())
	// Output: [4x1000]
}
