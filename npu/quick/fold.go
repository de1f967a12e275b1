package quick

import "npulab/internal/simd"

// Folds maps the name of a reduction to its float32 form, which gives the bits of [npu.Op.Reduce].
var Folds = map[string]func(running float32, row []float32) float32{
	"ReduceSum":    simd.Sum[float32],
	"ReduceMax":    extreme(simd.Max),
	"ReduceMin":    extreme(simd.Min),
	"ReduceAbsMax": func(most float32, row []float32) float32 { return max(most, simd.AbsMax(row)) },
}

// extreme works on many lanes at once, since the order does not matter.
func extreme(op simd.Binary) func(float32, []float32) float32 {
	return func(running float32, row []float32) float32 {
		const width = 64
		if len(row) >= width {
			lanes := [width]float32(row[len(row)-width:])
			for ; len(row) > width; row = row[width:] {
				op.Apply(lanes[:], lanes[:], row)
			}
			for half := width / 2; half >= 8; half /= 2 {
				op.Apply(lanes[:half], lanes[:], lanes[half:])
			}
			row = lanes[:8]
		}
		for _, x := range row {
			if op == simd.Max && !(x < running) {
				running = max(running, x)
			} else if op == simd.Min && !(x > running) {
				running = min(running, x)
			}
		}
		return running
	}
}
