package simd

// Extreme returns the Max or the Min of running and all of row. It works on many lanes at once, since the order does not matter.
func (op Binary) Extreme(running float32, row []float32) float32 {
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
		if op == Max && !(x < running) {
			running = max(running, x)
		} else if op == Min && !(x > running) {
			running = min(running, x)
		}
	}
	return running
}
