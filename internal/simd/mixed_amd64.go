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

// widenPanel4AVX2 is widenPanelTwin for one or more blocks of 4-bit weights.
//
//go:noescape
func widenPanel4AVX2(dst *float32, blocks *byte, count int)

// widenPanel8AVX2 is the same for 8-bit weights.
//
//go:noescape
func widenPanel8AVX2(dst *float32, blocks *byte, count int)
