package pccx

// A DSP48E2 works out P += A × B, with signed A of 27 bits, B of 18 and P of 48.
// pccx v002 puts two 4-bit weights in A, and so gets two sums from one P.
const (
	portABits = 27
	portPBits = 48
	laneBits  = 21
	// drainInterval is how many products P takes before its lanes are added to
	// wider sums. It holds for activations within ±127; -128 allows one fewer.
	drainInterval = 1024
)

func signed(x int64, bits int) int64 { return x << (64 - bits) >> (64 - bits) }

// packWeights adds, rather than joins bits, so that a negative lo borrows from hi.
func packWeights(hi, lo int8) int64 { return signed(int64(hi)<<laneBits+int64(lo), portABits) }

func multiplyAdd(p, a int64, x int8) int64 { return signed(p+a*int64(x), portPBits) }

// unpackSums repays the borrow of a negative lo.
func unpackSums(p int64) (hi, lo int32) {
	return int32(signed(p>>laneBits+p>>(laneBits-1)&1, laneBits)), int32(signed(p, laneBits))
}

// packedProduct sets sums to x times the weights, which are packed in pairs of columns, a row of them for each x.
func packedProduct(sums []int32, x []int8, pairs []int64, p []int64) {
	clear(sums)
	for lo := 0; lo < len(x); lo += drainInterval {
		clear(p)
		for k := lo; k < min(lo+drainInterval, len(x)); k++ {
			for j, a := range pairs[k*len(p):][:len(p)] {
				p[j] = multiplyAdd(p[j], a, x[k])
			}
		}
		for j := range p {
			hi, lo := unpackSums(p[j])
			if sums[2*j] += hi; 2*j+1 < len(sums) {
				sums[2*j+1] += lo
			}
		}
	}
}
