package sandbox

import "npulab/internal/abort"

// maxPrepaid is the length of the longest function whose instructions are charged to the budget by its callers.
const maxPrepaid = 2000

// prepaid returns, for each function, a bound on the instructions of one call, or
// 0 if it loops, recurses or is long. One with a bound need not test the budget,
// and most of the math library has one.
func prepaid(code [][]instruction) []int {
	bounds, seen := make([]int, len(code)), make([]bool, len(code))
	var bound func(f int) int
	bound = func(f int) int {
		if seen[f] {
			return bounds[f] // which is still 0 in a recursion
		}
		seen[f] = true
		total := len(code[f])
		for _, in := range code[f] {
			switch {
			case in.op == opLoop || in.op == opCallIndirect || in.op == opExtended && in.operand > lastSaturating:
				return 0
			case in.op != opCall:
			case in.operand >= len(code) || bound(in.operand) == 0:
				return 0
			default:
				total += bounds[in.operand]
			}
		}
		if total <= maxPrepaid {
			bounds[f] = total
		}
		return bounds[f]
	}
	for f := range code {
		bound(f)
	}
	return bounds
}

// loopWeights returns the instructions of each loop by its position, and of the
// function, but for those in inner loops.
func loopWeights(code []instruction, prepaid []int) (map[int]int, int) {
	weights, enclosing := map[int]int{}, []int{-1}
	for i, in := range code {
		if len(enclosing) == 0 {
			abort.Withf("its WebAssembly has code after a function's end")
		}
		loop := enclosing[len(enclosing)-1]
		switch weights[loop]++; {
		case in.op == opLoop:
			enclosing = append(enclosing, i)
		case in.op == opBlock || in.op == opIf:
			enclosing = append(enclosing, loop)
		case in.op == opEnd:
			enclosing = enclosing[:len(enclosing)-1]
		case in.op == opCall && in.operand < len(prepaid):
			weights[loop] += prepaid[in.operand]
		case in.op == opCallIndirect:
			weights[loop] += maxPrepaid
		}
	}
	return weights, weights[-1]
}
