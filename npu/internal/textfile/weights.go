package textfile

import (
	"fmt"
	"maps"
	"slices"

	"npulab/internal/spell"
	"npulab/npu"
	"npulab/npu/internal/graphtext"
)

// Arrays finds weights by name in what messages call from. It narrows those that a .npz file had to widen.
func Arrays(from string, arrays npu.Feed) graphtext.Weights {
	return func(name string, dtype npu.DType, shape npu.Shape) (*npu.Tensor, error) {
		t := arrays[name]
		if t == nil {
			return nil, Missing(name, from, slices.Sorted(maps.Keys(arrays)))
		}
		if slices.Equal(t.Shape(), shape) && t.DType() == dtype {
			return t, nil
		}
		cast, err := t.CastChecked(dtype)
		if err != nil || !slices.Equal(t.Shape(), shape) {
			return nil, fmt.Errorf("constant %q is %v%v here, but %v%v in %s", name, dtype, shape, t.DType(), t.Shape(), from)
		}
		return cast, nil
	}
}

// Graphs finds weights among the graphs' constants, in the first that has the name, the type and the shape.
func Graphs(graphs ...*npu.Graph) graphtext.Weights {
	constants := map[string][]*npu.Value{}
	for _, g := range graphs {
		for _, v := range g.Nodes() {
			if v.Op().Kind == npu.KindConst {
				constants[v.Name()] = append(constants[v.Name()], v)
			}
		}
	}
	return func(name string, dtype npu.DType, shape npu.Shape) (*npu.Tensor, error) {
		named := constants[name]
		if named == nil {
			return nil, Missing(name, "the original graph", slices.Sorted(maps.Keys(constants)))
		}
		for _, v := range named {
			if v.DType() == dtype && slices.Equal(v.Shape(), shape) {
				return v.Data(), nil
			}
		}
		return nil, fmt.Errorf("constant %q is %v%v here, but %v%v in the original graph", name, dtype, shape, named[0].DType(), named[0].Shape())
	}
}

// Missing is the error for a constant that is not among the known ones.
func Missing(name, from string, known []string) error {
	return fmt.Errorf("there is no constant %q in %s%s", name, from, spell.Hint(name, known))
}
