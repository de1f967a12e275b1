package kernels

import (
	"npulab/npu"
	"npulab/npu/tl"
)

// ScatterAdd takes a table, a vector of ids and a row for each, and adds each row to the table's row of that id.
func ScatterAdd(k *tl.Kernel) {
	table, ids, rows := k.Update("table"), k.Input("ids").Axes(1), k.Input("rows")
	i := k.Program(rows.Dim(0), k.Block("BM", 16))

	table.AtomicAdd(rows.Load(i, tl.All), ids.Load(i).T(), tl.All)
}

// Histogram counts how often each integer below bins occurs.
func Histogram(bins int) func(*tl.Kernel) {
	return func(k *tl.Kernel) {
		x := k.Input("x").Axes(1)
		counts := k.ZeroedOutput("counts", npu.I32, bins)
		i := k.Program(x.Dim(0), k.Block("BN", 256))

		counts.AtomicAdd(1, x.Load(i))
	}
}
