package chips_test

import (
	"context"
	"fmt"
	"log"

	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/parallel"
	"npulab/sim/chips"
)

func ExampleSystem_Choose() {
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
	device, err := devices.Get("ascend-a2")
	if err != nil {
		log.Fatal(err)
	}
	device.Chips = 4
	system, err := chips.New(device, true)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(system.Choose(context.Background(), func(s parallel.Split) (*parallel.Plan, error) { return g.Plan(s) }))
	// Output: tp=4,pp=1,ep=1 <nil>
}
