package scalar

import (
	"fmt"
	"math"

	"npulab/npu"
)

type operation struct {
	arity int
	// price is the built-in operator or the class that it costs as much as. What only moves or rounds has none.
	price string
	run   func(to, x, y, z []float64)
}

const (
	simple         = string(npu.Simple)
	division       = string(npu.Division)
	transcendental = string(npu.Transcendental)
)

func toInt(x float64) int64   { return int64(math.Float64bits(x)) }
func fromInt(n int64) float64 { return math.Float64frombits(uint64(n)) }
func toUint(x float64) uint64 { return math.Float64bits(x) }
func fromBool(b bool) float64 {
	if b {
		return fromInt(1)
	}
	return 0
}

func unary(price string, f func(x float64) float64) operation {
	return operation{1, price, func(to, x, _, _ []float64) {
		for i, x := range x[:len(to)] {
			to[i] = f(x)
		}
	}}
}

func binary(price string, f func(x, y float64) float64) operation {
	return operation{2, price, func(to, x, y, _ []float64) {
		for i, x := range x[:len(to)] {
			to[i] = f(x, y[i])
		}
	}}
}

func integer(price string, f func(x, y int64) int64) operation {
	return binary(price, func(x, y float64) float64 { return fromInt(f(toInt(x), toInt(y))) })
}

func comparison(f func(x, y float64) bool) operation {
	return binary(simple, func(x, y float64) float64 { return fromBool(f(x, y)) })
}

// operations are named by Go's operator and the kind of the operands: float,
// int, or uint where the sign matters. The commonest have loops of their own.
var operations = map[string]operation{
	OpPanic: {arity: 1},
	"move":  {1, "", func(to, x, _, _ []float64) { copy(to, x) }},
	"float32": {1, "", func(to, x, _, _ []float64) {
		for i, x := range x[:len(to)] {
			to[i] = float64(float32(x))
		}
	}},
	"float +": {2, simple, func(to, x, y, _ []float64) {
		for i, x := range x[:len(to)] {
			to[i] = x + y[i]
		}
	}},
	"float -": {2, simple, func(to, x, y, _ []float64) {
		for i, x := range x[:len(to)] {
			to[i] = x - y[i]
		}
	}},
	"float *": {2, simple, func(to, x, y, _ []float64) {
		for i, x := range x[:len(to)] {
			to[i] = x * y[i]
		}
	}},
	"float /": {2, division, func(to, x, y, _ []float64) {
		for i, x := range x[:len(to)] {
			to[i] = x / y[i]
		}
	}},
	"float negate": unary(simple, func(x float64) float64 { return -x }),
	"float min":    binary(simple, func(x, y float64) float64 { return min(x, y) }),
	"float max":    binary(simple, func(x, y float64) float64 { return max(x, y) }),
	"float ==":     comparison(func(x, y float64) bool { return x == y }),
	"float !=":     comparison(func(x, y float64) bool { return x != y }),
	"float <":      comparison(func(x, y float64) bool { return x < y }),
	"float <=":     comparison(func(x, y float64) bool { return x <= y }),

	"int +":   integer(simple, func(x, y int64) int64 { return x + y }),
	"int -":   integer(simple, func(x, y int64) int64 { return x - y }),
	"int *":   integer(simple, func(x, y int64) int64 { return x * y }),
	"int /":   integer(division, func(x, y int64) int64 { return x / nonZero(y) }),
	"int %":   integer(division, func(x, y int64) int64 { return x % nonZero(y) }),
	"int &":   integer(simple, func(x, y int64) int64 { return x & y }),
	"int |":   integer(simple, func(x, y int64) int64 { return x | y }),
	"int ^":   integer(simple, func(x, y int64) int64 { return x ^ y }),
	"int &^":  integer(simple, func(x, y int64) int64 { return x &^ y }),
	"int <<":  integer(simple, func(x, y int64) int64 { return x << uint64(y) }),
	"int >>":  integer(simple, func(x, y int64) int64 { return x >> uint64(y) }),
	"int min": integer(simple, func(x, y int64) int64 { return min(x, y) }),
	"int max": integer(simple, func(x, y int64) int64 { return max(x, y) }),
	"int ==":  comparison(func(x, y float64) bool { return toInt(x) == toInt(y) }),
	"int !=":  comparison(func(x, y float64) bool { return toInt(x) != toInt(y) }),
	"int <":   comparison(func(x, y float64) bool { return toInt(x) < toInt(y) }),
	"int <=":  comparison(func(x, y float64) bool { return toInt(x) <= toInt(y) }),

	"uint /":   integer(division, func(x, y int64) int64 { return int64(uint64(x) / uint64(nonZero(y))) }),
	"uint %":   integer(division, func(x, y int64) int64 { return int64(uint64(x) % uint64(nonZero(y))) }),
	"uint >>":  integer(simple, func(x, y int64) int64 { return int64(uint64(x) >> uint64(y)) }),
	"uint min": integer(simple, func(x, y int64) int64 { return int64(min(uint64(x), uint64(y))) }),
	"uint max": integer(simple, func(x, y int64) int64 { return int64(max(uint64(x), uint64(y))) }),
	"uint <":   comparison(func(x, y float64) bool { return toUint(x) < toUint(y) }),
	"uint <=":  comparison(func(x, y float64) bool { return toUint(x) <= toUint(y) }),

	"float to int":    unary(simple, func(x float64) float64 { return fromInt(int64(x)) }),
	"float to uint":   unary(simple, func(x float64) float64 { return math.Float64frombits(uint64(x)) }),
	"int to float64":  unary(simple, func(x float64) float64 { return float64(toInt(x)) }),
	"int to float32":  unary(simple, func(x float64) float64 { return float64(float32(toInt(x))) }),
	"uint to float64": unary(simple, func(x float64) float64 { return float64(toUint(x)) }),
	"uint to float32": unary(simple, func(x float64) float64 { return float64(float32(toUint(x))) }),
}

// HasOperation reports whether an [Instruction] may have the name.
func HasOperation(name string) bool { return operations[name].run != nil }

// Evaluate applies an operation to the bits of one lane.
func Evaluate(op string, operands [3]uint64) uint64 {
	lane := func(i int) []float64 { return []float64{math.Float64frombits(operands[i])} }
	var result [1]float64
	operations[op].run(result[:], lane(0), lane(1), lane(2))
	return math.Float64bits(result[0])
}

// nonZero stands in for a divisor that a "panic" before it has ruled out.
func nonZero(n int64) int64 {
	if n == 0 {
		return 1
	}
	return n
}

func init() {
	for _, bits := range []int{8, 16, 32} {
		spare := 64 - bits
		operations[fmt.Sprint("int", bits)] = unary("", func(x float64) float64 { return fromInt(toInt(x) << spare >> spare) })
		operations[fmt.Sprint("uint", bits)] = unary("", func(x float64) float64 { return math.Float64frombits(toUint(x) << spare >> spare) })
	}
}
