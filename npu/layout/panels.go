package layout

import (
	"slices"

	"npulab/internal/simd"
	"npulab/npu"
)

const blockBytes = 4 * simd.PanelWidth

// BlockRows is how many rows of integer weights of the given width a block of a panel holds.
func BlockRows(bits int) int { return 32 / bits }

// Panels returns the blocked layout of [batch, k, n] integer weights that [simd.Weights] describes, so
// that they are multiplied where they lie. Each band of so many rows has panels of its own, which makes
// a tile of that height contiguous. A band is whole blocks, or else all k rows.
func Panels(bits, batch, k, n, band int) Layout {
	rows := BlockRows(bits)
	bands, blocks, panels := CeilDiv(k, band), CeilDiv(band, rows), CeilDiv(n, simd.PanelWidth)
	block := rows * simd.PanelWidth
	kDigits := []Digit{{Size: blocks, Stride: block}, {Size: 4, Stride: 1}}
	if bits == 4 {
		kDigits = []Digit{{Size: blocks, Stride: block}, {Size: 2, Stride: 1}, {Size: 4, Stride: 2}}
	}
	if bands > 1 {
		kDigits = slices.Insert(kDigits, 0, Digit{Size: bands, Stride: panels * blocks * block})
	}
	return Layout{Axes: []Axis{
		{batch, []Digit{{Size: batch, Stride: bands * panels * blocks * block}}},
		{k, kDigits},
		{n, []Digit{{Size: panels, Stride: blocks * block}, {Size: simd.PanelWidth, Stride: rows}}},
	}}
}

// band returns the rows in a band of a layout that [Panels] gave, padded to whole blocks.
func (l *Layout) band() int { return l.Axes[2].Digits[0].Stride / simd.PanelWidth }

// IsPanels reports whether the layout is one that [Panels] gives.
func (l *Layout) IsPanels(bits int) bool {
	if len(l.Axes) != 3 || len(l.Axes[2].Digits) != 2 || bits > 8 || l.Offset != 0 || len(l.Guards) > 0 || l.band() < 1 {
		return false
	}
	want := Panels(bits, l.Axes[0].Size, l.Axes[1].Size, l.Axes[2].Size, l.band())
	return slices.EqualFunc(l.Axes, want.Axes, func(a, b Axis) bool { return slices.Equal(a.Digits, b.Digits) })
}

// IsWeights reports whether a region is in panels, starts at the corner of a block, and stays in one band.
func (r *Region) IsWeights() bool {
	return r.Panels && r.Origin[1]*r.DType.Bits()%32 == 0 && r.Origin[2]%simd.PanelWidth == 0 &&
		r.Origin[1]%r.Layout.band()+r.Extent[1] <= r.Layout.band()
}

// Weights returns matrix b of a region as SIMD code reads it, if the region [Region.IsWeights].
func (r *Region) Weights(b int) (simd.Weights, bool) {
	if !r.IsWeights() {
		return simd.Weights{}, false
	}
	bits, band, panels := r.DType.Bits(), r.Layout.band(), r.Layout.Axes[2].Digits[0]
	stride := r.DType.Bytes(panels.Stride)
	start := (r.Origin[0]+b)*r.DType.Bytes(r.Layout.Axes[0].Digits[0].Stride) +
		(r.Origin[1]/band*panels.Size+r.Origin[2]/simd.PanelWidth)*stride + r.Origin[1]%band/BlockRows(bits)*blockBytes
	return simd.Weights{Bits: bits, K: r.Extent[1], N: r.Extent[2], PanelStride: stride, Data: r.Data[start:]}, true
}

// PackPanels stores row-major integer weights in dst, in a layout that [Panels] gave.
func PackPanels(dst []byte, l Layout, dtype npu.DType, weights []byte) {
	batch, k, n, band := l.Axes[0].Size, l.Axes[1].Size, l.Axes[2].Size, l.band()
	const stripWidth = 16 * simd.PanelWidth
	bands, strips, whole := CeilDiv(k, band), CeilDiv(n, stripWidth), Whole(dst, dtype, l)
	simd.For(batch*bands*strips, band*stripWidth, func(_, lo, hi int) {
		var unpacked, packed []byte
		for i := lo; i < hi; i++ {
			b, top, column := i/strips/bands, i/strips%bands*band, i%strips*stripWidth
			part := whole
			part.Origin, part.Extent = [3]int{b, top, column}, [3]int{1, min(band, k-top), min(stripWidth, n-column)}
			to, _ := part.Weights(0)
			first := (b*k+top)*n + column
			var from []byte
			stride := n
			if dtype == npu.I4 {
				unpacked = slices.Grow(unpacked[:0], to.K*to.N)[:to.K*to.N]
				for row := range to.K {
					unpackNibbles(unpacked[row*to.N:][:to.N], weights, first+row*n)
				}
				from, stride = unpacked, to.N
			} else {
				from = weights[first:]
			}
			strip := simd.Pack(packed, to.Bits, to.K, to.N, simd.As[int8](from), stride)
			packed = strip.Data
			for p := range CeilDiv(to.N, simd.PanelWidth) {
				copy(to.Data[p*to.PanelStride:], packed[p*strip.PanelStride:][:strip.PanelStride])
			}
		}
	})
}
