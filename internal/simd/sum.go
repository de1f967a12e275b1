package simd

// The shape of a sum: see [Sum].
const (
	SumBlock = 128
	SumLanes = 8
	// ShortSum covers the windows of pools. In quantized models their sums often fall on ties, which then break as in onnxruntime.
	ShortSum = 32
)

// Sum adds xs to total, a block of [SumBlock] terms at a time. Within a block, term i is added
// to lane i % [SumLanes], and then the upper half of the lanes to the lower until one is left.
// A block of under [ShortSum] terms has one lane.
func Sum[T float32 | float64](total T, xs []T) T {
	for len(xs) > 0 {
		block := xs[:min(len(xs), SumBlock)]
		xs = xs[len(block):]
		var a, b, c, d, e, f, g, h T
		if len(block) < ShortSum {
			for _, x := range block {
				a += x
			}
			return total + a
		}
		for ; len(block) >= SumLanes; block = block[SumLanes:] {
			a, b, c, d, e, f, g, h = a+block[0], b+block[1], c+block[2], d+block[3], e+block[4], f+block[5], g+block[6], h+block[7]
		}
		if len(block) > 0 {
			var rest [SumLanes]T
			copy(rest[:], block)
			a, b, c, d, e, f, g = a+rest[0], b+rest[1], c+rest[2], d+rest[3], e+rest[4], f+rest[5], g+rest[6]
		}
		total += ((a + e) + (c + g)) + ((b + f) + (d + h))
	}
	return total
}
