package viz

import (
	"cmp"
	"encoding/binary"
	"image"
	"image/color"
	"maps"
	"slices"

	"npulab/internal/simd"
)

const (
	// flatArea is the pixels from which a colour is taken for a fill, and kept exactly.
	flatArea = 2000
	// shadeStep is the error allowed in each channel of the other colours, which are those of smoothed edges.
	shadeStep = 8
)

// indexed redraws an opaque picture in at most 256 colours, which makes its PNG file a third of the size.
func indexed(picture *image.RGBA) *image.Paletted {
	pixels := simd.As[int32](picture.Pix)
	hexAt := func(i int) uint32 { return binary.BigEndian.Uint32(picture.Pix[4*i:]) >> 8 }
	out := image.NewPaletted(picture.Bounds(), color.Palette{paper})
	for _, c := range palette {
		out.Palette = append(out.Palette, c)
	}
	areas := map[uint32]int{}
	for first, end := range runs(pixels) {
		areas[hexAt(first)] += end - first
	}
	indexes := map[uint32]uint8{}
	for _, hex := range slices.SortedFunc(maps.Keys(areas), func(a, b uint32) int { return cmp.Or(areas[b]-areas[a], cmp.Compare(a, b)) }) {
		c := rgb(hex)
		i := out.Palette.Index(c)
		if miss := channelGap(c, out.Palette[i].(color.NRGBA)); len(out.Palette) < 256 && (miss > shadeStep || miss > 0 && areas[hex] >= flatArea) {
			i, out.Palette = len(out.Palette), append(out.Palette, c)
		}
		indexes[hex] = uint8(i)
	}
	for first, end := range runs(pixels) {
		index := indexes[hexAt(first)]
		for i := first; i < end; i++ {
			out.Pix[i] = index
		}
	}
	return out
}

func channelGap(a, b color.NRGBA) uint8 {
	gap := func(x, y uint8) uint8 { return max(x, y) - min(x, y) }
	return max(gap(a.R, b.R), gap(a.G, b.G), gap(a.B, b.B))
}
