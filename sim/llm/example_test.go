package llm_test

import (
	"fmt"
	"log"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/models"
	"npulab/npu/quant"
	"npulab/sim/llm"
)

func Example() {
	m, err := models.LoadLanguageModel("zoo:llama2-7b")
	if err != nil {
		log.Fatal(err)
	}
	device, err := devices.Get("pccx-v002")
	if err != nil {
		log.Fatal(err)
	}
	r, err := llm.Time(m, device, 127, 1, llm.Quantize(quant.W4A8), llm.KVCache(npu.I4))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("fits:", r.Fits)
	fmt.Println("KV cache:", devices.Size(r.KVCacheBytes))
	fmt.Println("attention on the host:", r.Decode.AttentionOnHost)
	// Output:
	// fits: true
	// KV cache: 17 MiB
	// attention on the host: false
}
