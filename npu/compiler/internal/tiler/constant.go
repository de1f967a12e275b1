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
	// before is the key of what is joined ahead of it, as each expert of a stack is, or nil.
	before any
}

// keyOf follows chains of one operand and Concats down to weights, and appends those to a key. It fails at any other node.
func keyOf(v *npu.Value, recipe string, before any) (key constantKey, ok bool) {
	if v.Data() != nil {
		return constantKey{weak.Make(v.Data()), recipe, before}, true
	}
	in := v.Inputs()
	if len(in) != 1 && v.Op().Kind != npu.KindConcat {
		return key, false
	}
	recipe += fmt.Sprint(v.Op().Name, v.Attrs(), v.Shape(), len(in))
	for _, part := range in {
		if key, ok = keyOf(part, recipe, before); !ok {
			break
		}
		recipe, before = "", key
	}
	return key, ok
}

// liveConstants maps a constantKey to a weak pointer to its constant.
var liveConstants sync.Map

// shared returns c, which holds v in a layout, or a live constant with the same bytes.
// So programs over one set of weights, such as a language model's steps, pack them once.
func shared(v *npu.Value, packed *layout.Layout, c *tile.Constant) *tile.Constant {
	const leastSharedBytes = 1 << 12
	if v.DType().Bytes(v.Shape().Len()) < leastSharedBytes {
		return c
	}
	key, ok := keyOf(v, fmt.Sprint(packed), nil)
	if !ok {
		return c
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
