package kernels

import "npulab/npu/tl"

// Embedding takes a table and a vector of ids, and gives the table's row for each.
func Embedding(k *tl.Kernel) {
	table, ids := k.Input("table"), k.Input("ids").Axes(1)
	out := k.Output("out", table.DType(), ids.Dim(0), table.Dim(1))
	i := k.Program(ids.Dim(0), k.Block("BM", 16))
	j := k.Program(table.Dim(1), k.Block("BN", 512))

	out.Store(table.Load(ids.Load(i).T(), j), i, j)
}
