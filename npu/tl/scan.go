package tl

import (
	"math"
	"slices"

	"npulab/npu"
)

// Scan gives the running results of an associative function along the last axis, as Triton's associative_scan does.
// The tiles are broadcast to one shape. combine takes a tile of earlier elements and one of later ones for each,
// and must work element by element.
//
// It takes ⌈log₂ n⌉ steps of element-wise work: step s combines each element with the one 2^s before it (Hillis and Steele).
// So a result's bits depend only on the elements up to it, and not on the tile's length.
func Scan(combine func(earlier, later []*Tile) []*Tile, first *Tile, others ...*Tile) []*Tile {
	k, s := first.kernel(), first.node.shape
	if k.manual {
		fail("a scan is many instructions; in a manual kernel, Store each step")
	}
	tiles := slices.Concat([]*Tile{first}, others)
	for _, t := range others {
		joined, ok := broadcast(s, t.use(k).shape)
		if !ok {
			fail("a scan cannot broadcast %v with %v", s, t.node.shape)
		}
		s = joined
	}
	tiles = mapped(tiles, func(t *Tile) *Tile { return t.broadcastTo(s).filled() })
	columns := func(start, n int) []*Tile {
		return mapped(tiles, func(t *Tile) *Tile { return t.Slice(Span(start, n)) })
	}
	for reach, n := 1, s[2].n; reach < n; reach *= 2 {
		done, later := columns(0, reach), columns(reach, n-reach)
		results := combine(columns(0, n-reach), slices.Clone(later))
		if len(results) != len(tiles) {
			fail("the scan is of %d tiles, but its function gives %d", len(tiles), len(results))
		}
		for i, result := range results {
			if result.use(k).dtype != later[i].node.dtype {
				fail("the scan's function must keep each type, but makes %v of %v", result.node.dtype, later[i].node.dtype)
			}
			tiles[i] = Concat(done[i], result.broadcastTo(later[i].node.shape))
		}
	}
	return mapped(tiles, func(t *Tile) *Tile { return t.withColumns(s[2]) })
}

func (t *Tile) broadcastTo(s shape) *Tile {
	if full, ok := broadcast(s, t.node.shape); !ok || full != s {
		fail("%v cannot be broadcast to %v", t, s)
	}
	if t.node.shape == s {
		return t
	}
	return t.k.add(&node{kind: each, operator: "Cast", args: []*node{t.node}, dtype: t.node.dtype, shape: s})
}

func (t *Tile) running(operator string) *Tile {
	return Scan(func(earlier, later []*Tile) []*Tile { return []*Tile{earlier[0].Apply(operator, later[0])} }, t)[0]
}

// CumSum returns the running sums of each row, in the order of [Scan].
func (t *Tile) CumSum() *Tile { return t.running("Add") }

// CumProd returns the running products of each row, in the order of [Scan].
func (t *Tile) CumProd() *Tile { return t.running("Mul") }

// CumMax returns the largest element so far in each row. From a NaN on it is NaN.
func (t *Tile) CumMax() *Tile { return t.running("Max") }

// CumMin returns the smallest element so far in each row. From a NaN on it is NaN.
func (t *Tile) CumMin() *Tile { return t.running("Min") }

// LinearScan returns h[t] = a[t]·h[t-1] + b[t] along the last axis, from h = 0, in the order of [Scan].
func LinearScan(a, b *Tile) *Tile {
	dtype := a.kernel().commonType([]any{a, b})
	return Scan(func(earlier, later []*Tile) []*Tile {
		return []*Tile{earlier[0].Mul(later[0]), earlier[1].Mul(later[0]).Add(later[1])}
	}, a.Cast(dtype), b.Cast(dtype))[1]
}

// Prod multiplies the elements of each row.
func (t *Tile) Prod() *Tile { return t.reduce("ReduceProd") }

// AbsMax returns the largest magnitude in each row of floats.
func (t *Tile) AbsMax() *Tile {
	if !t.DType().IsFloat() {
		fail("AbsMax takes floats, not %v; use Abs().Max()", t.DType())
	}
	return t.reduce("ReduceAbsMax")
}

// ArgMax returns the I32 column of each row's largest element, counted from the tile's first.
// As in NumPy, it is the first of those that tie, and the first NaN if there is one.
func (t *Tile) ArgMax() *Tile { return t.firstOf(t.Max(), t.columnIndices()) }

// ArgMin is [Tile.ArgMax] for the smallest element.
func (t *Tile) ArgMin() *Tile { return t.firstOf(t.Min(), t.columnIndices()) }

func (t *Tile) columnIndices() *Tile {
	return t.k.add(&node{kind: position, dtype: npu.I32, shape: shape{one, one, t.node.shape[2]}, axis: 2})
}

// nowhere is past the end of every row.
const nowhere = math.MaxInt32

// firstOf returns the least of the places at which a row has its extreme, which is NaN if any element is.
func (t *Tile) firstOf(extreme, places *Tile) *Tile {
	found := Where(t.Equal(extreme), places, nowhere)
	if t.DType().IsFloat() {
		found = Where(t.Equal(t), found, places)
	}
	return found.Min()
}

// TopK returns the k largest elements of each row, the largest first, and their I32 columns.
// Ties keep their order, and NaN is above all else. It takes k rounds of [Tile.ArgMax].
func (t *Tile) TopK(k int) (values, indices *Tile) {
	x := t.use(nil)
	if least := t.k.least(x.shape[2]); k < 1 || k > least {
		fail("TopK takes from 1 to the %d elements that each row of %v always has, not %d", least, x.shape, k)
	}
	var best, where []*Tile
	for rest, places := t, t.columnIndices(); ; {
		most := rest.Max()
		at := rest.firstOf(most, places)
		if best, where = append(best, most), append(where, at); len(best) == k {
			return Concat(best[0], best[1:]...), Concat(where[0], where[1:]...)
		}
		// What is taken loses its place too, since others may be as low as it now is.
		taken := places.Equal(at)
		rest, places = Where(taken, t.k.Full(lowest(x.dtype), x.dtype), rest), Where(taken, nowhere, places)
	}
}

func lowest(t npu.DType) float64 {
	switch {
	case math.IsInf(t.Round(math.Inf(-1)), -1):
		return math.Inf(-1)
	case t.IsFloat():
		return -t.Largest()
	case t.Round(-1) == -1:
		return -math.Ldexp(1, t.Bits()-1)
	}
	return 0
}
