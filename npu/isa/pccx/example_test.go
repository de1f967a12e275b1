package pccx_test

import (
	"fmt"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/isa/pccx"
)

func ExampleEncode() {
	word := must(pccx.Encode("cvo reduce_sum src=768 dst=896 length=64"))
	fmt.Printf("%016X %s\n", word, must(pccx.Decode(word)))
	// Output: 45018000E0001000 CVO REDUCE_SUM src=768 dst=896 length=64
}

func ExampleDriver() {
	d := must(pccx.NewDriver(must(devices.Get("pccx-v002"))))
	d.Write("x", must(npu.FromValues(npu.BF16, []float64{1, 4, 9, 16}, 4)))
	d.Memset(0, 0, 1, 1, 4)
	d.Queue(".dma x")
	d.Memcpy(pccx.HostToL2, 0, 0, 0, 0)
	d.CVO(pccx.Sqrt, 0, 1, 4, 0)
	d.Queue(".dma x")
	d.Memcpy(pccx.L2ToHost, 0, 1, 0, 0)
	result := must(d.Sync())
	fmt.Println(must(d.Read("x")).Float64s(), result.Instructions)
	// Output: [1 2 3 4] 4
}
