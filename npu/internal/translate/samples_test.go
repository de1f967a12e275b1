package translate

import "math"

// The tests translate this file's text, and compare with what the Go compiler makes of it.
// Products are converted where a compiler might fuse them into a sum.

var samples = map[string]func(x, y float64) float64{
	"branches": branches, "escape": escape, "swaps": swaps, "narrow": narrow, "integers": integers,
	"bitTrick": bitTrick, "calls": calls, "library": library,
}

func branches(x, y float64) float64 {
	switch {
	case x > 1 && y > 0 || !(x >= -1):
		return min(x, y, 0.5)
	case x == y, x <= 0:
		x = -x
		fallthrough
	default:
		if less := x < y; less != (y > 0.3) {
			x /= y
		}
	}
	return max(x, -y)
}

func escape(x, y float64) (steps float64) {
	var re, im float64
outer:
	for range 30 {
		for i := 0; i < 2; i++ {
			if float64(re*re)+float64(im*im) > 4 {
				break outer
			} else if i == 1 && re < 0 {
				continue outer
			}
			re, im = float64(re*re)-float64(im*im)+x, float64(2*re*im)+y
			steps++
		}
	}
	return
}

func swaps(x, y float64) float64 {
	z := 1.0
	for n := 0; n < 7 && x < 1; n++ {
		x, y, z = y, z, x
	}
	return x - float64(2*y) + float64(4*z)
}

func narrow(x, y float64) float64 {
	a, b := float32(x), float32(y)
	return float64(float32(a*0.1) + a/b - float32(1<<24+int32(max(-9, min(9, math.Floor(0.5))))))
}

func integers(x, y float64) float64 {
	if !(math.Abs(x) < 100 && math.Abs(y) < 100) {
		return 0
	}
	a, b := int(x*1e6), int8(int(y*1000))
	u := uint64(a) / 3 >> (uint8(b) % 40)
	return float64(a/7%100+int(b*b)+int(-b>>2)+int(^uint16(a)<<3)) + float64(u&^0xff|uint64(min(uint32(a), 9)^5)) + float64(float32(u))
}

func bitTrick(x, y float64) float64 {
	if math.IsNaN(x) {
		return 0
	}
	return float64(math.Float32frombits(0x5f3759df-math.Float32bits(float32(math.Abs(x)))>>1)) + math.Float64frombits(math.Float64bits(y)&^0xffff)
}

func order(x, y float64) (float64, float64) {
	if x > y {
		return y, x
	}
	return x, y
}

func calls(x, y float64) float64 {
	lo, hi := order(x, y)
	_, top := order(hi, swaps(lo, hi))
	return top - lo
}

func library(x, y float64) float64 {
	sin, cos := math.Sincos(x)
	fraction, exponent := math.Frexp(y)
	if math.IsInf(x, 1) || math.Signbit(y) {
		return math.Inf(-1)
	}
	return math.FMA(sin, cos, math.Ldexp(fraction, exponent+1)) + math.Pow(math.Pi/math.Sqrt2, math.Erf(x)) + math.Log2E
}
