package ref

import (
	"cmp"
	"math"
	"slices"

	"npulab/internal/memory"
	"npulab/internal/simd"
	"npulab/npu"
)

// KeepDims, among the axes of a reduction, keeps the reduced axes with size 1:
// Sum(x, -1, KeepDims).
const KeepDims = -1 << 30

// lanes is a tensor as rows: one for each index of the axes that stay.
type lanes struct {
	call
	*npu.Tensor             // with the chosen axes last
	length, count int       // of the rows
	reduced       npu.Shape // the shape of one result for each row
	order         []int     // where the tensor's axes came from
}

func (c call) lanes(x any, axes []int) lanes {
	t, keepDims := c.array(x), slices.Contains(axes, KeepDims)
	shape := t.Shape()
	axes = c.axes(slices.DeleteFunc(slices.Clone(axes), func(a int) bool { return a == KeepDims }), len(shape))
	if len(axes) == 0 {
		axes = ascending(len(shape))
	}
	l := lanes{call: c, length: 1, count: 1}
	for a, size := range shape {
		if !slices.Contains(axes, a) {
			l.order, l.reduced, l.count = append(l.order, a), append(l.reduced, size), l.count*size
		} else if l.length *= size; keepDims {
			l.reduced = append(l.reduced, 1)
		}
	}
	l.order = append(l.order, slices.Sorted(slices.Values(axes))...)
	l.Tensor = c.cast(c.dense(over(t).transpose(l.order)), held(t.DType()))
	return l
}

// oneAxis is for functions that work along one axis, or along the flattened array.
func (c call) oneAxis(x any, axis []int) lanes {
	if len(axis) > 2 || len(axis) == 2 && !slices.Contains(axis, KeepDims) {
		c.fail("it takes one axis or none, not %v", axis)
	}
	return c.lanes(x, axis)
}

func (l lanes) nonEmpty() lanes {
	if l.length == 0 {
		l.fail("there are no elements to choose from")
	}
	return l
}

func (l lanes) reduceFloats(dtype npu.DType, reduce func(row []float64) float64) *npu.Tensor {
	out, row := l.zeros(dtype, l.reduced), memory.Must[float64](l.length)
	for i := range l.count {
		dtype.Encode(out.Bytes(), i, []float64{reduce(decode(row, l.Tensor, i*l.length))})
	}
	return out
}

// reduce takes a function for rows of floats, and an operator with its identity for integers.
func (l lanes) reduce(dtype npu.DType, floats func(row []float64) float64, identity int64, op operation) *npu.Tensor {
	if dtype.IsFloat() {
		return l.reduceFloats(dtype, floats)
	}
	out, combine := l.zeros(dtype, l.reduced), op.IntegerForm(l.DType())
	row := memory.Must[npu.Word](l.length)
	for i := range l.count {
		result := identity
		l.DType().Load(row, l.Bytes(), i*l.length)
		for j, v := range row {
			if j == 0 {
				result = int64(v)
			} else {
				result = combine(result, int64(v))
			}
		}
		putInteger(dtype, out.Bytes(), i, result)
	}
	return out
}

// sumType widens integers, as NumPy does.
func sumType(dtype npu.DType) npu.DType {
	switch {
	case dtype.IsFloat():
		return dtype
	case unsigned(dtype):
		return npu.U64
	}
	return npu.I64
}

// pairwiseSum's error grows with the logarithm of the length.
func pairwiseSum(xs []float64) (sum float64) {
	if len(xs) > 16 {
		return pairwiseSum(xs[:len(xs)/2]) + pairwiseSum(xs[len(xs)/2:])
	}
	for _, x := range xs {
		sum += x
	}
	return sum
}

func mean(xs []float64) float64 { return pairwiseSum(xs) / float64(len(xs)) }

func variance(xs []float64) float64 {
	centre := mean(xs)
	for i, x := range xs {
		xs[i] = (x - centre) * (x - centre)
	}
	return mean(xs)
}

// Sum adds over the axes, or over all if none is given. Floats are summed
// pairwise in float64 and rounded once; integers give I64, or U64 if unsigned.
func Sum(x any, axes ...int) *npu.Tensor {
	l := call("Sum").lanes(x, axes)
	return l.reduce(sumType(l.DType()), pairwiseSum, 0, addition)
}

// Prod multiplies over the axes, with the types of [Sum].
func Prod(x any, axes ...int) *npu.Tensor {
	l := call("Prod").lanes(x, axes)
	return l.reduce(sumType(l.DType()), productOf, 1, multiplication)
}

func productOf(xs []float64) float64 {
	product := 1.0
	for _, x := range xs {
		product *= x
	}
	return product
}

// Mean averages over the axes. Integers give F64.
func Mean(x any, axes ...int) *npu.Tensor {
	l := call("Mean").lanes(x, axes)
	return l.reduceFloats(floatType(l.DType()), mean)
}

// Var returns the mean squared distance from the mean, over the axes.
func Var(x any, axes ...int) *npu.Tensor {
	l := call("Var").lanes(x, axes)
	return l.reduceFloats(floatType(l.DType()), variance)
}

// Std returns the square root of [Var].
func Std(x any, axes ...int) *npu.Tensor {
	l := call("Std").lanes(x, axes)
	return l.reduceFloats(floatType(l.DType()), func(row []float64) float64 { return math.Sqrt(variance(row)) })
}

// Max returns the largest element along the axes, or NaN if there is one.
func Max(x any, axes ...int) *npu.Tensor {
	l := call("Max").lanes(x, axes).nonEmpty()
	return l.reduce(l.DType(), slices.Max, 0, maximum)
}

// Min returns the smallest element along the axes, or NaN if there is one.
func Min(x any, axes ...int) *npu.Tensor {
	l := call("Min").lanes(x, axes).nonEmpty()
	return l.reduce(l.DType(), slices.Min, 0, minimum)
}

// All reports whether no element along the axes is zero.
func All(x any, axes ...int) *npu.Tensor {
	const c call = "All"
	return c.lanes(c.mask(x), axes).reduce(npu.Bool, nil, 1, minimum)
}

// Any reports whether some element along the axes is not zero.
func Any(x any, axes ...int) *npu.Tensor {
	const c call = "Any"
	return c.lanes(c.mask(x), axes).reduce(npu.Bool, nil, 0, maximum)
}

// ordering compares two elements by their flat indices. With nanHigh NaN is above all numbers, and otherwise below.
func (l lanes) ordering(nanHigh bool) func(i, j int) int {
	if !l.DType().IsFloat() {
		values := integers(l.Tensor)
		if l.DType() == npu.U64 {
			return func(i, j int) int { return cmp.Compare(uint64(values[i]), uint64(values[j])) }
		}
		return func(i, j int) int { return cmp.Compare(values[i], values[j]) }
	}
	values := l.Float64s()
	if nanHigh {
		return func(i, j int) int { return cmp.Compare(-values[j], -values[i]) }
	}
	return func(i, j int) int { return cmp.Compare(values[i], values[j]) }
}

// ArgMax returns where the first largest element lies along an axis, or with
// none in the flattened array. NaN counts as largest.
func ArgMax(x any, axis ...int) *npu.Tensor {
	return call("ArgMax").oneAxis(x, axis).nonEmpty().find(1)
}

// ArgMin is [ArgMax] for the smallest element. NaN counts as smallest.
func ArgMin(x any, axis ...int) *npu.Tensor {
	return call("ArgMin").oneAxis(x, axis).nonEmpty().find(-1)
}

func (l lanes) find(direction int) *npu.Tensor {
	out, compare := l.zeros(npu.I64, l.reduced), l.ordering(direction > 0)
	for i := range l.count {
		best := 0
		for j := range l.length {
			if compare(i*l.length+j, i*l.length+best) == direction {
				best = j
			}
		}
		putInteger(npu.I64, out.Bytes(), i, int64(best))
	}
	return out
}

// restored puts the axes of a tensor that has the shape of the lanes back in their places.
func (l lanes) restored(t *npu.Tensor) *npu.Tensor {
	back := make([]int, len(l.order))
	for i, a := range l.order {
		back[a] = i
	}
	return l.dense(over(t).transpose(back))
}

// along is for functions whose result keeps the axis.
func (c call) along(x any, axis int) lanes {
	t := c.array(x)
	return c.lanes(t, []int{c.axis(axis, len(t.Shape()))})
}

// CumSum returns the running sums along an axis, with the types of [Sum].
func CumSum(x any, axis int) *npu.Tensor {
	l := call("CumSum").along(x, axis)
	out := l.zeros(sumType(l.DType()), l.Shape())
	if l.DType().IsFloat() {
		out.DType().Encode(out.Bytes(), 0, runningSums(l.Float64s(), l.length))
	} else {
		copy(simd.As[int64](out.Bytes()), runningSums(integers(l.Tensor), l.length))
	}
	return l.restored(out)
}

// runningSums works in place, on rows of the given length.
func runningSums[T float64 | int64](values []T, length int) []T {
	for i := range values {
		if i%length > 0 {
			values[i] += values[i-1]
		}
	}
	return values
}

// sorted returns the flat indices of the elements, with each row in rising order.
func (l lanes) sorted() []int {
	indices, compare := ascending(l.Len()), l.ordering(true)
	for row := range slices.Chunk(indices, max(l.length, 1)) {
		slices.SortFunc(row, func(i, j int) int { return cmp.Or(compare(i, j), i-j) })
	}
	return indices
}

// Sort puts the elements along an axis in rising order, with NaN last.
func Sort(x any, axis int) *npu.Tensor {
	l := call("Sort").along(x, axis)
	return l.restored(l.reshape(Index(Reshape(l.Tensor, l.Len()), l.sorted()), l.Shape()))
}

// ArgSort returns the indices that sort an axis. Equal elements keep their order.
func ArgSort(x any, axis int) *npu.Tensor {
	l := call("ArgSort").along(x, axis)
	return l.restored(l.reshape(Mod(l.sorted(), l.length), l.Shape()))
}
