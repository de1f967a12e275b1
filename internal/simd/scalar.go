package simd

// ApplyScalar is [Binary.Apply] with one y for all elements.
func (op Binary) ApplyScalar(dst, x []float32, y float32) {
	var ys [256]float32
	Fill(ys[:min(len(ys), len(dst))], y)
	for lo := 0; lo < len(dst); lo += len(ys) {
		op.Apply(dst[lo:min(lo+len(ys), len(dst))], x[lo:], ys[:])
	}
}
