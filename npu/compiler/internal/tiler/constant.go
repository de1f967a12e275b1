package tiler

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"weak"

	"npulab/internal/memory"
	"npulab/npu"
	"npulab/npu/layout"
	"npulab/npu/ref"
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

// foldedConstant returns a value's bytes when they are asked for: row-major, or in the given layout of [batch, k, n].
func foldedConstant(v *npu.Value, packed *layout.Layout) *tile.Constant {
	return shared(v, packed, tile.NewConstant(func(ctx context.Context) ([]byte, error) {
		value, err := ref.Eval(v, ref.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		if packed == nil {
			return value.Bytes(), nil
		}
		_, length := packed.Span()
		data := memory.Must[byte](v.DType().Bytes(length))
		if packed.IsPanels(v.DType().Bits()) {
			layout.PackPanels(data, *packed, v.DType(), value.Bytes())
		} else {
			to, from := layout.Whole(data, v.DType(), *packed), layout.Whole(value.Bytes(), v.DType(), layout.Dense(packed.Shape()...))
			new(layout.Copier).Copy(&to, &from)
		}
		return data, nil
	}))
}
