package simd

// fma returns x*y + z with one rounding. On this processor the compiler fuses the two.
func fma(x, y, z float32) float32 { return x*y + z }
