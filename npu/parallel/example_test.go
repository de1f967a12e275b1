package parallel_test

import (
	"context"
	"fmt"
	"log"

	"npulab/npu/models"
	"npulab/npu/parallel"
)

func Example() {
	m, err := models.LoadLanguageModel("zoo:llama3-8b")
	if err != nil {
		log.Fatal(err)
	}
	step, err := m.Graph(models.Step{Tokens: 1, Past: 100})
	if err != nil {
		log.Fatal(err)
	}
	g, err := parallel.Prepare(step)
	if err != nil {
		log.Fatal(err)
	}
	plan, err := g.Plan(parallel.Split{Tensor: 4, Pipeline: 2})
	if err != nil {
		log.Fatal(err)
	}
	stages, err := new(parallel.Builder).Build(context.Background(), plan, 1)
	if err != nil {
		log.Fatal(err)
	}
	for _, chip := range stages {
		_, hasLast := chip.Inputs["past.31.key"]
		fmt.Println("chip", chip.Number, "has some of the last layer's keys:", hasLast)
	}
	// Output:
	// chip 1 has some of the last layer's keys: false
	// chip 5 has some of the last layer's keys: true
}
