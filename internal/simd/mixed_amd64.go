//go:build !noasm

package simd

func widenPanel(dst []float32, blocks []byte, bits int) {
	count := len(blocks) / blockBytes
	_ = dst[(count*32/bits-1)*MaxPanel+PanelWidth-1]
	switch {
	case active == twin:
		widenPanelTwin(dst, blocks, bits)
	case bits == 4:
		widenPanel4AVX2(&dst[0], &blocks[0], count)
	default:
		widenPanel8AVX2(&dst[0], &blocks[0], count)
	}
}
