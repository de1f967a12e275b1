package npu

import (
	"fmt"
	"maps"
	"slices"

	"npulab/internal/spell"
)

// Feed holds tensors by name: a graph's inputs, or its outputs.
type Feed map[string]*Tensor

// Bind checks a feed against the graph's inputs and returns one with exactly
// their names, types and shapes. A lone tensor goes to a lone input whatever
// its name. Floats are rounded to the input's float type; any other conversion
// must keep every value.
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
		cast, err := t.Cast(in.dtype)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", in.name, err)
		}
		mayRound := t.dtype.IsFloat() && in.dtype.IsFloat()
		if cast != t && !mayRound && !slices.Equal(t.Float64s(), cast.Float64s()) {
			return nil, fmt.Errorf("input %q has type %v, which cannot hold the data's %v values; convert them first", in.name, in.dtype, t.dtype)
		}
		bound[in.name] = cast
	}
	return bound, nil
}

func (g *Graph) hasInput(name string) bool { return g.inputNames[name] }
