//go:build !amd64 || noasm

package simd

func widenPanel(dst []float32, blocks []byte, bits int) { widenPanelTwin(dst, blocks, bits) }
