package sim

import (
	"bytes"

	"npulab/internal/simd"
	"npulab/npu/arithmetic"
)

// recentGroups remembers quantized groups of activations, since a product of
// one row quantizes the same ones for every tile of its columns.
type recentGroups [128]quantizedGroup

type quantizedGroup struct {
	floats []byte
	steps  []int8
	scale  float32
}

// quantize is [arithmetic.Quantize] of a group's float32 bytes. Its number only says where to look for it.
func (r *recentGroups) quantize(number int, floats []byte) (steps []int8, scale float32) {
	g := &r[number%len(r)]
	if !shortcuts || !bytes.Equal(g.floats, floats) {
		g.floats = append(g.floats[:0], floats...)
		g.scale = arithmetic.Quantize(resized(&g.steps, len(floats)/4), simd.As[float32](floats))
	}
	return g.steps, g.scale
}
