package npu

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"npulab/internal/spell"
)

// Feed holds tensors by name: a graph's inputs, or its outputs.
type Feed map[string]*Tensor

// Bind checks a feed against the graph's inputs and returns one with exactly
// their names, types and shapes. A lone tensor goes to a lone input whatever
// its name. Types are converted by [Tensor.CastChecked].
func (g *Graph) Bind(feed Feed) (Feed, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	given := slices.Sorted(maps.Keys(feed))
	bound := Feed{}
	for _, in := range g.inputs {
		t := feed[in.name]
		if len(feed) == 1 && len(g.inputs) == 1 {
			t = feed[given[0]]
		}
		if t == nil {
			return nil, fmt.Errorf("input %q (%v%v) is missing from the data, which has %q%s",
				in.name, in.dtype, in.shape, given, spell.Hint(in.name, slices.DeleteFunc(slices.Clone(given), g.hasInput)))
		}
		if !slices.Equal(t.shape, in.shape) {
			return nil, fmt.Errorf("input %q must have shape %v, but the data has shape %v", in.name, in.shape, t.shape)
		}
		cast, err := t.CastChecked(in.dtype)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w; convert the data first", in.name, err)
		}
		bound[in.name] = cast
	}
	return bound, nil
}

// CastChecked is [Tensor.Cast] for data that must keep its meaning. Floats may be rounded to
// another float type, but not to infinity, nor all to zero. Any other conversion must keep every value.
func (t *Tensor) CastChecked(dtype DType) (*Tensor, error) {
	cast, err := t.Cast(dtype)
	if err != nil || cast == t {
		return cast, err
	}
	rounds := t.dtype.IsFloat() && dtype.IsFloat()
	var peak, castPeak float64
	var space [3][256]Word
	for first := 0; first < t.Len(); first += len(space[0]) {
		n := min(len(space[0]), t.Len()-first)
		given, got, back := space[0][:n], space[1][:n], space[2][:n]
		t.dtype.Load(given, t.data, first)
		dtype.Load(got, cast.data, first)
		t.dtype.Convert(back, got, dtype)
		for i := range given {
			x, y := t.dtype.Float64(given[i]), dtype.Float64(got[i])
			if rounds && math.IsInf(x, 0) != math.IsInf(y, 0) || !rounds && (x != y || x != 0 && back[i] != given[i]) {
				return nil, fmt.Errorf("%v cannot hold the %v value %v", dtype, t.dtype, x)
			}
			peak, castPeak = max(peak, math.Abs(x)), max(castPeak, math.Abs(y))
		}
	}
	if peak > 0 && castPeak == 0 {
		return nil, fmt.Errorf("%v cannot hold %v values as small as %v", dtype, t.dtype, peak)
	}
	return cast, nil
}
