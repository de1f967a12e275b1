package npu

// These are the operators' exact forms for integers. Dividing by zero gives zero, as in NumPy.

type integer interface{ int64 | uint64 }

func same(x, _ int64) int64 { return x }

func plus(x, y int64) int64 { return x + y }

func times(x, y int64) int64 { return x * y }

func larger[T integer](x, y T) T { return max(x, y) }

func smaller[T integer](x, y T) T { return min(x, y) }

func magnitude[T integer](x, _ T) T { return x * signum(x, 0) }

func positivePart[T integer](x, _ T) T { return max(x, 0) }

func signum[T integer](x, _ T) T { return T(truth(x > 0)) - T(truth(x < 0)) }

func less[T integer](x, y T) T { return T(truth(x < y)) }

func lessOrEqual[T integer](x, y T) T { return T(truth(x <= y)) }

func quotient[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x / y
}

// remainder has the sign of x.
func remainder[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x % y
}

// modulo has the sign of y.
func modulo(x, y int64) int64 {
	r := remainder(x, y)
	if r != 0 && (r < 0) != (y < 0) {
		return r + y
	}
	return r
}

// power truncates the fraction that a negative exponent gives.
func power[T integer](x, y T) T {
	if y < 0 && magnitude(x, 0) != 1 {
		return 0
	}
	result := T(1)
	for rest := uint64(y); rest > 0; rest, x = rest>>1, x*x {
		if rest&1 == 1 {
			result *= x
		}
	}
	return result
}
