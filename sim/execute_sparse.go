package sim

import (
	"fmt"
	"slices"

	"npulab/internal/simd"
	"npulab/npu"
	"npulab/npu/layout"
)

// checkSparse fails if a product's weights lack the pattern that it claims, and for which it would be timed.
func (e *executor) checkSparse(s npu.Sparsity, weights layout.Region) error {
	k, n := weights.Extent[1], weights.Extent[2]
	for b := range weights.Extent[0] {
		tile, _ := e.matrix(within(weights, b, 0, k, 0, n), npu.F32, &e.dense[1])
		for first := 0; first < k; first += s.M() {
			counts := resized(&e.ruled.exact, n)
			clear(counts)
			for i := first; i < min(first+s.M(), k); i++ {
				for j, v := range simd.As[float32](tile.data)[i*tile.stride:][:n] {
					if v != 0 {
						counts[j]++
					}
				}
			}
			if most := int(slices.Max(counts)); most > s.N() {
				return fmt.Errorf("a matmul claims the sparsity %v, but %d of %d weights in a row are not zero; prune them, or drop the claim", s, most, s.M())
			}
		}
	}
	return nil
}
