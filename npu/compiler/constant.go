package compiler

import (
	"fmt"
	"runtime"
	"sync"
	"weak"

	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// constantKey is a weight, and what is done to it.
type constantKey struct {
	weight weak.Pointer[npu.Tensor]
	recipe string
}

// liveConstants maps a constantKey to a weak pointer to its constant.
var liveConstants sync.Map

// shared returns c, which holds v in a layout, or a live constant with the same bytes.
// So programs over one set of weights, such as a language model's steps, pack them once.
func shared(v *npu.Value, packed *layout.Layout, c *tile.Constant) *tile.Constant {
	origin := v
	for len(origin.Inputs()) == 1 {
		origin = origin.Inputs()[0]
	}
	const leastSharedBytes = 1 << 12
	if origin.Data() == nil || len(origin.Data().Bytes()) < leastSharedBytes {
		return c
	}
	key := constantKey{weak.Make(origin.Data()), fmt.Sprint(packed)}
	for step := v; step != origin; step = step.Inputs()[0] {
		key.recipe += fmt.Sprint(step.Op().Name, step.Attrs(), step.Shape())
	}
	if entry, ok := liveConstants.Load(key); ok {
		if known := entry.(weak.Pointer[tile.Constant]).Value(); known != nil {
			return known
		}
	}
	entry := weak.Make(c)
	liveConstants.Store(key, entry)
	runtime.AddCleanup(c, func(key constantKey) { liveConstants.CompareAndDelete(key, entry) }, key)
	return c
}
