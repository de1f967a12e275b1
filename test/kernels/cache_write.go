package kernels

import "npulab/npu/tl"

// CacheWrite takes a KV cache of [..., width], rows of new tokens, and the slot of each, and writes them in place.
// A token whose slot is negative is padding.
func CacheWrite(k *tl.Kernel) {
	cache, rows, slots := k.Update("cache").Axes(2), k.Input("rows").Axes(2), k.Input("slots").Axes(1)
	i := k.Program(rows.Dim(0), k.Block("BM", 16))

	slot := slots.Load(i).T()
	cache.StoreWhere(slot.GreaterEq(0), rows.Load(i, tl.All), slot, tl.All)
}
