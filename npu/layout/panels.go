package layout

import (
	"slices"

	"npulab/internal/simd"
	"npulab/npu"
)

const blockBytes = 4 * simd.PanelWidth

// BlockRows is how many rows of integer weights of the given width a block of a panel holds.
func BlockRows(bits int) int { return 32 / bits }

// Panels returns the blocked layout of [batch, k, n] integer weights that
// [simd.Weights] describes, so that they are multiplied where they lie.
func Panels(bits, batch, k, n int) Layout {
	rows := BlockRows(bits)
	blocks, panels := (k+rows-1)/rows, (n+simd.PanelWidth-1)/simd.PanelWidth
	block := rows * simd.PanelWidth
	kDigits := []Digit{{Size: blocks, Stride: block}, {Size: 4, Stride: 1}}
	if bits == 4 {
		kDigits = []Digit{{Size: blocks, Stride: block}, {Size: 2, Stride: 1}, {Size: 4, Stride: 2}}
	}
	return Layout{Axes: []Axis{
		{batch, []Digit{{Size: batch, Stride: panels * blocks * block}}},
		{k, kDigits},
		{n, []Digit{{Size: panels, Stride: blocks * block}, {Size: simd.PanelWidth, Stride: rows}}},
	}}
}

// IsPanels reports whether the layout is one that [Panels] gives.
func (l *Layout) IsPanels(bits int) bool {
	if len(l.Axes) != 3 || len(l.Axes[2].Digits) != 2 || bits > 8 || l.Offset != 0 || len(l.Guards) > 0 {
		return false
	}
	want := Panels(bits, l.Axes[0].Size, l.Axes[1].Size, l.Axes[2].Size)
	return slices.EqualFunc(l.Axes, want.Axes, func(a, b Axis) bool { return slices.Equal(a.Digits, b.Digits) })
}

// StartsOnBlock reports whether a region in panels starts at the corner of a block.
func (r *Region) StartsOnBlock() bool {
	return r.Origin[1]*r.DType.Bits()%32 == 0 && r.Origin[2]%simd.PanelWidth == 0
}

// Weights returns matrix b of a region as SIMD code reads it, if the region is
// in panels and starts on a block.
func (r *Region) Weights(b int) (simd.Weights, bool) {
	bits := r.DType.Bits()
	if !r.Panels || !r.StartsOnBlock() {
		return simd.Weights{}, false
	}
	stride := r.DType.Bytes(r.Layout.Axes[2].Digits[0].Stride)
	start := (r.Origin[0]+b)*r.DType.Bytes(r.Layout.Axes[0].Digits[0].Stride) +
		r.Origin[2]/simd.PanelWidth*stride + r.Origin[1]/BlockRows(bits)*blockBytes
	return simd.Weights{Bits: bits, K: r.Extent[1], N: r.Extent[2], PanelStride: stride, Data: r.Data[start:]}, true
}

// copyPanels copies whole blocks, if that touches nothing in dst but the region and padding.
func copyPanels(dst, src *Region) bool {
	if !dst.Panels || !src.Panels || dst.DType != src.DType || dst.Extent != src.Extent {
		return false
	}
	rows := BlockRows(dst.DType.Bits())
	for axis, block := range [3]int{1, rows, simd.PanelWidth} {
		ragged := dst.Extent[axis]%block != 0
		if ragged && dst.Origin[axis]+dst.Extent[axis] != dst.Layout.Axes[axis].Size {
			return false
		}
	}
	size := (dst.Extent[1] + rows - 1) / rows * blockBytes
	for b := range dst.Extent[0] {
		to, toOK := dst.Weights(b)
		from, fromOK := src.Weights(b)
		if !toOK || !fromOK {
			return false
		}
		for p := 0; p*simd.PanelWidth < to.N; p++ {
			copy(to.Data[p*to.PanelStride:][:size], from.Data[p*from.PanelStride:][:size])
		}
	}
	return true
}

// PackPanels stores row-major integer weights in dst, in a layout that [Panels] gave.
func PackPanels(dst []byte, l Layout, dtype npu.DType, weights []byte) {
	batch, k, n := l.Axes[0].Size, l.Axes[1].Size, l.Axes[2].Size
	panelBytes := dtype.Bytes(l.Axes[2].Digits[0].Stride)
	const stripWidth = 16 * simd.PanelWidth
	strips := (n + stripWidth - 1) / stripWidth
	simd.For(batch*strips, k*stripWidth, func(_, lo, hi int) {
		var unpacked []byte
		for i := lo; i < hi; i++ {
			b, column := i/strips, i%strips*stripWidth
			first, width := b*k*n+column, min(stripWidth, n-column)
			to := dst[b*len(dst)/batch+column/simd.PanelWidth*panelBytes:]
			if dtype != npu.I4 {
				simd.Pack(to, dtype.Bits(), k, width, simd.As[int8](weights)[first:], n)
				continue
			}
			unpacked = slices.Grow(unpacked[:0], k*width)[:k*width]
			for row := range k {
				unpackNibbles(unpacked[row*width:][:width], weights, first+row*n)
			}
			simd.Pack(to, dtype.Bits(), k, width, simd.As[int8](unpacked), width)
		}
	})
}
