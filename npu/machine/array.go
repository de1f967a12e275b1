package machine

import (
	"cmp"
	"math"
	"slices"

	"npulab/npu"
	"npulab/npu/devices"
	"npulab/npu/layout"
	"npulab/npu/tile"
)

// The axes of a product of M×K by K×N.
const (
	M = iota
	N
	K
)

// Array is a matrix unit set up for one pair of operand types.
type Array struct {
	// Block is how much of M, N and K the array takes at once.
	Block [3]int
	// Streamed is the axis that passes through the array; the other two lie on it.
	Streamed int
	// Result is the type that sums leave in, or zero if they stay as they are.
	Result npu.DType

	load, fill int
	overlaps   bool
	sparsity   npu.Sparsity
	// What a group of scales costs.
	perGroup   int
	drainWidth float64
	chains     bool
}

// Array returns the unit's array for the operand types, if it takes them.
func (u *Unit) Array(a, b npu.DType) (Array, bool) { return u.ArrayAs(a, b, "") }

// ArrayAs is [Unit.Array] in the given dataflow, or in the unit's own if that is empty.
func (u *Unit) ArrayAs(a, b npu.DType, dataflow string) (Array, bool) {
	m := u.Matrix
	if m == nil {
		return Array{}, false
	}
	flow := cmp.Or(devices.Dataflow(dataflow), m.Dataflow)
	if flow != m.Dataflow && !m.Switchable {
		return Array{}, false
	}
	t := u.Pair(a, b)
	if t == nil {
		return Array{}, false
	}
	rows, cols := int(float64(m.Rows)*cmp.Or(t.RowPacking, 1)), int(float64(m.Cols)*cmp.Or(t.ColPacking, 1))
	width := max(m.StreamWidth, 1)
	array := Array{Result: t.Result, load: m.Rows, fill: m.Rows + m.Cols - 2, overlaps: m.LoadOverlaps, sparsity: m.Sparsity, perGroup: m.GroupCycles, drainWidth: m.DrainWidth}
	switch flow {
	case devices.WeightStationary:
		array.Block, array.Streamed = [3]int{M: width, N: cols, K: rows}, M
	case devices.InputStationary:
		array.Block, array.Streamed = [3]int{M: cols, N: width, K: rows}, N
	case devices.OutputStationary:
		array.Block, array.Streamed, array.load = [3]int{M: rows, N: cols, K: width}, K, 0
		array.chains = m.ChainsGroups
	default:
		return Array{}, false
	}
	if m.LoadCycles != nil {
		array.load = *m.LoadCycles
	}
	if m.FillCycles != nil {
		array.fill = *m.FillCycles
	}
	return array, true
}

// Cycles returns the time for one product. With scales of floats, sums leave the array to be scaled
// after each group of K, so no pass over the array spans two groups. MX scales go in with the elements.
func (a Array) Cycles(size [3]int, p npu.Product) int {
	if k, group := size[K], p.Group; p.ScalesSums() {
		cycles := 0
		if a.chains {
			size[K] = 0
			cycles = a.passCycles(size)
			a.load, a.fill = 0, 0
		}
		size[K] = a.Terms(group, p.B.Sparsity)
		cycles += k / group * (a.perGroup + a.sumCycles(size))
		if size[K] = a.Terms(k%group, p.B.Sparsity); size[K] > 0 {
			cycles += a.perGroup + a.sumCycles(size)
		}
		return cycles
	}
	size[K] = a.Terms(size[K], p.B.Sparsity)
	return a.sumCycles(size)
}

// Skipped returns the pattern by which the array skips the zeros of such weights, which is dense if it cannot.
func (a Array) Skipped(weights npu.Sparsity) npu.Sparsity {
	if weights.Implies(a.sparsity) {
		return a.sparsity
	}
	return 0
}

// Terms returns how many of a sum's terms the array multiplies.
func (a Array) Terms(k int, weights npu.Sparsity) int { return a.Skipped(weights).Kept(k) }

// passCycles returns the time for all the passes over the array that a product of that size needs.
func (a Array) passCycles(size [3]int) int {
	passes, compute := 1, a.fill
	for axis, block := range a.Block {
		if steps := layout.CeilDiv(size[axis], block); axis == a.Streamed {
			compute += steps
		} else {
			passes *= steps
		}
	}
	if a.overlaps {
		return passes * max(a.load, compute)
	}
	return passes * (a.load + compute)
}

// sumCycles returns the time for a product or a group. Its sums drain while the next is summed, with those of any idle columns.
func (a Array) sumCycles(size [3]int) int {
	cycles := a.passCycles(size)
	if a.drainWidth > 0 {
		cycles = max(cycles, int(math.Ceil(float64(size[M]*layout.RoundUp(size[N], a.Block[N]))/a.drainWidth)))
	}
	return cycles
}

// Padded returns the terms that a part of a convolution's sum takes, if the channels of each position fill whole blocks.
func (a Array) Padded(k, channels int) int {
	if channels == 0 {
		return k
	}
	return layout.CeilDiv(k*layout.RoundUp(channels, a.Block[K]), channels)
}

// Peak returns the most MACs that the array does in a cycle.
func (a Array) Peak() int { return a.Block[M] * a.Block[N] * a.Block[K] }

// Decompresses reports whether the unit's weights may be stored compressed.
func (u *Unit) Decompresses() bool {
	return u.Matrix != nil && (u.Matrix.Decompresses || u.Matrix.Sparsity != 0)
}

// MatMulMemories names the memories of a product's result, its two operands and their scales.
func (u *Unit) MatMulMemories(op *tile.Op) []string {
	m := u.Matrix
	if m == nil {
		return slices.Repeat([]string{u.Vector.Memory}, 1+len(op.In))
	}
	if len(op.In) == 4 {
		return []string{m.Acc, m.A, m.B, cmp.Or(m.BScales, m.B), cmp.Or(m.AScales, m.A)}
	}
	return []string{m.Acc, m.A, m.B, m.B}
}
